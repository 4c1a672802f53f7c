"""These splices repair the uses of something deleted, and never leave a null pointer to follow."""

from collections.abc import Iterable, Iterator, Sequence

from kreduce.passes import splices as s
from kreduce.syntax import nodes as n
from kreduce.syntax.access import is_changed, members_of, step_from, user_of, whole_access
from kreduce.syntax.inference import decayed
from kreduce.syntax.lists import lists_of
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice
from kreduce.syntax.types import Number, Pointer

_VALUE_USERS = n.Expression, n.Declarator, n.Designator, n.Result, n.Jump, n.If, n.Loop


def neutralize(program: Program, uses: Iterable[n.Node], digit: int) -> list[Splice]:
    """Repairs the uses of something deleted: a read becomes a constant, and a store goes.

    A pointer becomes 0, and whatever would then follow it is repaired in the same way.
    """
    splices = []
    pending = list(uses)
    seen = set(pending)
    for use in pending:
        access = whole_access(use)
        while isinstance(access.parent, n.Unary) and access.parent.operator == "&":
            access = whole_access(access.parent)
        spoilt: Iterable[n.Node] = ()
        if not isinstance(access, n.Expression):
            splices.append(s.delete_statement(s.statement_of(use)))
        elif n.changed_by(access.parent) is access:
            splices.append(_without_store(access, digit))
        elif not isinstance(decayed(access), Pointer):
            splices.append(_as_constant(access, digit))
        elif follower := _follower(program, access, set()):
            spoilt = [follower]
        else:
            splices.append(_as_constant(access, digit))
            spoilt = (each for each in _copies(program, access) if is_followed(program, each))
        for node in (node for node in spoilt if node not in seen):
            seen.add(node)
            pending.append(node)
    return splices


def _as_constant(node: n.Expression, digit: int) -> Splice:
    text = s.constant(decayed(node), digit or int(s.is_a_divisor(node)))
    if text and isinstance(node.parent, _VALUE_USERS):
        return s.write(node, f"({node.type}){text}" if _needs_its_type(node) else text)
    return s.delete_statement(s.statement_of(node))


def _needs_its_type(node: n.Expression) -> bool:
    """Tells whether a plain literal would make a call such as `max(a, b)` ambiguous."""
    call = node.parent
    if not (isinstance(call, n.Call) and n.builtin_called(call) and isinstance(node.type, Number)):
        return False
    has_a_literal = node.type.lanes > 1 or node.type.scalar in ("int", "float")
    return not has_a_literal and any(a is not node and a.type == node.type for a in call.arguments)


def _without_store(target: n.Expression, digit: int) -> Splice:
    """Deletes a store. One inside an expression leaves its value, and a loop goes with its own."""
    store = target.parent
    statement = s.statement_of(target)
    assert isinstance(store, n.Expression)
    is_alone = isinstance(user_of(store), n.ExpressionStatement)
    if is_alone or isinstance(statement, n.Loop):
        return s.delete_statement(statement)
    if isinstance(store, n.Assignment):
        return s.substitute(store, store.value)
    return _as_constant(store, digit)


def is_followed(program: Program, pointer: n.Node, seen: set[n.Node] | None = None) -> bool:
    """Tells whether a 0 in a pointer's place would surely be dereferenced, or not compile."""
    seen = set() if seen is None else seen
    if pointer in seen:
        return False
    seen.add(pointer)
    return bool(_follower(program, pointer, seen)) or any(
        is_followed(program, each, seen) for each in _copies(program, pointer)
    )


def _follower(program: Program, pointer: n.Node, seen: set[n.Node]) -> n.Expression | None:
    """Returns the expression around a pointer if it cannot do with 0 in that place."""
    pointer = n.bare(pointer) if isinstance(pointer, n.Expression) else pointer
    if step := step_from(pointer):
        return step
    match user := user_of(pointer):
        case n.Binary(operator="+" | "-"):
            return user
        case n.Binary(operator=",") if n.bare(user.right) is pointer:
            return user
        case n.Cast() | n.Conditional() | n.Assignment() if isinstance(user.type, Pointer):
            return user if is_followed(program, user, seen) else None
        case n.Call(callee=n.Identifier(symbol=None)):
            return user
        case n.Call(callee=n.Identifier(symbol=n.Symbol() as function)):
            uses = _parameter_uses(function, [*map(n.bare, user.arguments)], pointer)
            return user if any(is_followed(program, use, seen) for use in uses) else None
    return None


def _parameter_uses(
    function: n.Symbol, arguments: Sequence[n.Node], argument: n.Node
) -> Iterator[n.Node]:
    for declarator in function.declarators:
        for parameter, given in zip(declarator.parameters, arguments, strict=False):
            if given is argument:
                yield from parameter.symbol.uses


def _copies(program: Program, value: n.Node) -> Sequence[n.Node]:
    """Lists the uses of the variable or field that a value initializes, if nothing assigns it."""
    while isinstance(value.parent, n.Parenthesized | n.Designated):
        value = value.parent
    uses: Sequence[n.Node] = ()
    if isinstance(owner := value.parent, n.Declarator) and isinstance(owner.symbol.type, Pointer):
        uses = owner.symbol.uses
    elif isinstance(owner, n.InitializerList) and (fields := lists_of(program).fields.get(value)):
        uses = members_of(program)[fields[-1]] if isinstance(fields[-1].type, Pointer) else ()
    return () if any(map(is_changed, uses)) else uses
