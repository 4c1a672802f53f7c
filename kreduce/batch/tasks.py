"""One piece of a batch's work, and who may do it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from kreduce.batch.records import InputRecord
from kreduce.inputs.settings import Settings

# One death may be chance.
MOST_DEATHS = 2


class Step(StrEnum):
    CHECK = "checking"
    REDUCE = "reducing"
    EXPLAIN = "explaining"  # reducing, and then the experiments


@dataclass(frozen=True)
class Task:
    step: Step
    record: InputRecord
    settings: Settings
    files: list[Path]  # all that it reads
    folder: Path  # for its reduction
    seconds: float | None
    search_seconds: float  # for a launch, while checking
    is_fresh: bool = False
    # The dedup keys of the finished results, each with the size of its result in tokens.
    known: Mapping[str, int] = field(default_factory=dict)

    def with_paths(self, moved: Callable[[Path], Path]) -> "Task":
        """Returns a copy whose source, include folders and output folder are moved."""
        folders = tuple(map(moved, self.settings.include_dirs))
        settings = replace(self.settings, source=moved(self.settings.source), include_dirs=folders)
        return replace(self, settings=settings, folder=moved(self.folder))


class BatchListener:
    """Ignores everything; a display overrides what it shows."""

    def warn(self, text: str) -> None:
        pass

    def plan(self, records: Mapping[str, InputRecord]) -> None:
        """It changes in place."""

    def update(self, task: Task, line: str) -> None:
        pass

    def ended(self, task: Task) -> None:
        pass


class BatchExecutor(Protocol):
    """Does tasks: in this process, or on a cluster."""

    loss: str  # once no device is left, why

    @property
    def slots(self) -> int:
        """The tasks that can run at once."""

    @property
    def driver_seconds(self) -> float:
        """That devices and references have spent on checks."""

    def devices(self) -> list[str]:
        """The one under test first. Raises InputError unless it runs a known-good kernel."""

    def run(self, tasks: Iterator[Task], done: Callable[[Task], None]) -> None:
        """Takes each task only when it can start, and brings its record up to date."""

    def close(self) -> None: ...
