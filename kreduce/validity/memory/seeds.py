"""Finds the plain reads that only seed a compare-and-swap.

Such a read may see a stale value, but the swap then fails and is tried again. OpenCL C 1.2 has no
atomic load, so this is its way to build an atomic operation, and no race.
"""

from collections.abc import Iterator
from typing import NamedTuple

from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.access import base_of, is_reassigned, steps_to, user_of
from kreduce.syntax.constants import integer_value
from kreduce.syntax.inference import space_of
from kreduce.syntax.program import Program
from kreduce.syntax.types import Array, Number, Pointer
from kreduce.validity.memory.accesses import is_whole, use_of

_SHARED = ("global", "local")
# This spells an address in one way, whether the source has `&a[i]`, `a + i` or a variable for it.
_Address = tuple[object, ...]


class _Swap(NamedTuple):
    """This is a call of `atomic_cmpxchg`, or of a function that passes its arguments on to one."""

    call: n.Call
    pointer: n.Expression
    expected: n.Expression


def seeds_in(program: Program) -> list[n.Expression]:
    seeds: list[n.Expression] = []
    for swap in _swaps_in(program):
        if not (function := n.function_of(swap.call)):
            continue
        address = _value(program, swap.pointer)
        for read in function.body.walk():
            if (
                isinstance(read, n.Expression)
                and _is_shared_word(read)
                and _address(program, read) == address
                and _only_seeds(read, swap)
            ):
                seeds.append(read)
    return list(dict.fromkeys(seeds))


def _swaps_in(program: Program) -> Iterator[_Swap]:
    for call in program.all(n.Call):
        if grammar.atomic_operation(n.builtin_called(call)) == "compare" and call.arguments[2:]:
            yield from _with_callers(_Swap(call, *call.arguments[:2]), ())


def _with_callers(swap: _Swap, inner: tuple[n.Function, ...]) -> Iterator[_Swap]:
    yield swap
    function = n.function_of(swap.call)
    if not function or function in inner:
        return
    positions = [
        [index for index, each in enumerate(function.parameters) if each in _named_in(part)]
        for part in (swap.pointer, swap.expected)
    ]
    match positions:
        case [[pointer], [expected]]:
            for call in function.symbol.calls:
                if len(call.arguments) == len(function.parameters):
                    outer = _Swap(call, call.arguments[pointer], call.arguments[expected])
                    yield from _with_callers(outer, (*inner, function))


def _named_in(node: n.Node) -> set[n.Symbol]:
    return {each.symbol for each in node.walk() if isinstance(each, n.Identifier) and each.symbol}


def _is_shared_word(node: n.Expression) -> bool:
    """Tells whether an expression only reads 32 or 64 bits that other work-items can reach."""
    return (
        isinstance(node.type, Number)
        and node.type.size in (4, 8)
        and not isinstance(node, n.Parenthesized)
        and space_of(node) in _SHARED
        and is_whole(node)
        and use_of(node) == (True, False)
    )


def _address(program: Program, place: n.Expression) -> _Address:
    place = n.bare(place)
    base = base_of(place)
    if not base:
        return ("&", *program.words_in(place.span))
    is_pointer = isinstance(base.type, Pointer)
    start = _value(program, base) if is_pointer else _address(program, base)
    if isinstance(place, n.Index):
        return start + _offset(program, place.index)
    return (*start, ".", place.name) if isinstance(place, n.Member) else start


def _value(program: Program, pointer: n.Expression) -> _Address:
    match pointer := n.bare(pointer):
        case n.Expression(type=Array()):
            return _address(program, pointer)
        case n.Unary(operator="&"):
            return _address(program, pointer.operand)
        case n.Cast():
            return _value(program, pointer.operand)
        case n.Binary(_, "+", n.Expression(type=Pointer() | Array()) as start, index):
            return _value(program, start) + _offset(program, index)
        case n.Identifier(symbol=n.Symbol(declarators=[n.Declarator(initializer=value)]) as symbol):
            if value and symbol not in _named_in(value) and not is_reassigned(symbol):
                return _value(program, value)
    return program.words_in(pointer.span)


def _offset(program: Program, index: n.Expression) -> _Address:
    match index := n.bare(index):
        case n.Binary(_, "+", left, right):
            return _offset(program, left) + _offset(program, right)
    return () if integer_value(index) == 0 else ("+", *program.words_in(index.span))


def _only_seeds(read: n.Expression, swap: _Swap) -> bool:
    """Tells whether a value gets to a swap, and leaves the private variables only after it.

    Once a loop around the swap has ended, the swap has confirmed the value.
    """
    loops = [outer for outer in swap.call.ancestors() if isinstance(outer, n.Loop)]
    if read.start > (loops[0] if loops else swap.call).end:
        return False
    pending: list[n.Node] = [read]
    carriers: set[n.Symbol] = set()
    is_compared = False
    while pending:
        value = pending.pop()
        is_compared |= swap.expected in (value, *value.ancestors())
        is_confirmed = loops and value is not read and value.start > swap.call.start
        for target in _destinations(value, swap):
            if target is None and not is_confirmed:
                return False
            if target and target not in carriers:
                carriers.add(target)
                pending += (use for use in target.uses if loops or use.start > read.start)
    return is_compared


def _destinations(value: n.Node, swap: _Swap) -> Iterator[n.Symbol | None]:
    """Yields the private variables that a value is put in, and None for any other memory."""
    while (user := user_of(value)) and user is not swap.call:
        match user:
            case n.Declarator():
                yield user.symbol
            case n.Assignment(target=target) if n.bare(target) is not value:
                root = steps_to(target)[-1]
                is_private = isinstance(root, n.Identifier) and space_of(root) == "private"
                yield root.symbol if isinstance(root, n.Identifier) and is_private else None
            case n.Assignment():
                return
            case n.Call() if n.builtin_called(user).startswith(("printf", "vstore", "write_")):
                yield None
        if not isinstance(user, n.Expression):
            return
        value = user
