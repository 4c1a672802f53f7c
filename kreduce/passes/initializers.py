"""These passes shorten initializer lists, and these splices fit the lists to a changed type."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile

from kreduce.case.case import Case, Edit
from kreduce.passes import splices as s
from kreduce.passes.repairs import is_followed
from kreduce.syntax import nodes as n
from kreduce.syntax.initializers import PlacedList, types_along
from kreduce.syntax.lists import Dimension, Entry, Part, lists_of
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice
from kreduce.syntax.types import Array, Number, Pointer, Record, parts_of


def zero_initializers(case: Case) -> Iterator[Edit]:
    """Puts `{0}` in the place of a list. Lists with pointers come last, as they seldom can go."""
    program = case.program
    lists = lists_of(program).all
    types = {placed.type for placed in lists}
    with_pointers = {t for t in types if any(isinstance(part, Pointer) for part in parts_of(t))}
    for placed in sorted(lists, key=lambda placed: placed.type in with_pointers):
        values = map(_value_of, placed.node.items if isinstance(placed.type, Record) else ())
        is_needed = any(isinstance(v.type, Pointer) and is_followed(program, v) for v in values)
        is_short = len(program.tokens_in(placed.node.span)) <= len("{0}")
        if not (is_needed or is_short or _gives_a_length(placed)):
            yield s.edit(placed.node.replaced_by("{0}"))


def _gives_a_length(placed: PlacedList) -> bool:
    """Tells whether this list may be what gives an array its length, as in `int a[] = {1, 2}`."""
    if placed.path or not isinstance(placed.type, Array):
        return False
    owner = placed.node.parent
    lengths = owner.type_parts if isinstance(owner, n.Declarator) else []
    type_ = placed.type
    for _ in lengths:
        if not isinstance(type_.element, Array):
            return False
        type_ = type_.element
    return True


def needing_braces(program: Program) -> set[n.Node]:
    """Returns the lists in whose place one of their items would not compile, or shift others."""
    found: set[n.Node] = set()
    for placed in lists_of(program).all:
        type_ = placed.type
        parts = type_.length if isinstance(type_, Array) else len(type_.members)
        is_filled_by_one = parts == 1 or (isinstance(type_, Record) and type_.is_union)
        outer = placed.node.parent
        if not isinstance(outer, n.InitializerList) or not (
            is_filled_by_one or placed.node is outer.items[-1]
        ):
            found.add(placed.node)
    return found


def delete_initializers(case: Case) -> Iterator[Edit]:
    """Shortens initializer lists from their end, then drops designators and whole lists."""
    of_records = {each.node for each in lists_of(case.program).all if isinstance(each.type, Record)}
    for values in case.program.all(n.InitializerList):
        items = values.items
        if values in of_records and not any(isinstance(item, n.Designated) for item in items):
            # Without an item in the middle, the later ones would set other fields.
            yield from (s.edit(Splice(item.end, items[-1].end)) for item in items[:-1])
        else:
            yield from (s.edit(s.delete_item(item)) for item in reversed(items[1:]))
        if len(values.items) > 1 and isinstance(values.items[1], n.Designated):
            yield s.edit(s.delete_item(values.items[0]))
        if values.items and (last := case.program.token_before(values.end - 1)).text == ",":
            yield s.edit(Splice(last.start, last.end))
    for item in case.program.all(n.Designated):
        yield s.edit(Splice(item.start, item.value.start))
    for declarator in case.program.declarators:
        # A scalar keeps its own: a reader would suspect it even if no path reads it unset.
        if declarator.initializer and not isinstance(declarator.symbol.type, Number | Pointer):
            yield s.edit(Splice(case.program.start_of_value(declarator), declarator.end))


def without_fields(program: Program, fields: Iterable[n.Symbol]) -> list[Splice]:
    """Deletes the items that set these fields. A list that would be misread becomes `{0}`."""
    gone: dict[PlacedList, set[int]] = defaultdict(set)
    for field in fields:
        for placed, entries in _entries(program, field):
            for entry in entries:
                gone[placed].update(_going_with(placed, entry))
    return [each for placed in gone for each in _without_items(program, placed, gone[placed])]


def _going_with(placed: PlacedList, entry: Entry) -> Iterable[int]:
    """Returns the numbers of the items that cannot stay when the field of this entry goes."""
    items = placed.node.items
    if isinstance(items[entry.number], n.Designated):
        return [entry.number]
    record = types_along(placed.type, placed.positions[entry.number])[entry.level]
    if isinstance(record, Record) and record.is_union:
        # The item will set the next member.
        first_two = list(record.members.values())[:2]
        fits = all(isinstance(each, Number) and each.lanes == 1 for each in first_two)
        return [] if fits else range(len(items))
    # Where the record's own braces are left out, those of its next field could be taken for them.
    start = placed.positions[entry.number][: entry.level]
    later = range(entry.number + 1, len(items) if entry.level else 0)
    inside = takewhile(lambda number: placed.positions[number][: entry.level] == start, later)
    is_misread = any(isinstance(items[number], n.InitializerList) for number in inside)
    return range(len(items)) if is_misread else [entry.number]


def with_elements(program: Program, dimension: Dimension, kept: range) -> Iterator[Splice]:
    """Deletes the items for all other elements of a dimension."""
    for placed, entries in _entries(program, dimension):
        gone = {number for number, level in entries if placed.positions[number][level] not in kept}
        yield from _without_items(program, placed, gone)


def without_level(program: Program, part: Part, step: int | str) -> Iterator[Splice]:
    """Leaves only the items for one element or field, without the braces of what held it."""
    for placed, entries in _entries(program, part):
        kept = [number for number, level in entries if placed.positions[number][level] == step]
        if kept and placed.positions[kept[-1]] == (step,):
            value = _value_of(placed.node.items[kept[-1]])
            is_cast = isinstance(placed.node.parent, n.Cast)
            needs_parentheses = is_cast and not isinstance(value, n.InitializerList)
            pieces = ("(", value.span, ")") if needs_parentheses else (value.span,)
            yield placed.node.replaced_by(*pieces)
        else:
            yield from _without_items(program, placed, {e.number for e in entries} - set(kept))


def _entries(program: Program, part: Part) -> Iterable[tuple[PlacedList, list[Entry]]]:
    return lists_of(program).entries.get(part, {}).items()


def _value_of(item: n.Expression) -> n.Expression:
    return item.value if isinstance(item, n.Designated) else item


def _without_items(program: Program, placed: PlacedList, gone: Collection[int]) -> list[Splice]:
    """Deletes items, such that no edits that are made together leave the list empty."""
    items = placed.node.items
    first_left = next((item for number, item in enumerate(items) if number not in gone), None)
    loses_its_place = any(
        isinstance(items[number], n.Designated) and not isinstance(items[number + 1], n.Designated)
        for number in gone
        if number + 1 < len(items) and number + 1 not in gone
    )
    if loses_its_place or first_left is None:
        is_zero = len(items) == 1 and program.words_in(items[0].span) == ("0",)
        return [] if is_zero else [placed.node.replaced_by("{0}")]
    deletions = [s.delete_item(items[number]) for number in sorted(gone)]
    return [*deletions, s.hold(program, first_left)] if 0 in gone else deletions
