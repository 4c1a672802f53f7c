"""Writes the outcome of a task into its input's record."""

import traceback
from collections.abc import Mapping

from kreduce.batch import dedup_keys
from kreduce.batch.records import InputRecord, InputStatus, Stage
from kreduce.batch.tasks import Step, Task
from kreduce.case.case import Case
from kreduce.examination.results import Behaviour, Examination
from kreduce.execution.failures import Failure
from kreduce.inputs.settings import Settings
from kreduce.report import result as reduced
from kreduce.report import wording
from kreduce.storage.file_names import KERNEL

_MOST_SHOWN_CHARACTERS = 4000
# A case up to this many times the size of a result is taken to hold only what its failure needs.
_NEAR = 2
_MOST_HISTORY_TOKENS = 1000
_OF_STATE = {
    Behaviour.PASSES: InputStatus.PASSING,
    Behaviour.SLOW: InputStatus.SLOW,
    Behaviour.INVALID: InputStatus.INVALID,
    Behaviour.UNDECIDED: InputStatus.UNDECIDED,
    Behaviour.UNTRIED: InputStatus.NOT_RUN,
    Behaviour.FAILS: InputStatus.FAILING,
    Behaviour.FAILS_OTHERWISE: InputStatus.FAILING,
}
_OF_RESULT = {
    reduced.ResultStatus.SLOW: InputStatus.SLOW,
    reduced.ResultStatus.KERNEL_FAULT: InputStatus.INVALID,
    reduced.ResultStatus.UNDECIDED: InputStatus.UNDECIDED,
}


def note_check(record: InputRecord, found: Examination, settings: Settings) -> None:
    record.status = _OF_STATE[found.behaviour]
    record.tokens_before = found.as_given.case.tokens
    record.lacks_a_launch = found.behaviour == Behaviour.UNTRIED
    describe = wording.describe if record.status == InputStatus.PASSING else wording.verdict
    record.text = describe(found, settings)
    if not (failure := found.failure):
        return
    record.signature = failure.family
    record.is_a_slow_compile = failure.is_a_slow_compile
    record.tokens = found.case.tokens
    if record.is_failing:
        record.stage = Stage.CHECKED if found.behaviour == Behaviour.FAILS else Stage.GIVEN_UP
        record.clues = dedup_keys.of_any_case(found.case, failure)
    elif found.can_be_reduced:  # a smaller case may show that the driver is at fault
        record.stage = Stage.CHECKED


class ReductionHistory:
    """The dedup keys of the cases that a reduction has gone through.

    They show early that it is heading for a bug that another input has been reduced to.
    """

    def __init__(self, known: Mapping[str, int]) -> None:
        self._known = known
        self._steps: list[tuple[int, dedup_keys.DedupKeys]] = []
        # The keys that the latest case shares with a finished result of about the same size.
        self.shared: dedup_keys.DedupKeys = {}

    def add(self, case: Case, failure: Failure) -> bool:
        """Notes the reduction's new best case, and returns whether it is a known bug's."""
        most = max(_MOST_HISTORY_TOKENS, _NEAR * max(self._known.values(), default=0))
        found = dedup_keys.of_a_result(case.expanded, failure) if case.tokens <= most else {}
        self._steps.append((case.tokens, found))
        self.shared = {
            key: why for key, why in found.items() if case.tokens <= _NEAR * self._known.get(key, 0)
        }
        return bool(self.shared)

    def shortly_before(self, tokens: int) -> dedup_keys.DedupKeys:
        """Returns the control-flow keys of the cases that were near a result of this size.

        The last few edits may remove control flow that other results of the same bug keep.
        """
        near = (found for size, found in self._steps if size <= _NEAR * tokens)
        return {
            k: why for found in near for k, why in found.items() if dedup_keys.is_of_control_flow(k)
        }


def note_result(task: Task, result: reduced.CommandResult, history: ReductionHistory) -> None:
    """Records a reduction's result, with its stage, its dedup keys and its findings."""
    record = task.record
    case = result.case
    failure = result.failure
    is_cut_short = result.status == reduced.ResultStatus.UNDECIDED and not result.is_finished
    if is_cut_short and record.is_reduced:  # an earlier run to the end has decided it
        return
    if result.status in _OF_RESULT:
        _note_no_bug(record, result)
    elif result.status == reduced.ResultStatus.NOT_REPRODUCED:
        give_up(record, result.summary)
    elif not (record.is_failing or result.report):  # it was stopped while still in doubt
        record.stage = Stage.STOPPED
    elif case and failure and (result.is_finished or not record.is_reduced):
        record.status = InputStatus.FAILING
        record.text = result.summary
        record.tokens = case.tokens
        record.has_a_folder = True
        record.kernel = case.source.text * (len(case.source.text) <= _MOST_SHOWN_CHARACTERS)
        record.clues |= dedup_keys.of_any_case(case.expanded, failure)
        if result.is_finished:
            record.stage = Stage.REDUCED
            record.clues |= history.shortly_before(case.tokens)
            record.clues |= dedup_keys.of_a_result(case.expanded, failure)
        else:
            if not history.shared:  # after a replay, the case on disk may be further on
                history.add(case, failure)
            record.clues |= history.shared
            record.stage = Stage.DUPLICATE if history.shared else Stage.STOPPED
        if answer := result.report:
            record.findings = [each["text"] for each in answer.findings]
            record.clues |= dedup_keys.of_findings(answer.findings)
            if answer.is_complete:
                record.stage = Stage.EXPLAINED


def _note_no_bug(record: InputRecord, result: reduced.CommandResult) -> None:
    """Records a reduction that does not blame the driver. Without keys, it matches no bug."""
    record.status = _OF_RESULT[result.status]
    record.stage = None
    record.text = result.summary
    record.clues = {}
    if result.case and record.status == InputStatus.UNDECIDED:
        record.tokens = result.case.tokens
        record.text += f"\nThe reduced case is {record.folder}/{KERNEL}."
    # Without a case, it was either stopped very early, or found to be beyond a reduction.
    has_ended = result.is_finished or (result.evidence and not result.case)
    if record.status == InputStatus.UNDECIDED and not has_ended:
        record.stage = Stage.STOPPED


def note_lack_of_time(task: Task) -> None:
    if task.step == Step.CHECK:
        task.record.text = "The budget ran out while it was being checked."


def note_loss(record: InputRecord, error: str, was_run: bool) -> None:
    """Records that the device was lost. An unchecked input that had run on it counts as failing."""
    if record.status == InputStatus.NOT_RUN and was_run:
        record.status = InputStatus.FAILING
        record.stage = Stage.CHECKED
        record.signature = "crash: the device is lost after it"
    record.has_lost_the_device = record.stage is not None
    record.text = f"The device was lost: {error}"


def give_up(record: InputRecord, why: str) -> None:
    """Records an error. An input that has failed keeps its status, and any other is broken."""
    if record.stage is None:
        record.status = InputStatus.BROKEN
        record.text = why
    else:
        record.text += f"\nIt could not be reduced further: {why}"
        if not record.is_reduced:
            record.stage = Stage.GIVEN_UP


def note_own_bug(record: InputRecord) -> None:
    """Records the exception that is being handled as a bug in kreduce."""
    give_up(record, f"A bug in kreduce:\n{traceback.format_exc()}")


def set_aside(record: InputRecord) -> None:
    """Records that an input takes machines down, so that it is not run again."""
    said = f"Set aside: {record.deaths} times, the machine or worker that ran it went down."
    if record.stage:
        record.text += f"\n{said}"
    else:
        record.status = InputStatus.FAILING
        record.text = said
        record.signature = "crash: it takes the machine down"
    record.stage = Stage.SET_ASIDE
