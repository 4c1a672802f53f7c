"""Rewrites a case as if its calls of printf had failed, as they do when a buffer is full."""

from collections.abc import Iterator

from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice

# A failed call returns -1, and some drivers return a count as C does.
PRINTF_RESULTS = -1, 1


def printf_returning(program: Program, result: int) -> Iterator[Splice]:
    """Gives this result to each call of printf whose result may be used. It still prints."""
    for call in program.all(n.Call):
        if call.callee.text == "printf" and not isinstance(call.parent, n.ExpressionStatement):
            # Insertions stay outside any other splice of the call, such as the reference's repair.
            yield Splice(call.start, call.start, ("(",))
            yield Splice(call.end, call.end, (f", {result})",))
