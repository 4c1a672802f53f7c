"""This rewrite makes vector literals of plain scalars, which the compiler builds without shuffles.

Shuffles that leave lanes open crash Oclgrind's check for uninitialised values.
"""

from collections.abc import Iterator

from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice
from kreduce.syntax.types import Number
from kreduce.validity.sites import must_be_constant


def split_literals(program: Program) -> Iterator[Splice]:
    """An item becomes a list, so no other rewrite may wrap or move an item from outside."""
    for literal in program.all(n.VectorLiteral):
        if len(literal.items) > 1 and not must_be_constant(program, literal):
            yield from _lane_by_lane(literal)


def _lane_by_lane(literal: n.VectorLiteral) -> Iterator[Splice]:
    variables = []
    inner = []
    for item in literal.items:
        if isinstance(item.type, Number) and item.type.lanes > 1:
            name = f"kreduce_item_{item.start}"
            variables.append(f"{item.type} {name};")
            others = "".join(f", ({name}.s{lane:x})" for lane in range(1, item.type.lanes))
            inner.append(item.replaced_by(f"(({name} = (", item.span, f")).s0){others}"))
        elif isinstance(item, n.Member):
            inner.append(item.replaced_by("(", item.span, ")"))
    if variables:
        yield literal.replaced_by("({", *variables, literal.span, "; })")
    yield from inner
