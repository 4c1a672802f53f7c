"""Compares the buffers of two runs: integers exactly, floats within a tolerance."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.case.launch import Argument, Launch
from kreduce.syntax.layout import LANES, layout_of
from kreduce.syntax.types import Number, Record


@dataclass(frozen=True)
class Difference:
    """The first in one buffer."""

    buffer: str
    position: str  # as in [3].s1
    actual: str
    expected: str

    def __str__(self) -> str:
        return f"{self.buffer}{self.position} is {self.actual}, not {self.expected}"


def differences(
    launch: Launch, actual: Mapping[str, bytes], expected: Mapping[str, bytes], tolerance: float
) -> list[Difference]:
    found = (
        _compare(argument, actual[argument.name], expected[argument.name], tolerance)
        for argument in launch.arguments
        if argument.name in actual and actual[argument.name] != expected[argument.name]
    )
    return [difference for difference in found if difference]


def _compare(
    argument: Argument, actual: bytes, expected: bytes, tolerance: float
) -> Difference | None:
    dtype = _dtype(argument)
    whole = len(actual) // dtype.itemsize
    views = [np.frombuffer(data, dtype, whole) for data in (actual, expected)]
    for (path, left), (_, right) in zip(_leaves(views[0]), _leaves(views[1]), strict=True):
        if left.dtype.kind == "f":
            with np.errstate(all="ignore"):
                same = np.isclose(left, right, rtol=tolerance, atol=tolerance, equal_nan=True)
        else:
            same = left == right
        if not same.all():
            index = np.unravel_index(np.argmin(same), same.shape)
            position = path.format(*map(int, index))
            return Difference(argument.name, position, str(left[index]), str(right[index]))
    return None


def _dtype(argument: Argument) -> np.dtype[Any]:
    """The kernel's view of a buffer, unless only the launch file knows that it holds floats."""
    declared, element = argument.declared, argument.element
    is_opaque = not isinstance(declared, Record) and not (
        isinstance(declared, Number) and declared.is_float
    )
    for type_ in (
        element if element and element.is_float and is_opaque else None,
        declared,
        element,
    ):
        layout = layout_of(type_) if type_ else None
        if layout and len(argument.data) % layout.size == 0:
            return layout.dtype
    return np.dtype(np.uint8)


def _leaves(
    array: NDArray[Any], path: str = "", indexed: int = 0
) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each field that holds numbers, without padding, and a template that names a position."""
    path += "[{}]" * (array.ndim - indexed)
    if array.dtype.names == (LANES,):
        yield path + ".s{:x}", array[LANES]
    elif array.dtype.names:
        for name in array.dtype.names:
            yield from _leaves(array[name], f"{path}.{name}", array.ndim)
    else:
        yield path, array
