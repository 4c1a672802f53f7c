"""Asks whether a failure is within a device's rights, by more runs on Oclgrind."""

from collections.abc import Callable

from kreduce.case.case import Case
from kreduce.execution.failures import Failure
from kreduce.execution.protocol import Ending, Observation
from kreduce.validity.checks import UNSUPPORTED, Fault
from kreduce.validity.oclgrind.instrument.rounding import DIRECTIONS, nudge_results
from kreduce.validity.outputs import differences
from kreduce.validity.reference import Approval


def rounding_fault(
    case: Case,
    approval: Approval,
    failure: Failure,
    tolerance: float,
    run_nudged: Callable[[tuple[int, ...]], tuple[Observation, Fault | None]],
) -> Fault | None:
    """Returns a fault if a device that rounds otherwise could fail in this way."""
    if not (case.launch and any(nudge_results(case.program, case.options, DIRECTIONS[0]))):
        return None
    outputs = []
    for seen, fault in map(run_nudged, DIRECTIONS):
        if fault and fault.check not in ("build", UNSUPPORTED):
            return Fault("precision", f"with other rounding, {fault}", fault.place)
        outputs += [] if fault else [seen.buffers]
    expected = approval.expected
    if not (failure.output and expected) or differences(
        case.launch, failure.output, expected, tolerance, outputs
    ):
        return None
    return Fault("precision", "other rounding changes each of the wrong values")


def optimized_fault(
    case: Case, approval: Approval, tolerance: float, seen: Observation
) -> Fault | None:
    """Returns a fault if `seen`, a run with optimisation, disagrees with the approval.

    Oclgrind cannot run some valid optimised code, so only a clear disagreement counts.
    """
    if seen.ending == Ending.ERROR and "error:" in seen.build_log:
        return Fault("build", "it does not build on the reference with all warnings on")
    differs = seen.ending == Ending.TIMEOUT
    if case.launch and approval.expected and seen.buffers and not seen.stderr.strip():
        differs = bool(differences(case.launch, seen.buffers, approval.expected, tolerance))
    return Fault("optimization", "optimising changes the reference's output") if differs else None
