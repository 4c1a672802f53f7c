"""Saves the best confirmed case to the output folder, and loads it for a resumed command."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from kreduce import system
from kreduce.case.case import Case, Form
from kreduce.case.reader import LaunchFile
from kreduce.errors import InputError
from kreduce.execution.failures import Failure, Kind
from kreduce.oracle.flakiness import Rate
from kreduce.oracle.tester import Tester
from kreduce.progress import ProgressTracker
from kreduce.storage.file_names import KERNEL, LAUNCH
from kreduce.storage.folder import OutputFolder
from kreduce.syntax.files import read_verbatim
from kreduce.syntax.source import Source

OWN_FAULT = "The kernel's own fault, not a driver bug"


class SavedCase(NamedTuple):
    """A case in the output folder, with what result.json says of it."""

    case: Case
    failure: Failure
    rate: Rate
    checks: list[str]  # the validity checks that hold for it

    @classmethod
    def of(cls, tester: Tester, case: Case, failure: Failure, rate: Rate) -> "SavedCase":
        return cls(case, failure, rate, tester.validator.promises(case))


class Store:
    """The case in an output folder."""

    def __init__(
        self,
        folder: OutputFolder,
        progress: ProgressTracker,
        failure_table: Callable[[str], Mapping[str, str | float]],
    ) -> None:
        """`failure_table` gives the launch file's [failure] table for a kind of failure."""
        self._folder = folder
        self._progress = progress
        self._failure_table = failure_table
        self._is_resuming = folder.can_resume
        self.last: SavedCase | None = None  # what the folder holds, once this command knows it
        self.earlier: Case | None = None  # while it holds an earlier command's case

    def save(self, saved: SavedCase) -> None:
        """Writes the case, unless the folder still holds a smaller one of an earlier command."""
        case, failure, *_ = saved
        if self.earlier and case.rank >= self.earlier.rank and case.digest != self.earlier.digest:
            return
        self.earlier = None
        with system.uninterrupted():
            if self.last and self.last.case.digest != case.digest:
                self._folder.withdraw_vendors_files()
            if failure.kind == Kind.FAULT:
                self._folder.save(case, {}, label(f"{OWN_FAULT}: {failure.detail}"))
            else:
                table = {**self._failure_table(failure.kind), **failure.launch_settings}
                self._folder.save(case, table)
            self.last = saved
        self._progress.listener.saved()

    def save_unless_resuming(self, original: SavedCase) -> None:
        """Saves the original early, but never over an earlier command's progress."""
        if not self._is_resuming:
            self.save(original)

    def save_found_launch(self, case: Case) -> None:
        path = self._folder.save_found_launch(case)
        self._progress.warn(f"a launch of {case.kernel} has failed; it is in {path}")

    def resume(self, original: SavedCase) -> None:
        """Loads an earlier command's case, if that is smaller. If not, saves the original."""
        earlier = load_case(self._folder, original.case) if self._is_resuming else None
        if earlier and earlier.rank < original.case.rank:
            self.earlier = earlier
            # Until it is confirmed again, it goes by the original's failure and rate.
            self.last = original._replace(
                case=earlier, failure=replace(original.failure, output=None)
            )
            self._progress.warn(f"resuming from {earlier.tokens:,} tokens; --fresh starts anew")
            return
        if self._is_resuming and not (earlier and earlier.digest == original.case.digest):
            self.set_aside()
        self.save(original)

    def set_aside(self) -> None:
        """Moves the folder's case to a folder of its own, so that a larger one can replace it."""
        self._folder.set_aside()
        self.earlier = None

    def clear(self) -> None:
        """Removes the original, which has turned out not to fail."""
        if self._is_resuming:
            self.set_aside()
        self._folder.withdraw()
        self.last = None


def label(text: str) -> str:
    """Returns a comment for the saved files. Nothing in it can end the line or join the next."""
    return re.sub(r"[^\w .,:()'/+-]", "_", text) + "."


def load_case(folder: OutputFolder, original: Case) -> Case | None:
    """Returns the folder's case with its origins, unless the user has edited it."""
    if not folder.has_case:
        return None
    try:
        text = read_verbatim(folder.path / KERNEL)
        runs = folder.saved_marks()
        if text and not runs:  # the user has edited it
            return None
        source = Source.from_runs(
            text[len(text) - sum(n for _, n in runs) :], runs, original.source.places
        )
        file = LaunchFile.load(folder.path / LAUNCH)
        name = file.last_launch.text("kernel") or original.kernel
        case = replace(original, source=source, kernel=name)
        if case.form != Form.TEXT and (kernel := case.expanded.function):
            options = tuple(option for option in original.options if option in file.options)
            case = replace(case, launch=file.launch(case.expanded.program, kernel), options=options)
    except (InputError, OSError, ValueError):  # its data files, say, were removed
        return None
    return case
