"""This module finds the items of initializer lists that set each field and each array dimension."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from kreduce.syntax import nodes as n
from kreduce.syntax.access import fields_of
from kreduce.syntax.caching import once_per_program
from kreduce.syntax.initializers import PlacedList, placements_in
from kreduce.syntax.program import Program
from kreduce.syntax.types import Array, Record, Type


class Dimension(NamedTuple):
    """This is one dimension of a declared array. The outermost has the depth 0."""

    array: n.Symbol | None  # None in a compound literal
    depth: int


Part = n.Symbol | Dimension  # a field or a dimension


class Entry(NamedTuple):
    """This says that an item of a list sets something in a part."""

    number: int  # of the item in its list
    level: int  # of the step into that part, in the item's position


@dataclass
class Lists:
    """These are the lists of a program whose placement is certain, outer before inner."""

    all: list[PlacedList] = field(default_factory=list)
    entries: dict[Part, dict[PlacedList, list[Entry]]] = field(default_factory=dict)
    fields: dict[n.Node, list[n.Symbol]] = field(default_factory=dict)  # that each item lies in


@once_per_program
def lists_of(program: Program) -> Lists:
    fields = fields_of(program)
    lists = Lists()

    def step_into(
        type_: Type, at: Dimension, step: int | str
    ) -> tuple[Part | None, Type, Dimension]:
        """Returns the part that a step goes through, and the type and dimension behind it."""
        if isinstance(type_, Array):
            return at, type_.element, Dimension(at.array, at.depth + 1)
        assert isinstance(type_, Record)
        member = fields.get((type_, str(step)))
        return member, type_.members[str(step)], Dimension(member, 0)

    owners = (each.parent for each in program.all(n.InitializerList) if each.parent)
    for placement in placements_in(owners):
        for placed in placement.lists:
            owner = placement.lists[0].node.parent
            type_ = placement.type
            start = Dimension(owner.symbol if isinstance(owner, n.Declarator) else None, 0)
            for step in placed.path:
                _, type_, start = step_into(type_, start, step)
            found: dict[Part, list[Entry]] = defaultdict(list)
            for number, position in enumerate(placed.positions):
                type_, at = placed.type, start
                for level, step in enumerate(position):
                    part, type_, at = step_into(type_, at, step)
                    if part:
                        found[part].append(Entry(number, level))
                    if isinstance(part, n.Symbol):
                        lists.fields.setdefault(placed.node.items[number], []).append(part)
            lists.all.append(placed)
            for part, entries in found.items():
                lists.entries.setdefault(part, {})[placed] = entries
    return lists
