"""Integer constant expressions are evaluated here, as far as array lengths need it."""

import operator
import re
from collections.abc import Callable
from functools import lru_cache

from kreduce.syntax import nodes as n
from kreduce.syntax.layout import layout_of

_INTEGER = re.compile(r"(0x[0-9a-f]+|0b[01]+|0[0-7]*|[1-9][0-9]{0,19})[ul]*")
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "/": operator.floordiv,
    "%": operator.mod,
    "<<": lambda value, shift: value << (shift & 63),
    ">>": lambda value, shift: value >> (shift & 63),
}


@lru_cache(maxsize=1 << 14)
def integer_literal(text: str) -> int | None:
    if not (match := _INTEGER.fullmatch(text.lower())):
        return None
    return int(match[1], 8 if match[1].startswith("0") and match[1].isdigit() else 0)


def integer_value(node: n.Expression) -> int | None:
    """Returns an expression's value, or None if it is not constant.

    It is also None if C's wrapping and signs could matter.
    """
    node = n.bare(node)
    if isinstance(node, n.Constant):
        return integer_literal(node.text)
    if isinstance(node, n.Identifier):
        return node.symbol.value if node.symbol else None
    if isinstance(node, n.Binary):
        return node.constant
    if isinstance(node, n.SizeOf) and node.operator == "sizeof":
        return layout.size if (layout := layout_of(node.operand.type)) else None
    return None


def folded(sign: str, left: n.Expression, right: n.Expression) -> int | None:
    """Is like `integer_value`, for a binary operator with these operands."""
    if sign not in _OPERATORS or (first := integer_value(left)) is None:
        return None
    if (second := integer_value(right)) is None or (sign in "/%" and second == 0):
        return None
    value = _OPERATORS[sign](first, second)
    return value if 0 <= value < 2**31 else None
