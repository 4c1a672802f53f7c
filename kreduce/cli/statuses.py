"""Which exit status each outcome gets."""

from kreduce.batch import records
from kreduce.batch.summary import Summary
from kreduce.cli.exits import Exit
from kreduce.prepare.original import State
from kreduce.report.result import Result, Status

_OF_STATUS = {
    Status.REDUCED: Exit.DONE,
    Status.STOPPED: Exit.DONE,
    Status.NOT_REPRODUCED: Exit.NOT_REPRODUCED,
    Status.SLOW: Exit.NOT_REPRODUCED,
    Status.KERNEL_FAULT: Exit.KERNEL_FAULT,
    Status.DEVICE_LOST: Exit.DEVICE_LOST,
}
_OF_STATE = {
    State.PASSES: Exit.DONE,
    State.SLOW: Exit.NOT_REPRODUCED,
    State.UNTRIED: Exit.NOT_REPRODUCED,
    State.FAILS_OTHERWISE: Exit.FAILURE_FOUND,
    State.FAILS: Exit.FAILURE_FOUND,
    State.INVALID: Exit.KERNEL_FAULT,
}


def after_reduction(result: Result) -> Exit:
    return Exit.INTERRUPTED if result.interrupted else _OF_STATUS[result.status]


def after_check(state: State | None) -> Exit:
    return _OF_STATE[state] if state else Exit.BAD_INPUT


def after_batch(summary: Summary) -> Exit:
    if summary.was_interrupted:
        return Exit.INTERRUPTED
    if summary.loss:
        return Exit.DEVICE_LOST
    if not all(group.is_known for group in summary.groups):
        return Exit.FAILURE_FOUND
    if summary.counts[records.Status.BROKEN]:
        return Exit.BAD_INPUT
    return Exit.UNDECIDED if summary.counts[records.Status.NOT_RUN] else Exit.DONE
