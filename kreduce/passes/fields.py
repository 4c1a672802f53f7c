"""These passes delete the fields of structs and unions, with their items in initializer lists."""

from collections import defaultdict
from collections.abc import Iterator

from kreduce.case.case import Case, Edit
from kreduce.passes import splices as s
from kreduce.passes.initializers import without_fields
from kreduce.passes.repairs import neutralize
from kreduce.syntax import nodes as n
from kreduce.syntax.access import designators_of, fields_of, members_of
from kreduce.syntax.layout import layout_of
from kreduce.syntax.lists import lists_of
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice
from kreduce.syntax.types import Number, Record, Type, dereferenced, parts_of

# Smaller groups are left to `delete_fields`.
_SMALLEST_GROUP = 3


def delete_unused_fields(case: Case) -> Iterator[Edit]:
    """Deletes the fields that only such fields' initializers name; then halves, and theirs."""
    program = case.program
    members = members_of(program)
    used = _used_fields(case)
    unused = [field for field in fields_of(program).values() if field not in used]
    groups = [unused] if unused else []
    for group in groups:
        gone = set(group)
        yield _deleting(
            *(splice for field in group for splice in s.delete_symbol(field, gone)),
            *without_fields(program, group),
            *neutralize(program, (use for field in group for use in members[field]), 0),
        )
        groups += (half for half in _halves(case, group) if len(half) >= _SMALLEST_GROUP)


def _halves(case: Case, fields: list[n.Symbol]) -> list[list[n.Symbol]]:
    """Splits by the first bit in which the marks differ, so a half stays as it is if others go.

    The search then knows a half that it has tried before.
    """
    marks = {field: case.source.mark(field.declarators[0].start) for field in fields}
    if not (bits := (min(marks.values()) ^ max(marks.values())).bit_length()):
        return []
    return [[x for x in fields if marks[x] >> bits - 1 & 1 == side] for side in (1, 0)]


def _used_fields(case: Case) -> set[n.Symbol]:
    """Returns the fields that the code needs, which include one of each record."""
    program = case.program
    lists = lists_of(program)
    # A use counts once all the fields in whose initializers it lies are known to be used.
    waiting: dict[n.Symbol, list[tuple[n.Symbol, list[n.Symbol]]]] = defaultdict(list)
    used: set[n.Symbol] = set()

    def count(*uses: tuple[n.Symbol, list[n.Symbol]]) -> None:
        pending = list(uses)
        while pending:
            field, holders = use = pending.pop()
            if holder := next((each for each in holders if each not in used), None):
                waiting[holder].append(use)
            else:
                used.add(field)
                pending += waiting.pop(field, [])

    count(*((field, []) for field in _pinned_fields(case)))
    for field, members in members_of(program).items():
        for member in members:
            if field not in used:
                count(
                    (field, [f for item in member.ancestors() for f in lists.fields.get(item, ())])
                )
    for fields in _records_of(program).values():
        if used.isdisjoint(fields):
            count((min(fields, key=lambda field: not isinstance(field.type, Number)), []))
    return used


def _pinned_fields(case: Case) -> Iterator[n.Symbol]:
    """Yields the fields that may matter though no access names them."""
    program = case.program
    opaque = (*program.all(n.OpaqueStatement), *program.all(n.OpaqueExpression))
    words = {word for node in opaque for word in program.words_in(node.span)}
    passed = (dereferenced(each.type) for kernel in case.entries for each in kernel.parameters)
    # An argument's data can be refitted only if its layout follows from the source.
    fixed = {part for type_ in passed if not layout_of(type_) for part in parts_of(type_)}
    for (record, name), field in fields_of(program).items():
        sets_a_union = record.is_union and field in lists_of(program).entries
        if sets_a_union or name in words or (case.launch and record in fixed):
            yield field


def _records_of(program: Program) -> dict[Record, list[n.Symbol]]:
    records: dict[Record, list[n.Symbol]] = defaultdict(list)
    for (record, _), field in fields_of(program).items():
        records[record].append(field)
    return records


def delete_fields(case: Case) -> Iterator[Edit]:
    """Deletes each field and repairs its uses. Those that are unused come first."""
    program = case.program
    members = members_of(program)
    records = _records_of(program)
    used = _used_fields(case)
    found = reversed(fields_of(program).items())
    for (record, _), field in sorted(found, key=lambda pair: pair[1] in used):
        if len(records[record]) > 1:
            repairs = neutralize(program, members[field], 0)
            yield _deleting(*repairs, *_without_field(program, field, records[record]))


def _without_field(program: Program, field: n.Symbol, all_: list[n.Symbol]) -> list[Splice]:
    """Deletes a field and its items, such that no edits that are made together empty its record."""
    held = [s.hold(program, all_[1].declarators[0])] if field is all_[0] else []
    return [*s.delete_symbol(field), *without_fields(program, [field]), *held]


def _deleting(*splices: Splice) -> Edit:
    """Makes an edit in which an item that is both deleted and rewritten is deleted."""
    return s.edit(*sorted(splices, key=lambda splice: not splice.in_list))


def merge_fields(case: Case) -> Iterator[Edit]:
    """Lets the nearest earlier field of the same type do the work of a later one."""
    program = case.program
    members = members_of(program)
    designators = designators_of(program)
    latest: dict[tuple[Record, Type, frozenset[str]], n.Symbol] = {}
    for (record, _), field in fields_of(program).items():
        if earlier := latest.get((record, field.type, field.qualifiers)):
            ends = (use.end for use in (*members[field], *designators[field]))
            renamed = (Splice(end - len(field.name), end, (earlier.name,)) for end in ends)
            items = () if designators[field] else without_fields(program, [field])
            held = s.hold(program, earlier.declarators[0])
            yield _deleting(*s.delete_symbol(field), *renamed, *items, held)
        latest[record, field.type, field.qualifiers] = field
