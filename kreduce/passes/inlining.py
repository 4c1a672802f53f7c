"""Passes that put a definition in the place of its name."""

from collections.abc import Iterator
from itertools import count

from kreduce.case.case import Case, Edit
from kreduce.passes import splices as s
from kreduce.syntax import nodes as n
from kreduce.syntax import precedence
from kreduce.syntax.source import Span, Splice
from kreduce.syntax.types import Number, Pointer


def _is_reassigned(symbol: n.Symbol) -> bool:
    if isinstance(symbol.type, Pointer):  # writing through it leaves it as it is
        return any(s.is_written(use) and s.whole_access(use) is use for use in symbol.uses)
    return any(map(s.is_written, symbol.uses))


def inline_variables(case: Case) -> Iterator[Edit]:
    for declarator in reversed(case.program.all(n.Declarator)):
        symbol, value = declarator.symbol, declarator.initializer
        is_expression = not isinstance(value, n.InitializerList)
        if value and is_expression and symbol.uses and not _is_reassigned(symbol):
            uses = (s.substitute(use, value) for use in symbol.uses)
            yield s.edit(*s.delete_symbol(symbol), *uses)


def inline_typedefs(case: Case) -> Iterator[Edit]:
    for declarator in reversed(case.program.all(n.Declarator)):
        symbol = declarator.symbol
        if symbol.kind == "typedef" and isinstance(symbol.type, Number):
            uses = (Splice(*use.span, (str(symbol.type),)) for use in symbol.uses)
            yield s.edit(*s.delete_symbol(symbol), *uses)


def inline_functions(case: Case) -> Iterator[Edit]:
    """Moves the body of a function that is called once to just before the calling statement."""
    for function in case.program.functions.values():
        uses = function.declarator.symbol.uses
        call = uses[0].parent if len(uses) == 1 else None
        if function is case.function or not isinstance(call, n.Call):
            continue
        caller = next((outer for outer in call.ancestors() if isinstance(outer, n.Function)), None)
        if caller and len(call.arguments) == len(function.declarator.parameters):
            yield from _inline(case, function, call, caller)


def _inline(case: Case, function: n.Function, call: n.Call, caller: n.Function) -> Iterator[Edit]:
    body, result = list(function.body.items), None
    if body and isinstance(last := body[-1], n.Jump) and last.keyword == "return":
        body, result = body[:-1], last.value
    statement = s.statement_of(call)
    if result is None and call.parent is not statement:
        return
    bindings, changes = _bind(case, function, call, caller)
    before = (*bindings, *(piece for item in body for piece in s.copy_with(item.span, changes)))
    value: s.Pieces = ()
    if result:
        copied = s.copy_with(result.span, changes)
        value = precedence.fitted(copied, precedence.precedence(result), call)
    pieces = (*before, *s.copy_with(statement.span, [Splice(*call.span, value)]))
    if before and not s.stands_in_a_list(statement):
        pieces = ("{", *pieces, "}")
    yield s.edit(*s.delete_symbol(function.declarator.symbol), Splice(*statement.span, pieces))


def _bind(
    case: Case, function: n.Function, call: n.Call, caller: n.Function
) -> tuple[s.Pieces, list[Splice]]:
    """Declarations that stand for the parameters, and the changes that the body needs to move."""
    taken = {token.text for token in case.program.tokens_in(caller.span)}
    everywhere = {token.text for token in case.program.tokens}
    arguments = dict(zip(function.declarator.parameters, call.arguments, strict=True))
    bindings: list[Span | str] = []
    changes: list[Splice] = []
    for declarator in (node for node in function.walk() if isinstance(node, n.Declarator)):
        symbol, argument = declarator.symbol, arguments.get(declarator)
        is_simple = isinstance(argument, n.Identifier) and argument.type == symbol.type
        if argument and is_simple and not _is_reassigned(symbol):
            changes += [s.substitute(use, argument) for use in symbol.uses]
            continue
        if symbol.kind in ("parameter", "variable") and symbol.name in taken:
            fresh = next(name for k in count(2) if (name := f"{symbol.name}{k}") not in everywhere)
            own = next(t for t in case.program.tokens_in(declarator.span) if t.text == symbol.name)
            spans = (Span(own.start, own.end), *(use.span for use in symbol.uses))
            changes += [Splice(*span, (fresh,)) for span in spans]
        if argument:
            bindings += [*s.copy_with(declarator.span, changes), "=", argument.span, ";"]
    return tuple(bindings), changes
