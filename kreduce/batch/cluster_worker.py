"""What runs on a Dask worker. The scheduler's metadata carries a task's progress both ways."""

import threading
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from distributed import get_client, get_worker

from kreduce import system
from kreduce.batch import file_transfer, outcomes
from kreduce.batch.file_transfer import Files
from kreduce.batch.records import InputRecord
from kreduce.batch.task_runner import TaskRunner
from kreduce.batch.tasks import MOST_DEATHS, Step, Task
from kreduce.errors import DeviceLostError, UserError
from kreduce.inputs.settings import Settings
from kreduce.progress import Listener, ProgressTracker
from kreduce.report.rendering import printable

RESOURCE = "opencl:"
_TELLING_SECONDS = 1

_hands: dict[
    str, tuple[str, TaskRunner, ExitStack]
] = {}  # by device: the batch that it is warm for
_turn = threading.Lock()


@dataclass(frozen=True)
class Order:
    batch: str
    key: str  # of this task's metadata
    shared: Settings
    task: Task
    inputs: Files
    earlier: Files  # its output folder so far


@dataclass(frozen=True)
class Reply:
    record: InputRecord
    folder: Files
    driver_seconds: float = 0
    loss: str = ""  # if this worker's device was lost before the task


def _hand_for(batch: str, settings: Settings) -> TaskRunner:
    device = str(settings.device)
    with _turn:
        if device in _hands and _hands[device][0] != batch:
            _hands.pop(device)[2].close()
        if device not in _hands:
            stack = ExitStack()
            hand = TaskRunner(settings, stack.enter_context(system.scratch_folder()))
            _hands[device] = batch, stack.enter_context(closing(hand)), stack
        return _hands[device][1]


def dismiss(batch: str) -> None:
    """Ends a batch's workers, unless they are in use."""
    with _turn:
        for device in [name for name, (owner, _, _) in _hands.items() if owner == batch]:
            _hands.pop(device)[2].close()


def devices(batch: str, settings: Settings) -> list[str] | UserError:
    """The error is returned, since Dask would log one that is raised as a crash."""
    try:
        return _hand_for(batch, settings).devices()
    except UserError as error:
        return error


class _ToScheduler(Listener):
    def __init__(self, order: Order, folder: Path, root: Path) -> None:
        self._order = order
        self._folder = folder
        self._root = root
        self._client: Any = get_client()
        self._told_at = 0.0
        self._state = self._client.get_metadata([order.key, "state"], None) or {}
        self.deaths: int = self._state.get("deaths", -1) + 1
        self._tell(deaths=self.deaths, line="starting")

    @property
    def best(self) -> Files:
        """What a worker that died had got to."""
        return dict(self._client.get_metadata([self._order.key, "best"], None) or {})

    def _tell(self, **changes: object) -> None:
        self._state |= changes
        self._client.set_metadata([self._order.key, "state"], self._state)

    def warn(self, text: str) -> None:
        text = printable(text.replace(str(self._root), ""))
        self._tell(warnings=[*self._state.get("warnings", []), text])

    def update(self, progress: ProgressTracker) -> None:
        if time.monotonic() - self._told_at > _TELLING_SECONDS:
            self._told_at = time.monotonic()
            self._tell(line=progress.line)
            progress.is_over |= self._client.get_metadata([self._order.batch, "ended"], False)

    def saved(self) -> None:
        best = file_transfer.pack_folder(self._folder, with_journal=False, root=self._root)
        self._client.set_metadata([self._order.key, "best"], best)
        self._tell(saves=self._state.get("saves", 0) + 1)


def perform(order: Order) -> Reply:
    hand = _hand_for(order.batch, order.shared)
    record = order.task.record
    with system.scratch_folder() as root:
        task = _moved(order.task, root)
        before = hand.driver_seconds
        listener = _ToScheduler(order, task.folder, root)
        if listener.deaths + record.deaths >= MOST_DEATHS:
            record.deaths += listener.deaths
            outcomes.set_aside(record)
            return Reply(record, listener.best)
        file_transfer.unpack(order.inputs, root)
        for folder in task.settings.include_dirs:
            folder.mkdir(parents=True, exist_ok=True)
        file_transfer.unpack(best := listener.best or order.earlier, task.folder)
        try:
            hand.perform(replace(task, is_fresh=task.is_fresh and not best), listener)
        except DeviceLostError as error:
            worker = get_worker()
            worker.sync(worker.set_resources, **{f"{RESOURCE}{order.shared.device}": 0})
            return Reply(record, {}, loss=str(error))
        record.text = record.text.replace(str(root), "")
        record.findings = [each.replace(str(root), "") for each in record.findings]
        folder_files = (
            {} if task.step == Step.CHECK else file_transfer.pack_folder(task.folder, True, root)
        )
        return Reply(record, folder_files, hand.driver_seconds - before)


def _moved(task: Task, root: Path) -> Task:
    settings = task.settings
    folders = tuple(file_transfer.mirrored(root, each) for each in settings.include_dirs)
    settings = replace(
        settings, source=file_transfer.mirrored(root, settings.source), include_dirs=folders
    )
    return replace(task, settings=settings, folder=file_transfer.mirrored(root, task.folder))
