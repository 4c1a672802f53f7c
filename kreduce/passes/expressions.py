"""These passes replace an expression by something simpler."""

from collections.abc import Iterator, Sequence

from kreduce.case.case import Case, Edit
from kreduce.passes import splices as s
from kreduce.passes.initializers import needing_braces
from kreduce.passes.repairs import is_followed
from kreduce.syntax import nodes as n
from kreduce.syntax.access import is_written
from kreduce.syntax.precedence import ASSIGNMENT, POSTFIX, PREFIX, precedence, required_at
from kreduce.syntax.source import Pieces, Splice
from kreduce.syntax.types import UNKNOWN, Array, Number, Pointer, Record, Type

_LARGE_TOKENS = 8
_COMPOUNDING = ("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>")


def _expressions(case: Case) -> Iterator[n.Expression]:
    """Yields every expression but designated items and the names of called functions."""
    for node in case.program.last_first(n.Expression):
        if not (n.is_callee(node) or isinstance(node, n.Designated)):
            yield node


def unwrap_parentheses(case: Case) -> Iterator[Edit]:
    for node in case.program.all(n.Parenthesized):
        if precedence(node.inner) >= required_at(node):
            yield s.edit(Splice(node.start, node.start + 1), Splice(node.end - 1, node.end))


def replace_large_expressions(case: Case) -> Iterator[Edit]:
    """Replaces the largest expressions by constants, so that one run removes much."""
    sized = []
    pending: list[n.Node] = [case.program.tree]
    while pending:
        node = pending.pop()
        if (size := s.size_of(case.program, node)) >= _LARGE_TOKENS:
            pending += node.children()
            if isinstance(node, n.Expression) and not isinstance(node.parent, n.Parenthesized):
                sized.append((size, node))
    for _, node in sorted(sized, key=lambda pair: -pair[0]):
        yield from by_constants(case, node)


def replace_expressions(case: Case) -> Iterator[Edit]:
    """Tries constants, then operands, in the place of each expression."""
    lists = needing_braces(case.program)
    for node in (node for node in _expressions(case) if node not in lists):
        if not isinstance(node.parent, n.Parenthesized):
            yield from by_constants(case, node)
        for operand in _operands(node):
            if isinstance(node.parent, n.ExpressionStatement) or can_replace(operand.type, node):
                yield s.edit(s.substitute(node, operand))


def by_constants(case: Case, node: n.Expression) -> list[Edit]:
    """Puts 0 and 1 in an expression's place, as far as its type and its place allow."""
    type_ = node.type
    parent = node.parent
    if is_written(node) or isinstance(parent, n.ExpressionStatement) or s.is_a_flag(node):
        return []
    if isinstance(type_, Pointer) and is_followed(case.program, node):
        return []
    if isinstance(type_, Number) and type_.lanes > 1 and _takes_a_scalar(node):
        type_ = Number(type_.scalar)
    is_length = isinstance(parent, n.Declarator) and node is not parent.initializer
    digits = (1,) if is_length or isinstance(type_, Pointer) or s.is_a_divisor(node) else (0, 1)
    texts = [s.constant(type_, digit) for digit in digits]
    return [s.edit(s.write(node, text)) for text in texts if text]


def _takes_a_scalar(place: n.Expression) -> bool:
    """Tells whether a scalar in this place would be widened to the vector that is there."""
    match parent := place.parent:
        case n.Binary():
            return (parent.right if place is parent.left else parent.left).type == place.type
        case n.Assignment() | n.Declarator() | n.Jump():
            return True
        case n.Call():
            return parent.callee.symbol is not None
    return False


def _operands(node: n.Expression, depth: int = 2) -> Iterator[n.Expression]:
    """Yields the operands of an expression, and some of theirs.

    It looks through nested calls and through a change of type, as in `convert_int(v).x`.
    """
    for child in inputs_of(node):
        yield (child := n.bare(child))
        if depth > 1 and isinstance(node, n.Call) and isinstance(child, n.Call):
            yield from _operands(child, depth - 1)
        elif depth > 1 and child.type != node.type:
            yield from (each for each in _operands(child, depth - 1) if each.type == node.type)


def inputs_of(node: n.Expression) -> Iterator[n.Expression]:
    """Yields the expressions just below this one that could stand outside it."""
    children: Sequence[n.Node | None]
    if isinstance(node, n.StatementExpression):
        children = _initial_values(node)
    else:
        children = node.arguments if isinstance(node, n.Call) else node.children()
    for child in children:
        child = child.value if isinstance(child, n.Designated) else child
        if isinstance(child, n.Expression) and not isinstance(child, n.InitializerList):
            yield child


def _initial_values(whole: n.StatementExpression) -> list[n.Expression]:
    """Lists `x` and `y` for `({ T a = x; U b = y; ... })`, unless they name `a` or `b`."""
    declarations = (item for item in whole.body.items if isinstance(item, n.Declaration))
    declarators = [each for item in declarations for each in item.declarators]
    uses = [use.start for each in declarators for use in each.symbol.uses]
    values = filter(None, (*(each.initializer for each in declarators), whole.value))
    return [value for value in values if not any(value.start <= use < value.end for use in uses)]


def can_replace(new: Type, place: n.Expression) -> bool:
    old = place.type
    if isinstance(new, Number) and isinstance(old, Number):
        if is_written(place):
            return isinstance(place, n.Member | n.Parenthesized)
        return new.lanes == old.lanes or (new.lanes == 1 and _takes_a_scalar(place))
    if isinstance(new, Pointer | Array):
        return isinstance(old, Pointer | Array)
    return new in (old, UNKNOWN) or (old == UNKNOWN and isinstance(new, Number))


def simplify_operators(case: Case) -> Iterator[Edit]:
    """Uses the shorter of two usual spellings, such as `p->x` for `(*p).x`."""
    for node in _expressions(case):
        if found := _respelled(case, node):
            yield s.edit(s.rewrite(node, *found))


def _respelled(case: Case, node: n.Expression) -> tuple[Pieces, int] | None:
    """Returns the shorter spelling of an expression and its precedence, if it has one."""
    match node:
        case n.Member(base=n.Parenthesized(inner=n.Unary(_, "&" | "*" as operator, inner))):
            if operator == "&" or isinstance(node.base.type, Record):
                step = "." if operator == "&" else "->"
                return (*s.as_postfix(inner), step + node.name), POSTFIX
        case n.Unary(_, "*", n.Parenthesized(inner=n.Binary(_, "+", base, index))):
            if isinstance(base.type, Pointer | Array):
                return (*s.as_postfix(base), "[", index.span, "]"), POSTFIX
        case n.Unary(
            _, "++" | "--" as operator, n.Parenthesized(inner=inner), parent=n.ExpressionStatement()
        ):
            return (operator, inner.span), PREFIX
        case n.Unary(_, "*", n.Unary(_, "&", inner)) | n.Unary(_, "&", n.Unary(_, "*", inner)):
            return (inner.span,), precedence(inner)
        case n.Binary(_, "==", value, n.Constant(text="0")) | n.Binary(
            _, "==", n.Constant(text="0"), value
        ):
            if precedence(value) >= PREFIX:
                return ("!", value.span), PREFIX
        case n.Assignment(
            _, "+=" | "-=" as operator, target, n.Constant(text="1"), parent=n.Statement()
        ):
            if precedence(target) >= POSTFIX:
                return (target.span, operator[0] * 2), POSTFIX
        case n.Assignment(_, "=", target, n.Binary(_, operator, left, right)):
            if operator in _COMPOUNDING and s.text_of(case, target) == s.text_of(case, left):
                return (target.span, f"{operator}=", right.span), ASSIGNMENT
    return None


def simplify_accesses(case: Case) -> Iterator[Edit]:
    """Rewrites `a[i]` to `*a`, and `a += b` to `a = b`."""
    for node in _expressions(case):
        if isinstance(node, n.Index) and isinstance(node.base.type, Pointer | Array):
            yield s.edit(s.rewrite(node, ("*", node.base.span), PREFIX))
        elif isinstance(node, n.Assignment) and node.operator != "=":
            yield s.edit(Splice(node.target.end, node.value.start, ("=",)))
