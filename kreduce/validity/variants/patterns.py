"""These are the values with which unset memory is filled."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.syntax.layout import layout_of, leaves
from kreduce.syntax.types import Array, Number, Pointer, Record, Type

# A pattern repeats after a prime number of elements, so that no usual stride meets equal values.
_PERIODS = (61, 7, 3, 1)
_USUAL_BYTES = 512
_MOST_BYTES = 16_384  # a compiler may refuse a longer string
# This stands in for a type without a known layout. Its values are as varied when read as integers.
_WORD = Number("float")


@dataclass(frozen=True)
class Filling:
    """One way to fill unset memory."""

    name: str  # as in "filled with zeros"
    # This gives so many signed integers or floats of one type.
    values: Callable[[np.dtype[Any], int, np.random.Generator], Any]

    def pattern(self, type_: Type, seed: int) -> bytes:
        """Returns the bytes that, repeated, fill an object of this type.

        Padding is always zero, since its value is a freedom of the device and no kernel's fault.
        """
        length = 1.0
        while isinstance(type_, Array):
            length *= type_.length or math.inf
            type_ = type_.element
        layout = layout_of(with_numbers_for_pointers(type_))
        if layout is None or layout.size > _MOST_BYTES:
            return self.pattern(Array(_WORD, None), seed)
        period = next((each for each in _PERIODS if each * layout.size <= _USUAL_BYTES), 1)
        data = bytearray(int(min(length, period)) * layout.size)
        fields = [field for _, field in leaves(np.frombuffer(data, layout.dtype))]
        chance = np.random.default_rng(seed)
        # In a union the floats are written last, for the reason that `_WORD` is a float.
        for field in sorted(fields, key=lambda field: field.dtype.kind == "f"):
            signed: NDArray[Any] = field.view(field.dtype.str.replace("u", "i"))
            with np.errstate(over="ignore"):
                values = np.array(self.values(signed.dtype, signed.size, chance))
                signed[...] = np.resize(values.astype(signed.dtype), signed.shape)
        return bytes(data)


def with_numbers_for_pointers(type_: Type) -> Type:
    """Returns a type that has a layout, as it would be on a device with 64-bit addresses."""
    match type_:
        case Pointer():
            return Number("ulong")
        case Array():
            return replace(type_, element=with_numbers_for_pointers(type_.element))
        case Record():
            fields = {name: with_numbers_for_pointers(each) for name, each in type_.fields.items()}
            return replace(type_, fields=fields)
    return type_


def uniform(number: int) -> Filling:
    return Filling(f"the number {number}", lambda *_: number)


def _all_bits(dtype: np.dtype[Any], *_: object) -> Any:
    return np.frombuffer(b"\xff" * dtype.itemsize, dtype)


def _largest(dtype: np.dtype[Any], *_: object) -> Any:
    return math.inf if dtype.kind == "f" else np.iinfo(dtype).max


def _random(dtype: np.dtype[Any], count: int, chance: np.random.Generator) -> Any:
    if dtype.kind == "f":  # random bits would mostly be too large or too small to show in a sum
        return chance.uniform(-100, 100, count)
    return np.frombuffer(chance.bytes(count * dtype.itemsize), dtype)


ZEROS = Filling("zeros", lambda *_: 0)
# The values that show the most come first. The two random fillings put any two values in both
# orders. The largest and the least values get past any bound, and 1 lies inside most ranges.
FILLINGS = (
    Filling("random values", _random),
    Filling("bits that are all set", _all_bits),
    Filling("the largest values", _largest),
    Filling("the least values", lambda *terms: -_largest(*terms)),
    uniform(1),
    Filling("other random values", lambda *terms: -_random(*terms)),
)
