"""Computes what the OpenCL C specification prescribes for one lane or vector of each builtin.

Integers and roundings are exact. Other functions use NumPy's long double, or Python's doubles.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from kreduce.syntax.types import Number

LONG = np.longdouble
PI = 4 * np.arctan(LONG(1))
NAN = math.nan
INF = math.inf


class Near(NamedTuple):
    """A result may be this far from the value."""

    value: Any
    ulps: float = 0
    absolute: float = 0


# This is a number, a `Near`, a list of either to choose from, or None where any result is allowed.
Allowed = Any
Model = Callable[..., Allowed]


def allows(allowed: Allowed, result: Any, type_: Number) -> bool:
    if allowed is None:
        return True
    if isinstance(allowed, list):
        return any(allows(each, result, type_) for each in allowed)
    if not type_.is_float:
        return bool(result == wrapped(int(allowed), type_))
    value, ulps, absolute = allowed if isinstance(allowed, Near) else Near(allowed)
    nearest = float(type_.dtype.type(value))
    if math.isnan(nearest):
        return math.isnan(result)
    if result == nearest:
        return bool(value != 0 or absolute) or math.copysign(1, result) == math.copysign(1, nearest)
    if np.isinf(value) or (value == 0 and not absolute):
        return False
    limits = np.finfo(type_.dtype.name)
    exponent = np.frexp(np.clip(abs(LONG(value)), limits.tiny, limits.max))[1]
    error = ulps * np.ldexp(LONG(limits.eps), exponent - 1) + absolute
    beyond = np.ldexp(LONG(1), limits.maxexp)
    return bool(abs(np.clip(LONG(result), -beyond, beyond) - value) <= error)


def range_of(type_: Number) -> tuple[int, int]:
    limits = np.iinfo(type_.dtype.name)
    return limits.min, limits.max


def wrapped(value: int, type_: Number) -> int:
    least, most = range_of(type_)
    return (value - least) % (most - least + 1) + least


def saturated(value: Any, type_: Number) -> int:
    least, most = range_of(type_)
    return int(max(least, min(most, value)))


ROUNDINGS: dict[str, Callable[[Fraction], int]] = {
    "_rte": round,
    "_rtz": math.trunc,
    "_rtp": math.ceil,
    "_rtn": math.floor,
}


def rounded(value: Any, dtype: str, mode: str = "_rte") -> float:
    """Rounds an exact number to a float type."""
    if value == 0 or (isinstance(value, float) and not math.isfinite(value)):
        return float(value)
    limits = np.finfo(dtype)
    exact = Fraction(value)
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    step = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    result = ROUNDINGS[mode](exact / step) * step
    sign = -1.0 if exact < 0 else 1.0
    if abs(result) <= Fraction(float(limits.max)):
        return math.copysign(result, sign)
    return sign * (INF if mode in ("_rte", "_rtp" if exact > 0 else "_rtn") else float(limits.max))


def converted(x: Any, to: Number, is_saturated: bool, mode: str) -> Allowed:
    if to.is_float:
        return rounded(x, to.dtype.name, mode or "_rte")
    if isinstance(x, int):
        return saturated(x, to) if is_saturated else x
    if math.isnan(x):
        return 0 if is_saturated else None
    whole = x if math.isinf(x) else ROUNDINGS[mode or "_rtz"](Fraction(x))
    return saturated(whole, to) if is_saturated or whole == saturated(whole, to) else None


def fma(x: float, y: float, z: float, dtype: str) -> float:
    if not (math.isfinite(x) and math.isfinite(y) and math.isfinite(z)) or x == 0 or y == 0:
        return float(LONG(x) * y + z)
    return rounded(Fraction(x) * Fraction(y) + Fraction(z), dtype)


def remainder(x: float, y: float) -> float:
    return NAN if math.isinf(x) or y == 0 else math.remainder(x, y)


def quotient(x: float, y: float) -> int:
    if math.isnan(remainder(x, y)) or math.isinf(y):
        return 0
    whole = round(Fraction(x) / Fraction(y))
    return abs(whole) % 128 * (-1 if whole < 0 else 1)


def sinpi(x: Any) -> Any:
    turn = LONG(remainder(float(x), 2))
    sine = np.sin(min(abs(turn), 1 - abs(turn)) * PI)
    return np.copysign(sine, turn if sine else x)


def cospi(x: Any) -> Any:
    return np.sin((0.5 - abs(LONG(remainder(float(x), 2)))) * PI)


def powr(x: Any, y: Any) -> Any:
    is_open = (y == 0 and x in (0, INF)) or (x == 1 and np.isinf(y))
    return NAN if x < 0 or np.isnan(x) or np.isnan(y) or is_open else np.power(abs(x), y)


def rootn(x: float, n: int) -> Any:
    if n == 0 or (x < 0 and n % 2 == 0):
        return NAN
    return np.copysign(np.power(abs(LONG(x)), 1 / LONG(n)), x if n % 2 else 1)


def tgamma(x: Any) -> float:
    try:
        return math.gamma(x)
    except ValueError:
        return math.copysign(INF, x) if x == 0 else NAN
    except OverflowError:
        return math.copysign(INF, x)


def gamma_sign(x: float) -> int | None:
    if not math.isfinite(x):
        return None
    return 1 if x > 0 else 0 if x == math.floor(x) else (-1) ** (math.floor(x) % 2)


def fract(x: float, dtype: str) -> Any:
    if x == 0 or math.isinf(x):
        return math.copysign(0, x)
    return np.minimum(x - np.floor(x), 1 - float(np.finfo(dtype).epsneg))


def either_zero(x: float, y: float, result: Any) -> Allowed:
    return [0.0, -0.0] if x == y == 0 else result


def by_size(x: float, y: float, choose: Any) -> Allowed:
    if math.isnan(x) or math.isnan(y) or abs(x) == abs(y):
        return either_zero(x, y, choose(x, y))
    return x if choose(abs(x), abs(y)) == abs(x) else y


def length(x: Sequence[Any]) -> Any:
    return np.sqrt(sum(LONG(each) ** 2 for each in x))


def normalized(x: Sequence[float]) -> list[Any]:
    if any(map(math.isinf, x)):
        x = [math.copysign(1, each) if math.isinf(each) else 0.0 * each for each in x]
    return [each / length(x) for each in x] if length(x) else list(x)


def pixels_read(place: float, size: int, flags: str) -> list[tuple[int, float]]:
    """Returns the pixels along one axis that a sampler reads, with their weights."""
    if "MIRRORED" in flags:
        place = abs(place - 2 * round(place / 2))
    elif "REPEAT" in flags:
        place -= math.floor(place)
    if "COORDS_TRUE" in flags:
        place *= size
    first = math.floor(place - 0.5)
    weight = place - 0.5 - first
    read = [(first, 1 - weight), (first + 1, weight)]
    if "LINEAR" not in flags:
        read = [(math.floor(place), 1)]
    if "MIRRORED" in flags or "EDGE" in flags:
        return [(min(max(index, 0), size - 1), weight) for index, weight in read]
    return [(index % size if "REPEAT" in flags else index, weight) for index, weight in read]


# These are the functions of floats with an error bound, which is in ulps.
UNARY: dict[str, tuple[Model, float]] = {
    "acos": (np.arccos, 4),
    "acosh": (np.arccosh, 4),
    "acospi": (lambda x: np.arccos(x) / PI, 5),
    "asin": (np.arcsin, 4),
    "asinh": (np.arcsinh, 4),
    "asinpi": (lambda x: np.arcsin(x) / PI, 5),
    "atan": (np.arctan, 5),
    "atanh": (np.arctanh, 5),
    "atanpi": (lambda x: np.arctan(x) / PI, 5),
    "cbrt": (np.cbrt, 2),
    "ceil": (np.ceil, 0),
    "cos": (np.cos, 4),
    "cosh": (np.cosh, 4),
    "cospi": (cospi, 4),
    "degrees": (lambda x: x * 180 / PI, 2),
    "erf": (math.erf, 16),
    "erfc": (math.erfc, 16),
    "exp": (np.exp, 3),
    "exp2": (np.exp2, 3),
    "exp10": (lambda x: np.power(10, x), 3),
    "expm1": (np.expm1, 3),
    "fabs": (np.abs, 0),
    "floor": (np.floor, 0),
    "log": (np.log, 3),
    "log2": (np.log2, 3),
    "log10": (np.log10, 3),
    "log1p": (np.log1p, 2),
    "logb": (lambda x: np.floor(np.log2(abs(x))), 0),
    "radians": (lambda x: x * PI / 180, 2),
    "rint": (np.rint, 0),
    "round": (lambda x: np.copysign(np.floor(abs(x) + 0.5), x), 0),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 2),
    "sign": (lambda x: 0.0 if np.isnan(x) else np.copysign(x != 0, x), 0),
    "sin": (np.sin, 4),
    "sinh": (np.sinh, 4),
    "sinpi": (sinpi, 4),
    "sqrt": (np.sqrt, 3),
    "tan": (np.tan, 5),
    "tanh": (np.tanh, 5),
    "tanpi": (lambda x: sinpi(x) / cospi(x), 6),
    "tgamma": (tgamma, 16),
    "trunc": (np.trunc, 0),
}
BINARY: dict[str, tuple[Model, float]] = {
    "atan2": (np.arctan2, 6),
    "atan2pi": (lambda y, x: np.arctan2(y, x) / PI, 6),
    "hypot": (np.hypot, 4),
    "pow": (np.power, 16),
    "powr": (powr, 16),
}
