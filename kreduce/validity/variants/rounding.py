"""This rewrite moves float results as far as a device may, to show what depends on rounding."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.source import Pieces, Splice
from kreduce.syntax.types import Number
from kreduce.validity import sites

# Each pair gives the signs that successive results are moved in. Two errors can cancel each other
# under some of the pairs, but not under all.
DIRECTIONS = ((1, 1), (-1, -1), (1, -1), (-1, 1))
_DIVISION_ULPS = 3
_RELAXED_ULPS = 8192
_RELAXING_OPTIONS = frozenset({"-cl-fast-relaxed-math", "-cl-unsafe-math-optimizations"})


def nudge_results(
    program: Program, options: tuple[str, ...], directions: tuple[int, ...]
) -> Iterator[Splice]:
    signs = cycle(directions)
    least = 0 if _RELAXING_OPTIONS.isdisjoint(options) else _RELAXED_ULPS
    for node in program.all(n.Expression):
        type_ = node.type
        if not (isinstance(type_, Number) and type_.is_float):
            continue
        if (ulps := _allowed_error(node, type_)) and not sites.must_be_constant(program, node):
            direction = next(signs)
            factor = _factor(type_, direction * max(ulps, least))
            yield node.replaced_by(*_nudged(node, type_, factor, direction))


def _allowed_error(node: n.Expression, type_: Number) -> int:
    """Returns the error, in ULPs, that a device may make in an expression's own operation."""
    match node:
        case n.Call() if name := n.builtin_called(node):
            return grammar.allowed_ulps(name)
        case n.Binary(operator="/") | n.Assignment(operator="/=") if type_.scalar == "float":
            return _DIVISION_ULPS
        case n.Binary(operator="*"):  # it need not be rounded before it is added to
            user = next(o for o in node.ancestors() if not isinstance(o, n.Parenthesized))
            return isinstance(user, n.Binary | n.Assignment) and user.operator[0] in "+-"
    return 0


def _factor(type_: Number, ulps: int) -> str:
    step = min(abs(ulps) * float(np.finfo(type_.dtype.name).eps), 2**-10)
    suffix = "" if type_.scalar == "double" else "f"
    return f"({type_.scalar}){(1 + step if ulps > 0 else 1 - step).hex()}{suffix}"


def _nudged(node: n.Expression, type_: Number, factor: str, direction: int) -> Pieces:
    match node:
        case n.Binary(_, "/", _, divisor) | n.Assignment(_, "/=", _, divisor):
            return sites.around(node, divisor, ("((", divisor.span, f") * {factor})"))
        case n.Binary(operator="*") if direction < 0:
            # The product is rounded here, since the compiler cannot fuse it with the addition.
            return f"({{ {type_} kreduce_p = (", node.span, "); kreduce_p; })"
        case n.Binary(_, "*", left, right):
            # An exact product is the same on every device.
            return (
                f"({{ {type_} kreduce_a = (",
                left.span,
                "), kreduce_b = (",
                right.span,
                "), kreduce_p = kreduce_a * kreduce_b; "
                f"fma(kreduce_a, kreduce_b, -kreduce_p) != ({type_})(0) "
                f"? kreduce_p * {factor} : kreduce_p; }})",
            )
    return "(", node.span, f" * {factor})"
