"""Holds an output that a device has given against the quickest reference's."""

from dataclasses import dataclass

from kreduce.case.case import Case
from kreduce.case.windows import Window
from kreduce.execution.protocol import Device
from kreduce.validity.checks import Fault
from kreduce.validity.outputs import Difference, differences
from kreduce.validity.reference import Approval
from kreduce.validity.validator import Validator


@dataclass(frozen=True)
class Comparison:
    """No validity check has been made, so a difference may still be the kernel's own fault."""

    reference: Device | None = None
    obstacle: Fault | None = None  # why nothing was compared
    share: float = 0  # of the work-items
    passed_over: int = 0  # as in `Reviewed`
    differences: tuple[Difference, ...] = ()
    window: Window | None = None  # whose work-groups write those, if that is known


def compared(
    validator: Validator, case: Case, output: dict[str, bytes], tolerance: float
) -> Comparison:
    validator, outcome = validator.calibrated(case)
    if not isinstance(outcome, Approval):
        return Comparison(obstacle=outcome)
    assert case.launch and outcome.expected is not None
    reviewed = outcome.reviewed(output)
    terms = case.launch, reviewed.output, outcome.expected, tolerance
    wrong = differences(*terms) and differences(*terms, outcome.alternatives())
    terms_of_the_run = validator.expected_from, None, outcome.share, reviewed.passed_over
    return Comparison(*terms_of_the_run, tuple(wrong), reviewed.window)
