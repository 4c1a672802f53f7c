"""Writes what a task has come to into its record."""

import traceback
from collections.abc import Mapping

from kreduce.batch import clues
from kreduce.batch.records import Record, Stage, Status
from kreduce.batch.tasks import Step, Task
from kreduce.case.case import Case
from kreduce.oracle.failures import Failure
from kreduce.prepare.original import Examination, State
from kreduce.prepare.rig import Rig
from kreduce.report import result as reduced
from kreduce.report import wording

_MOST_SHOWN_CHARACTERS = 4000
# Up to so many times the size of a result, what a case has is taken for what its failure needs.
_NEAR = 2
_MOST_TRAIL_TOKENS = 1000
_OF_STATE = {
    State.PASSES: Status.PASSING,
    State.SLOW: Status.SLOW,
    State.INVALID: Status.INVALID,
    State.UNTRIED: Status.NOT_RUN,
    State.FAILS: Status.FAILING,
    State.FAILS_OTHERWISE: Status.FAILING,
}
_OF_RESULT = {reduced.Status.SLOW: Status.SLOW, reduced.Status.KERNEL_FAULT: Status.INVALID}


def note_check(record: Record, found: Examination, rig: Rig, screened: Examination) -> None:
    record.status = _OF_STATE[found.state]
    record.tokens_before = found.case.tokens
    record.lacks_a_launch = found.state == State.UNTRIED
    describe = wording.describe if record.status == Status.PASSING else wording.verdict
    record.text = describe(found, rig)
    failure = found.failure
    if record.status == Status.PASSING and screened.failure:
        once = f"It failed once, in a worker that had run other kernels, with {screened.failure}"
        record.text += f"\n{once}"
        rig.bench.progress.listener.warn(once)
    if record.status == Status.FAILING and failure:
        record.stage = Stage.CHECKED if found.state == State.FAILS else Stage.GIVEN_UP
        record.signature = failure.family
        record.tokens = found.case.tokens
        record.clues = clues.of_any_case(found.case, failure)


class Trail:
    """The cases that a reduction has gone through, as far as they say which bug it is."""

    def __init__(self, known: Mapping[str, int]) -> None:
        self._known = known
        self._steps: list[tuple[int, clues.Clues]] = []
        self.shared: clues.Clues = {}  # by the last case, with a finished result of about its size

    def add(self, case: Case, failure: Failure) -> None:
        most = max(_MOST_TRAIL_TOKENS, _NEAR * max(self._known.values(), default=0))
        found = clues.of_a_result(case.expanded, failure) if case.tokens <= most else {}
        self._steps.append((case.tokens, found))
        near = {key for key in found if case.tokens <= _NEAR * self._known.get(key, 0)}
        self.shared = {key: why for key, why in found.items() if key in near}

    def shortly_before(self, tokens: int) -> clues.Clues:
        """The last few edits may take a result out of the control flow that its siblings keep."""
        near = (found for size, found in self._steps if size <= _NEAR * tokens)
        return {k: why for found in near for k, why in found.items() if clues.is_of_control_flow(k)}


def note_result(task: Task, result: reduced.Result, trail: Trail) -> None:
    record = task.record
    case = result.case
    failure = result.failure
    if result.status in _OF_RESULT:
        record.status = _OF_RESULT[result.status]
        record.stage = None
        record.text = result.summary
    elif result.status == reduced.Status.NOT_REPRODUCED:
        give_up(record, result.summary)
    elif case and failure and (result.is_finished or not record.is_reduced):
        record.text = result.summary
        record.tokens = case.tokens
        record.has_a_folder = True
        record.kernel = case.source.text * (len(case.source.text) <= _MOST_SHOWN_CHARACTERS)
        record.clues |= clues.of_any_case(case.expanded, failure)
        if result.is_finished:
            record.stage = Stage.REDUCED
            record.clues |= trail.shortly_before(case.tokens)
            record.clues |= clues.of_a_result(case.expanded, failure)
        else:
            if not trail.shared:  # after a replay, the case on disk may be further on
                trail.add(case, failure)
            record.clues |= trail.shared
            record.stage = Stage.DUPLICATE if trail.shared else Stage.STOPPED
        if answer := result.answer:
            record.findings = [each["text"] for each in answer.findings]
            record.clues |= clues.of_findings(answer.findings)
            record.stage = Stage.EXPLAINED if answer.is_complete else record.stage


def note_lack_of_time(task: Task) -> None:
    if task.step == Step.CHECK:
        task.record.text = "The budget ran out while it was being checked."


def note_loss(record: Record, error: str, was_run: bool) -> None:
    if record.status == Status.NOT_RUN and was_run:
        record.status = Status.FAILING
        record.stage = Stage.CHECKED
        record.signature = "crash: the device is lost after it"
    record.has_lost_the_device = record.status == Status.FAILING
    record.text = f"The device was lost: {error}"


def give_up(record: Record, why: str) -> None:
    if record.status != Status.FAILING:
        record.status = Status.BROKEN
        record.text = why
    else:
        record.text += f"\nIt could not be reduced further: {why}"
        record.stage = record.stage if record.is_reduced else Stage.GIVEN_UP


def note_own_bug(record: Record) -> None:
    give_up(record, f"A bug in kreduce:\n{traceback.format_exc()}")


def set_aside(record: Record) -> None:
    said = f"Set aside: {record.deaths} times, the machine or worker that ran it went down."
    if record.status == Status.FAILING:
        record.text += f"\n{said}"
    else:
        record.status = Status.FAILING
        record.text = said
        record.signature = "crash: it takes the machine down"
    record.stage = Stage.SET_ASIDE
