"""These passes delete a name, and delete or repair its uses."""

from collections.abc import Iterator, Sequence

import numpy as np

from kreduce.case.case import Case, Edit
from kreduce.passes import splices as s
from kreduce.passes.literals import literal
from kreduce.passes.repairs import neutralize
from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.dependencies import dependencies_of
from kreduce.syntax.source import Splice
from kreduce.syntax.types import Number

_DISPENSABLE_WORDS = {"const", "restrict", "volatile", "static", "inline", "__private", "private"}


def delete_unused(case: Case) -> Iterator[Edit]:
    """Deletes the declarations that the kernels do not need.

    Users come before what they use, so that any prefix of the edits compiles.
    """
    program = case.program
    opaque = [item for item in program.tree.items if isinstance(item, n.OpaqueStatement)]
    roots = [name.symbol for item in opaque for name in item.names if name.symbol]
    entries = case.entries or program.functions.values()
    roots += [function.symbol for function in entries]
    roots += _named_in_kept_code(case)
    dependencies = dependencies_of(program)
    unneeded = dependencies.unneeded(roots)
    gone = set(unneeded)
    for symbol in unneeded:
        outer = (_declared_by(node) for node in symbol.declarators[0].ancestors())
        if not any(owner in gone and owner is not symbol for owner in outer):
            stores = map(s.delete_statement, dependencies.stores.get(symbol, []))
            if splices := [*s.delete_symbol(symbol, gone), *stores]:
                yield s.edit(*splices)


def keep_another_kernel(case: Case) -> Iterator[Edit]:
    """Deletes all kernels but one, and makes that the case's kernel.

    A program that is only built may fail for any of its kernels, not just the case's own.
    """
    kernels = case.program.kernels
    if case.launch or case.kernel not in kernels:
        return
    symbols = {name: function.symbol for name, function in kernels.items()}
    for name in (name for name in kernels if name != case.kernel):
        others = [each for each in symbols.values() if each.name != name and not each.uses]
        if splices := [splice for each in others for splice in s.delete_symbol(each)]:
            yield Edit(tuple(splices), kernel=name)


def _named_in_kept_code(case: Case) -> Iterator[n.Symbol]:
    for node in case.program.nodes if case.kept else ():
        if case.source.mark(node.start) in case.kept:
            owners = (_declared_by(each) for each in (node, *node.ancestors()))
            yield from filter(None, (*owners, node.symbol if isinstance(node, n.Name) else None))


def _declared_by(node: n.Node) -> n.Symbol | None:
    return node.symbol if isinstance(node, n.Function | n.Declarator) else None


def delete_functions(case: Case) -> Iterator[Edit]:
    """Deletes a function with all its calls. Callers go first, as they take others along."""
    for function in reversed(case.program.functions.values()):
        symbol = function.symbol
        if function not in case.entries and symbol.uses:
            yield s.edit(*s.delete_symbol(symbol), *neutralize(case.program, symbol.calls, 1))


def delete_variables(case: Case) -> Iterator[Edit]:
    for symbol in reversed(case.program.symbols):
        if symbol.kind in ("variable", "enumerator"):
            for digit in (0, 1):
                yield s.edit(
                    *s.delete_symbol(symbol), *neutralize(case.program, symbol.uses, digit)
                )


def delete_unused_parameters(case: Case) -> Iterator[Edit]:
    for function in reversed(case.program.functions.values()):
        for index, parameter in enumerate(function.parameters):
            if not parameter.uses and (deletion := _without_parameter(function.symbol, index)):
                yield s.edit(*deletion)


def delete_parameters(case: Case) -> Iterator[Edit]:
    for function in reversed(case.program.functions.values()):
        for index, symbol in enumerate(function.parameters):
            if deletion := _without_parameter(function.symbol, index):
                repairs = [neutralize(case.program, symbol.uses, digit) for digit in (0, 1)]
                if value := _launch_value(case, symbol):
                    repairs.insert(0, [s.write(use, value) for use in symbol.uses])
                yield from (s.edit(*deletion, *splices) for splices in repairs)


def _without_parameter(function: n.Symbol, index: int) -> list[Splice]:
    """Deletes a parameter and its argument in every call, unless one is in opaque code."""
    calls = function.calls
    if len(calls) < len(function.uses):
        return []
    lists: list[Sequence[n.Node]] = [each.parameters for each in function.declarators]
    lists += [call.arguments for call in calls]
    return [s.delete_item(each[index]) for each in lists if index < len(each)]


def _launch_value(case: Case, parameter: n.Symbol) -> str | None:
    """Returns, as a literal, the value that a kernel's last launch passes for a parameter."""
    type_ = parameter.type
    function = n.function_of(parameter.declarators[0])
    launch = dict(case.launches).get(function.name) if function else None
    argument = launch and launch.argument(parameter.name)
    if not (argument and isinstance(type_, Number)):
        return None
    lanes = np.frombuffer(argument.data, np.uint8)[: type_.lanes * type_.dtype.itemsize]
    return literal(type_, lanes.view(type_.dtype)) if argument.declared == type_ else None


def delete_annotations(case: Case) -> Iterator[Edit]:
    """Deletes pragmas, attributes, and qualifiers that seldom change the meaning."""
    for span in case.program.annotations:
        yield s.edit(Splice(*span))
    for token in case.program.tokens:
        if grammar.SYNONYMS.get(token.text, token.text) in _DISPENSABLE_WORDS:
            yield s.edit(Splice(token.start, token.end))
