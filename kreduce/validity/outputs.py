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
from kreduce.validity.excuses import Shown, allowance, distance, unexcused
from kreduce.validity.printed import PRINTED, excusing_texts, printed_difference

_NUMBERS_AT_ONCE = 1 << 18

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

    Values that the alternatives excuse are left out.
    """
    found = (
        _compare(argument, actual[argument.name], expected[argument.name], tolerance, alternatives)
        for argument in launch.passed
        if argument.name in actual and actual[argument.name] != expected[argument.name]
    )
    wrong = [difference for difference in found if difference]
    if PRINTED in actual and PRINTED in expected:
        texts = excusing_texts(alternatives, tolerance)
        if lines := printed_difference(actual[PRINTED], expected[PRINTED], tolerance, texts):
            wrong.append(Difference(PRINTED, "", *lines))
    return wrong


def unexcused_differences(
    launch: Launch,
    actual: Mapping[str, bytes],
    expected: Mapping[str, bytes],
    tolerance: float,
    find_alternatives: Callable[[], Sequence[Alternative]],
) -> list[Difference]:
    """Is like `differences`, but makes the alternatives' runs only if some value differs."""
    terms = launch, actual, expected, tolerance
    return differences(*terms) and differences(*terms, find_alternatives())


def _compare(
    argument: Argument,
    actual: bytes,
    expected: bytes,
    tolerance: float,
    alternatives: Sequence[Alternative],
) -> Difference | None:
    for path, values, wanted, wrong in _fields(argument, actual, expected, tolerance, alternatives):
        if wrong.any():
            index = np.unravel_index(np.argmax(wrong), wrong.shape)
            position = path.format(*map(int, index))
            return Difference(argument.name, position, str(values[index]), str(wanted[index]))
    return None


def wrong_numbers(
    argument: Argument,
    actual: bytes,
    expected: bytes,
    tolerance: float,
    alternatives: Sequence[Alternative] = (),
) -> NDArray[np.bool_]:
    """Marks the wrong numbers, with a row for each element and a column for each lane or field."""
    fields = _fields(argument, actual, expected, tolerance, alternatives)
    return np.hstack([wrong.reshape(len(wrong), -1) for *_, wrong in fields])


@np.errstate(all="ignore")
def error_sizes(
    argument: Argument,
    actual: bytes,
    expected: bytes,
    tolerance: float,
    alternatives: Sequence[Alternative] = (),
) -> NDArray[np.float32]:
    """Says how far off each element is, in integer steps or in tolerances, or 0 if it is right.

    What the alternatives make of a number widens its tolerance, but excuses no other number.
    """
    sizes = np.zeros(len(actual) // element_dtype(argument).itemsize, np.float32)
    fields = _fields(argument, actual, expected, tolerance, ())
    all_shown = _shown(argument, expected, alternatives)
    for (_, values, wanted, wrong), shown in zip(fields, all_shown, strict=True):
        for part in (each for each in _chunks(values) if wrong[each].any()):
            slack = _slack(argument, wanted[part], tolerance)
            near = [
                Shown(each.alternative, each.numbers[part], each.baseline[part]) for each in shown
            ]
            slack = slack + allowance(near, slack)
            error = distance(values[part], wanted[part])
            is_wrong = wrong[part] & (error > slack)
            error = np.fmax(error / (slack + (values.dtype.kind != "f")), 1)
            largest = np.where(is_wrong, error, 0).reshape(len(error), -1).max(axis=1)
            sizes[part] = np.maximum(sizes[part], largest)
    return sizes


def open_bytes(
    argument: Argument,
    actual: bytes,
    expected: bytes,
    tolerance: float,
    alternatives: Sequence[Alternative],
) -> NDArray[np.bool_]:
    """Marks each byte of the numbers that a plain comparison within the tolerance must skip.

    A correct device may have other values there. Numbers that are wrong in `actual` stay unmarked.
    """
    marks = np.zeros(len(expected), np.uint8)
    fields = zip(
        leaves(marks.view(element_dtype(argument))),
        _fields(argument, actual, expected, tolerance, alternatives),
        _shown(argument, expected, alternatives),
        strict=True,
    )
    for (_, marked), (_, values, wanted, wrong), shown in fields:
        slack = _slack(argument, wanted, tolerance)
        is_open = (distance(values, wanted) > slack) | (allowance(shown, slack) > slack)
        marked.view(f"u{marked.itemsize}")[is_open & ~wrong] = 2 ** (8 * marked.itemsize) - 1
    return marks.astype(np.bool_)


def wrong_values(
    launch: Launch,
    actual: Mapping[str, bytes],
    expected: Mapping[str, bytes],
    tolerance: float,
    alternatives: Sequence[Alternative] = (),
) -> WrongValues:
    digest = hashlib.sha256()
    are_all_zero = True
    for argument in (each for each in launch.passed if each.name in actual):
        runs = actual[argument.name], expected[argument.name]
        for _, values, wanted, wrong in _fields(argument, *runs, tolerance, alternatives):
            digest.update(np.ascontiguousarray(wrong).data)
            digest.update(values[wrong].tobytes())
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
    argument: Argument,
    actual: bytes,
    expected: bytes,
    tolerance: float,
    alternatives: Sequence[Alternative],
) -> Iterator[tuple[str, NDArray[Any], NDArray[Any], NDArray[np.bool_]]]:
    """Yields each field's path, its actual and expected values, and which are wrong."""
    fields = _leaves(argument, actual), _leaves(argument, expected)
    all_shown = _shown(argument, expected, alternatives)
    for (path, values), (_, wanted), shown in zip(*fields, all_shown, strict=True):
        wrong = values != wanted
        if values.dtype.kind == "f" or is_rounded(argument):
            for part in (each for each in _chunks(values) if wrong[each].any()):
                slack = _slack(argument, wanted[part], tolerance)
                wrong[part] = distance(values[part], wanted[part]) > slack
        if shown and wrong.any():
            wrong = unexcused(values, wanted, _slack(argument, wanted, tolerance), shown)
        yield path, values, wanted, wrong


def _chunks(values: NDArray[Any]) -> Iterator[slice]:
    """Cuts a field into parts, since the steps of a comparison take 50 bytes for each number."""
    rows = max(_NUMBERS_AT_ONCE * len(values) // max(values.size, 1), 1)
    return (slice(start, start + rows) for start in range(0, len(values), rows))


def _leaves(argument: Argument, data: bytes) -> list[tuple[str, NDArray[Any]]]:
    return list(leaves(np.frombuffer(data, element_dtype(argument))))


def _shown(
    argument: Argument, expected: bytes, alternatives: Sequence[Alternative]
) -> list[list[Shown]]:
    """Lists, for each field, what the alternatives have there."""
    fields: list[list[Shown]] = [[] for _ in _leaves(argument, expected)]
    for each in alternatives:
        if argument.name in each.buffers:
            own = _leaves(argument, each.buffers[argument.name])
            base = _leaves(argument, each.baseline[argument.name] if each.baseline else expected)
            for shown, (_, numbers), (_, baseline) in zip(fields, own, base, strict=True):
                shown.append(Shown(each, numbers, baseline))
    return fields


@np.errstate(all="ignore")
def _slack(argument: Argument, expected: NDArray[Any], tolerance: float) -> NDArray[Any]:
    """Returns how far each number may be from the expected one in any case."""
    if expected.dtype.kind != "f":
        return np.full(expected.shape, float(is_rounded(argument)))
    size = np.where(np.isfinite(expected), np.abs(expected), 0).astype(np.float64)
    slack = tolerance + relative_tolerance(expected.dtype, tolerance) * size
    if isinstance(argument.detail, Image):  # it may flush denormals, and round halves toward zero
        limits = np.finfo(expected.dtype)
        step = float(limits.eps) * size if expected.itemsize == 2 else 0
        slack = np.maximum(slack, np.where(size < limits.smallest_normal, size, step))
    return slack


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
