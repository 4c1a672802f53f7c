"""Compares Oclgrind's optimised run of a case with its unoptimised one."""

from collections.abc import Mapping

from kreduce.case.case import Case
from kreduce.execution.protocol import Ending, Observation
from kreduce.validity.alternatives import Alternative
from kreduce.validity.checks import Fault
from kreduce.validity.outputs import differences
from kreduce.validity.reference import Approval


def optimized_fault(
    case: Case,
    approval: Approval,
    tolerance: float,
    seen: Observation,
    wrong: Mapping[str, bytes] | None = None,
) -> Fault | None:
    """Returns a fault if `seen`, a run with optimisation, disagrees with the approval.

    Oclgrind cannot run some valid optimised code, so only a clear disagreement counts. Given a
    device's `wrong` output, it counts only if optimising changes each value that is wrong there.
    """
    if seen.ending == Ending.ERROR and "error:" in seen.build_log:
        return (
            None
            if wrong
            else Fault("build", "it does not build on the reference with all warnings on")
        )
    differs = seen.ending == Ending.TIMEOUT
    launch = case.launch
    expected = approval.expected
    is_clear = seen.buffers and not seen.stderr.strip()
    if launch and expected and is_clear and differences(launch, seen.buffers, expected, tolerance):
        excuses = approval.alternatives()
        differs = bool(differences(launch, seen.buffers, expected, tolerance, excuses))
        if wrong:
            excuses = *excuses, Alternative("with optimisation", seen.buffers)
            differs = not differences(launch, wrong, expected, tolerance, excuses)
    return Fault("optimization", "optimising changes the reference's output") if differs else None
