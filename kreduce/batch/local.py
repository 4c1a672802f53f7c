"""Runs a batch's tasks in this process, one at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kreduce import system
from kreduce.batch import outcomes
from kreduce.batch.records import InputRecord
from kreduce.batch.task_runner import TaskRunner
from kreduce.batch.tasks import MOST_DEATHS, BatchListener, Task
from kreduce.errors import DeviceLostError
from kreduce.inputs.settings import Settings
from kreduce.progress import Listener, ProgressTracker


@dataclass
class _ToBatchListener(Listener):
    _task: Task
    _listener: BatchListener
    _keep: Callable[[InputRecord], None]

    def warn(self, text: str) -> None:
        self._listener.warn(f"{self._task.record.name}: {text}")

    def update(self, progress: ProgressTracker) -> None:
        self._listener.update(self._task, progress.line)

    def saved(self) -> None:
        self._task.record.deaths = 0
        self._keep(self._task.record)


class LocalBatchExecutor:
    """The default `BatchExecutor`.

    It stores a record with `keep` before its task starts, so that the next command can tell that
    the machine went down during that task.
    """

    slots = 1

    def __init__(
        self,
        settings: Settings,
        scratch: Path,
        listener: BatchListener,
        keep: Callable[[InputRecord], None],
    ) -> None:
        self._runner = TaskRunner(settings, scratch)
        self._listener = listener
        self._keep = keep
        self.loss = ""

    def close(self) -> None:
        self._runner.close()

    @property
    def driver_seconds(self) -> float:
        return self._runner.driver_seconds

    def devices(self) -> list[str]:
        return self._runner.devices()

    def run(self, tasks: Iterator[Task], done: Callable[[Task], None]) -> None:
        boot = system.boot_id()
        while not self.loss and (task := next(tasks, None)):
            record = task.record
            # Under the same boot, only kreduce was killed, which says nothing of the kernel.
            record.deaths += record.running_in not in ("", boot)
            record.running_in = boot
            self._keep(record)
            try:
                if record.deaths >= MOST_DEATHS:
                    outcomes.set_aside(record)
                else:
                    self._runner.perform(task, _ToBatchListener(task, self._listener, self._keep))
            except DeviceLostError as error:
                self.loss = str(error)
            finally:
                record.running_in = ""
                done(task)
            if record.has_lost_the_device and not self.loss:
                self._wait_for_the_device()

    def _wait_for_the_device(self) -> None:
        """Checks the device at once, since there may be no next task to find it lost."""
        try:
            self._runner.require_health()
        except DeviceLostError as error:
            self.loss = str(error)
