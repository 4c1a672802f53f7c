"""Passes that delete statements and unwrap control flow."""

from collections.abc import Iterator

from kreduce.case.case import Case, Edit
from kreduce.passes import splices as s
from kreduce.syntax import nodes as n
from kreduce.syntax.source import Span, Splice


def _last_first(case: Case) -> Iterator[n.Statement]:
    """Outer statements before inner, and later before earlier: uses go before what they use."""
    pending: list[n.Node] = [case.program.tree]
    while pending:
        node = pending.pop()
        if isinstance(node, n.Statement):
            yield node
        pending += [child for child in node.children() if isinstance(child, n.Statement)]


def delete_statements(case: Case) -> Iterator[Edit]:
    for statement in _last_first(case):
        if not _is_needed_to_compile(statement):
            yield s.edit(s.delete_statement(statement))


def _is_needed_to_compile(statement: n.Statement) -> bool:
    parent = statement.parent
    match statement:
        case n.Function():
            return True  # unless it is unused, which delete_unused sees
        case n.Block():
            return isinstance(parent, n.Function)
        case n.Jump(value=n.Expression()):
            return isinstance(parent, n.Block) and isinstance(parent.parent, n.Function)
        case n.Declaration():
            declared = (node.symbol for node in statement.walk() if isinstance(node, n.Declarator))
            return any(
                not statement.start <= use.start < statement.end
                for symbol in declared
                if symbol.kind != "function"
                for use in symbol.uses
            )
    return False


def unwrap_branches(case: Case) -> Iterator[Edit]:
    for node in _last_first(case):
        if isinstance(node, n.If):
            for branch in filter(None, (node.then, node.otherwise)):
                yield s.edit(Splice(*node.span, (branch.span,)))
            if node.otherwise:
                negated = "if (!(", node.condition.span, "))", node.otherwise.span
                yield s.edit(Splice(*node.span, negated))
        elif isinstance(node, n.Switch):
            yield s.edit(Splice(*node.span, s.copy_with(node.body.span, _exits_of(node))))


def unwrap_loops(case: Case) -> Iterator[Edit]:
    """Runs a loop's body once, then tries the loop without each part of its header."""
    for loop in _last_first(case):
        if isinstance(loop, n.Loop):
            body = s.copy_with(loop.body.span, _exits_of(loop))
            setup: s.Pieces = ()
            if loop.setup:
                setup = (loop.setup.span, "" if isinstance(loop.setup, n.Declaration) else ";")
            yield s.edit(Splice(*loop.span, ("{", *setup, *body, "}") if setup else body))
            for part in (loop.step, loop.condition, loop.setup) if loop.keyword == "for" else ():
                if isinstance(part, n.Expression):
                    yield s.edit(Splice(*part.span))
            if loop.condition and not (loop.setup or loop.step):
                yield s.edit(
                    Splice(*loop.span, ("while (", loop.condition.span, ")", loop.body.span))
                )


def _exits_of(owner: n.Loop | n.Switch) -> Iterator[Splice]:
    """Deletes the jumps and labels that mean nothing without this loop or switch."""
    for node in owner.walk():
        match node:
            case n.Jump(keyword="break"):
                binds_to: tuple[type[n.Node], ...] = (n.Loop, n.Switch)
            case n.Jump(keyword="continue"):
                binds_to = (n.Loop,)
            case n.Label():
                binds_to = (n.Switch,)
            case _:
                continue
        if (
            next((outer for outer in node.ancestors() if isinstance(outer, binds_to)), None)
            is owner
        ):
            yield s.delete_statement(node)


def unwrap_blocks(case: Case) -> Iterator[Edit]:
    for block in case.program.all(n.Block):
        if isinstance(block.parent, n.Function) or not block.items:
            continue
        is_one_statement = len(block.items) == 1 and not isinstance(block.items[0], n.Declaration)
        if s.stands_in_a_list(block) or is_one_statement:
            inside = Span(block.items[0].start, block.items[-1].end)
            yield s.edit(Splice(block.start, inside.start), Splice(inside.end, block.end))


def hoist_calls(case: Case) -> Iterator[Edit]:
    """Keeps only the call from a statement or declaration that holds one."""
    for call in reversed(case.program.all(n.Call)):
        statement = s.statement_of(call)
        if call.callee.symbol and isinstance(statement.parent, n.Block):
            declarators = statement.declarators if isinstance(statement, n.Declaration) else []
            repairs = s.neutralize((use for d in declarators for use in d.symbol.uses), 0)
            yield s.edit(Splice(*statement.span, (call.span, ";")), *repairs)
