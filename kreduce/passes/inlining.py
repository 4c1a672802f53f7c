"""These passes put a definition in the place of its name."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from typing import NamedTuple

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
    program = case.program
    everywhere = {token.text for token in program.tokens} if len(program.functions) > 1 else set()
    words_of = cache(lambda function: set(program.words_in(function.span)))
    starts = [item.start for item in program.tree.items]
    by_item = defaultdict(list)
    for declarator in program.declarators:
        by_item[bisect_right(starts, declarator.start)].append(declarator)
    early = (jump for jump in program.all(n.Jump) if jump.value and not _ends_its_function(jump))
    returning = set(map(n.function_of, early))
    for function in program.functions.values():
        if function in case.entries:
            continue
        declarators = by_item[bisect_right(starts, function.start)]
        for call in _calls_of(function):
            statement = s.statements_around(program)[call]
            caller = n.function_of(statement)
            if caller and caller is not function and _can_return(returning, function, caller):
                names = _Names(words_of(caller), everywhere)
                bindings, changes = _bind(case, function, declarators, call, names)
                yield from _inline(function, call, statement, bindings, changes)


def _ends_its_function(jump: n.Jump) -> bool:
    block = jump.parent
    is_last = isinstance(block, n.Block) and jump is block.items[-1]
    return is_last and isinstance(block and block.parent, n.Function)


def _can_return(returning: set[n.Function | None], callee: n.Function, caller: n.Function) -> bool:
    """Tells whether the values that a callee returns early would compile in its caller."""
    types = callee.symbol.type, caller.symbol.type
    are_alike = types[0] == types[1] or all(isinstance(each, Number) for each in types)
    return are_alike or callee not in returning


class _Names(NamedTuple):
    in_caller: set[str]
    everywhere: set[str]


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


def _inline(
    function: n.Function,
    call: n.Call,
    statement: n.Statement,
    bindings: Pieces,
    changes: list[Splice],
) -> Iterator[Edit]:
    body = function.body.items
    result = None
    if body and isinstance(last := body[-1], n.Jump) and last.keyword == "return":
        body = body[:-1]
        result = last.value
    if result is None and call.parent is not statement:
        return
    before = (*bindings, *(s.copy_with(Span(body[0].start, body[-1].end), changes) if body else ()))
    value: Pieces = ()
    if result:
        copied = s.copy_with(result.span, changes)
        value = fitted(copied, precedence(result), call)
    is_gone = not value and isinstance(statement, n.ExpressionStatement)
    pieces = (
        *before,
        *(() if is_gone else s.copy_with(statement.span, [call.replaced_by(*value)])),
    )
    if (before or is_gone) and not s.stands_in_a_list(statement):
        pieces = ("{", *pieces, "}")
    symbol = function.symbol
    yield s.edit(*s.delete_symbol(symbol) * (len(symbol.uses) == 1), statement.replaced_by(*pieces))


def _bind(
    case: Case, function: n.Function, declarators: list[n.Declarator], call: n.Call, names: _Names
) -> tuple[Pieces, list[Splice]]:
    """Returns declarations that stand for the parameters, and the splices that adapt the body."""
    arguments = dict(zip(function.declarator.parameters, call.arguments, strict=True))
    bindings: list[Piece] = []
    changes: list[Splice] = []
    for declarator in declarators:
        symbol = declarator.symbol
        argument = arguments.get(declarator)
        is_simple = isinstance(argument, n.Identifier) and argument.type == symbol.type
        if argument and is_simple and not is_reassigned(symbol):
            changes += [s.substitute(use, argument) for use in symbol.uses]
            continue
        if symbol.kind in ("parameter", "variable") and symbol.name in names.in_caller:
            fresh = s.fresh_name(symbol.name, names.everywhere)
            spans = filter(None, (case.program.name_of(declarator), *(u.span for u in symbol.uses)))
            changes += [Splice(*span, (fresh,)) for span in spans]
        if argument:
            bindings += [*s.copy_with(declarator.span, changes), "=", argument.span, ";"]
    return tuple(bindings), changes
