"""These functions treat an argument's bytes as numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.syntax.layout import Layout, leaves
from kreduce.syntax.types import Number

_LONGEST_CYCLE = 256  # a longer one is no easier to read than the whole


def shortest_cycle(
    items: NDArray[Any], step: int, longest: int, whole: bool
) -> NDArray[Any] | None:
    """Returns the shortest prefix of `items` that gives the rest when it is repeated.

    Its length is a multiple of `step`, and with `whole` it divides that of `items`. The result is
    None if no prefix of up to `longest` items does so.
    """
    for period in range(step, min(longest, len(items) - 1) + 1, step):
        if whole and len(items) % period:
            continue
        head = items[: period + 64]  # settles most periods without a pass over all the data
        if all(np.array_equal(part[period:], part[:-period]) for part in (head, items)):
            return items[:period]
    return items if len(items) <= longest else None


def cycle_in(data: bytes, element: Number | None) -> NDArray[Any]:
    """Returns the numbers that give the data when repeated, or all of them if no few do.

    Data of no known type is read as 32-bit words, or else as bytes.
    """
    dtypes = (element.dtype if element else None, np.dtype("u4"), np.dtype("u1"))
    dtype = next(each for each in dtypes if each is not None and len(data) % each.itemsize == 0)
    bits = np.frombuffer(data, f"u{dtype.itemsize}")  # NaN must equal itself
    cycle = shortest_cycle(bits, 1, _LONGEST_CYCLE, whole=False) if bits.any() else bits[:1]
    return (bits if cycle is None else cycle).view(dtype)


def intricacy(cycle: NDArray[Any]) -> tuple[int, int, int]:
    """Measures a cycle by its nonzero numbers, its length and the digits needed to write it."""
    digits = sum(len(str(x)) + bool(x != 1) for x in cycle[:_LONGEST_CYCLE] if x)
    return int(np.count_nonzero(cycle.view(f"u{cycle.itemsize}"))), len(cycle), digits


def repeated(cycle: NDArray[Any], size: int) -> bytes:
    unit = cycle.tobytes()
    return (unit * -(-size // len(unit)))[:size]


def converted(data: bytes, old: Layout, new: Layout) -> bytes:
    """Converts each element to a type that has lost fields, or its last lanes or elements."""
    if not data:
        return data
    result = bytearray(len(data) // old.size * new.size)
    sources = dict(leaves(np.frombuffer(data, old.dtype)))
    targets = dict(leaves(np.frombuffer(result, new.dtype)))
    if len(sources) == len(targets):  # no field is lost, though its path may have changed
        sources = dict(zip(targets, sources.values(), strict=True))
    for path, target in targets.items():
        if (source := sources.get(path)) is not None and source.ndim >= target.ndim:
            source = source.reshape(*source.shape[: target.ndim], -1)[..., 0]
            common = tuple(slice(size) for size in map(min, source.shape, target.shape))
            target[common] = source[common]
    return bytes(result)
