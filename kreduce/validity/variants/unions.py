"""These functions find the bytes of a union that lie past the member that was set last.

C99 leaves them unspecified (6.2.6.1), and OpenCL C calls their value undefined.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kreduce.syntax import nodes as n
from kreduce.syntax.access import record_of
from kreduce.syntax.initializers import Path
from kreduce.syntax.layout import layout_of
from kreduce.syntax.types import Array, Record, Type
from kreduce.validity.variants.patterns import with_numbers_for_pointers


@dataclass(frozen=True)
class Tail:
    """The bytes of a union from the end of the member that is set to the end of a wider one."""

    narrow: str  # how that member is reached from the whole object, as in `[2].cell.first`
    wide: str
    type: Type  # of the wider member
    offset: int  # of the first of these bytes in it, as far as that is known
    loops: str = ""  # the heads of the loops over any indices that are variables


def has_tails(type_: Type) -> bool:
    """Tells whether a type holds a union whose members may differ in size."""
    if isinstance(type_, Record):
        is_uneven = any(tail for key in type_.members for tail in _tails_past(type_, key))
        return is_uneven or any(map(has_tails, type_.members.values()))
    return isinstance(type_, Array) and has_tails(type_.element)


def _tails_past(record: Record, member: str, route: str = "", loops: str = "") -> Iterator[Tail]:
    """Yields what setting one member of a record leaves unset."""
    if not record.is_union:
        return
    sizes = {key: _size_of(type_) for key, type_ in record.members.items()}
    wider = [key for key in sizes if key != member]
    if all(sizes.values()):  # or else the device's compiler tells which are wider
        widest = max(sizes, key=sizes.__getitem__)
        wider = [widest] if sizes[widest] > sizes[member] else []
    for key in wider:
        narrow, wide = (f"{route}.{_last_field(record, each)}" for each in (member, key))
        yield Tail(narrow, wide, record.members[key], sizes[member], loops)


def _last_field(record: Record, member: str) -> str:
    """Returns a member's name or, if it has none, that of the field with which it ends."""
    inner = record.members[member]
    if not (member.isdigit() and isinstance(inner, Record) and inner.members):
        return member
    keys = reversed(inner.members)
    return _last_field(
        inner, max(keys, key=lambda key: inner.is_union * _size_of(inner.members[key]))
    )


def _size_of(type_: Type) -> int:
    layout = layout_of(with_numbers_for_pointers(type_))
    return layout.size if layout else 0


def tails_after_initializer(
    type_: Type, paths: Sequence[Path], route: str = "", loops: str = ""
) -> Iterator[Tail]:
    """Yields what an initializer leaves unset, given the parts that it names, in its order.

    Where it names no part of a union, it sets the first member.
    """
    if paths and paths[-1] == ():
        return
    steps = [path[0] for path in paths if path]

    def within(step: int | str, part: Type, name: str) -> Iterator[Tail]:
        inner = [path[1:] for path in paths if path[:1] in ((), (step,))]
        return tails_after_initializer(part, inner, route + name, loops)

    if isinstance(type_, Record):
        keys = list(type_.members)
        if type_.is_union:
            keys = [str(step) for step in steps[-1:]] or keys[:1]
        for key in keys:
            yield from _tails_past(type_, key, route, loops)
            yield from within(key, type_.members[key], "" if key.isdigit() else f".{key}")
    elif isinstance(type_, Array) and has_tails(type_.element):
        indices = sorted({int(step) for step in steps})
        for index in indices:
            yield from within(index, type_.element, f"[{index}]")
        counter = f"kreduce_index_{len(loops)}"
        for before, stop in zip([-1, *indices], [*indices, type_.length or 0], strict=True):
            if before + 1 < stop:
                loop = f"for (int {counter} = {before + 1}; {counter} < {stop}; {counter}++) "
                yield from tails_after_initializer(
                    type_.element, [], f"{route}[{counter}]", loops + loop
                )


def tails_after_store(target: n.Expression) -> Iterator[tuple[n.Member, list[Tail]]]:
    """Yields each member on the way to what is stored, if that leaves part of its union unset."""
    while True:
        match target := n.bare(target):
            case n.Member(base=base):
                record = record_of(target)
                route = record.route_to(target.name) if record else []
                if tails := [tail for step in route for tail in _tails_past(*step)]:
                    yield target, tails
                if not isinstance(base.type, Record | Array) and record:
                    return  # the pointer is only read
                target = base
            case n.Index(base=n.Expression(type=Array()) as base):
                target = base
            case n.Unary(_, "*", n.Expression(type=Array()) as base):
                target = base
            case _:
                return
