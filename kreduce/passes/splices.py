"""Passes are made of these splices, each of which leaves the syntax valid."""

from collections.abc import Container, Iterable, Sequence

from kreduce.case.case import Case, Edit
from kreduce.syntax import nodes as n
from kreduce.syntax import swizzles
from kreduce.syntax.caching import once_per_program
from kreduce.syntax.naming import unused_name
from kreduce.syntax.precedence import POSTFIX, PREFIX, fitted, precedence
from kreduce.syntax.program import Program
from kreduce.syntax.source import Piece, Pieces, Span, Splice
from kreduce.syntax.types import Number, Pointer, Record, Type

_OPPOSITES = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "==": "!=", "!=": "=="}


def edit(*splices: Splice) -> Edit:
    return Edit(splices)


def stands_in_a_list(statement: n.Node) -> bool:
    return isinstance(statement.parent, n.Block | n.File | n.Declarator)


def delete_statement(statement: n.Node) -> Splice:
    parent = statement.parent
    if isinstance(parent, n.If) and statement is parent.otherwise:
        return Splice(parent.then.end, statement.end)
    return Splice(*statement.span, () if stands_in_a_list(statement) else (";",))


def delete_item(item: n.Node) -> Splice:
    return Splice(*item.span, in_list=True)


def hold(program: Program, node: n.Node) -> Splice:
    """Changes nothing, but overlaps any edit that deletes a node, to keep that out of a chunk."""
    first = program.tokens[program.index_at(node.start)]
    return Splice(first.start, first.end, (Span(first.start, first.end),))


def delete_symbol(symbol: n.Symbol, companions: Container[n.Symbol] = ()) -> list[Splice]:
    """Deletes its declarations and leaves its uses. `companions` are expected to go too."""
    splices = []
    for declarator in symbol.declarators:
        statement = statement_of(declarator)
        siblings = statement.declarators if isinstance(statement, n.Declaration) else []
        is_alone = all(other is declarator or other.symbol in companions for other in siblings)
        is_result_type = symbol.kind == "tag" and isinstance(statement, n.Function)
        if declarator.parent is statement and is_alone and not is_result_type:
            splices.append(delete_statement(statement))
        elif symbol.kind != "tag":  # a tag goes with the name that it is declared for
            splices.append(delete_item(declarator))
            if siblings and not companions:
                # Rewriting the `;` keeps its like out of this chunk: they could leave `int;`.
                splices.append(Splice(statement.end - 1, statement.end, (";",)))
    return splices


def rewrite(place: n.Node, pieces: Pieces, level: int) -> Splice:
    """Puts an expression of precedence `level` in a node's place, in parentheses if needed."""
    return Splice(*place.span, pieces if level == POSTFIX else fitted(pieces, level, place))


def substitute(place: n.Node, expression: n.Expression) -> Splice:
    """Puts a copy of an expression in another's place, in parentheses if it needs them."""
    return rewrite(place, (expression.span,), precedence(expression))


def constant(type_: Type, digit: int) -> str | None:
    """Spells 0 or 1 as a value of a type, if it has such a literal. A pointer is always 0."""
    if isinstance(type_, Number):
        scalar = f"{digit}.f" if type_.is_float else str(digit)
        return scalar if type_.lanes == 1 else f"({type_})({scalar})"
    if isinstance(type_, Pointer):
        return "0"
    if isinstance(type_, Record) and type_.spelling:
        return f"({type_.spelling}){{{digit}}}"
    return None


def write(place: n.Node, text: str) -> Splice:
    """Puts a constant in an expression's place."""
    return rewrite(place, (text,), PREFIX) if text[0] in "(-" else Splice(*place.span, (text,))


def is_a_flag(node: n.Expression) -> bool:
    """Tells whether it is a name such as CLK_LOCAL_MEM_FENCE, which says more than its number."""
    node = n.bare(node)
    if isinstance(node, n.Binary) and node.operator == "|":
        return is_a_flag(node.left) and is_a_flag(node.right)
    return isinstance(node, n.Identifier) and not node.symbol and node.text.startswith("CLK_")


def is_a_divisor(node: n.Node) -> bool:
    """Tells whether a node is the right operand of `/` or `%`.

    A zero there is valid for floats, but makes a reader doubt the whole case.
    """
    while isinstance(parent := node.parent, n.Parenthesized):
        node = parent
    if isinstance(parent, n.Binary):
        return parent.right is node and parent.operator in ("/", "%")
    if isinstance(parent, n.Assignment):
        return parent.value is node and parent.operator in ("/=", "%=")
    return False


def as_is(expression: n.Expression) -> Pieces:
    return (expression.span,)


def as_postfix(expression: n.Expression) -> Pieces:
    """Copies an expression, in parentheses if a subscript or a swizzle could not follow it."""
    is_tight = precedence(expression) >= POSTFIX
    return (expression.span,) if is_tight else ("(", expression.span, ")")


def swizzled(vector: n.Expression, lanes: Sequence[int]) -> Pieces:
    return *as_postfix(vector), f".{swizzles.spelled(lanes)}"


def listed(items: Iterable[Pieces]) -> Pieces:
    """Joins items with commas."""
    return tuple(piece for item in items for piece in (",", *item))[1:]


def negated(condition: n.Expression) -> Pieces:
    match condition := n.bare(condition):
        case n.Unary(operator="!"):
            return (condition.operand.span,)
        case n.Binary() if condition.operator in _OPPOSITES:
            return condition.left.span, _OPPOSITES[condition.operator], condition.right.span
    is_tight = precedence(condition) >= PREFIX
    return ("!", condition.span) if is_tight else ("!(", condition.span, ")")


def size_of(program: Program, node: n.Node) -> int:
    """Counts the tokens of a node."""
    start, end = node.span
    return program.index_at(end) - program.index_at(start)


def text_of(case: Case, node: n.Node) -> str:
    return " ".join(case.program.words_in(node.span))


def fresh_name(name: str, taken: Container[str]) -> str:
    return unused_name(name, taken, separator="")


def statement_of(node: n.Node) -> n.Statement:
    return next(outer for outer in node.ancestors() if isinstance(outer, n.Statement))


@once_per_program
def statements_around(program: Program) -> dict[n.Node, n.Statement]:
    """Gives `statement_of` for all nodes at once, which is quicker for those of a long chain."""
    around: dict[n.Node, n.Statement] = {}
    for node in program.nodes:
        if isinstance(parent := node.parent, n.Statement):
            around[node] = parent
        elif parent in around:
            around[node] = around[parent]
    return around


def copy_with(span: Span, changes: Iterable[Splice]) -> Pieces:
    """Copies a span for use elsewhere, and applies those changes that lie in it."""
    pieces: list[Piece] = []
    position = span.start
    for change in sorted(changes, key=lambda change: change.start):
        if position <= change.start and change.end <= span.end:
            pieces += [Span(position, change.start), *change.pieces]
            position = change.end
    return (*pieces, Span(position, span.end))
