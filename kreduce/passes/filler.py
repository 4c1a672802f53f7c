"""These passes delete statements of which there tend to be many, and few that matter."""

from collections.abc import Iterator
from itertools import groupby

from kreduce.case.case import Case, Edit
from kreduce.passes import splices as s
from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_value
from kreduce.syntax.dependencies import nodes_with_effects
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice

# Shorter runs are left to `delete_statements`.
_SHORTEST_RUN = 4


def delete_call_runs(case: Case) -> Iterator[Edit]:
    """Deletes a run of calls of one function, with their loops; then its halves, and theirs."""
    callees: dict[n.Node, str] = {}
    runs: list[list[n.Statement]] = []
    for statement in reversed(case.program.all(n.Statement)):  # inner before outer
        match statement:
            case n.ExpressionStatement(expression=n.Call(callee=callee)):
                callees[statement] = callee.text
            case n.Loop(body=body) if body in callees:
                callees[statement] = callees[body]
            case n.Block(items=items):
                groups = [(name, list(run)) for name, run in groupby(items, callees.get)]
                runs += (run for name, run in groups if name and len(run) >= _SHORTEST_RUN)
                if len(groups) == 1 and (name := groups[0][0]):
                    callees[statement] = name
    for run in runs:
        yield s.edit(Splice(run[0].start, run[-1].end))
        if (half := len(run) // 2) >= _SHORTEST_RUN // 2:
            runs += [run[half:], run[:half]]


def delete_empty_statements(case: Case) -> Iterator[Edit]:
    """Deletes each bare `;`, each label without a `goto`, and the control flow around nothing."""
    program = case.program
    empty = _empty_statements(program)
    for statement in program.all(n.Statement):
        parent = statement.parent
        if isinstance(statement, n.Block) and (statement not in empty or _must_stay(statement)):
            yield from _from_list(statement.items, empty)
        elif statement in empty and parent not in empty:
            if isinstance(parent, n.If) and statement is parent.otherwise:
                yield s.edit(s.delete_statement(statement))
            elif isinstance(parent, n.If) and not parent.otherwise:
                yield s.edit(parent.replaced_by(parent.condition.span, ";"))
    yield from _from_list(program.tree.items, empty)


def _must_stay(block: n.Block) -> bool:
    return isinstance(block.parent, n.Function | n.StatementExpression)


def _from_list(items: list[n.Statement], empty: set[n.Node]) -> Iterator[Edit]:
    """Deletes each run of empty statements, but leaves a statement after a label."""
    groups = [list(run) for _, run in groupby(items, empty.__contains__)]
    for index, run in enumerate(groups):
        if run[0] not in empty:
            continue
        follows_a_label = index > 0 and isinstance(groups[index - 1][-1], n.Label)
        precedes_code = index + 1 < len(groups) and not isinstance(
            groups[index + 1][0], n.Declaration
        )
        filler = (";",) if follows_a_label and not precedes_code else ()
        yield s.edit(Splice(run[0].start, run[-1].end, filler))


def _empty_statements(program: Program) -> set[n.Node]:
    """Returns the statements that do nothing, or at most count a loop's trips."""
    with_effects = nodes_with_effects(program)
    calls = (call for call in program.all(n.Call) if call.callee.symbol)
    with_calls = {s.statements_around(program)[call] for call in calls}
    gotos = (jump for jump in program.all(n.Jump) if jump.keyword == "goto")
    targets = {"case", "default", *(word for jump in gotos for word in program.words_in(jump.span))}
    empty: set[n.Node] = set()
    for statement in reversed(program.all(n.Statement)):  # inner before outer
        match statement:
            case n.ExpressionStatement(expression=value):
                is_empty = value is None or integer_value(value) is not None
            case n.Declaration():
                is_empty = s.size_of(program, statement) == 1
            case n.Label():
                is_empty = targets.isdisjoint(program.words_in(statement.span))
            case n.Block():
                is_empty = empty.issuperset(statement.items)
            case n.If(_, condition, then, otherwise):
                arms = filter(None, (then, otherwise))
                is_empty = empty.issuperset(arms) and condition not in with_effects
            case n.Loop():
                is_empty = statement.body in empty and statement.condition not in with_effects
            case _:
                is_empty = False
        if is_empty and statement not in with_calls:
            empty.add(statement)
    return empty
