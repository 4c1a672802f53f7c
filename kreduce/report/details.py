"""Gathers what a vendor asks for next: a passing kernel, the compiled code and the stack."""

from kreduce.report.experiments.compiled import compiled_code
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.passing import Passing, as_a_case, nearest_passing
from kreduce.report.saved_report import SavedReport
from kreduce.report.stack import has_a_stack, stack_at_the_crash
from kreduce.report.verification import Verifier


def add_details(
    saved: SavedReport, experimenter: Experimenter, verifier: Verifier, hint: Passing | None = None
) -> None:
    """Adds to a report those that it lacks. `hint` is the passing kernel of a similar case."""
    if saved.passing is None:
        saved.passing = nearest_passing(experimenter, hint)
    if not saved.compiled:
        passing = as_a_case(experimenter, saved.passing) if saved.passing_text else None
        saved.compiled = compiled_code(experimenter, passing)
    if saved.stack is None and has_a_stack(experimenter.failure):
        saved.stack = stack_at_the_crash(experimenter, verifier)


def copy_details(source: SavedReport, target: SavedReport) -> None:
    target.passing = source.passing
    target.compiled = source.compiled
    target.stack = source.stack
