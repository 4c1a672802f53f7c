"""A launch file names a type as OpenCL C, numpy or the host's headers do."""

import re

from kreduce.syntax.types import NUMBERS, Number, Type

_SCALARS = {each.dtype.name: each for each in NUMBERS.values() if each.lanes == 1}
NUMPY_TYPES = _SCALARS | {"complex64": Number("float", 2), "complex128": Number("double", 2)}
# These names have one meaning, whatever the parameter is.
HOST_TYPES = {
    **{
        f"{module}.{name}": each for module in ("np", "numpy") for name, each in NUMPY_TYPES.items()
    },
    **{f"{name}_t": each for name, each in _SCALARS.items() if not each.is_float},
    **{f"cl_{name}": each for name, each in NUMBERS.items()},
}


def means_numpy_s(name: str, declared: Type) -> bool:
    """Tells whether a name is taken for numpy's type.

    int8, uint8, int16, uint16 and float16 are vectors in OpenCL C. They are numpy's scalars only
    for a parameter whose own scalars are of that kind and width.
    """
    if name not in NUMPY_TYPES or name not in NUMBERS:
        return name in NUMPY_TYPES
    scalar = NUMPY_TYPES[name]
    return isinstance(declared, Number) and _shape(declared) == _shape(scalar)


def _shape(number: Number) -> tuple[bool, int]:
    return number.is_float, number.dtype.itemsize


def name_for(element: Number, declared: Type) -> str:
    """Returns the name under which a parameter's data is read back as this type."""
    return f"cl_{element}" if means_numpy_s(str(element), declared) else str(element)


def is_named_by_width(name: str) -> bool:
    """The nearest name to such a one as f32 or float128 would be that of a vector."""
    return bool(re.search(r"(8|16|32|64)(_t)?$", name))


def numpy_scalar(name: str) -> Number | None:
    return _SCALARS.get(name.lower().removeprefix("numpy.").removeprefix("np."))
