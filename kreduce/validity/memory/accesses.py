"""Lists the reads and writes that a program makes through pointers."""

from collections.abc import Iterator
from dataclasses import dataclass

from kreduce.syntax import nodes as n
from kreduce.syntax.access import (
    base_of,
    effect_of,
    is_changed,
    is_lane,
    step_from,
    steps_to,
    user_of,
)
from kreduce.syntax.program import Program
from kreduce.syntax.types import UNKNOWN, Array, Number, Pointer, Type
from kreduce.validity.memory.flow import Origins, origins_of, unions_in
from kreduce.validity.sites import must_be_constant


@dataclass(frozen=True, eq=False)
class Access:
    """This is one read or write, by an lvalue or by a builtin that is given a pointer."""

    node: n.Expression  # the call, or the lvalue without any choice of lanes
    pointer: n.Expression
    origins: Origins
    type: Type  # UNKNOWN for a builtin or through a union, where any type may be there
    is_read: bool
    is_write: bool


def accesses_in(program: Program) -> Iterator[Access]:
    for node in program.tree.all(n.Call, n.Index, n.Member, n.Unary):
        if isinstance(node, n.Call):
            yield from _by_builtin(node)
        elif not isinstance(node.type, Array) and base_of(node) and (use := use_of(node)):
            steps = steps_to(node)
            pointer = base_of(steps[-1])
            if pointer and is_whole(node) and not must_be_constant(program, node):
                type_ = UNKNOWN if unions_in(steps) else node.type
                yield Access(node, pointer, origins_of(pointer), type_, *use)


def is_whole(place: n.Expression) -> bool:
    """Tells whether an lvalue is accessed itself, and is neither a lane nor the base of a part."""
    step = step_from(place)
    is_base = step and not is_lane(step) and not isinstance(place.type, Pointer)
    return not (isinstance(place.type, Array) or is_lane(place) or is_base)


def with_lanes(place: n.Expression) -> n.Expression:
    """Returns an lvalue together with the swizzles and lane indices that follow it."""
    step = step_from(place) if isinstance(place.type, Number) else None
    return with_lanes(step) if step and is_lane(step) else place


def use_of(place: n.Expression) -> tuple[bool, bool] | None:
    """Tells whether an lvalue is read and whether it is written, or gives None for neither."""
    outer = with_lanes(place)
    user = user_of(outer)
    if isinstance(user, n.SizeOf) or (isinstance(user, n.Unary) and user.operator == "&"):
        return None
    is_write = is_changed(outer)
    return not (is_write and isinstance(user, n.Assignment) and user.operator == "="), is_write


def _by_builtin(call: n.Call) -> Iterator[Access]:
    name = n.builtin_called(call)
    for index, pointer in enumerate(call.arguments if name else ()):
        if not isinstance(pointer.type, Pointer | Array) or name in ("printf", "prefetch"):
            continue
        is_source = name.startswith(("vload", "atomic_load", "intel_sub_group_block_read")) or (
            name.startswith("async_") and index > 0
        )
        if is_source or effect_of(call) in ("memory", "atomic", "collective"):
            yield Access(call, pointer, origins_of(pointer), UNKNOWN, is_source, not is_source)
