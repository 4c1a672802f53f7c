"""This pass makes the kernel output a value that is nearer to where it goes wrong."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from kreduce.case.case import Case, Change, Edit
from kreduce.case.launch import Launch
from kreduce.passes import splices as s
from kreduce.syntax import nodes as n
from kreduce.syntax.access import can_move, whole_access
from kreduce.syntax.layout import layout_of
from kreduce.syntax.source import Piece, Splice
from kreduce.syntax.types import Number, Pointer, Type

LINEAR_IDS = (
    "get_global_id(0)",
    "get_global_id(1) * get_global_size(0) + get_global_id(0)",
    "(get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0) "
    "+ get_global_id(0)",
)


def store_intermediates(case: Case) -> Iterator[Edit]:
    """Stores a variable, a function's argument, or a part of the stored value, to the output.

    All code after the store of a variable or an argument is deleted.
    """
    if not (case.launch and case.function):
        return
    own_index = LINEAR_IDS[len(case.launch.global_size) - 1]
    for output in case.function.declarator.parameters:
        if not (use := last_store_to(case, output.symbol)):
            continue
        access = whole_access(use)
        last = s.statement_of(use)
        store = access.parent if isinstance(access.parent, n.Assignment) else None
        for statement, variable in _definitions(case.function, before=last):
            targets: list[Piece] = [f"{output.symbol.name}[{own_index}]"]
            if store and isinstance(access, n.Index) and can_move(store.target, _end_of(statement)):
                # Without its guard, several work-items may store to the old place.
                targets = [access.span, *targets * _has_a_guard(last, statement)]
            for target in targets:
                stored = statement.replaced_by(statement.span, target, f"= {variable.name};")
                yield retyping(output, variable.type, stored, *all_after(statement))
        for statement, argument in _arguments(case.function, before=last):
            pieces = f"{output.symbol.name}[{own_index}] =", argument.span, ";"
            # The call may have to stay at first, for what else it does.
            for kept in ((), (statement.span,)) if statement is not last else ((),):
                stored = statement.replaced_by(*pieces, *kept)
                yield retyping(output, argument.type, stored, *all_after(statement))
        if store and store.operator == "=":
            yield from _parts_of(store, output)


def _has_a_guard(store: n.Node, earlier: n.Node) -> bool:
    """Tells whether a store lies in an `if` that begins after an earlier statement."""
    return any(isinstance(each, n.If) and each.start >= earlier.end for each in store.ancestors())


def _parts_of(store: n.Assignment, output: n.Declarator) -> Iterator[Edit]:
    """Stores each subexpression whose type differs from the output's.

    One of the same type needs no new output, so `replace_expressions` can move it there.
    """
    for part in store.value.walk():
        if not isinstance(part, n.Call | n.Binary | n.Member | n.Index):
            continue
        if isinstance(part.type, Number) and part.type != store.target.type:
            yield retyping(output, part.type, s.substitute(store.value, part))


def last_store_to(case: Case, symbol: n.Symbol) -> n.Node | None:
    if not (isinstance(symbol.type, Pointer) and symbol.type.space == "global"):
        return None
    around = s.statements_around(case.program)
    return next((u for u in reversed(symbol.uses) if _is_stored_through(u, around[u])), None)


def _is_stored_through(use: n.Node, statement: n.Statement) -> bool:
    access = whole_access(use)
    is_assigned = n.changed_by(access.parent) is access
    builtins = map(n.builtin_called, statement.children())
    return is_assigned or any(name.startswith("vstore") for name in builtins)


def _end_of(statement: n.Node) -> n.Node:
    return n.Node(statement.span._replace(start=statement.end))


def _definitions(kernel: n.Function, before: n.Node) -> Iterator[tuple[n.Statement, n.Symbol]]:
    """Yields the statements that set a numeric variable, with that variable, earliest first."""
    for node in kernel.body.walk():
        match node:
            case n.Declaration(declarators=[n.Declarator(initializer=n.Node(), symbol=symbol)]):
                pass
            case n.ExpressionStatement(
                expression=n.Assignment(target=n.Identifier(symbol=n.Symbol() as symbol))
            ):
                pass
            case _:
                continue
        is_earlier = node.end <= before.start and isinstance(node.parent, n.Block)
        if is_earlier and isinstance(symbol.type, Number):
            yield node, symbol


def _arguments(kernel: n.Function, before: n.Node) -> Iterator[tuple[n.Statement, n.Expression]]:
    """Yields the numbers in memory that the kernel hands to its functions, with their statements.

    If one is wrong already, the function can go, however much it takes to show that otherwise.
    """
    for call in (node for node in kernel.body.walk() if isinstance(node, n.Call)):
        if call.callee.symbol and call.start < before.end:
            statement = s.statement_of(call)
            is_plain = isinstance(statement, n.ExpressionStatement | n.Declaration)
            for argument in call.arguments if is_plain and s.stands_in_a_list(statement) else ():
                is_stored = isinstance(n.bare(argument), n.Identifier | n.Member | n.Index)
                if is_stored and isinstance(argument.type, Number):
                    yield statement, argument


def all_after(statement: n.Node) -> Iterator[Splice]:
    for inner in (statement, *statement.ancestors()):
        if isinstance(block := inner.parent, n.Block) and inner is not block.items[-1]:
            yield Splice(inner.end, block.items[-1].end)


def retyping(output: n.Declarator, type_: Type, *splices: Splice) -> Edit:
    """Gives the output the type of what is now stored in it."""
    assert isinstance(type_, Number)
    if output.symbol.type == Pointer(type_, "global"):
        return s.edit(*splices)
    name = output.symbol.name
    change = Change(name, type_, partial(_with_output, name, type_))
    return Edit((output.replaced_by(f"__global {type_} *{name}"), *splices), (change,))


def _with_output(name: str, type_: Number, launch: Launch) -> Launch:
    if not (argument := launch.argument(name)):
        return launch
    old = layout_of(argument.declared)
    count = max(len(argument.data) // old.size if old else 0, launch.work_items)
    zeros = bytes(count * type_.size)
    return launch.having(replace(argument, data=zeros, element=type_, declared=type_))
