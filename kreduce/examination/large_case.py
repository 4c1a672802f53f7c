"""Examines the small part of a large case in which its failure lies."""

from dataclasses import dataclass, replace
from itertools import islice

from kreduce.case.case import Case
from kreduce.case.windows import Window
from kreduce.examination.one_case import CaseExaminer, LaunchError
from kreduce.examination.results import Behaviour, Examination
from kreduce.examination.wrong_step import first_wrong_step
from kreduce.examination.zoom import Zoom
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Phase
from kreduce.execution.requests import ONCE, RetryLimit
from kreduce.validity.reference import Approval
from kreduce.validity.static import output_is_up_to_the_driver
from kreduce.validity.validator import Validator

# Up to here the reference is quick, and the source is better reduced under the user's own launch.
_MOST_WORK_ITEMS_LEFT_ALONE = 1024
_MOST_BYTES_LEFT_ALONE = 1 << 20
_TRIES_FOR_EACH_LAUNCH = 4  # that a flaky failure has taken to show


@dataclass(frozen=True)
class LargeCaseExaminer(CaseExaminer):
    """A part that fails alone can be held to every check, so its verdict is the whole case's."""

    zooms: bool = True
    is_for_a_reduction: bool = False  # which also gains where the whole has had every check

    def _examine_with_any_local_size(self, case: Case) -> Examination:
        """Drivers choose differently, so the device's choice is spelt out if the failure allows."""
        if not (self.prober and case.launch) or all(each.local_size for _, each in case.launches):
            return self._examine(case)
        left_open = None
        if _is_large(case) and not output_is_up_to_the_driver(case):  # once is mostly enough
            left_open = self._examine(case)
            if left_open.whole or left_open.behaviour == Behaviour.PASSES:
                return left_open
        try:
            found = self._examine(replace(case, launch=self.prober.with_local_sizes(case.launch)))
        except LaunchError:  # this kernel allows less than the probe did
            return left_open or self._examine(case)
        if found.behaviour not in (Behaviour.PASSES, Behaviour.FAILS_OTHERWISE):
            return found
        # The reference would take as long again, for an output that cannot be compared.
        if not left_open and found.tester.validator.is_sampled:
            unchecked = self._run(self.tester, case, Approval())
            if unchecked.behaviour == Behaviour.PASSES:
                return found
        left_open = left_open or self._examine(case)
        is_of_use = left_open.can_be_reduced or left_open.behaviour == Behaviour.SLOW
        return left_open if is_of_use else found

    def _will_zoom(self, validator: Validator, case: Case, failure: Failure) -> bool:
        launch = case.launch
        is_in_a_launch = failure.kind in (Kind.HANG, Kind.CRASH, Kind.WRONG) and not (
            failure.phase == Phase.BUILD or failure.is_a_slow_compile
        )
        if not (self.zooms and launch and is_in_a_launch) or self.is_a_screening:
            return False
        if launch.steps and failure.kind != Kind.WRONG:
            return False
        if not self.is_for_a_reduction:
            return validator.is_sampled and not failure.is_in_the_compiler
        return _is_large(case) or validator.is_slow

    def _closer(self, whole: Examination) -> Examination:
        """Returns the examination of a part if that settles it, or else the whole with notes."""
        case = whole.case
        failure = whole.failure
        if not (self.references and case.launch and failure and whole.can_be_reduced):
            return whole
        will_zoom = self._will_zoom(whole.tester.validator, case, failure)
        if case.launch.calls and failure.kind == Kind.WRONG and not self.is_a_screening:
            if not (found := first_wrong_step(self.references, case)):
                return whole
            step, alone = found
            note = f"The first wrong step is step {step.number}, a launch of {step.kernel}."
            whole = replace(whole, notes=(note,))
            return (will_zoom and self._settling(whole, alone, ())) or whole
        retries = RetryLimit(1 if whole.launches == 1 else _TRIES_FOR_EACH_LAUNCH * whole.launches)
        zoom = Zoom(self.references, whole.tester, self.progress, case, failure, retries)
        for window, part in zoom.small_cases() if will_zoom and not case.launch.steps else ():
            if settled := self._settling(whole, part, _notes_on(window, case)):
                return settled
        return whole

    def examine_window(self, case: Case, failure: Failure) -> Examination | None:
        """Examines only the window of a wrong result. Returns None unless it is wrong alone too."""
        assert self.references
        zoom = Zoom(self.references, self.tester, self.progress, case, failure, ONCE)
        for window, part in islice(zoom.small_cases(), 1):
            found = replace(self, zooms=False)._examine_part(part)
            if found.can_be_reduced and not found.tester.validator.is_sampled:
                return replace(found, failure=failure, notes=_notes_on(window, case))
        return None

    def _examine_part(self, part: Case) -> Examination:
        assert self.references
        references = replace(self.references, warn=lambda text: None)
        examiner = replace(
            self, references=references, store=None, is_a_part=True, skips_long_wait=True
        )
        return examiner._examine_with_any_local_size(part)

    def _settling(
        self, whole: Examination, part: Case, notes: tuple[str, ...]
    ) -> Examination | None:
        assert whole.failure and whole.case.launch
        is_a_step = bool(whole.case.launch.steps)
        found = replace(self, zooms=is_a_step, retries_a_pass=whole.launches > 1)._examine_part(
            part
        )
        failure = found.failure
        # A step alone has other names for its buffers.
        failure = failure and replace(failure, buffers=failure.buffers and whole.failure.buffers)
        is_the_same = found.can_be_reduced and failure and whole.tester.signature.accepts(failure)
        is_invalid = found.behaviour == Behaviour.INVALID and whole.tester.validator.is_sampled
        if not (is_the_same or is_invalid) or found.tester.validator.is_sampled:
            return None
        faults = dict.fromkeys((*found.faults, *whole.tester.validator.inherited))
        notes = *whole.notes, *notes, *found.notes
        return replace(found, whole=whole, faults=tuple(faults), notes=notes)


def _is_large(case: Case) -> bool:
    items = max(each.work_items for _, each in case.launches)
    return items > _MOST_WORK_ITEMS_LEFT_ALONE or case.data_bytes > _MOST_BYTES_LEFT_ALONE


def _notes_on(window: Window, case: Case) -> tuple[str, ...]:
    assert case.launch
    if window == Window.of(case.launch):
        return ()
    first = map(sum, zip(window.start, case.launch.offset or (0,) * 3, strict=False))
    ids = ", ".join(map(str, first))
    if window.work_items == 1:
        return (f"The work-item with the global id ({ids}) shows this by itself.",)
    size = " by ".join(map(str, window.size))
    return (f"It takes only the {size} work-items that begin at the global id ({ids}).",)
