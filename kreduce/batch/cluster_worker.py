"""Performs tasks on a Dask worker. Progress and stop requests pass through scheduler metadata."""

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
from kreduce.errors import DeviceLostError, OutOfTimeError, UserError
from kreduce.inputs.settings import Settings
from kreduce.progress import Listener, ProgressTracker
from kreduce.report.rendering import printable

RESOURCE = "opencl:"
_UPDATE_SECONDS = 1

# For each device: the batch that its runner is warm for, the runner, and what closes it.
_runners: dict[str, tuple[str, TaskRunner, ExitStack]] = {}
_lock = threading.Lock()


@dataclass(frozen=True)
class TaskRequest:
    """A task as it is sent to a worker, with all the files that it needs."""

    batch: str
    key: str  # the name of this task's metadata on the scheduler
    shared: Settings  # those of the whole batch
    task: Task
    inputs: Files
    earlier: Files  # the task's output folder so far


@dataclass(frozen=True)
class TaskReply:
    """What a worker sends back: the task's updated record and its output folder."""

    record: InputRecord
    folder: Files
    driver_seconds: float = 0
    loss: str = ""  # the error, if this worker's device was lost before the task


def _runner_for(batch: str, settings: Settings) -> TaskRunner:
    """Returns the device's runner for this batch, after closing one that another batch left."""
    device = str(settings.device)
    with _lock:
        if device in _runners and _runners[device][0] != batch:
            _runners.pop(device)[2].close()
        if device not in _runners:
            stack = ExitStack()
            runner = TaskRunner(settings, stack.enter_context(system.scratch_folder()))
            _runners[device] = batch, stack.enter_context(closing(runner)), stack
        return _runners[device][1]


def close_runners(batch: str) -> None:
    """Closes a batch's runners, except those that another batch has since replaced."""
    with _lock:
        for device in list(_runners):
            if _runners[device][0] == batch:
                _runners.pop(device)[2].close()


def devices(batch: str, settings: Settings) -> list[str] | UserError:
    """Lists the worker's devices. An error is returned, since Dask would log it as a crash."""
    try:
        return _runner_for(batch, settings).devices()
    except UserError as error:
        return error


class _ToScheduler(Listener):
    def __init__(self, request: TaskRequest, folder: Path, root: Path) -> None:
        self._request = request
        self._folder = folder
        self._root = root
        self._client: Any = get_client()
        self._published_at = 0.0
        self._has_ended = False  # the batch has, so this task is to stop
        self._state = self._client.get_metadata([request.key, "state"], None) or {}
        self.deaths: int = self._state.get("deaths", -1) + 1
        self._publish(deaths=self.deaths, line="starting")

    @property
    def best(self) -> Files:
        """The best result that an earlier worker saved for this task before it died."""
        return dict(self._client.get_metadata([self._request.key, "best"], None) or {})

    def _publish(self, **changes: object) -> None:
        self._state |= changes
        self._client.set_metadata([self._request.key, "state"], self._state)

    def warn(self, text: str) -> None:
        text = printable(text.replace(str(self._root), ""))
        self._publish(warnings=[*self._state.get("warnings", []), text])

    def update(self, progress: ProgressTracker) -> None:
        if time.monotonic() - self._published_at > _UPDATE_SECONDS:
            self._published_at = time.monotonic()
            self._publish(line=progress.line)
            self._has_ended |= self._client.get_metadata([self._request.batch, "ended"], False)
        if self._has_ended:
            raise OutOfTimeError("the budget")

    def saved(self) -> None:
        best = file_transfer.pack_folder(self._folder, with_journal=False, root=self._root)
        self._client.set_metadata([self._request.key, "best"], best)
        self._publish(saves=self._state.get("saves", 0) + 1)


def perform(request: TaskRequest) -> TaskReply:
    """Unpacks a task into a scratch folder, performs it there, and packs up the result."""
    runner = _runner_for(request.batch, request.shared)
    record = request.task.record
    with system.scratch_folder() as root:
        task = request.task.with_paths(lambda path: file_transfer.mirrored(root, path))
        before = runner.driver_seconds
        listener = _ToScheduler(request, task.folder, root)
        if listener.deaths + record.deaths >= MOST_DEATHS:
            record.deaths += listener.deaths
            outcomes.set_aside(record)
            return TaskReply(record, listener.best)
        file_transfer.unpack(request.inputs, root)
        for folder in task.settings.include_dirs:
            folder.mkdir(parents=True, exist_ok=True)
        file_transfer.unpack(best := listener.best or request.earlier, task.folder)
        try:
            runner.perform(replace(task, is_fresh=task.is_fresh and not best), listener)
        except DeviceLostError as error:
            worker = get_worker()
            worker.sync(worker.set_resources, **{f"{RESOURCE}{request.shared.device}": 0})
            return TaskReply(record, {}, loss=str(error))
        record.text = record.text.replace(str(root), "")
        record.findings = [each.replace(str(root), "") for each in record.findings]
        folder_files = (
            {} if task.step == Step.CHECK else file_transfer.pack_folder(task.folder, True, root)
        )
        return TaskReply(record, folder_files, runner.driver_seconds - before)
