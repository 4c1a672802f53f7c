"""These passes take lanes out of vectors."""

from collections.abc import Iterator

import numpy as np

from kreduce.case.case import Case, Edit
from kreduce.passes import splices as s
from kreduce.passes.arguments import refill, with_value
from kreduce.passes.narrowing import narrowed
from kreduce.passes.widths import Group, is_lanewise, width_groups
from kreduce.syntax import grammar, precedence, swizzles
from kreduce.syntax import nodes as n
from kreduce.syntax.dependencies import has_effects
from kreduce.syntax.source import Lanes, Narrowed, Pieces, Splice
from kreduce.syntax.types import Number


def narrow_vectors(case: Case) -> Iterator[Edit]:
    """Keeps only some lanes in each group of vectors that must share a width."""
    arguments = case.launch.arguments if case.launch else ()
    shared = {name for a in arguments if isinstance(a.detail, str) for name in (a.name, a.detail)}
    for group in width_groups(case.program):
        # One buffer cannot hold two widths.
        names = {symbol.name for symbol in group.symbols if symbol.kind == "parameter"}
        if not shared.isdisjoint(names) and not shared <= names:
            continue
        yield from filter(None, (narrowed(case, group, kept) for kept in _subsets(group)))


def _subsets(group: Group) -> list[Lanes]:
    """Lists the sets of lanes to try keeping.

    First come the lanes that the source singles out, then each lane, then halves, then all but one.
    """
    lanes = range(group.lanes)
    slots = range(4 if group.lanes == 3 else group.lanes)
    # Lanes are split by the parity of some bits of their numbers, so that any 2 of 4, 3 of 8 or
    # 4 of 16 share a half.
    halves = [
        tuple(lane for lane in lanes if (lane & bits).bit_count() % 2 == parity)
        for bits in reversed(slots[1:])
        for parity in (0, 1)
    ]
    all_but_one = [tuple(lane for lane in lanes if lane != gone) for gone in lanes]
    singled_out = [_padded(found, lanes) for found in _singled_out(group) if found]
    subsets = dict.fromkeys([*singled_out, *((lane,) for lane in lanes), *halves, *all_but_one])
    return [kept for kept in subsets if len(kept) in (1, *grammar.LANES) and len(kept) < len(lanes)]


def _singled_out(group: Group) -> tuple[set[int], set[int]]:
    """Returns the lanes that swizzles name, without and with the nonzero lanes of literals."""
    named = set[int]()
    filled = set[int]()
    for node in group.expressions:
        if isinstance(node.parent, n.Member):
            named.update(lane for lane in swizzles.selected(node.parent) if lane < group.lanes)
        if isinstance(node, n.VectorLiteral) and len(node.items) == group.lanes:
            filled.update(lane for lane, item in enumerate(node.items) if not _is_zero(item))
    return named, named | filled


def _padded(found: set[int], lanes: range) -> Lanes:
    """Adds the lowest other lanes until their number is a legal vector width."""
    size = next(size for size in (1, *grammar.LANES) if size >= len(found))
    return tuple(sorted(sorted(lanes, key=lambda lane: lane not in found)[:size]))


def _is_zero(node: n.Expression) -> bool:
    return isinstance(node, n.Constant) and not node.text.strip("0.fFuUlL")


def neutralize_lanes(case: Case) -> Iterator[Edit]:
    """Zeroes one lane of a literal, or of every vector in an argument."""
    for literal in case.program.last_first(n.VectorLiteral):
        for item in literal.items if len(literal.items) > 1 else ():
            if not _is_zero(item) and (zero := s.constant(item.type, 0)):
                yield s.edit(s.write(item, zero))
    for argument in case.launch.arguments if case.launch else ():
        if isinstance(type_ := argument.declared, Number) and type_.lanes > 1 and argument.data:
            cycle = np.resize(argument.cycle, np.lcm(len(argument.cycle), type_.slots))
            for lane in (lane for lane in range(type_.slots) if cycle[lane :: type_.slots].any()):
                yield refill(
                    argument, ("lane", lane), with_value, cycle, np.s_[lane :: type_.slots], 0
                )


def split_calls(case: Case) -> Iterator[Edit]:
    """Rewrites `f(v)` to `(T)(f(v.s0), f(v.s1))`, so that each lane's call can go by itself."""
    for call in case.program.last_first(n.Call):
        if can_split(call):
            yield s.edit(lane_by_lane(call))


def can_split(call: n.Call) -> bool:
    return swizzles.width(call.type) > 1 and is_lanewise(call) and not has_effects(call)


def lane_by_lane(call: n.Call) -> Splice:
    lanes = (_one_lane(call, lane) for lane in range(swizzles.width(call.type)))
    pieces = f"({call.type})(", *s.listed(lanes), ")"
    return s.rewrite(call, pieces, precedence.PREFIX)


def _one_lane(call: n.Call, lane: int) -> Pieces:
    name = Narrowed(swizzles.with_width(call.callee.text, 1), call.start, (lane,))
    arguments = (
        s.swizzled(each, [lane]) if swizzles.width(each.type) > 1 else s.as_is(each)
        for each in call.arguments
    )
    return name, "(", *s.listed(arguments), ")"


def join_lanes(case: Case) -> Iterator[Edit]:
    """Rewrites `(T)(f(a), f(b))` to `f((T)(a, b))`, and `(T)(v.x, v.z)` to `v.xz`."""
    for literal in case.program.last_first(n.VectorLiteral):
        count = len(literal.items)
        calls = [item for item in literal.items if isinstance(item, n.Call) and is_lanewise(item)]
        members = [item for item in literal.items if isinstance(item, n.Member)]
        if count != swizzles.width(literal.type):
            continue
        if len(calls) == count and len({call.callee.text for call in calls}) == 1:
            columns = zip(*(call.arguments for call in calls), strict=False)
            vectors = (
                (f"({column[0].type}{count})(", *s.listed(map(s.as_is, column)), ")")
                for column in columns
            )
            yield s.edit(literal.replaced_by(calls[0].callee.span, "(", *s.listed(vectors), ")"))
        elif len(members) == count and len({s.text_of(case, m.base) for m in members}) == 1:
            lanes = [lane for member in members for lane in swizzles.selected(member)]
            if len(lanes) == count:
                yield s.edit(literal.replaced_by(*s.swizzled(members[0].base, lanes)))
