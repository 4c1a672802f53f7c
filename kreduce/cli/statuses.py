"""Chooses the exit status for each outcome of a command."""

from collections.abc import Iterable

from kreduce.batch.records import InputStatus
from kreduce.batch.summary import Summary
from kreduce.cli.exits import Exit
from kreduce.examination.results import Behaviour
from kreduce.report.result import CommandResult, ResultStatus

_OF_STATUS = {
    ResultStatus.REDUCED: Exit.DONE,
    ResultStatus.STOPPED: Exit.DONE,
    ResultStatus.NOT_REPRODUCED: Exit.NOT_REPRODUCED,
    ResultStatus.SLOW: Exit.NOT_REPRODUCED,
    ResultStatus.KERNEL_FAULT: Exit.KERNEL_FAULT,
    ResultStatus.UNDECIDED: Exit.UNDECIDED,
    ResultStatus.DEVICE_LOST: Exit.DEVICE_LOST,
}
_OF_STATE = {
    Behaviour.PASSES: Exit.DONE,
    Behaviour.SLOW: Exit.NOT_REPRODUCED,
    Behaviour.UNTRIED: Exit.NOT_REPRODUCED,
    Behaviour.FAILS_OTHERWISE: Exit.FAILURE_FOUND,
    Behaviour.FAILS: Exit.FAILURE_FOUND,
    Behaviour.UNDECIDED: Exit.UNDECIDED,
    Behaviour.INVALID: Exit.KERNEL_FAULT,
}
# One driver's bug is not hidden by what stays open on another device.
_MOST_TELLING_FIRST = (
    Exit.FAILURE_FOUND,
    Exit.KERNEL_FAULT,
    Exit.UNDECIDED,
    Exit.NOT_REPRODUCED,
    Exit.BAD_INPUT,
    Exit.DONE,
)


def after_reduction(result: CommandResult) -> Exit:
    return Exit.INTERRUPTED if result.interrupted else _OF_STATUS[result.status]


def after_check(states: Iterable[Behaviour | None]) -> Exit:
    """Takes what the case does on each device. None is for one that could not be tried."""
    exits = (_OF_STATE[state] if state else Exit.BAD_INPUT for state in states)
    return min(exits, key=_MOST_TELLING_FIRST.index)


def after_batch(summary: Summary) -> Exit:
    if summary.was_interrupted:
        return Exit.INTERRUPTED
    if summary.loss:
        return Exit.DEVICE_LOST
    if not all(group.is_known for group in summary.groups):
        return Exit.FAILURE_FOUND
    if summary.counts[InputStatus.BROKEN]:
        return Exit.BAD_INPUT
    if summary.counts[InputStatus.NOT_RUN] or not all(map(summary.baseline.has, summary.undecided)):
        return Exit.UNDECIDED
    return Exit.DONE
