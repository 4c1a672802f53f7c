"""These passes shorten buffers and simplify the data in arguments."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.case import contents
from kreduce.case.case import Case, Change, Edit
from kreduce.case.facts import Facts
from kreduce.case.launch import Argument, Image, Launch
from kreduce.passes.literals import rounded
from kreduce.passes.sizes import sizes_below
from kreduce.syntax.layout import layout_of
from kreduce.syntax.types import Number

_LONGEST_SHORT_CYCLE = 16  # up to here each number is tried by itself
_MOST_BYTES_LEFT_ALONE = 1 << 16


def _change(argument: Argument, label: Hashable, make: Callable[[], Argument]) -> Edit:
    return Edit(changes=(Change(argument.name, label, lambda launch: launch.having(make())),))


def refill(
    argument: Argument, label: Hashable, cycle_of: Callable[..., NDArray[Any]], *terms: object
) -> Edit:
    """Fills an argument with the cycle `cycle_of(*terms)`."""
    size = len(argument.data)
    return _change(
        argument, label, lambda: replace(argument, data=contents.repeated(cycle_of(*terms), size))
    )


def shorten_large_buffers(case: Case, facts: Facts) -> Iterator[Edit]:
    """Shortens only the large buffers. It runs early, to make the reference quick."""
    return _shortenings(case.launch, facts, _MOST_BYTES_LEFT_ALONE)


def shorten_buffers(case: Case, facts: Facts) -> Iterator[Edit]:
    return _shortenings(case.launch, facts, 0)


def _shortenings(launch: Launch | None, facts: Facts, least_bytes: int) -> Iterator[Edit]:
    if not (launch and launch.data_bytes > least_bytes and facts.are_bounds_checked):
        return
    for argument in (each for each in launch.passed if len(each.data) > least_bytes):
        if isinstance(image := argument.detail, Image):
            for axis, size in enumerate(image.size):
                for smaller in sizes_below(size):
                    crop = partial(_cropped, argument, image, axis, smaller)
                    yield _change(argument, (axis, smaller), crop)
        elif argument.kind in ("buffer", "local"):
            layout = layout_of(argument.declared) or layout_of(argument.element or Number("uchar"))
            unit = layout.size if layout else 1
            count = len(argument.data) // unit
            group = math.prod(launch.local_size or ())
            by_work = (
                items * each for items in (group, launch.work_items) for each in (1, 2, 3, 4)
            )
            for fewer in sorted({*sizes_below(count), *by_work}):
                if fewer < count:
                    yield _change(argument, fewer, partial(_cut, argument, fewer * unit))


def _cut(argument: Argument, size: int) -> Argument:
    return replace(argument, data=argument.data[:size])


def _cropped(argument: Argument, image: Image, axis: int, size: int) -> Argument:
    pixels = np.frombuffer(argument.data, np.uint8).reshape(*reversed(image.size), -1)
    left = pixels.take(range(size), axis=len(image.size) - 1 - axis)
    return replace(argument, data=left.tobytes(), detail=replace(image, size=left.shape[-2::-1]))


def zero_arguments(case: Case) -> Iterator[Edit]:
    for argument in _with_data(case):
        yield refill(argument, "zeros", np.zeros, 1, np.uint8)


def simplify_data(case: Case) -> Iterator[Edit]:
    """Moves data toward one value, a short cycle, few nonzero elements and plain numbers."""
    for argument in _with_data(case):
        cycle = argument.cycle
        # In a struct, a word may be an integer or a float, and can only be kept or zeroed.
        are_numbers = isinstance(argument.declared, Number) or argument.kind == "image"
        if are_numbers:
            yield refill(argument, "ones", np.ones, 1, cycle.dtype)
            for length in sizes_below(min(len(cycle), _LONGEST_SHORT_CYCLE + 1)):
                yield refill(argument, ("first", length), cycle.take, range(length))
        for part in _parts(np.flatnonzero(cycle)):
            ends = len(cycle), int(part[0]), int(part[-1])
            yield refill(argument, ("only", ends), _only, cycle, part)
            yield refill(argument, ("without", ends), with_value, cycle, part, 0)
        for index in (
            np.flatnonzero(cycle) if are_numbers and len(cycle) <= _LONGEST_SHORT_CYCLE else ()
        ):
            for value in _plainer(cycle[index], is_alone=len(cycle) == 1):
                yield refill(argument, (index, value), with_value, cycle, index, value)


def shrink_counts(case: Case) -> Iterator[Edit]:
    """Lowers integer arguments to powers of two, since they often say how much work there is."""
    for argument in (each for each in _with_data(case) if each.is_an_integer):
        cycle = argument.cycle
        for smaller in sizes_below(max(int(cycle[0]), 0)):
            if smaller.bit_count() == 1:
                yield refill(argument, (0, smaller), with_value, cycle, 0, smaller)


def _with_data(case: Case) -> list[Argument]:
    arguments = case.launch.passed if case.launch else ()
    return [argument for argument in arguments if argument.intricacy[0]]


def _parts(positions: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Yields halves, quarters and so on, down to single positions if there are few."""
    counts = {
        min(1 << bits, len(positions)) for bits in range(1, _LONGEST_SHORT_CYCLE.bit_length())
    }
    for count in sorted(counts - {0, 1}):
        yield from np.array_split(positions, count)


def _only(cycle: NDArray[Any], part: NDArray[Any]) -> NDArray[Any]:
    return with_value(np.zeros_like(cycle), part, cycle[part])


def with_value(cycle: NDArray[Any], where: Any, value: Any) -> NDArray[Any]:
    result = cycle.copy()
    result[where] = value
    return result


def _plainer(value: Any, is_alone: bool) -> list[float]:
    if value.dtype.kind == "f":
        return [1, *rounded(float(value))]
    smaller = sizes_below(abs(int(value))) if is_alone else [1, 2]
    return [*([1] if value < 0 else []), *(each * int(np.sign(value)) for each in smaller)]
