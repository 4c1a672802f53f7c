"""Bounds integers by their types and operators, which shows that some arithmetic needs no trap."""

import operator
from functools import cache
from itertools import product

import numpy as np

from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_value
from kreduce.syntax.types import Number, Type, is_bool

Range = tuple[int, int]  # the least and the greatest value

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_TESTS = ("<", ">", "<=", ">=", "==", "!=", "&&", "||")


class Ranges:
    """Knows nothing of what a variable holds, so its answers are true wherever the code runs."""

    def __init__(self) -> None:
        self._known: dict[n.Expression, Range | None] = {}

    def cannot_overflow(self, node: n.Expression, type_: Type) -> bool:
        """Tells whether an operation that is computed in this type always has a result in it."""
        match node:
            case n.Binary(_, sign, left, right) | n.Assignment(_, sign, left, right):
                exact = _result(sign[0], self._of(left), self._of(right))
            case n.Unary(_, "-", operand):
                exact = _result("-", (0, 0), self._of(operand))
            case _:
                return False
        return _holds(_range_of_type(type_), exact)

    def _of(self, node: n.Expression) -> Range | None:
        """Returns None for anything but a scalar integer."""
        if node not in self._known:
            whole = _range_of_type(node.type)
            exact = whole and self._without_wrapping(node, whole)
            self._known[node] = exact if _holds(whole, exact) else whole
        return self._known[node]

    def _without_wrapping(self, node: n.Expression, whole: Range) -> Range | None:
        if (value := integer_value(node)) is not None:
            return value, value
        match node:
            case n.Parenthesized(inner=inner) | n.Cast(operand=inner) if not is_bool(node.type):
                return self._of(inner)
            case n.Unary(_, "-", operand):
                return _result("-", (0, 0), self._of(operand))
            case n.Binary() if node.operator in _TESTS:
                return 0, 1
            case n.Binary(_, sign, left, right):
                operands = self._of(left), self._of(right)
                # A negative operand that becomes unsigned has another value.
                if all(_holds(whole, each) for each in operands):
                    return _result(sign, *operands)
        return None


def _range_of_type(type_: Type) -> Range | None:
    """Returns None for anything but a scalar integer. An enum may be held as any integer."""
    if not isinstance(type_, Number) or type_.lanes > 1 or type_.is_float:
        return None
    return _range_of_scalar(type_.scalar) if type_.promotion is None or is_bool(type_) else None


@cache
def _range_of_scalar(scalar: str) -> Range:
    limits = np.iinfo(Number(scalar).dtype.name)
    return limits.min, limits.max


def _holds(outer: Range | None, inner: Range | None) -> bool:
    return bool(outer and inner and outer[0] <= inner[0] and inner[1] <= outer[1])


def _result(sign: str, left: Range | None, right: Range | None) -> Range | None:
    if not (left and right):
        return None
    if sign in _ARITHMETIC:
        corners = [_ARITHMETIC[sign](*pair) for pair in product(left, right)]
        return min(corners), max(corners)
    if sign == "&" and (masks := [most for least, most in (left, right) if least >= 0]):
        return 0, min(masks)
    constant = right[0] if right[0] == right[1] else 0
    if sign == "/" and constant > 0:
        return left[0] // constant, -(-left[1] // constant)
    if sign == "%" and constant > 0:
        return 1 - constant, constant - 1
    if sign == ">>" and 0 < constant < 32:
        return left[0] >> constant, left[1] >> constant
    return None
