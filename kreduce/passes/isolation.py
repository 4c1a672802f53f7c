"""These passes take a builtin's result from deep in a large kernel straight to the output."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import TypeGuard

from kreduce.case.case import Case, Edit
from kreduce.case.facts import Facts, branches_of
from kreduce.passes import outputs
from kreduce.passes import splices as s
from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.access import can_move
from kreduce.syntax.precedence import ASSIGNMENT, precedence
from kreduce.syntax.source import Pieces, Span, Splice
from kreduce.syntax.types import Number, Type

# In a smaller kernel, the other passes get there in few steps.
_LEAST_TOKENS = 200
# Each try is a guess, so there are few of them.
_MOST_BUILTINS = 4


def isolate_calls(case: Case, facts: Facts) -> Iterator[Edit]:
    """Makes the kernel do nothing but store an expression that needs none of its variables."""
    if not (case.function and (output := _output_of(case))):
        return
    body = case.function.body
    start = n.Node(Span(body.start, body.start))
    for call in _rare_calls(case, facts, lambda call: can_move(call, start)):
        around = [call, *filter(_is_a_value, takewhile(_is_a_value, call.ancestors()))]
        largest = around[bisect_left(around, True, 1, key=lambda x: not can_move(x, start)) - 1]
        for value in dict.fromkeys((n.bare(largest), call)):
            store = _store(case, output, _as_operand(value))
            yield outputs.retyping(output, value.type, body.replaced_by("{", *store, "}"))


def _is_a_value(node: n.Node | None) -> TypeGuard[n.Expression]:
    return isinstance(node, n.Expression) and isinstance(node.type, Number)


def return_intermediates(case: Case, facts: Facts) -> Iterator[Edit]:
    """Returns a builtin's result through the chain of callers, and stores it to the output.

    All that would have run after it is deleted.
    """
    if output := _output_of(case):
        for call in _rare_calls(case, facts, lambda call: True):
            if splices := _passed_up(case, output, call):
                yield outputs.retyping(output, call.type, *splices)


def _passed_up(case: Case, output: n.Declarator, call: n.Call) -> list[Splice]:
    """Returns no splices if some function on the way cannot hand the value on."""
    type_ = call.type
    splices: list[Splice] = []
    passed: set[n.Function] = set()
    while (function := n.function_of(call)) and function not in passed:
        passed.add(function)
        statement = _outer_statement(call)
        if not can_move(call, n.Node(Span(statement.start, statement.start))):
            break
        splices += outputs.all_after(statement)
        if function is case.function:
            store = _store(case, output, (call.span,))
            return [*splices, statement.replaced_by("{", *store, "return; }")]
        calls = function.symbol.calls
        if not calls or (len(calls) > 1 and not _are_scalars(type_, function.symbol.type)):
            break
        splices += _returning(case, function, type_, before=statement)
        splices.append(statement.replaced_by("return", call.span, ";"))
        call = calls[0]
    return []


def _outer_statement(node: n.Node) -> n.Statement:
    """Returns the nearest statement around a node that is not itself inside an expression."""
    found = s.statement_of(node)
    for outer in found.ancestors():
        if isinstance(outer, n.StatementExpression):
            found = s.statement_of(outer)
    is_in_a_header = isinstance(loop := found.parent, n.Loop) and found is loop.setup
    return s.statement_of(found) if is_in_a_header else found


def _are_scalars(*types: Type) -> bool:
    return all(isinstance(each, Number) and each.lanes == 1 for each in types)


def _returning(case: Case, function: n.Function, type_: Type, before: n.Node) -> Iterator[Splice]:
    """Gives a function another type of result, which is 0 on all other paths."""
    for declarator in function.symbol.declarators:
        if declarator.parent and (name := case.program.name_of(declarator)):
            yield Splice(declarator.parent.start, name.start, (str(type_),))
    for jump in case.program.all(n.Jump):
        if jump.keyword == "return" and function.start < jump.start < before.start:
            yield jump.replaced_by("return 0;")
    if before.parent is not function.body:
        yield Splice(function.end - 1, function.end, ("return 0; }",))


def _output_of(case: Case) -> n.Declarator | None:
    if not (case.launch and case.function) or case.tokens < _LEAST_TOKENS:
        return None
    parameters = case.function.declarator.parameters
    return next((each for each in parameters if outputs.last_store_to(case, each.symbol)), None)


def _store(case: Case, output: n.Declarator, value: Pieces) -> Pieces:
    assert case.launch
    sizes = case.launch.global_size
    axes = max((axis for axis, size in enumerate(sizes) if size > 1), default=None)
    name = output.symbol.name
    return f"*{name}" if axes is None else f"{name}[{outputs.LINEAR_IDS[axes]}]", "=", *value, ";"


def _as_operand(value: n.Expression) -> Pieces:
    return (value.span,) if precedence(value) >= ASSIGNMENT else ("(", value.span, ")")


def _rare_calls(case: Case, facts: Facts, fits: Callable[[n.Call], bool]) -> list[n.Call]:
    """Picks a call of each of the builtins that compute something and are called least often.

    A call that the reference never reaches is left out, since it cannot be what fails.
    """
    calls = [call for call in case.program.all(n.Call) if _only_computes(call)]
    visits = facts.count_visits() if calls else {}
    unvisited = {branch for name, branch in branches_of(case.program) if visits.get(name) == 0}
    counts = Counter(call.callee.text for call in calls)
    picked: dict[str, n.Call] = {}
    for call in sorted(calls, key=lambda call: counts[call.callee.text]):
        is_new = call.callee.text not in picked and len(picked) < _MOST_BUILTINS
        if is_new and fits(call) and unvisited.isdisjoint(call.ancestors()):
            picked[call.callee.text] = call
    return list(picked.values())


def _only_computes(call: n.Call) -> bool:
    name = n.builtin_called(call)
    family = grammar.builtin_family(name) if name else None
    return family is not None and family.effect is None and isinstance(call.type, Number)
