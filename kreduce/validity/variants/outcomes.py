"""These rewrites give an operation other results wherever its result is undefined."""

from collections.abc import Iterator

from kreduce.case.case import Case
from kreduce.syntax.source import Splice
from kreduce.validity.checks import Fault


def other_outcomes(case: Case, fault: Fault) -> Iterator[list[Splice]]:
    yield from ()
