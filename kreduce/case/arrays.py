"""A numpy array is laid out as a kernel reads it, or refused if it holds another type."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kreduce.syntax.layout import layout_of
from kreduce.syntax.types import NUMBERS, Number, Type


class MismatchError(Exception):
    """The array does not hold the type that is wanted. The text says what it holds."""


class _Scalar(NamedTuple):
    offset: int
    size: int
    kind: str  # numpy's letter, with "i" for all integers: signed ones keep their bits as unsigned


def laid_out(array: NDArray[Any], type_: Type, is_explicit: bool) -> tuple[bytes, Number | None]:
    """Returns an array's bytes in C order, and their element type if they are numbers.

    `is_explicit` says that the type comes from the launch file and not from the parameter.
    """
    if not array.dtype.isnative:
        native = np.zeros(array.shape, array.dtype.newbyteorder("="))  # with blank padding
        native[...] = array
        array = native
    if isinstance(type_, Number):
        element = _element(array.dtype, type_, is_explicit)
        if type_.lanes == 3 and array.shape[-1:] == (3,) and number_for(array.dtype):
            array = np.concatenate([array, np.zeros_like(array[..., :1])], axis=-1)
        return array.tobytes(), element
    layout = layout_of(type_)
    return _as_structs(array, layout.dtype) if layout else array.tobytes(), None


def number_for(dtype: np.dtype[Any]) -> Number | None:
    """Returns the OpenCL type that has the same bytes as a numpy type, if there is one."""
    dtype = dtype.newbyteorder("=")
    if dtype.kind == "b":
        return Number("uchar")
    if dtype.kind == "c":
        part = number_for(np.finfo(dtype).dtype)
        return part and Number(part.scalar, 2)
    return next((number for number in NUMBERS.values() if number.dtype == dtype), None)


def _element(dtype: np.dtype[Any], wanted: Number, is_explicit: bool) -> Number | None:
    """Returns the element type to record for an array, or None to treat it as raw bytes.

    Raises MismatchError if the array cannot be passed as `wanted`.
    """
    if dtype == wanted.dtype:
        return wanted
    kinds = {(each.size, each.kind) for each in _scalars(dtype)}
    is_alike = kinds == {(each.size, each.kind) for each in _scalars(wanted.dtype)}
    if dtype.kind in "iuf":
        if is_alike and not is_explicit:
            return number_for(dtype)
    elif is_explicit and wanted.dtype.itemsize == 1:
        return None
    elif dtype.kind == "c" and wanted.lanes % 2 and not is_explicit:
        pass  # each number would become two elements
    elif is_alike and len(_scalars(dtype)) * wanted.dtype.itemsize == dtype.itemsize:
        return None
    raise MismatchError(f"holds {_name_of(dtype)}, not {wanted}")


def _as_structs(array: NDArray[Any], struct: np.dtype[Any]) -> bytes:
    """Returns an array's bytes as whole structs, with each field at the device's offset."""
    given = _scalars(array.dtype)
    wanted = _scalars(struct)
    if array.dtype.names is None:
        is_bytes = array.dtype.itemsize == 1 or array.dtype.kind == "V"
        is_alike = {each[1:] for each in wanted} == {each[1:] for each in given}
        if (is_bytes or is_alike or _is_union_member(given, wanted)) and (
            array.nbytes % struct.itemsize == 0
        ):
            return array.tobytes()
        raise MismatchError(f"holds {array.size} of {_name_of(array.dtype)}, not whole structs")
    names = array.dtype.names
    if names != struct.names and sorted(names) == sorted(struct.names or ()):
        given = [each for name in struct.names or () for each in _field(array.dtype, name)]
    elif array.itemsize == struct.itemsize and (
        set(wanted) <= set(given) or _is_union_member(given, wanted)
    ):
        return array.tobytes()
    if [each[1:] for each in given] != [each[1:] for each in wanted]:
        raise MismatchError(f"holds {_name_of(array.dtype)}, which are not the struct's fields")
    # numpy packs fields by default, and a device aligns them.
    rows = np.frombuffer(array.tobytes(), np.uint8).reshape(array.size, array.itemsize)
    aligned = np.zeros((array.size, struct.itemsize), np.uint8)
    for old, new in zip(given, wanted, strict=True):
        aligned[:, new.offset : new.offset + new.size] = rows[:, old.offset : old.offset + old.size]
    return aligned.tobytes()


def _is_union_member(given: list[_Scalar], wanted: list[_Scalar]) -> bool:
    """Tells whether `wanted` has a union in it, and `given` is one of the ways to read it."""
    has_a_union = len({each.offset for each in wanted}) < len(wanted)
    return has_a_union and set(given) <= set(wanted)


def _scalars(dtype: np.dtype[Any], offset: int = 0) -> list[_Scalar]:
    """Lists the numbers in one element, in the order of its fields."""
    if dtype.names is not None:
        return [each for name in dtype.names for each in _field(dtype, name, offset)]
    if dtype.subdtype:
        inner = dtype.subdtype[0]
        count = math.prod(dtype.subdtype[1])
    elif dtype.kind == "c":
        inner = np.finfo(dtype).dtype
        count = 2
    elif dtype.kind == "S":
        inner = np.dtype("u1")
        count = dtype.itemsize
    else:
        return [_Scalar(offset, dtype.itemsize, "i" if dtype.kind in "biu" else dtype.kind)]
    return [each for i in range(count) for each in _scalars(inner, offset + i * inner.itemsize)]


def _field(dtype: np.dtype[Any], name: str, offset: int = 0) -> list[_Scalar]:
    assert dtype.fields
    return _scalars(dtype.fields[name][0], offset + dtype.fields[name][1])


def _name_of(dtype: np.dtype[Any]) -> str:
    if dtype.names is not None:
        fields = (f"{name}: {_name_of(dtype[name])}" for name in dtype.names)
        return f"records ({', '.join(fields)})"
    return str((dtype.kind in "iuf" and number_for(dtype)) or dtype)
