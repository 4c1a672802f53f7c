"""These rewrites make the reference run the work-items in other orders."""

from collections.abc import Iterator

from kreduce.case.case import Case
from kreduce.syntax.source import Splice


def other_orders(case: Case) -> Iterator[list[Splice]]:
    yield from ()
