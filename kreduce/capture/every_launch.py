"""Goes through all launches of a running program, as the layer records them."""

import json
import math
import shlex
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from kreduce import keys
from kreduce.api.session import new_executor
from kreduce.capture import importing, recorded
from kreduce.capture.case_folder import CaseFolder
from kreduce.capture.draft import Draft
from kreduce.capture.launch_cases import LaunchCases
from kreduce.capture.launch_check import LaunchChecker, LaunchVerdict, Outcome
from kreduce.capture.listing import Row, summary
from kreduce.capture.recording import Entry, Recording
from kreduce.errors import InputError, OutOfTimeError, writing_to
from kreduce.execution import catalog
from kreduce.execution.budget import Budget
from kreduce.execution.other_devices import choose_reference
from kreduce.inputs.settings import Settings
from kreduce.progress import ProgressTracker

_SECONDS_AT_A_TIME = 1  # between two looks at the program
_LEAST_SECONDS = 3  # that Oclgrind gets for a launch under a budget
_OUT_OF_TIME = LaunchVerdict(Outcome.NOT_COMPARED, "the budget ran out")
# A kernel's case is replaced by a later launch of it whose outcome comes earlier here.
_WORTH_SAVING = (Outcome.WRONG, Outcome.WRONG_OR_INVALID, Outcome.INVALID, Outcome.UNDECIDED)


@dataclass(frozen=True)
class SurveyPlan:
    """What is done with each launch."""

    compares: bool
    lists: bool  # so a wrong launch does not end the program
    saves_all: bool  # nor here
    seconds: float | None = None


@dataclass(frozen=True)
class Found:
    """A launch that is wrong."""

    row: Row
    draft: Draft  # with the launches before it


class LaunchSurvey:
    """Checks launches while the program runs ahead. The layer holds it back if it gets too far."""

    def __init__(
        self,
        plan: SurveyPlan,
        settings: Settings,
        recording: Recording,
        scratch: Path,
        progress: ProgressTracker,
        tell: Callable[[str], None],
    ) -> None:
        self.rows: dict[int, Row] = {}
        self.found: Found | None = None
        self.saved: dict[Hashable, tuple[Row, CaseFolder]] = {}  # for each distinct kernel
        self.is_out_of_time = False
        self._plan = plan
        self._settings = settings
        self._recording = recording
        self._progress = progress
        self._tell = tell
        self._budget = Budget(progress, plan.seconds)
        self._executor = new_executor(settings, scratch, progress, self._budget)
        for_wrong = replace(settings, oracle="wrong")
        cases = LaunchCases(for_wrong, scratch, self._executor, progress, self._budget)
        self._checker = LaunchChecker(cases)
        self._pending: dict[int, Entry] = {}
        self._kernels: set[Hashable] = set()
        self._unsaved: set[Hashable] = set()  # the kernels of which the user has been told so
        self._verdicts: dict[str, LaunchVerdict] = {}  # by `_content_of`

    def require_a_reference(self) -> None:
        """Refuses bad flags before the program is started."""
        driver = self._settings.driver()
        devices = self._executor.devices(driver) if self._plan.compares else []
        if tested := next((each for each in devices if not each.is_simulator), None):
            if self._settings.device:
                tested = catalog.choose_device(devices, self._settings.device)
            if not choose_reference(self._executor, driver, self._settings.reference, tested):
                raise InputError("--reference none: the wrong oracle needs a reference; name one")

    def close(self) -> None:
        """Ends its workers. New ones start when they are needed."""
        self._executor.close()

    @property
    def is_done(self) -> bool:
        """Whether the program need not run on."""
        is_wrong = self.found and self.found.row.verdict.outcome == Outcome.WRONG
        wants_all = self._plan.lists or self._plan.saves_all
        return bool(is_wrong or self.is_out_of_time) and not wants_all

    def work(self) -> bool:
        """Checks the launches that are waiting, for a short while. Returns `is_done`."""
        self._progress.show()
        self.is_out_of_time |= self._budget.remaining <= 0
        self._read_new_entries()
        until = self._progress.seconds + _SECONDS_AT_A_TIME
        while self._pending and not self.is_done and self._progress.seconds < until:
            self._recording.note_progress(min(self._pending) - 1, has_a_backlog=True)
            # A kernel's first launch goes first, since most wrong kernels are wrong every time.
            new = (each for each in self._pending.values() if _kernel_of(each) not in self._kernels)
            self._take(next(new, None) or self._pending[min(self._pending)])
        checked = min(self._pending) - 1 if self._pending else max(self.rows, default=0)
        self._recording.note_progress(checked, has_a_backlog=bool(self._pending))
        return self.is_done

    def finish(self, checks_the_rest: bool) -> None:
        """Is called once the program has ended."""
        self._read_new_entries()
        while checks_the_rest and self._pending and not self.work():
            pass

    def all_rows(self) -> list[Row]:
        """Lists each launch that was recorded, also those that were not checked."""
        left = (
            _OUT_OF_TIME
            if self.is_out_of_time
            else LaunchVerdict(Outcome.NOT_COMPARED, "the search had ended")
        )
        rows = {
            each.number: Row.of(
                each, left if each.end else LaunchVerdict(Outcome.FAILED, "it did not end")
            )
            for each in self._recording.entries()
            if each.is_launch
        }
        return [row for _, row in sorted((rows | self.rows).items())]

    def findings(self, rows: list[Row]) -> Iterator[str]:
        """Says what was compared and saved, apart from the launch that was found."""
        if self._plan.compares and not (self.found and self.is_done):
            yield from summary(rows, self._recording.state.launches)
        for row, folder in self.saved.values():
            if row.verdict.outcome in (Outcome.INVALID, Outcome.UNDECIDED):
                yield (
                    f"{row} differs from the reference, but that is not shown to be the driver's "
                    f"bug. It is in {folder.path}.\n{row.verdict.text}"
                )
        if self._plan.saves_all and self.saved:
            command = shlex.join(["kreduce", "batch", str(self._recording.path.parent)])
            yield f"Saved one case for each distinct kernel, {len(self.saved):,} in all."
            yield f"To check and reduce them all: {command}"

    def _read_new_entries(self) -> None:
        for number in self._recording.launch_numbers():
            is_new = number not in self.rows and number not in self._pending
            if is_new and (entry := self._recording.entry(f"launch-{number}")) and entry.end:
                self._pending[number] = entry

    def _take(self, entry: Entry) -> None:
        waiting = f"{len(self.rows):,} checked, {len(self._pending):,} waiting"
        self._progress.subject = f"{entry} ({waiting})"
        self._progress.activity = "reading its source"
        row = Row.of(entry, self._verdict_of(entry))
        kernel = _kernel_of(entry)
        if not entry.error:
            self._kernels.add(kernel)
            self._keep(entry, row)
        self.rows[entry.number] = row
        del self._pending[entry.number]
        with writing_to(entry.folder):
            self._recording.release(entry)
        self._progress.subject = ""
        self._progress.activity = f"waiting for the program; launches checked: {len(self.rows):,}"

    def _verdict_of(self, entry: Entry) -> LaunchVerdict:
        if entry.error:
            return LaunchVerdict(Outcome.FAILED, entry.error)
        if not self._plan.compares:
            return LaunchVerdict(Outcome.NOT_COMPARED)
        key = _content_of(entry)
        if key not in self._verdicts and not self.is_out_of_time:
            # Under a budget, each launch that is waiting gets its share.
            seconds = max(self._budget.remaining / (1 + len(self._pending)), _LEAST_SECONDS)
            try:
                self._verdicts[key] = self._checker.verdict(
                    recorded.up_to(entry, []),
                    lambda: recorded.up_to(entry, self._recording.entries()),
                    None if seconds == math.inf else seconds,
                )
            except InputError as error:
                self._verdicts[key] = LaunchVerdict(
                    Outcome.NOT_COMPARED, str(error).removeprefix(f"{entry}: ")
                )
            except OutOfTimeError:
                self.is_out_of_time = True
        return self._verdicts.get(key, _OUT_OF_TIME)

    def _keep(self, entry: Entry, row: Row) -> None:
        """Keeps the launch if it is the best find so far, or the best case of its kernel."""
        is_wrong = row.verdict.outcome in _WORTH_SAVING[:2]
        if is_wrong and not (self.found and _rank(self.found.row) <= _rank(row)):
            self.found = Found(row, recorded.up_to(entry, self._recording.entries()))
            if not self.is_done:
                self._tell(f"{row} is {row.verdict.outcome}; going on with the others.")
        earlier, old_folder = self.saved.get(_kernel_of(entry), (None, None))
        is_wanted = self._plan.saves_all or (row.verdict.outcome in _WORTH_SAVING and not is_wrong)
        if not is_wanted or (earlier and _rank(earlier) <= _rank(row)):
            return
        folder = CaseFolder(self._recording.path.parent / f"launch-{row.number}-{row.file_name}")
        try:
            importing.write(recorded.up_to(entry, []), self._settings, folder)
        except InputError as error:
            folder.undo()
            if _kernel_of(entry) not in self._unsaved:
                self._tell(f"{row} cannot be saved: {error}")
            self._unsaved.add(_kernel_of(entry))
            return
        if old_folder:
            old_folder.undo()
        self.saved[_kernel_of(entry)] = row, folder


def _kernel_of(entry: Entry) -> Hashable:
    """Two kernels are distinct if their names, sources or build options differ."""
    return entry.start.get("kernel"), json.dumps(entry.start.get("units"))


def _content_of(entry: Entry) -> str:
    """Digests all that a launch was given and has left, but not which buffer objects it used."""
    arguments = entry.start.get("arguments", [])
    objects = [each.get("memory") for each in arguments]
    plain = [
        each | {"raw": "", "memory": objects.index(each["memory"])} if "memory" in each else each
        for each in arguments
    ]
    return keys.digest(
        json.dumps([entry.start | {"arguments": plain}, (entry.end or {}).get("data")])
    )


def _rank(row: Row) -> int:
    return (*_WORTH_SAVING, row.verdict.outcome).index(row.verdict.outcome)
