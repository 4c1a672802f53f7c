"""Asks whether a failure is within a device's rights, by more runs on Oclgrind."""

from kreduce.case.case import Case
from kreduce.execution.protocol import Ending, Observation
from kreduce.validity.checks import Fault
from kreduce.validity.outputs import differences
from kreduce.validity.reference import Approval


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
