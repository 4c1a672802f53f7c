"""These passes shrink the work sizes and the rest of a launch."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from kreduce.case.case import Case, Change, Edit
from kreduce.case.launch import Launch
from kreduce.case.windows import Sizes, along
from kreduce.case.work_groups import options_allow_launches
from kreduce.passes import splices as s
from kreduce.syntax import nodes as n
from kreduce.syntax.access import effect_of
from kreduce.syntax.constants import integer_value
from kreduce.syntax.source import Splice

# Up to here the reference is quick, and the source is better reduced under the user's own sizes.
_MOST_ITEMS_LEFT_ALONE = 1024
_SMALL_TOKENS = 200
_MOST_ITEMS_WITHOUT_AN_OFFSET = 16  # so few are easier to read than an offset


def sizes_below(size: int) -> list[int]:
    """Lists smaller sizes to try: powers of two, half the size, and the powers' neighbours.

    A failure may come at one size and at none near it, so halving alone is not enough.
    """
    powers = [1 << bits for bits in range(size.bit_length())]
    neighbours = (power + step for power in powers for step in (-1, 1))
    return [each for each in dict.fromkeys([*powers, size // 2, *neighbours]) if 0 < each < size]


def _set(part: str, **fields: object) -> Edit:
    return Edit(changes=(Change(part, tuple(fields.values()), partial(replace, **fields)),))


def delete_options(case: Case) -> Iterator[Edit]:
    """Deletes each build option.

    An option that a non-uniform launch needs can go once the launch has become uniform.
    """
    for option in case.options:
        rest = tuple(each for each in case.options if each != option)
        if options_allow_launches(replace(case, options=rest)):
            yield Edit(dropped_options=(option,))


def shrink_repeats(case: Case) -> Iterator[Edit]:
    return (
        _set("repeat", repeat=each)
        for each in sizes_below(case.launch.repeat if case.launch else 1)
    )


def shrink_offset(case: Case) -> Iterator[Edit]:
    if case.launch and (offset := case.launch.offset):
        yield _set("sizes", offset=None)
        for axis, size in enumerate(offset):
            for smaller in (0, *sizes_below(size)):
                yield _set("sizes", offset=along(offset, axis, smaller))


def delete_dimensions(case: Case) -> Iterator[Edit]:
    if (launch := case.launch) and len(launch.global_size) > 1:
        parts = {name: getattr(launch, name) for name in ("global_size", "local_size", "offset")}
        for axis in reversed(range(len(launch.global_size))):
            rest = {
                name: all_ and (*all_[:axis], *all_[axis + 1 :]) for name, all_ in parts.items()
            }
            yield replace(_set("sizes", **rest), splices=tuple(_without_axis(case, axis)))


def _without_axis(case: Case, axis: int) -> Iterator[Splice]:
    for call in case.program.all(n.Call):
        if effect_of(call) == "work-item" and call.arguments:
            asked = integer_value(call.arguments[0])
            if asked == axis:
                yield s.write(call, "0" if call.callee.text.endswith(("id", "offset")) else "1")
            elif asked and asked > axis:
                yield s.write(call.arguments[0], str(asked - 1))


def keep_one_work_item(case: Case) -> Iterator[Edit]:
    """Tries a launch of one work-item.

    It runs early, since most expressions then have a single value, which can take their place.
    """
    if (launch := case.launch) and launch.work_items > 1 and case.tokens > _SMALL_TOKENS:
        yield from _resizings(launch, [(1,) * len(launch.global_size)])


def delete_work_groups(case: Case) -> Iterator[Edit]:
    """Deletes work-groups of a large launch. It runs early, to make the reference quick."""
    if (launch := case.launch) and launch.work_items > _MOST_ITEMS_LEFT_ALONE:
        yield from _resizings(launch, _fewer_groups(launch))


def shrink_work_sizes(case: Case) -> Iterator[Edit]:
    if launch := case.launch:
        whole = launch.global_size
        same = (tuple(min(size, most) for size in whole) for most in sizes_below(max(whole)))
        single = (
            along(whole, a, each) for a, size in enumerate(whole) for each in sizes_below(size)
        )
        yield from _resizings(launch, [*same, *single, *_fewer_groups(launch)])
        for axis, size in enumerate(local := launch.local_size or ()):
            for each in sizes_below(size):
                if whole[axis] % each == 0 or not launch.is_uniform:
                    yield _set("sizes", local_size=along(local, axis, each))
        if not launch.is_uniform:
            yield from _smallest_non_uniform(launch)


def keep_later_work_items(case: Case) -> Iterator[Edit]:
    """Keeps the upper half of an axis, with an offset under which it keeps its global ids."""
    launch = case.launch
    if not (launch and launch.is_uniform and "get_global_id" in case.source.text):
        return
    if launch.offset or launch.work_items > _MOST_ITEMS_WITHOUT_AN_OFFSET:
        offset = launch.offset or (0,) * len(launch.global_size)
        for axis, size in enumerate(launch.global_size):
            whole = along(launch.global_size, axis, size - size // 2)
            moved = along(offset, axis, offset[axis] + size // 2)
            if size > 1:
                local = _dividing(launch.local_size, whole)
                yield _set("sizes", global_size=whole, local_size=local, offset=moved)


def _smallest_non_uniform(launch: Launch) -> Iterator[Edit]:
    """Tries one full work-group plus one work-item.

    Both sizes change at once, since neither may be able to get there alone.
    """
    local = launch.local_size or ()
    for axis, size in enumerate(local):
        for each in (each for each in sizes_below(size) if 1 < each < launch.global_size[axis]):
            whole = along(launch.global_size, axis, each + 1)
            yield from _resizings_to(launch, whole, along(local, axis, each))


def _fewer_groups(launch: Launch) -> list[Sizes]:
    """Lists smaller global sizes, both of whole groups and with the smaller last group."""
    whole = launch.global_size
    local = launch.group_size
    counts = launch.group_counts
    fewer = [tuple(min(count, most) for count in counts) for most in sizes_below(max(counts))]
    fewer += [along(counts, a, each) for a, was in enumerate(counts) for each in sizes_below(was)]
    sizes = []
    for left in fewer:
        axes = list(zip(whole, local, counts, left, strict=True))
        sizes.append(tuple(min(size, kept * part) for size, part, _, kept in axes))
        sizes.append(tuple(size - (count - kept) * part for size, part, count, kept in axes))
    return sizes


def _resizings(launch: Launch, sizes: list[Sizes]) -> Iterator[Edit]:
    """Tries each global size with a local size that suits it.

    A uniform launch stays uniform, since only a non-uniform one shows that the device takes those.
    """
    for whole in dict.fromkeys(sizes):
        dividing = _dividing(launch.local_size, whole)
        yield from _resizings_to(launch, whole, dividing)
        if not launch.is_uniform and dividing != launch.local_size:
            yield from _resizings_to(launch, whole, launch.local_size)


def _resizings_to(launch: Launch, whole: Sizes, local: Sizes | None) -> Iterator[Edit]:
    for follows in (True, False) if sizes_given(launch, whole) else (False,):
        label = (whole, follows) if launch.is_uniform else (whole, follows, local)
        yield Edit(changes=(Change("sizes", label, partial(resized, whole, local, follows)),))


def _dividing(local: Sizes | None, whole: Sizes) -> Sizes | None:
    """Returns the largest local size up to `local` that divides `whole`."""
    return local and tuple(
        next(each for each in range(min(size, most), 0, -1) if size % each == 0)
        for size, most in zip(whole, local, strict=True)
    )


def sizes_given(launch: Launch, whole: Sizes) -> dict[str, int]:
    """Maps each integer argument that equals a global size to what that size becomes."""
    pairs = [*zip(launch.global_size, whole, strict=True), (launch.work_items, math.prod(whole))]
    found: dict[str, int] = {}
    for argument in (each for each in launch.arguments if each.is_an_integer):
        if same := [pair for pair in pairs if pair[0] == argument.cycle[0]]:
            # Of two equal sizes, as of a square, the first argument takes the first.
            pairs.remove(same[0])
            pairs.append(same[0])
            found |= {argument.name: same[0][1]} if same[0][0] != same[0][1] else {}
    return found


def resized(whole: Sizes, local: Sizes | None, follows: bool, launch: Launch) -> Launch:
    """Sets the work sizes. With `follows`, arguments that equal a global size change with it."""
    given = sizes_given(launch, whole) if follows else {}
    arguments = tuple(
        replace(each, data=np.array(given[each.name], each.cycle.dtype).tobytes())
        if each.name in given
        else each
        for each in launch.arguments
    )
    return replace(launch, global_size=whole, local_size=local, arguments=arguments)
