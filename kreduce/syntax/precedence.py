"""These functions tell when an expression that moves needs parentheses."""

from kreduce.syntax import nodes as n
from kreduce.syntax.source import Pieces

COMMA = 0
ASSIGNMENT = 1
CONDITIONAL = 2
_BINARY_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_BINARY = {",": COMMA, "?:": CONDITIONAL} | {
    operator: level
    for level, operators in enumerate(_BINARY_LEVELS, CONDITIONAL + 1)
    for operator in operators.split()
}
PREFIX = max(_BINARY.values()) + 1
POSTFIX = PREFIX + 1


def precedence(node: n.Expression) -> int:
    match node:
        case n.Binary():
            return _BINARY[node.operator]
        case n.Assignment():
            return ASSIGNMENT
        case n.Conditional():
            return CONDITIONAL
        case n.Unary() if node.start == node.operand.start:
            return POSTFIX
        # Compilers differ on whether a swizzle may follow a vector literal directly.
        case n.Unary() | n.Cast() | n.SizeOf() | n.VectorLiteral():
            return PREFIX
    return POSTFIX


def required_at(place: n.Node) -> int:
    """Returns the least precedence that can stand where this node does."""
    match parent := place.parent:
        case n.Binary(operator="?:"):
            return CONDITIONAL + (place is parent.left)
        case n.Binary():
            return _BINARY[parent.operator] + (place is parent.right)
        case n.Assignment():
            return PREFIX if place is parent.target else ASSIGNMENT
        case n.Conditional():
            return CONDITIONAL + (place is parent.condition)
        case n.Unary() | n.Cast() | n.SizeOf():
            return precedence(parent)
        case n.Member() | n.Index() if place is parent.base:
            return POSTFIX
        case n.Call() | n.VectorLiteral() | n.InitializerList() | n.Declarator() | n.Label():
            return ASSIGNMENT
        case n.Designated() | n.Designator() | n.Reinterpretation():
            return ASSIGNMENT
    return COMMA


def fitted(pieces: Pieces, level: int, place: n.Node) -> Pieces:
    """Puts an expression of precedence `level` in parentheses if `place` needs them."""
    return pieces if level >= required_at(place) else ("(", *pieces, ")")
