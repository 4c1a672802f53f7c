"""These edits lower a kernel's indices into a buffer, so that the buffer can lose its start.

They are guesses. Whoever uses one must check on the reference that the kernel does the same.
"""

from collections.abc import Iterator

import numpy as np

from kreduce.case.case import Case, Edit
from kreduce.case.launch import Argument
from kreduce.passes.arguments import refill
from kreduce.syntax import nodes as n
from kreduce.syntax.layout import layout_of
from kreduce.syntax.source import Piece, Splice
from kreduce.syntax.types import Pointer, Type

_MOST_OFFSETS = 3  # arguments that are tried for one buffer


class _NoIndexError(Exception):
    """The pointer is used in a way that has no index to lower."""


def rebasings(case: Case, buffer: Argument, start: int) -> Iterator[Edit]:
    """Yields edits after which the byte at `start` may have become the buffer's first."""
    assert case.launch and case.function
    arguments = case.launch.arguments
    at = arguments.index(buffer)
    integers = [each for each in (*arguments[at:], *arguments[:at]) if _is_an_index(each)]
    unit = _size_of(buffer.declared)
    # An argument that is named so is tried first, since the source can then stay as it is.
    named = [each for each in integers if "off" in each.name.lower()][:_MOST_OFFSETS]
    for each in named:
        for step in dict.fromkeys((unit, 1)):
            lowered = np.array([int(each.cycle[0]) - start // step]).astype(each.cycle.dtype)
            yield refill(each, "rebased", np.copy, lowered)
    (parameter,) = (each for each in case.function.parameters if each.name == buffer.name)
    try:
        yield Edit(tuple(_lowered_uses(parameter, start, set())))
    except _NoIndexError:
        return


def _is_an_index(argument: Argument) -> bool:
    return argument.is_an_integer and len(argument.data) >= 4


def _size_of(type_: Type) -> int:
    layout = layout_of(type_)
    return layout.size if layout else 1


def _lowered_uses(pointer: n.Symbol, start: int, seen: set[n.Symbol]) -> Iterator[Splice]:
    """Lowers the first index that is applied to a pointer, here and wherever it is handed on."""
    if pointer in seen:
        return
    seen.add(pointer)
    for use in sorted(pointer.uses, key=lambda each: each.start):
        while isinstance(use.parent, n.Parenthesized | n.Cast):
            use = use.parent
        if not (isinstance(use, n.Expression) and isinstance(use.type, Pointer)):
            raise _NoIndexError
        count = start // _size_of(use.type.target)
        match user := use.parent:
            case n.Index(index=index) if user.base is use:
                yield _lowered(index, count)
            case n.Assignment(operator="+=", value=index) if user.target is use:
                yield _lowered(index, count)
                return  # the later uses see the pointer that has moved
            case n.Binary(operator="+") if user.left is use:
                yield _lowered_sum(use, count)
                if _sets(user, pointer):
                    return
            case n.Assignment(operator="=") if user.target is use:
                continue
            case n.Declarator(symbol=variable):
                yield from _lowered_uses(variable, start, seen)
            case n.Call(callee=n.Identifier(symbol=n.Symbol() as function)):
                parameters = function.declarators[-1].parameters
                for parameter, given in zip(parameters, user.arguments, strict=False):
                    if given is use:
                        yield from _lowered_uses(parameter.symbol, start, seen)
            case n.Call(arguments=[*_, index, last]) if last is use and _width_of(user):
                yield _lowered(index, count // _width_of(user))
            case _:
                raise _NoIndexError


def _sets(value: n.Node, variable: n.Symbol) -> bool:
    target = n.changed_by(value.parent)
    return isinstance(target, n.Identifier) and target.symbol is variable


def _width_of(call: n.Call) -> int:
    """Returns how many scalars a vload or vstore steps over for each index, or else 0."""
    name = n.builtin_called(call)
    digits = "".join(filter(str.isdigit, name))
    return int(digits or 1) if name.startswith(("vload", "vstore")) else 0


def _lowered(index: n.Expression, count: int) -> Splice:
    return index.replaced_by("(", index.span, f") - {count}")


def _lowered_sum(pointer: n.Expression, count: int) -> Splice:
    """Adds up all terms after a pointer first, so that it never lies before its buffer."""
    terms: list[Piece] = []
    whole = pointer
    while isinstance(outer := whole.parent, n.Binary) and outer.left is whole:
        if outer.operator not in ("+", "-") or not isinstance(outer.type, Pointer):
            break
        terms += [outer.operator * bool(terms), outer.right.span]
        whole = outer
    return whole.replaced_by(pointer.span, "+ (", *terms, f"- {count})")
