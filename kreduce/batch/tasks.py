"""Defines a batch's tasks, the executors that run them and the listeners that show them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from kreduce.batch.records import InputRecord
from kreduce.inputs.settings import Settings

# An input is set aside after this many machines went down with it. One such death may be chance.
MOST_DEATHS = 2


class Step(StrEnum):
    """What a task does with its input. The value is shown in the progress display."""

    CHECK = "checking"
    REDUCE = "reducing"
    EXPLAIN = "explaining"  # reducing, and then the experiments


@dataclass(frozen=True)
class Task:
    """One check or reduction of one input. Performing it updates `record` in place."""

    step: Step
    record: InputRecord
    settings: Settings
    files: list[Path]  # all the files that it reads
    folder: Path  # the output folder of its reduction
    seconds: float | None
    search_seconds: float  # the time that a check may spend looking for a launch
    is_fresh: bool = False
    # The dedup keys of the finished results, each with the size of its result in tokens.
    known: Mapping[str, int] = field(default_factory=dict)

    def with_paths(self, moved: Callable[[Path], Path]) -> "Task":
        """Returns a copy whose source, include folders and output folder are moved."""
        folders = tuple(map(moved, self.settings.include_dirs))
        settings = replace(self.settings, source=moved(self.settings.source), include_dirs=folders)
        return replace(self, settings=settings, folder=moved(self.folder))


class BatchListener:
    """Hears of a batch's progress. This one ignores it all; a display overrides what it shows."""

    def warn(self, text: str) -> None:
        """Passes on a warning for the user."""

    def plan(self, records: Mapping[str, InputRecord]) -> None:
        """Announces the batch's records, which go on changing in place."""

    def update(self, task: Task, line: str) -> None:
        """Passes on a running task's line of progress."""

    def ended(self, task: Task) -> None:
        """Announces that a task has ended and its record is up to date."""


class BatchExecutor(Protocol):
    """Runs tasks, in this process or on a cluster."""

    loss: str  # why no device is left; empty while one is

    @property
    def slots(self) -> int:
        """The number of tasks that can run at once."""

    @property
    def driver_seconds(self) -> float:
        """The time that devices and references have spent on checks."""

    def devices(self) -> list[str]:
        """Describes the devices, starting with the one under test.

        Raises InputError unless that one runs a known-good kernel.
        """

    def run(self, tasks: Iterator[Task], done: Callable[[Task], None]) -> None:
        """Runs the tasks, and calls `done` with each once its record is up to date.

        A task is taken from the iterator only when it can start.
        """

    def close(self) -> None: ...
