"""These passes simplify calls and the functions that they call."""

from collections.abc import Iterator

from kreduce.case.case import Case, Edit
from kreduce.passes import splices as s
from kreduce.passes.repairs import neutralize
from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.source import Span, Splice
from kreduce.syntax.types import VOID


def hoist_calls(case: Case) -> Iterator[Edit]:
    """Keeps only the call from a statement or declaration that holds one."""
    for call in reversed(case.program.all(n.Call)):
        statement = s.statements_around(case.program)[call]
        if call.callee.symbol and isinstance(statement.parent, n.Block):
            declarators = statement.declarators if isinstance(statement, n.Declaration) else []
            repairs = neutralize(
                case.program, (use for d in declarators for use in d.symbol.uses), 0
            )
            yield s.edit(statement.replaced_by(call.span, ";"), *repairs)


def delete_results(case: Case) -> Iterator[Edit]:
    """Makes a function void if no caller uses what it returns."""
    for function in case.program.functions.values():
        symbol = function.symbol
        users = (use.parent and use.parent.parent for use in symbol.uses)
        if symbol.type != VOID and all(isinstance(each, n.ExpressionStatement) for each in users):
            heads = (
                Span(declarator.parent.start, name.start)
                for declarator in symbol.declarators
                if declarator.parent and (name := case.program.name_of(declarator))
            )
            returns = (node for node in function.walk() if isinstance(node, n.Jump) and node.value)
            yield s.edit(
                *(Splice(*head, ("void",)) for head in heads),
                *(jump.replaced_by("return;") for jump in returns),
            )


def simplify_builtins(case: Case) -> Iterator[Edit]:
    for call in case.program.last_first(n.Call):
        for name in () if call.callee.symbol else grammar.simpler_builtins(call.callee.text):
            yield s.edit(call.callee.replaced_by(name))
