"""Fills in a result's status and summary once the work is over."""

import shlex
from contextlib import suppress

from kreduce.api.session import Rig
from kreduce.errors import OutOfTimeError
from kreduce.examination.original import Behaviour, Examination
from kreduce.oracle.failures import Failure, Kind
from kreduce.report import wording
from kreduce.report.result import CommandResult, ResultStatus
from kreduce.storage.file_names import KERNEL
from kreduce.validity.checks import PROMISES, WITHOUT_A_RUN, Fault


def give_up(result: CommandResult, rig: Rig, found: Examination) -> None:
    result.status = (
        ResultStatus.SLOW if found.state == Behaviour.SLOW else ResultStatus.NOT_REPRODUCED
    )
    result.summary = wording.describe(found, rig)
    if found.state == Behaviour.FAILS:
        result.summary += (
            "\nIt did not fail so again as one self-contained file: the failure is very rare "
            "(raise --tries), or it needs its separate headers."
        )


def conclude(result: CommandResult, rig: Rig, waited: float, first: Failure) -> Fault | None:
    """Returns the kernel's own fault, if that is the cause. The case has hung for `waited`."""
    case = result.case
    failure = result.failure
    guard = rig.bench.guard
    assert case and failure
    if not result.interrupted:
        with suppress(OutOfTimeError):
            guard.tighten(case.expanded, failure)
    result.checks = guard.promises(case)
    if rig.references:
        offered = PROMISES if case.launch else WITHOUT_A_RUN
        result.unchecked = wording.unchecked(guard, result.checks, offered)
    result.status = ResultStatus.REDUCED if result.is_finished else ResultStatus.STOPPED
    lines = [wording.fails(failure, rig)]
    if failure.kind != first.kind:
        lines.append(f"The symptom changed on the way: the original shows {first}")
    if case.tokens == 0:
        lines.append(f"It accepts an empty file: does it read {result.own_name} in its own folder?")
    if result.rate and result.rate.is_flaky:
        lines.append(f"It is flaky. Launches that failed: {result.rate}.")
    if failure.kind == Kind.BINARY and case.launch:
        command = ["kreduce", "check", str(result.folder / KERNEL), "--oracle", "auto"]
        command += rig.inputs.settings.device_flags
        lines.append(f"It was never launched there. To risk one real run: {shlex.join(command)}")
    if failure.is_by_a_watchdog:
        result.checks.append("watchdog")
        result.unchecked.append("that it is hung and not slow (the watchdog allows no long wait)")
    elif failure.kind == Kind.HANG and waited >= rig.bench.patience.long.running:
        result.checks.append("long-wait")
    elif failure.kind == Kind.HANG:
        result.unchecked.append("that it is hung and not slow (there was no time to wait)")
    allowed = rig.inputs.settings.allowed_checks
    result.caveats = [
        *wording.allowances(allowed, result.kernel_faults, guard.inherited),
        *wording.doubts(failure, case, guard.inherited, allowed),
        *wording.rounding_doubt(guard),
    ]
    lines += result.caveats
    # Undefined behaviour that no edit could remove is the likely cause.
    causes = (
        wording.possible_causes(failure, guard.inherited, allowed) if result.is_finished else []
    )
    if causes:
        result.status = ResultStatus.KERNEL_FAULT
        lines = [wording.own_fault(causes), lines[0]]
    result.summary = "\n".join(lines)
    return causes[0] if causes else None
