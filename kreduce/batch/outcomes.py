"""Writes what a task has come to into its record."""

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
# Up to here, what a case has is taken for what its failure needs.
_MOST_TIMES_A_KNOWN_RESULT = 2
_OF_STATE = {
    State.PASSES: Status.PASSING,
    State.SLOW: Status.SLOW,
    State.INVALID: Status.INVALID,
    State.FAILS: Status.FAILING,
    State.FAILS_OTHERWISE: Status.FAILING,
}
_OF_RESULT = {reduced.Status.SLOW: Status.SLOW, reduced.Status.KERNEL_FAULT: Status.INVALID}


def note_check(record: Record, found: Examination, rig: Rig) -> None:
    record.status, record.tokens_before = _OF_STATE[found.state], found.case.tokens
    describe = wording.describe if record.status == Status.PASSING else wording.verdict
    record.text, failure = describe(found, rig), found.failure
    if found.tried and (failure := next(iter(found.tried.other_failures.values()), None)):
        record.status = Status.FAILING
    elif found.tried and not found.tried.valid:
        record.status = Status.INVALID
    if record.status == Status.FAILING and failure:
        record.stage = Stage.CHECKED if found.state == State.FAILS else Stage.GIVEN_UP
        record.signature, record.tokens = failure.family, found.case.tokens
        record.clues = clues.of_any_case(found.case, failure)


def known_clues(task: Task, case: Case, failure: Failure) -> dict[str, str]:
    """Those that a case on its way down shares with a finished result of about its size."""
    near = {k for k, n in task.known.items() if case.tokens <= _MOST_TIMES_A_KNOWN_RESULT * n}
    found = clues.of_a_result(case.expanded, failure) if near else {}
    return {key: reason for key, reason in found.items() if key in near}


def note_result(task: Task, result: reduced.Result) -> None:
    record, case, failure = task.record, result.case, result.failure
    if result.status in _OF_RESULT:
        record.status, record.stage, record.text = _OF_RESULT[result.status], None, result.summary
    elif result.status == reduced.Status.NOT_REPRODUCED:
        give_up(record, result.summary)
    elif case and failure and (result.is_finished or not record.is_reduced):
        record.text, record.tokens, record.has_a_folder = result.summary, case.tokens, True
        record.kernel = case.source.text * (len(case.source.text) <= _MOST_SHOWN_CHARACTERS)
        record.clues |= clues.of_any_case(case.expanded, failure)
        if result.is_finished:
            record.stage = Stage.REDUCED
            record.clues |= clues.of_a_result(case.expanded, failure)
        else:
            record.clues |= (shared := known_clues(task, case, failure))
            record.stage = Stage.DUPLICATE if shared else Stage.STOPPED
        if answer := result.answer:
            record.findings = [each["text"] for each in answer.findings]
            record.clues |= clues.of_findings(answer.findings)
            record.stage = Stage.EXPLAINED if answer.is_complete else record.stage


def note_lack_of_time(task: Task) -> None:
    if task.step == Step.CHECK:
        task.record.text = "The budget ran out while it was being checked."


def note_loss(record: Record, error: str, was_run: bool) -> None:
    if record.status == Status.NOT_RUN and was_run:
        record.status, record.stage = Status.FAILING, Stage.CHECKED
        record.signature = "crash: the device is lost after it"
    record.has_lost_the_device = record.status == Status.FAILING
    record.text = f"The device was lost: {error}"


def give_up(record: Record, why: str) -> None:
    if record.status != Status.FAILING:
        record.status, record.text = Status.BROKEN, why
    else:
        record.text += f"\nIt could not be reduced further: {why}"
        record.stage = record.stage if record.is_reduced else Stage.GIVEN_UP


def set_aside(record: Record) -> None:
    said = f"Set aside: {record.deaths} times, the machine or worker that ran it went down."
    if record.status == Status.FAILING:
        record.text += f"\n{said}"
    else:
        record.status, record.text = Status.FAILING, said
        record.signature = "crash: it takes the machine down"
    record.stage = Stage.SET_ASIDE
