"""This module works out where the numbers of a type lie in device memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.syntax.types import Array, Number, Record, Type


@dataclass(frozen=True)
class Layout:
    """A layout gives a type's size, alignment and field offsets, as a numpy type."""

    dtype: np.dtype[Any]  # leaves padding out; a vector is a record with the one field LANES
    alignment: int

    @property
    def size(self) -> int:
        return self.dtype.itemsize


LANES = "lanes"


def layout_of(type_: Type) -> Layout | None:
    """Returns a type's layout, or None if the source alone does not settle it."""
    try:
        match type_:
            case Number(lanes=1):
                return Layout(type_.dtype, type_.dtype.itemsize)
            case Number():
                size = type_.size
                return Layout(_record([LANES], [(type_.dtype, (type_.lanes,))], [0], size), size)
            case Array(element, int(length)) if length > 0 and (inner := layout_of(element)):
                return Layout(np.dtype((inner.dtype, (length,))), inner.alignment)
            case Record() if type_.fields and (type_.is_plain or type_.measured):
                return _record_layout(type_)
    except (ValueError, OverflowError):  # larger than numpy, or any device, can hold
        pass
    return None


def _record_layout(record: Record) -> Layout | None:
    members = [layout for type_ in record.fields.values() if (layout := layout_of(type_))]
    if len(members) < len(record.fields):
        return None
    offsets = []
    end = 0
    for member in members:
        offsets.append(0 if record.is_union else _round_up(end, member.alignment))
        end = max(end, offsets[-1] + member.size)
    alignment = max(member.alignment for member in members)
    formats = [member.dtype for member in members]
    size = _round_up(end, alignment)
    if record.measured:
        size, offsets = record.measured
    return Layout(_record(list(record.fields), formats, offsets, size), alignment)


def _record(names: list[str], formats: list[Any], offsets: list[int], size: int) -> np.dtype[Any]:
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})


def _round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def leaves(
    array: NDArray[Any], path: str = "", indexed: int = 0
) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yields each field that holds numbers, without padding, with a template for its positions."""
    path += "[{}]" * (array.ndim - indexed)
    if array.dtype.names == (LANES,):
        yield path + ".s{:x}", array[LANES]
    elif array.dtype.names:
        for name in array.dtype.names:
            yield from leaves(array[name], f"{path}.{name}", array.ndim)
    else:
        yield path, array
