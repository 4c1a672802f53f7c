"""These passes turn structs, arrays and buffers into scalars."""

from collections import ChainMap
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise

from kreduce.case.case import Case, Change, Edit
from kreduce.case.launch import Argument, Launch
from kreduce.passes import splices as s
from kreduce.passes.initializers import with_elements, without_level
from kreduce.passes.sizes import sizes_below
from kreduce.syntax import grammar, precedence
from kreduce.syntax import nodes as n
from kreduce.syntax.access import (
    base_of,
    designators_of,
    fields_of,
    is_written,
    members_of,
    record_of,
    whole_access,
)
from kreduce.syntax.caching import once_per_program
from kreduce.syntax.constants import integer_value
from kreduce.syntax.initializers import Path, Placement, placement_of
from kreduce.syntax.layout import layout_of
from kreduce.syntax.lists import Dimension
from kreduce.syntax.program import Program
from kreduce.syntax.source import Pieces, Span, Splice
from kreduce.syntax.types import Array, Number, Pointer, Record, Type


def unwrap_structs(case: Case) -> Iterator[Edit]:
    """Puts the only field of a struct in the struct's place."""
    program = case.program
    members = members_of(program)
    designators = designators_of(program)
    for (record, _), field in reversed(fields_of(program).items()):
        declaration = field.declarators[0].parent
        name = program.name_of(field.declarators[0])
        if len(record.fields) > 1 or isinstance(field.type, Array) or not (declaration and name):
            continue
        names = [x for x in program.symbols if x.kind in ("tag", "typedef") and x.type is record]
        spelling = Span(declaration.start, name.start)
        yield s.edit(
            *(splice for symbol in names for splice in s.delete_symbol(symbol, names)),
            *(use.replaced_by(spelling) for symbol in names for use in symbol.uses),
            *map(_without_field, members[field]),
            *map(_without_designator, designators[field]),
            *without_level(program, field, field.name),
        )


def _without_field(member: n.Member) -> Splice:
    """Rewrites `s.field` to `s`, and `p->field` to `*p`."""
    if isinstance(member.base.type, Record):
        return member.replaced_by(member.base.span)
    return s.rewrite(member, ("*", member.base.span), precedence.PREFIX)


def _without_designator(designator: n.Designator) -> Splice:
    match designator.parent:
        case n.Designated(designators=[_], value=value):
            return Splice(designator.start, value.start)
    return Splice(*designator.span)


def unwrap_arrays(case: Case) -> Iterator[Edit]:
    """Drops one dimension of an array, its subscript in every use, and all its items but one."""
    program = case.program
    for symbol, dimensions in _arrays(case):
        for depth, (length, steps) in enumerate(dimensions):
            if steps is None or symbol.kind not in ("variable", "field"):
                break
            opening = program.token_before(length.start)
            closing = program.tokens[program.index_at(length.end)]
            indices = set(map(_index_of, steps))
            kept = (indices.pop() or 0) if len(indices) == 1 else 0
            yield s.edit(
                Splice(opening.start, closing.end),
                *(step.replaced_by(array.span) for step in steps if (array := base_of(step))),
                *without_level(program, Dimension(symbol, depth), kept),
            )


def _arrays(case: Case) -> Iterator[tuple[n.Symbol, list[tuple[n.Node, list[n.Node] | None]]]]:
    """Yields each array with the length of each dimension, and the subscripts applied to that.

    A dimension has None for its subscripts if the array is also used as a whole there.
    """
    members = members_of(case.program)
    for declarator in reversed(case.program.declarators):
        symbol = declarator.symbol
        if isinstance(symbol.type, Array):
            steps: list[n.Node] | None = list(members.get(symbol, symbol.uses))
            dimensions = []
            for length in sorted(declarator.type_parts, key=lambda part: part.start):
                found = [step for access in steps or () if (step := _subscript_of(access))]
                steps = found if steps is not None and len(found) == len(steps) else None
                dimensions.append((length, steps))
            # In `a[][2]`, the first length that is written is not that of the first dimension.
            words = case.program.words_in(
                Span(declarator.start, case.program.start_of_value(declarator))
            )
            if ("[", "]") not in pairwise(words):
                yield symbol, dimensions


def _index_of(step: n.Node) -> int | None:
    return integer_value(step.index) if isinstance(step, n.Index) else 0


def _subscript_of(array: n.Node) -> n.Node | None:
    match step := array.parent:
        case n.Index(base=inner) | n.Unary(operator="*", operand=inner) if inner is array:
            return step
    return None


def shorten_arrays(case: Case) -> Iterator[Edit]:
    """Tries smaller lengths for each array, and fits its items and constant subscripts to them.

    An array inside a struct or another array is skipped if a pointer reaches it, since no check
    would see it overrun.
    """
    members = members_of(case.program)
    for symbol, dimensions in _arrays(case):
        assert isinstance(symbol.type, Array)
        is_inner = symbol.kind != "variable" or isinstance(symbol.type.element, Array)
        if is_inner and not all(map(_is_checked, members.get(symbol, symbol.uses))):
            continue
        for depth, (length, steps) in enumerate(dimensions):
            if not (isinstance(length, n.Expression) and (old := integer_value(length))):
                continue
            indices = [(x.index, _index_of(x) or 0) for x in steps or () if isinstance(x, n.Index)]
            for size in sizes_below(old)[1:]:
                yield s.edit(
                    s.write(length, str(size)),
                    *with_elements(case.program, Dimension(symbol, depth), range(size)),
                    *(s.write(index, str(size - 1)) for index, value in indices if value >= size),
                )


def _is_checked(use: n.Node) -> bool:
    """Tells whether an overrun through this use of an inner array would be noticed."""
    if isinstance(use, n.Member) and (name := n.builtin_called(use.parent)):
        return name.startswith(("vload", "vstore"))
    access = whole_access(use)
    return isinstance(access, n.Expression) and not isinstance(access.type, Array)


def split_variables(case: Case) -> Iterator[Edit]:
    """Replaces a struct or an array by one variable for each element that is used.

    A kernel's read-only buffer or struct becomes one value argument for each such element.
    """
    for declarator in reversed(case.program.declarators):
        symbol = declarator.symbol
        owner = declarator.parent
        is_argument = bool(case.function and owner is case.function.declarator)
        is_local = symbol.kind == "variable" and isinstance(owner, n.Declaration)
        if not (is_argument or (is_local and isinstance(symbol.type, Record | Array))):
            continue
        found = [_element(use) for use in symbol.uses]
        elements = dict(filter(None, found))
        if (
            not found
            or len(elements) < len(found)
            or (is_argument and any(map(is_written, elements)))
        ):
            continue
        types = {
            path: access.type
            for access, path in elements.items()
            if isinstance(access.type, Number)
        }
        names = _names_for(case, symbol, list(types))
        uses = [access.replaced_by(names[path]) for access, path in elements.items()]
        if is_argument:
            parameters = ", ".join(f"{types[path]} {names[path]}" for path in types)
            apply = partial(_by_value, symbol, [(names[path], path, types[path]) for path in types])
            yield Edit(
                (declarator.replaced_by(parameters), *uses),
                (Change(symbol.name, "split", apply),),
            )
        elif isinstance(owner, n.Declaration) and len(owner.declarators) == 1:
            value = declarator.initializer
            if not (
                placement := placement_of(symbol.type, value) if value else Placement(symbol.type)
            ):
                continue
            words = case.program.words_in(Span(owner.start, declarator.start))
            space = "".join(f"{word} " for word in words if word in grammar.ADDRESS_SPACES)
            each = ((f"{space}{types[p]} {names[p]}", *_initial(placement, p), ";") for p in types)
            yield s.edit(owner.replaced_by(*chain(*each)), *uses)


def _element(use: n.Node) -> tuple[n.Expression, Path] | None:
    """Returns the number that a use reaches by fields and constant subscripts, and its path."""
    path: Path = ()
    while isinstance(use, n.Expression):
        if isinstance(use.type, Number):
            return (use, path) if path else None
        if path and isinstance(use.type, Pointer):
            break
        match step := use.parent:
            case n.Member() if record_of(step):
                path += (step.name,) if isinstance(use.type, Record) else (0, step.name)
            case n.Index() if (index := integer_value(step.index)) is not None:
                path += (index,)
            case n.Unary(operator="*"):
                path += (0,)
            case n.Parenthesized():
                pass
            case _:
                break
        use = step
    return None


def _names_for(case: Case, symbol: n.Symbol, paths: list[Path]) -> dict[Path, str]:
    """Names each element, after its field where that is free, so that the user knows it."""
    taken = ChainMap({}, _names_in(case.program))
    names: dict[Path, str] = {}
    for path in paths:
        last = path[-1]
        name = (
            last if isinstance(last, str) else symbol.name + (str(last) if len(paths) > 1 else "")
        )
        is_its_own = name == symbol.name and name not in names.values()
        names[path] = name if is_its_own else s.fresh_name(name, taken)
        taken[names[path]] = None
    return names


@once_per_program
def _names_in(program: Program) -> dict[str, None]:
    declared = (each.name for each in program.symbols if each.kind != "field")
    return dict.fromkeys((*declared, *(call.callee.text for call in program.all(n.Call))))


def _initial(placement: Placement, path: Path) -> Pieces:
    """Returns the `= value` that one element gets from its aggregate's initializer."""
    for placed, _, value in reversed(placement.values):
        start = tuple(step for step in placed if not (isinstance(step, str) and step.isdigit()))
        if path[: len(start)] == start:
            steps = path[len(start) :]
            if steps and isinstance(value, n.InitializerList):
                break
            rest = "".join(f".{step}" if isinstance(step, str) else f"[{step}]" for step in steps)
            return "=", *(s.as_postfix(value) if rest else s.as_is(value)), rest
    return ("= 0",) if placement.values else ()


def _by_value(symbol: n.Symbol, elements: list[tuple[str, Path, Number]], launch: Launch) -> Launch:
    """Adds a value argument for each element, with its bytes from the whole argument."""
    whole = launch.argument(symbol.name)
    if whole and isinstance(whole.detail, str):
        whole = launch.argument(whole.detail)
    for name, path, type_ in elements:
        offset = _offset(symbol.type, path)
        data = whole.data[offset : offset + type_.size] if whole else b""
        launch = launch.having(Argument(name, "value", data.ljust(type_.size, b"\0"), type_, type_))
    return launch


def _offset(type_: Type, path: Path) -> int:
    if not path:
        return 0
    match type_, path[0]:
        case Pointer(inner) | Array(inner), int(index) if layout := layout_of(inner):
            return index * layout.size + _offset(inner, path[1:])
        case Record(), str(name) if (layout := layout_of(type_)) and layout.dtype.fields:
            return int(layout.dtype.fields[name][1]) + _offset(type_.fields[name], path[1:])
    return 0
