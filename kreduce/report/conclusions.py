"""Fills in a result's status and summary once the work is over."""

import shlex
from collections.abc import Sequence

from kreduce.examination.blame import Blame, Evidence
from kreduce.examination.results import Behaviour, Examination
from kreduce.execution.failures import Failure, Kind
from kreduce.inputs.settings import Settings
from kreduce.oracle.tester import Tester
from kreduce.reducer.store import OWN_FAULT
from kreduce.report import wording
from kreduce.report.result import CommandResult, ResultStatus
from kreduce.storage.file_names import KERNEL
from kreduce.validity.checks import PROMISES, WITHOUT_A_RUN, Fault

_STATUSES = {
    Behaviour.SLOW: ResultStatus.SLOW,
    Behaviour.INVALID: ResultStatus.KERNEL_FAULT,
    Behaviour.UNDECIDED: ResultStatus.UNDECIDED,
}


def give_up(result: CommandResult, found: Examination, settings: Settings) -> None:
    """Says why there is no failure of the driver to work on."""
    result.status = _STATUSES.get(found.behaviour, ResultStatus.NOT_REPRODUCED)
    result.summary = wording.describe(found, settings)
    result.evidence = list(found.evidence.reasons if found.evidence else ())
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
        result.unchecked = wording.unchecked(tester.validator, case, result.checks, offered)
    if failure.is_a_slow_compile:  # Its own text says how long it was given.
        return
    if failure.is_by_a_watchdog:
        result.checks.append("watchdog")
        result.unchecked.append("that it is hung and not slow (the watchdog allows no long wait)")
    elif failure.kind == Kind.HANG and waited >= tester.timeouts.long.running:
        result.checks.append("long-wait")
    elif failure.kind == Kind.HANG:
        result.unchecked.append("that it is hung and not slow (there was no time to wait)")


def summarize(
    result: CommandResult,
    tester: Tester,
    settings: Settings,
    found: Examination,
    evidence: Evidence,
) -> str | None:
    """Sets the status and the summary. Returns a label for the case, unless the driver is to blame.

    `found` is about the original, and `evidence` about the result.
    """
    case = result.case
    failure = result.failure
    first = found.failure
    assert case and failure and first
    left = tester.validator.inherited
    evidence = _for_the_result(evidence, result, left, settings.allowed_checks)
    result.evidence = list(evidence.reasons)
    if evidence.blame == Blame.KERNEL:
        result.status = ResultStatus.KERNEL_FAULT
        result.summary = f"{wording.own_fault(evidence.faults)}\n{wording.fails(failure, tester)}"
        return f"{OWN_FAULT}: {evidence.faults[0]}"
    if evidence.blame != Blame.DRIVER:
        result.status = ResultStatus.UNDECIDED
        result.summary = wording.undecided(failure, tester, evidence.reasons)
        return "Undecided: this is not shown to be a driver bug"
    result.status = ResultStatus.REDUCED if result.is_finished else ResultStatus.STOPPED
    lines = [wording.fails(failure, tester), *(f"In the original: {n}" for n in found.notes)]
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
    result.caveats = list(wording.allowances(settings.allowed_checks, result.kernel_faults, left))
    lines += result.caveats
    lines += wording.faults_of_the_original(found.own_faults, left)
    result.summary = "\n".join(lines)
    return None


def faults_at_the_minimum(
    evidence: Evidence, failure: Failure, left: Sequence[Fault], allowed: frozenset[str]
) -> tuple[Fault, ...]:
    """Adds to the evidence's faults those that no edit could take away, and so are needed."""
    is_needed = failure.kind in (Kind.WRONG, Kind.HANG) and not failure.is_in_the_compiler
    harmless = {*allowed, "uniform-write"}
    needed = (each for each in left if is_needed and each.check not in harmless)
    return tuple(dict.fromkeys((*evidence.faults, *needed)))


def _for_the_result(
    evidence: Evidence, result: CommandResult, left: Sequence[Fault], allowed: frozenset[str]
) -> Evidence:
    """Adds what the search has shown to the evidence on its result."""
    assert result.failure
    left = left if result.is_minimal else ()
    faults = faults_at_the_minimum(evidence, result.failure, left, allowed)
    if not result.is_finished and evidence.blame != Blame.DRIVER:
        reasons = [f"It still has a fault of its own: {each}." for each in faults]
        resume = "The search was stopped early. Run the same command again to go on."
        return Evidence(Blame.UNDECIDED, (*reasons, *evidence.reasons, resume))
    if not faults:
        return evidence
    if not result.is_minimal:
        reasons = [f"It still has a fault of its own: {each}." for each in faults]
        remedy = "Let a reduction go to its end, without --keep and --skip."
        return Evidence(Blame.UNDECIDED, (*reasons, remedy))
    # A check that could not be made on the original may find what the search has brought in.
    if any(each.origin in {known.origin for known in result.kernel_faults} for each in faults):
        return Evidence(Blame.KERNEL, faults=faults)
    reasons = [f"The reduced kernel has a fault: {each}." for each in faults]
    unknown = "The original could not be checked for that. Correct it if it has it, and run again."
    return Evidence(Blame.UNDECIDED, (*reasons, unknown))
