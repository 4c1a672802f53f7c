"""Holds an output that a device has given against the quickest reference's."""

from dataclasses import dataclass

from kreduce.case.case import Case
from kreduce.case.windows import Window
from kreduce.execution.protocol import Device
from kreduce.validity.checks import Fault
from kreduce.validity.outputs import Difference, differences, unexcused_differences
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
    has_legal_differences: bool = False


def compared(
    validator: Validator, case: Case, output: dict[str, bytes], tolerance: float
) -> Comparison:
    validator, outcome = validator.calibrated(case)
    if not isinstance(outcome, Approval):
        return Comparison(obstacle=outcome)
    assert case.launch and outcome.expected is not None
    reviewed = outcome.reviewed(output)
    terms = case.launch, reviewed.output, outcome.expected, tolerance
    wrong = unexcused_differences(*terms, outcome.alternatives)
    return Comparison(
        validator.expected_from,
        share=outcome.share,
        passed_over=reviewed.passed_over,
        differences=tuple(wrong),
        window=reviewed.window,
        has_legal_differences=not wrong
        and bool(differences(case.launch, output, outcome.expected, tolerance)),
    )
