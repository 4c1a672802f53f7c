"""A launch file names a type as OpenCL C, numpy or the host's headers do."""

import re

from kreduce.syntax.types import NUMBERS, Number

_SCALARS = {each.dtype.name: each for each in NUMBERS.values() if each.lanes == 1}
_OF_NUMPY = _SCALARS | {"complex64": Number("float", 2), "complex128": Number("double", 2)}
# int8, uint8, int16, uint16 and float16 are vectors in OpenCL C, and launch files mean those.
# So numpy's scalars of these five names need their prefix.
HOST_TYPES = {
    **{name: each for name, each in _OF_NUMPY.items() if name not in NUMBERS},
    **{f"{module}.{name}": each for module in ("np", "numpy") for name, each in _OF_NUMPY.items()},
    **{f"{name}_t": each for name, each in _SCALARS.items() if not each.is_float},
    **{f"cl_{name}": each for name, each in NUMBERS.items()},
}


def is_named_by_width(name: str) -> bool:
    """The nearest name to such a one as f32 or float128 would be that of a vector."""
    return bool(re.search(r"(8|16|32|64)(_t)?$", name))


def numpy_scalar(name: str) -> Number | None:
    return _SCALARS.get(name.lower().removeprefix("numpy.").removeprefix("np."))
