"""Rewrites that keep the meaning and steer clear of what Oclgrind computes wrongly."""

from collections.abc import Iterator

from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice
from kreduce.syntax.types import Number


def widen_scalar_bounds(program: Program) -> Iterator[Splice]:
    """Given an integer vector and a scalar, its min, max and clamp get only lane 0 right."""
    for call in program.all(n.Call):
        if call.callee.symbol is None and call.callee.text in ("min", "max", "clamp"):
            vector = call.arguments[0].type if call.arguments else None
            if isinstance(vector, Number) and vector.lanes > 1 and not vector.is_float:
                for bound in call.arguments[1:]:
                    if bound.type != vector:
                        # From the comma on, so as to enclose any splice of the bound itself.
                        comma = program.tokens[program.index_at(bound.start) - 1]
                        yield Splice(comma.start, bound.end, (f", ({vector})(", bound.span, ")"))
