"""Fills in a result's status and summary once the work is over."""

import shlex

from kreduce.examination.original import Behaviour, Examination
from kreduce.execution.failures import Failure, Kind
from kreduce.inputs.settings import Settings
from kreduce.oracle.tester import Tester
from kreduce.report import wording
from kreduce.report.result import CommandResult, ResultStatus
from kreduce.storage.file_names import KERNEL
from kreduce.validity.checks import PROMISES, WITHOUT_A_RUN, Fault

_STATUSES = {Behaviour.SLOW: ResultStatus.SLOW, Behaviour.INVALID: ResultStatus.KERNEL_FAULT}


def give_up(result: CommandResult, found: Examination, settings: Settings) -> None:
    """Says why there is no failure of the driver to work on."""
    result.status = _STATUSES.get(found.behaviour, ResultStatus.NOT_REPRODUCED)
    result.summary = wording.describe(found, settings)
    if found.behaviour == Behaviour.FAILS:
        result.summary += (
            "\nIt did not fail so again as one self-contained file: the failure is very rare "
            "(raise --tries), or it needs its separate headers."
        )


def note_checks(result: CommandResult, tester: Tester, is_opencl: bool, waited: float) -> None:
    """Lists the checks that hold for the result, and those that do not.

    `waited` is the time limit under which the result was confirmed.
    """
    case = result.case
    failure = result.failure
    assert case and failure
    result.checks = tester.validator.promises(case)
    if is_opencl:
        offered = PROMISES if case.launch else WITHOUT_A_RUN
        result.unchecked = wording.unchecked(tester.validator, result.checks, offered)
    if failure.is_by_a_watchdog:
        result.checks.append("watchdog")
        result.unchecked.append("that it is hung and not slow (the watchdog allows no long wait)")
    elif failure.kind == Kind.HANG and waited >= tester.timeouts.long.running:
        result.checks.append("long-wait")
    elif failure.kind == Kind.HANG:
        result.unchecked.append("that it is hung and not slow (there was no time to wait)")


def summarize(
    result: CommandResult, tester: Tester, settings: Settings, first: Failure
) -> Fault | None:
    """Sets the status and the summary, and returns the kernel's own fault if that is the cause."""
    case = result.case
    failure = result.failure
    assert case and failure
    result.status = ResultStatus.REDUCED if result.is_finished else ResultStatus.STOPPED
    lines = [wording.fails(failure, tester)]
    if failure.kind != first.kind:
        lines.append(f"The symptom changed on the way: the original shows {first}")
    if case.tokens == 0:
        lines.append(f"It accepts an empty file: does it read {result.own_name} in its own folder?")
    if result.rate and result.rate.is_flaky:
        lines.append(f"It is flaky. Launches that failed: {result.rate}.")
    if failure.kind == Kind.BINARY and case.launch:
        command = ["kreduce", "check", str(result.folder / KERNEL), "--oracle", "auto"]
        command += settings.device_flags
        lines.append(f"It was never launched there. To risk one real run: {shlex.join(command)}")
    allowed = settings.allowed_checks
    left = tester.validator.inherited
    result.caveats = [
        *wording.allowances(allowed, result.kernel_faults, left),
        *wording.doubts(failure, case, left, allowed),
        *wording.rounding_doubt(tester.validator),
    ]
    lines += result.caveats
    # Undefined behaviour that no edit could remove is the likely cause.
    causes = wording.possible_causes(failure, left, allowed) if result.is_finished else []
    if causes:
        result.status = ResultStatus.KERNEL_FAULT
        lines = [wording.own_fault(causes), lines[0]]
    result.summary = "\n".join(lines)
    return causes[0] if causes else None
