"""Compares the buffers of two runs: integers exactly, floats within a tolerance."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.case.launch import Argument, Image, Launch
from kreduce.execution.failures import WrongValues
from kreduce.syntax.layout import LANES, layout_of, leaves
from kreduce.syntax.types import Number, Record
from kreduce.validity.alternatives import Alternative
from kreduce.validity.printed import PRINTED, printed_difference

Outputs = Mapping[str, NDArray[Any]]
Predicate = Callable[[Outputs], object]


@dataclass(frozen=True)
class Difference:
    """The first wrong value in one buffer."""

    buffer: str
    position: str  # as in [3].s1
    actual: str
    expected: str

    def __str__(self) -> str:
        return f"{self.buffer}{self.position} is {self.actual}, not {self.expected}"


def differences(
    launch: Launch,
    actual: Mapping[str, bytes],
    expected: Mapping[str, bytes],
    tolerance: float,
    alternatives: Sequence[Alternative] = (),
) -> list[Difference]:
    """Returns one difference for each wrong buffer.

    Values on which any of the alternatives disagrees with `expected` are left out.
    """
    others = [each.buffers for each in alternatives if each.buffers]
    found = (
        _compare(
            argument,
            [run[argument.name] for run in (actual, expected, *others)],
            tolerance,
        )
        for argument in launch.passed
        if argument.name in actual and actual[argument.name] != expected[argument.name]
    )
    wrong = [difference for difference in found if difference]
    if PRINTED in actual and PRINTED in expected:
        texts = [each.get(PRINTED, b"") for each in others]
        if lines := printed_difference(actual[PRINTED], expected[PRINTED], tolerance, texts):
            wrong.append(Difference(PRINTED, "", *lines))
    return wrong


def _compare(argument: Argument, runs: list[bytes], tolerance: float) -> Difference | None:
    for path, actual, expected, wrong in _fields(argument, runs, tolerance):
        if wrong.any():
            index = np.unravel_index(np.argmax(wrong), wrong.shape)
            position = path.format(*map(int, index))
            return Difference(argument.name, position, str(actual[index]), str(expected[index]))
    return None


def wrong_numbers(
    argument: Argument, actual: bytes, expected: bytes, tolerance: float
) -> NDArray[np.bool_]:
    """Marks the wrong numbers, with a row for each element and a column for each lane or field."""
    fields = _fields(argument, [actual, expected], tolerance)
    return np.hstack([wrong.reshape(len(wrong), -1) for *_, wrong in fields])


def wrong_values(
    launch: Launch, actual: Mapping[str, bytes], expected: Mapping[str, bytes], tolerance: float
) -> WrongValues:
    digest = hashlib.sha256()
    are_all_zero = True
    for argument in (each for each in launch.passed if each.name in actual):
        runs = [actual[argument.name], expected[argument.name]]
        for _, values, wanted, wrong in _fields(argument, runs, tolerance):
            digest.update(wrong.tobytes() + values[wrong].tobytes())
            slack = tolerance if wanted.dtype.kind == "f" else 0
            are_all_zero &= bool(np.isclose(wanted[wrong], 0, atol=slack).all())
    return WrongValues(digest.hexdigest()[:16], are_all_zero)


def as_arrays(launch: Launch, buffers: Mapping[str, bytes]) -> Outputs:
    """Returns buffers with a row for each element. Lanes are columns, and fields have names."""
    stored = (each for each in launch.passed if each.name in buffers)
    arrays = {each.name: np.frombuffer(buffers[each.name], element_dtype(each)) for each in stored}
    return {name: a[LANES] if a.dtype.names == (LANES,) else a for name, a in arrays.items()}


def is_rounded(argument: Argument) -> bool:
    """Whether it holds normalised pixels, which devices may round either way."""
    return isinstance(argument.detail, Image) and "NORM" in argument.detail.channel


def relative_tolerance(dtype: np.dtype[Any], tolerance: float) -> float:
    """Allows at least two steps of the type, which for a half is more than the default."""
    return max(tolerance, 2 * float(np.finfo(dtype).eps) * bool(tolerance))


def _fields(
    argument: Argument, runs: list[bytes], tolerance: float
) -> Iterator[tuple[str, NDArray[Any], NDArray[Any], NDArray[np.bool_]]]:
    """Yields each field's path, its actual and expected values, and which are wrong."""

    def agree(left: NDArray[Any], right: NDArray[Any]) -> Any:
        if is_rounded(argument):
            return np.isclose(left, right, rtol=0, atol=1)
        if left.dtype.kind != "f":
            return left == right
        relative = relative_tolerance(left.dtype, tolerance)
        with np.errstate(all="ignore"):
            return np.isclose(left, right, rtol=relative, atol=tolerance, equal_nan=True)

    fields = [leaves(np.frombuffer(data, element_dtype(argument))) for data in runs]
    for (path, actual), (_, expected), *others in zip(*fields, strict=True):
        wrong = ~agree(actual, expected)
        for _, shaken in others:
            wrong &= agree(shaken, expected)
        yield path, actual, expected, wrong


def element_dtype(argument: Argument) -> np.dtype[Any]:
    """Returns the kernel's type for a buffer, unless only the launch file knows it as floats."""
    declared = argument.declared
    element = argument.element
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
