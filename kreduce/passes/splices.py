"""The splices that passes are made of. Each leaves the syntax whole."""

from collections.abc import Container, Iterable

from kreduce.case.case import Edit
from kreduce.syntax import nodes as n
from kreduce.syntax import precedence
from kreduce.syntax.source import Span, Splice
from kreduce.syntax.types import Number, Record, Type

Pieces = tuple[Span | str, ...]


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


def substitute(place: n.Node, expression: n.Expression) -> Splice:
    level = precedence.precedence(expression)
    return Splice(*place.span, precedence.fitted((expression.span,), level, place))


def constant(type_: Type, digit: int) -> str | None:
    """0 or 1 as a value of a type, where one can be written."""
    if isinstance(type_, Number):
        scalar = f"{digit}.f" if type_.is_float else str(digit)
        return scalar if type_.lanes == 1 else f"({type_})({scalar})"
    if isinstance(type_, Record) and type_.spelling:
        return f"({type_.spelling}){{{digit}}}"
    return None


def write(place: n.Node, text: str) -> Splice:
    """Puts a constant in an expression's place."""
    level = precedence.PREFIX if text[0] in "(-" else precedence.POSTFIX
    return Splice(*place.span, precedence.fitted((text,), level, place))


def whole_access(use: n.Node) -> n.Node:
    """From `a` to `a[i].x` or `*a`."""
    while True:
        match parent := use.parent:
            case n.Member(base=inner) | n.Index(base=inner) if inner is use:
                use = parent
            case n.Parenthesized() | n.Unary(operator="*"):
                use = parent
            case _:
                return use


def is_written(access: n.Node) -> bool:
    """Whether it must stay something that has an address."""
    outer = whole_access(access)
    match outer.parent:
        case n.Assignment(target=target):
            return target is outer
        case n.Unary(operator="&" | "++" | "--"):
            return True
    return False


def statement_of(node: n.Node) -> n.Statement:
    return next(outer for outer in node.ancestors() if isinstance(outer, n.Statement))


def neutralize(uses: Iterable[n.Node], digit: int) -> list[Splice]:
    """Repairs the uses of something deleted: a read becomes a constant, and the rest goes."""
    splices = []
    for use in uses:
        access = whole_access(use)
        is_value = isinstance(access.parent, n.Expression | n.Declarator | n.Jump | n.If | n.Loop)
        text = constant(access.type, digit) if isinstance(access, n.Expression) else None
        if text and is_value and not is_written(access):
            splices.append(write(access, text))
        else:
            splices.append(delete_statement(statement_of(use)))
    return splices


def copy_with(span: Span, changes: Iterable[Splice]) -> Pieces:
    """A copy of a span for use elsewhere, with those changes made that lie in it."""
    pieces: list[Span | str] = []
    position = span.start
    for change in sorted(changes, key=lambda change: change.start):
        if position <= change.start and change.end <= span.end:
            pieces += [Span(position, change.start), *change.pieces]
            position = change.end
    return (*pieces, Span(position, span.end))
