"""This pass shrinks pictures together with the arguments and the launch that spell their size."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations
from typing import NamedTuple

import numpy as np

from kreduce.case.case import Case, Change, Edit
from kreduce.case.launch import Argument, Launch
from kreduce.syntax.layout import layout_of

_LEAST_SIDE = 4
_LARGEST_PIXEL = 16  # in bytes
# An allocator may round a buffer up by this share, and by this many bytes.
_MOST_PADDING = 0.25
_PAGE = 4096
_STEP_NAME = re.compile(r"step|stride|pitch|^ld[a-z]?$", re.IGNORECASE)


class _Picture(NamedTuple):
    buffer: Argument
    step: str  # the argument that leads from one row to the next
    rows: str
    unit: int  # the bytes that the step counts


def shrink_pictures(case: Case) -> Iterator[Edit]:
    """Keeps the top left corner of each buffer that has rows, in one edit.

    Its `rows`, `cols`, `step` and `offset` arguments follow, and so does the global size.
    """
    launch = case.launch
    if not launch or launch.steps or not launch.is_uniform:
        return
    numbers = {each.name: int(each.cycle[0]) for each in launch.arguments if each.is_an_integer}
    found = (_picture_in(launch, each, numbers) for each in launch.arguments)
    if not (pictures := list(filter(None, found))):
        return
    least = min(numbers[name] for each in pictures for name in (each.step, each.rows))
    factors = [1 << bits for bits in reversed(range(1, least.bit_length()))]
    for across, down in (*((f, f) for f in factors), *((1, f) for f in factors), (2, 1)):
        change = partial(_scaled, pictures, numbers, across, down)
        yield Edit(changes=(Change("sizes", ("pictures", least, across, down), change),))


def _picture_in(launch: Launch, buffer: Argument, numbers: Mapping[str, int]) -> _Picture | None:
    """Finds two arguments whose product is the buffer's size. Names and nearness break ties."""
    if buffer.kind != "buffer":
        return None
    layout = layout_of(buffer.declared)
    sides = [name for name, value in numbers.items() if value >= _LEAST_SIDE]
    order = [each.name for each in launch.arguments]
    at = order.index(buffer.name)

    def fits(each: _Picture) -> bool:
        size = numbers[each.step] * numbers[each.rows] * each.unit
        return size <= len(buffer.data) <= size * (1 + _MOST_PADDING) + _PAGE * (size > _PAGE)

    def oddness(each: _Picture) -> tuple[int, ...]:
        distance = sum((order.index(name) - at) % len(order) for name in (each.step, each.rows))
        is_named = bool(_STEP_NAME.search(each.step)) > bool(_STEP_NAME.search(each.rows))
        return not is_named, distance, numbers[each.step] < numbers[each.rows]

    units = dict.fromkeys((layout.size if layout else 1, 1))
    guesses = (_Picture(buffer, *pair, unit) for pair in permutations(sides, 2) for unit in units)
    return min(filter(fits, guesses), key=oddness, default=None)


def _scaled(
    pictures: Sequence[_Picture], numbers: Mapping[str, int], across: int, down: int, launch: Launch
) -> Launch:
    heights = {numbers[each.rows] for each in pictures}
    narrowest = min(numbers[each.step] * each.unit for each in pictures) // (2 * _LARGEST_PIXEL)
    new = {}
    for name, value in numbers.items():
        if "off" in name.lower():
            new[name] = 0
        elif value in heights or value >= max(narrowest, _LEAST_SIDE):
            new[name] = max(value // (down if value in heights else across), 1)
    for each in pictures:  # A step in bytes must stay a multiple of the pixel's size.
        aligned = math.gcd(numbers[each.step], _LARGEST_PIXEL) if each.unit == 1 else 1
        new[each.step] = -(-numbers[each.step] // (across * aligned)) * aligned
    changed = [
        replace(each, data=np.array(new[each.name], each.cycle.dtype).tobytes())
        for each in launch.arguments
        if each.name in new
    ]
    for buffer, step, rows, unit in pictures:
        whole = np.frombuffer(buffer.data, np.uint8, numbers[rows] * numbers[step] * unit)
        corner = whole.reshape(numbers[rows], -1)[: new[rows], : new[step] * unit]
        changed.append(replace(buffer, data=corner.tobytes()))
    factors = (across * down,) if len(launch.global_size) == 1 else (across, down, 1)
    axes = zip(launch.global_size, factors, launch.group_size, strict=False)
    sizes = tuple(-(-size // (factor * group)) * group for size, factor, group in axes)
    axes = zip(launch.offset or (), factors, launch.group_size, strict=False)
    offset = tuple(first // (factor * group) * group for first, factor, group in axes)
    return replace(
        launch.having(*changed), global_size=sizes, offset=offset if any(offset) else None
    )
