"""Passes that delete a name, and delete or repair its uses."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from kreduce.case.case import Case, Edit
from kreduce.passes import splices as s
from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.dependencies import dependencies_of
from kreduce.syntax.source import Splice
from kreduce.syntax.types import Number, Pointer, Record

_DISPENSABLE_WORDS = {"const", "restrict", "volatile", "static", "inline", "__private", "private"}


def delete_unused(case: Case) -> Iterator[Edit]:
    """Users come before what they use, so that the edits compile in any run from the first."""
    program = case.program
    opaque = [item for item in program.tree.items if isinstance(item, n.OpaqueStatement)]
    roots = [name.symbol for item in opaque for name in item.names if name.symbol]
    entries = [case.function] if case.function else program.functions.values()
    roots += [function.declarator.symbol for function in entries]
    dependencies = dependencies_of(program)
    unneeded = dependencies.unneeded(roots)
    gone = set(unneeded)
    for symbol in unneeded:
        outer = (_declared_by(node) for node in symbol.declarators[0].ancestors())
        if not any(owner in gone and owner is not symbol for owner in outer):
            stores = map(s.delete_statement, dependencies.stores.get(symbol, []))
            if splices := [*s.delete_symbol(symbol, gone), *stores]:
                yield s.edit(*splices)


def _declared_by(node: n.Node) -> n.Symbol | None:
    declarator = node.declarator if isinstance(node, n.Function) else node
    return declarator.symbol if isinstance(declarator, n.Declarator) else None


def delete_functions(case: Case) -> Iterator[Edit]:
    """Deletes a function with all calls of it; callers first, as they take others along."""
    for function in reversed(case.program.functions.values()):
        symbol = function.declarator.symbol
        if function is not case.function and symbol.uses:
            calls = [use.parent for use in symbol.uses if isinstance(use.parent, n.Call)]
            yield s.edit(*s.delete_symbol(symbol), *s.neutralize(calls, 1))


def delete_variables(case: Case) -> Iterator[Edit]:
    for declarator in reversed(case.program.all(n.Declarator)):
        symbol = declarator.symbol
        if symbol.kind in ("variable", "enumerator"):
            for digit in (0, 1):
                yield s.edit(*s.delete_symbol(symbol), *s.neutralize(symbol.uses, digit))


def delete_unused_parameters(case: Case) -> Iterator[Edit]:
    return (deletion for symbol, deletion in _parameter_deletions(case) if not symbol.uses)


def delete_parameters(case: Case) -> Iterator[Edit]:
    for symbol, deletion in _parameter_deletions(case):
        repairs = [s.neutralize(symbol.uses, digit) for digit in (0, 1)]
        if deletion.dropped_arguments and (value := _launch_value(case, symbol)):
            repairs.insert(0, [s.write(use, value) for use in symbol.uses])
        for splices in repairs:
            yield Edit.merge([deletion, s.edit(*splices)])


def _parameter_deletions(case: Case) -> Iterator[tuple[n.Symbol, Edit]]:
    """Each deletes a parameter with its argument in every call and in the launch."""
    for function in reversed(case.program.functions.values()):
        symbol = function.declarator.symbol
        calls = [use.parent for use in symbol.uses if isinstance(use.parent, n.Call)]
        if len(calls) < len(symbol.uses):  # one is in opaque code
            continue
        lists: list[Sequence[n.Node]] = [each.parameters for each in symbol.declarators]
        lists += [call.arguments for call in calls]
        for index, parameter in enumerate(d.symbol for d in function.declarator.parameters):
            items = tuple(s.delete_item(each[index]) for each in lists if index < len(each))
            yield parameter, Edit(items, frozenset([parameter.name] * (function is case.function)))


def _launch_value(case: Case, parameter: n.Symbol) -> str | None:
    """A scalar argument as a literal."""
    type_ = parameter.type
    if not (case.launch and isinstance(type_, Number) and type_.lanes == 1):
        return None
    data = next((a.data for a in case.launch.arguments if a.name == parameter.name), b"")
    if len(data) != type_.dtype.itemsize:
        return None
    value = np.frombuffer(data, type_.dtype)[0]
    suffix = {"float": "f", "half": "f", "uint": "u", "ulong": "ul", "long": "l"}.get(
        type_.scalar, ""
    )
    return f"{value!s}{suffix}" if math.isfinite(value) else None


def delete_fields(case: Case) -> Iterator[Edit]:
    members: dict[tuple[Record, str], list[n.Node]] = {}
    for member in case.program.all(n.Member):
        base = member.base.type
        if isinstance(record := base.target if isinstance(base, Pointer) else base, Record):
            members.setdefault((record, member.name), []).append(member)
    for field in reversed(case.program.all(n.Declarator)):
        tag = field.parent and field.parent.parent
        if field.symbol.kind == "field" and isinstance(tag, n.Declarator):
            record = tag.symbol.type
            if isinstance(record, Record) and len(record.fields) > 1:
                uses = members.get((record, field.symbol.name), [])
                deletion = s.edit(*s.delete_symbol(field.symbol), *s.neutralize(uses, 0))
                yield replace(deletion, changes_signature=True)


def delete_annotations(case: Case) -> Iterator[Edit]:
    """Pragmas, attributes, and qualifiers that seldom change the meaning."""
    for span in case.program.annotations:
        yield Edit((Splice(*span),), changes_signature=True)
    for token in case.program.tokens:
        if grammar.SYNONYMS.get(token.text, token.text) in _DISPENSABLE_WORDS:
            yield s.edit(Splice(token.start, token.end))
