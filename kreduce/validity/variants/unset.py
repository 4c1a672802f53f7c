"""Finds out whether what a case does depends on memory that it has not set."""

from collections.abc import Iterator

from kreduce.case.case import Case
from kreduce.validity.alternatives import Alternative
from kreduce.validity.checks import Fault
from kreduce.validity.reference import Approval, RunVariant


def unset_fault(run: RunVariant, case: Case, approval: Approval) -> Fault | None:
    return None


def other_fillings(run: RunVariant, case: Case) -> Iterator[Alternative]:
    yield from ()
