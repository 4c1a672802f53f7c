"""These functions write numbers as OpenCL C spells them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.syntax.types import Number

_SUFFIXES = {"float": "f", "half": "f", "uint": "u", "ulong": "ul", "long": "l"}


def literal(type_: Number, lanes: NDArray[Any], needs_exact_type: bool = True) -> str:
    """Spells a scalar or a vector.

    An integer that fits an `int` gets a suffix only where its type matters.
    """
    items = [_scalar(type_, lane, needs_exact_type and type_.lanes == 1) for lane in lanes]
    if type_.lanes == 1:
        return items[0]
    return f"({type_})({', '.join(items if len(set(items)) > 1 else items[:1])})"


def _scalar(type_: Number, value: Any, needs_exact_type: bool) -> str:
    suffix = _SUFFIXES.get(type_.scalar, "")
    if not type_.is_float:
        return f"{value}{suffix if needs_exact_type or abs(int(value)) >= 2**31 else ''}"
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    scientific = np.format_float_scientific(value, trim="-", exp_digits=1).replace("e+", "e")
    return min(np.format_float_positional(value), scientific, key=len) + suffix


def rounded(value: float) -> list[float]:
    """Returns a finite value rounded to one significant digit, and to three."""
    return [float(f"{value:.{digits}g}") for digits in (1, 3) if math.isfinite(value)]
