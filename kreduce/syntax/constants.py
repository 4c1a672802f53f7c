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
    match node := n.bare(node):
        case n.Constant():
            return integer_literal(node.text)
        case n.Identifier(symbol=n.Symbol() as symbol):
            return symbol.value
        case n.SizeOf(operator="sizeof") if layout := layout_of(node.operand.type):
            return layout.size
        case n.Binary() if node.operator in _OPERATORS:
            left = integer_value(node.left)
            right = integer_value(node.right)
            if left is None or right is None or (node.operator in "/%" and right == 0):
                return None
            value = _OPERATORS[node.operator](left, right)
            return value if 0 <= value < 2**31 else None
    return None
