"""These passes put a definition in the place of its name."""

from collections.abc import Iterator
from itertools import takewhile

from kreduce.case.case import Case, Edit
from kreduce.passes import splices as s
from kreduce.syntax import nodes as n
from kreduce.syntax.access import is_reassigned
from kreduce.syntax.dependencies import has_effects
from kreduce.syntax.precedence import fitted, precedence
from kreduce.syntax.source import Piece, Pieces, Span, Splice
from kreduce.syntax.types import Number


def _is_in_a_condition(node: n.Node) -> bool:
    """Tells whether a side effect here would be easy to overlook, or be conditional."""
    around = takewhile(lambda outer: isinstance(outer, n.Expression), node.ancestors())
    is_choosing = any(
        isinstance(outer, n.Conditional)
        or (isinstance(outer, n.Binary) and outer.operator in ("&&", "||", "?:"))
        for outer in around
    )
    return is_choosing or isinstance(s.statement_of(node), n.If | n.Loop | n.Switch)


def inline_variables(case: Case) -> Iterator[Edit]:
    for declarator in reversed(case.program.declarators):
        symbol = declarator.symbol
        value = declarator.initializer
        is_expression = not isinstance(value, n.InitializerList)
        if value and is_expression and symbol.uses and not is_reassigned(symbol):
            if has_effects(value) and (len(symbol.uses) > 1 or _is_in_a_condition(symbol.uses[0])):
                continue
            uses = (s.substitute(use, value) for use in symbol.uses)
            yield s.edit(*s.delete_symbol(symbol), *uses)


def inline_typedefs(case: Case) -> Iterator[Edit]:
    for declarator in reversed(case.program.declarators):
        symbol = declarator.symbol
        if symbol.kind == "typedef" and isinstance(symbol.type, Number):
            spelling: Span | str = str(symbol.type)
        elif symbol.kind == "typedef" and isinstance(declarator.parent, n.Declaration):
            name = case.program.name_of(declarator)
            parts = declarator.parent.type_parts
            if name != declarator.span or not all(isinstance(part, n.Name) for part in parts):
                continue
            spelling = Span(case.program.tokens_in(declarator.parent.span)[0].end, declarator.start)
        else:
            continue
        uses = (use.replaced_by(spelling) for use in symbol.uses)
        yield s.edit(*s.delete_symbol(symbol), *uses)


def inline_functions(case: Case) -> Iterator[Edit]:
    """Moves the body of a function to just before a calling statement."""
    for function in case.program.functions.values():
        for call in _calls_of(function):
            caller = n.function_of(call)
            if caller and function not in (*case.entries, caller):
                yield from _inline(case, function, call, caller)


def inline_formulas(case: Case) -> Iterator[Edit]:
    """Replaces all calls of a function that only returns an expression."""
    for function in case.program.functions.values():
        symbol = function.symbol
        calls = _calls_of(function)
        match function.body.items:
            case [n.Jump(value=n.Expression() as result)] if len(calls) == len(symbol.uses):
                if any(map(n.changed_by, result.walk())) and any(map(_is_in_a_condition, calls)):
                    continue
                splices = s.delete_symbol(symbol)
                for call in calls:
                    pairs = zip(function.parameters, call.arguments, strict=True)
                    uses = [s.substitute(u, value) for p, value in pairs for u in p.uses]
                    pieces = s.copy_with(result.span, uses)
                    splices.append(s.rewrite(call, pieces, precedence(result)))
                yield s.edit(*splices)


def _calls_of(function: n.Function) -> list[n.Call]:
    count = len(function.parameters)
    return [call for call in function.symbol.calls if len(call.arguments) == count]


def _inline(case: Case, function: n.Function, call: n.Call, caller: n.Function) -> Iterator[Edit]:
    body = function.body.items
    result = None
    if body and isinstance(last := body[-1], n.Jump) and last.keyword == "return":
        body = body[:-1]
        result = last.value
    statement = s.statement_of(call)
    if result is None and call.parent is not statement:
        return
    bindings, changes = _bind(case, function, call, caller)
    before = (*bindings, *(piece for item in body for piece in s.copy_with(item.span, changes)))
    value: Pieces = ()
    if result:
        copied = s.copy_with(result.span, changes)
        value = fitted(copied, precedence(result), call)
    pieces = (*before, *s.copy_with(statement.span, [call.replaced_by(*value)]))
    if before and not s.stands_in_a_list(statement):
        pieces = ("{", *pieces, "}")
    symbol = function.symbol
    yield s.edit(*s.delete_symbol(symbol) * (len(symbol.uses) == 1), statement.replaced_by(*pieces))


def _bind(
    case: Case, function: n.Function, call: n.Call, caller: n.Function
) -> tuple[Pieces, list[Splice]]:
    """Returns declarations that stand for the parameters, and the splices that adapt the body."""
    taken = set(case.program.words_in(caller.span))
    everywhere = {token.text for token in case.program.tokens}
    arguments = dict(zip(function.declarator.parameters, call.arguments, strict=True))
    bindings: list[Piece] = []
    changes: list[Splice] = []
    for declarator in (node for node in function.walk() if isinstance(node, n.Declarator)):
        symbol = declarator.symbol
        argument = arguments.get(declarator)
        is_simple = isinstance(argument, n.Identifier) and argument.type == symbol.type
        if argument and is_simple and not is_reassigned(symbol):
            changes += [s.substitute(use, argument) for use in symbol.uses]
            continue
        if symbol.kind in ("parameter", "variable") and symbol.name in taken:
            fresh = s.fresh_name(symbol.name, everywhere)
            spans = filter(None, (case.program.name_of(declarator), *(u.span for u in symbol.uses)))
            changes += [Splice(*span, (fresh,)) for span in spans]
        if argument:
            bindings += [*s.copy_with(declarator.span, changes), "=", argument.span, ";"]
    return tuple(bindings), changes
