"""These traps catch indices and alignments that are wrong although Oclgrind finds memory there."""

from kreduce.syntax import nodes as n
from kreduce.syntax.access import base_of, effect_of, is_changed, step_from, user_of
from kreduce.syntax.constants import integer_value
from kreduce.syntax.source import Span
from kreduce.syntax.swizzles import lanes_named_in
from kreduce.syntax.types import Array, Number, Pointer
from kreduce.validity.memory.accesses import is_whole, use_of
from kreduce.validity.oclgrind.instrument.traps import trap_if
from kreduce.validity.oclgrind.instrument.watch import ADDRESS, Watch
from kreduce.validity.sites import can_be_repeated, must_be_constant


def trap_indices(watch: Watch, hidden: set[Span]) -> None:
    """Traps an index past a vector, or past an array that lies inside another object.

    Oclgrind checks a variable index of an array itself where a number is loaded or stored, unless
    the lvalue is one of the `hidden`, whose address a rewrite takes.
    """
    program = watch.case.program
    for node in program.tree.all(n.Index, n.Unary):
        match node:
            case n.Index(_, n.Expression(type=Number(lanes=length)), index) if length > 1:
                is_seen = False
            case n.Index(_, array, index) if length := _inner_length(array):
                if not (access := _access_around(node)):
                    continue
                is_seen = _is_plain(access) and access.span not in hidden
            case n.Unary(_, "*", n.Parenthesized(inner=n.Binary(_, "+", array, index))) if (
                length := _inner_length(array)
            ) and _access_around(node):
                is_seen = False
            case _:
                continue
        value = integer_value(index)
        is_safe = is_seen if value is None else value < length
        if not is_safe and watch.wants("index", index) and not must_be_constant(program, node):
            watch.after(index, trap_if(f"(ulong)kreduce_at >= {length}", "index"))


def _is_plain(access: n.Expression) -> bool:
    """Tells whether a number is loaded or stored, and no trap on values takes its address."""
    is_rewritten = is_changed(access) and not can_be_repeated(access)
    return isinstance(access.type, Number | Pointer) and bool(use_of(access)) and not is_rewritten


def _inner_length(array: n.Expression) -> int:
    is_inner = isinstance(array.type, Array) and base_of(n.bare(array)) is not None
    return (array.type.length or 0) if isinstance(array.type, Array) and is_inner else 0


def _access_around(element: n.Expression) -> n.Expression | None:
    """Returns the lvalue that an element is part of, unless only its address is computed."""
    while not is_whole(element):
        if not (step := step_from(element)):
            return None
        element = step
    address = user_of(element)
    is_atomic = address and (call := user_of(address)) and effect_of(call) == "atomic"
    return element if use_of(element) or is_atomic else None


def trap_misaligned_transfers(watch: Watch) -> None:
    """Traps a `vload` or `vstore` at an address that is not aligned as it needs."""
    for access in watch.accesses:
        name = n.builtin_called(access.node)
        if not (name.startswith(("vload", "vstore")) and watch.wants("alignment", access.pointer)):
            continue
        lanes = lanes_named_in(name) if "a_half" in name else 1
        if lanes > 1 or not watch.flow.converted.isdisjoint(watch.flow.targets(access.origins)):
            size = f"({Number('half', max(lanes, 1)).slots} * sizeof *kreduce_at)"
            watch.after(access.pointer, trap_if(f"{ADDRESS} % {size}", "alignment"))
