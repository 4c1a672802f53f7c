"""This module works out which part of an object each value in an initializer list sets."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_value
from kreduce.syntax.types import UNKNOWN, Array, Number, Record, Type

Path = tuple[int | str, ...]  # indices, and keys of `Record.members`


class Placed(NamedTuple):
    """This is a value with the part that it sets. Only a vector's or an empty one is a list."""

    path: Path
    type: Type
    value: n.Expression


@dataclass(eq=False)
class PlacedList:
    """This is a list that sets a struct, a union or an array."""

    node: n.InitializerList
    path: Path
    type: Record | Array
    # Each item's path from this list on, which has several steps where braces are left out.
    positions: list[Path] = field(default_factory=list)


@dataclass
class Placement:
    """This says where the values of one initializer go."""

    type: Type  # of the whole object
    values: list[Placed] = field(default_factory=list)  # a later one overrides an earlier one
    records: dict[n.Designator, Record] = field(default_factory=dict)  # whose field each names
    lists: list[PlacedList] = field(default_factory=list)  # outer before inner


class _UnsettledError(Exception):
    """The source alone does not settle where a value goes."""


def placement_of(type_: Type, initializer: n.Expression) -> Placement | None:
    """Follows designators and left-out braces. Returns None where the outcome is uncertain."""
    placement = Placement(type_)
    try:
        _place(placement, (), type_, initializer)
    except _UnsettledError:
        return None
    return placement


def placements_in(nodes: Iterable[n.Node]) -> Iterator[Placement]:
    """Yields the placement of each declarator's and compound literal's value that is certain."""
    for node in nodes:
        match node:
            case n.Declarator(symbol=n.Symbol(type=type_), initializer=n.Expression() as value):
                pass
            case n.Cast(type=type_, operand=n.InitializerList() as value):
                pass
            case _:
                continue
        if placement := placement_of(type_, value):
            yield placement


def _place(placement: Placement, path: Path, type_: Type, value: n.Expression) -> None:
    items = value.items if isinstance(value, n.InitializerList) else []
    if not items or (isinstance(type_, Number) and type_.lanes > 1):
        placement.values.append(Placed(path, type_, value))
        return
    if not isinstance(type_, Record | Array) or _is_string_for(type_, items[0]):
        _place(placement, path, type_, items[0])
        return
    assert isinstance(value, n.InitializerList)
    placed = PlacedList(value, path, type_)
    placement.lists.append(placed)
    position: Path = ()
    for item in items:
        if isinstance(item, n.Designated):
            position = _designated(placement, type_, item)
        else:
            position = _after(type_, position) if position else (_first(type_),)
        inner = item.value if isinstance(item, n.Designated) else item
        while not _fills(part := _type_at(type_, position), inner):
            position += (_first(part),)
        placed.positions.append(position)
        _place(placement, path + position, part, inner)


def _is_string_for(type_: Type, value: n.Expression) -> bool:
    is_text = isinstance(type_, Array) and isinstance(type_.element, Number)
    return is_text and isinstance(n.bare(value), n.Constant) and isinstance(value.type, Array)


def _fills(type_: Type, value: n.Expression) -> bool:
    """Tells whether a value sets all of a part, and not just the first thing in it."""
    if isinstance(value, n.InitializerList):
        return True
    if type_ == UNKNOWN or (isinstance(type_, Record) and value.type == UNKNOWN):
        raise _UnsettledError
    is_aggregate = isinstance(type_, Record | Array)
    return not is_aggregate or value.type is type_ or _is_string_for(type_, value)


def _designated(placement: Placement, type_: Type, item: n.Designated) -> Path:
    position: Path = ()
    for designator in item.designators:
        part = _type_at(type_, position)
        index = integer_value(designator.index) if designator.index else None
        if isinstance(part, Record) and (route := part.route_to(designator.name)):
            placement.records[designator] = route[-1][0]
            position += tuple(key for _, key in route)
        elif isinstance(part, Array) and index is not None:
            position += (index,)
        else:
            raise _UnsettledError
    return position


def _names_in(record: Record) -> list[str]:
    if not record.members:
        raise _UnsettledError
    return list(record.members)


def _first(type_: Type) -> int | str:
    return _names_in(type_)[0] if isinstance(type_, Record) else 0


def _after(whole: Type, position: Path) -> Path:
    """Returns the part that follows another, which may lie further out."""
    while position:
        step = position[-1]
        position = position[:-1]
        match _type_at(whole, position), step:
            case Array(_, None), _ if position:
                raise _UnsettledError
            case Array(_, length), int(index) if length is None or index + 1 < length:
                return *position, index + 1
            case Record(is_union=False) as record, str(name):
                names = _names_in(record)
                if name != names[-1]:
                    return *position, names[names.index(name) + 1]
    raise _UnsettledError  # there are too many values


def _type_at(type_: Type, path: Path) -> Type:
    return types_along(type_, path)[-1]


def types_along(whole: Type, path: Path) -> list[Type]:
    """Lists the type of an object, and that of the part after each step of a path."""
    types = [whole]
    for step in path:
        outer = types[-1]
        assert isinstance(outer, Record | Array)
        types.append(outer.members[str(step)] if isinstance(outer, Record) else outer.element)
    return types
