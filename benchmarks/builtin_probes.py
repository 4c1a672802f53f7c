"""Lists the expressions that builtin_sweep.py runs, with their inputs and their allowed results."""

import itertools
import math
import operator
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import builtin_models as models
import numpy as np
from builtin_models import LONG, Allowed, Model, Near

from kreduce.case.launch import Argument, Image
from kreduce.syntax import grammar
from kreduce.syntax.types import INT, Number, Other

WIDTHS = (1, *grammar.LANES)
VECTORS = grammar.LANES
FLOATS = (Number("float"), Number("double"))
SIGNED = {1: "char", 2: "short", 4: "int", 8: "long"}
INTEGERS = tuple(Number(sign + name) for name in SIGNED.values() for sign in ("", "u"))
BLOCK = 16  # rows; an argument that is passed as a scalar is the same in all rows of a block

Row = tuple[Any, ...]  # one lane of each argument
Column = tuple[Number, Sequence[Any]]  # an argument's type and its values


@dataclass(frozen=True, eq=False)
class Probe:
    """A probe is an expression of the arguments a, b and c, which is run at several widths.

    In it, {S} is the type of a's lanes, {lanes} the width and {N} its suffix. {gathered} is the
    second vector in an array t. The result is stored through the pointer r.
    """

    name: str
    expression: str
    types: tuple[Number, ...]
    rows: tuple[Row, ...]
    result: Number
    allowed: Callable[[range], list[Allowed]]  # for the lanes of a vector made of these rows
    widths: Sequence[int] = WIDTHS
    scalars: str = ""  # the arguments that are no vectors
    has_no_bound: bool = False  # so only the reference is held to the result
    options: tuple[str, ...] = ()
    image: Argument | None = None


def rows_of(columns: Sequence[Column], scalars: str = "") -> tuple[Row, ...]:
    """Returns every combination of the values, shuffled so that each vector has mixed lanes."""
    held = [index for index in range(len(columns)) if "abc"[index] in scalars]
    combinations = list(itertools.product(*(range(len(values)) for _, values in columns)))
    random.Random(0).shuffle(combinations)
    blocks: dict[Row, list[Row]] = {}
    for each in combinations:
        row = tuple(values[at] for (_, values), at in zip(columns, each, strict=True))
        blocks.setdefault(tuple(each[index] for index in held), []).append(row)
    whole = (
        itertools.islice(itertools.cycle(b), len(b) + -len(b) % BLOCK) for b in blocks.values()
    )
    return tuple(itertools.chain(*whole))


def lanewise(
    name: str, columns: Sequence[Column], model: Model, result: Number | None = None, **terms: Any
) -> Probe:
    """Makes a probe whose every lane is computed alone. A `bool` is 1, or -1 in a vector."""
    rows = rows_of(columns, terms.get("scalars", ""))
    of_row = cache(lambda index: model(*rows[index]))

    def allowed(lanes: range) -> list[Allowed]:
        true = 1 if len(lanes) == 1 else -1
        return [true * each if isinstance(each, bool) else each for each in map(of_row, lanes)]

    expression = terms.pop("expression", f"{name}({', '.join('abc'[: len(columns)])})")
    if scalars := terms.get("scalars"):
        name += f" with scalar {', '.join(scalars)}"
        terms["widths"] = VECTORS
    types = tuple(type_ for type_, _ in columns)
    return Probe(name, expression, types, rows, result or types[0], allowed, **terms)


def whole(name: str, columns: Sequence[Column], model: Model, **terms: Any) -> Probe:
    """Makes a probe whose model takes whole vectors. A single result goes to every lane."""
    probe = lanewise(name, columns, model, **terms)

    def allowed(lanes: range) -> list[Allowed]:
        found = model(*zip(*(probe.rows[index] for index in lanes), strict=True))
        return found if isinstance(found, list) else [found] * len(lanes)

    return replace(probe, allowed=allowed)


def edges(type_: Number, arity: int = 1) -> Column:
    """Returns a type's edge values, which are fewer for a builtin with more arguments."""
    if not type_.is_float:
        least, most = models.range_of(type_)
        bits = 8 * type_.dtype.itemsize
        values = [0, 1, -1, least, most, 3, 1 << bits // 2, -5, 1 << bits - 2, most - 1]
        values += [least + 1, 0x9E3779B97F4A7C15, bits, 2] * (arity < 3)
        wide = [(1 << top) + step for top in range(7, bits - 1, 8) for step in (-1, 0, 1)]
        wide += [(1 << bits - 4) + (1 << max(bits - 28, 0)) + 1, 255, 256, 65535, 65536]
        values += [*wide, *(-each for each in wide)] * (arity == 1)
        return type_, list(dict.fromkeys(models.wrapped(each, type_) for each in values))
    limits = np.finfo(type_.dtype.name)
    sizes: list[Any] = [0, 1, math.inf, 0.3, limits.max]
    sizes += [limits.smallest_subnormal, 0.5, 2, 2.5, 3, 1001, 1e10] * (arity < 3)
    more = [limits.tiny / 3, limits.tiny, 1e-4, 0.25, 1 - limits.epsneg, 1.5, math.pi, 10, 88.7]
    more += [127.5, 200.5, 255.5, 65519, 65520, 1 / limits.eps + 1, 3e7, 2**31, 2**63, 1 + 2**-11]
    signed = [
        sign * float(type_.dtype.type(x)) for x in sizes + more * (arity == 1) for sign in (1, -1)
    ]
    return type_, [*signed, math.nan]


def integer_like(type_: Number, sign: str = "") -> Number:
    return Number(sign + SIGNED[type_.dtype.itemsize])


def bounded(function: Model, ulps: float) -> Model:
    return lambda *row: Near(function(*map(LONG, row)), ulps)


def math_probes(type_: Number) -> Iterator[Probe]:
    dtype = type_.dtype.name
    one = [edges(type_)]
    two = [edges(type_, 2)] * 2
    three = [edges(type_, 3)] * 3
    for table, columns in ((models.UNARY, one), (models.BINARY, two)):
        for name, (function, ulps) in table.items():
            yield lanewise(name, columns, bounded(function, ulps))
    exact: dict[str, Model] = {
        "copysign": lambda x, y: None if math.isnan(y) else math.copysign(x, y),
        "fdim": lambda x, y: 0.0 if x <= y else x - y,
        "fmax": lambda x, y: models.either_zero(x, y, np.fmax(x, y)),
        "fmin": lambda x, y: models.either_zero(x, y, np.fmin(x, y)),
        "fmod": np.fmod,
        "maxmag": partial(models.by_size, choose=np.fmax),
        "minmag": partial(models.by_size, choose=np.fmin),
        "nextafter": lambda x, y: y if x == y else np.nextafter(*np.array([x, y], dtype)),
        "remainder": models.remainder,
    }
    for name, model in exact.items():
        yield lanewise(name, two, model)
        if name in ("fmax", "fmin"):
            yield lanewise(name, two, model, scalars="b")
    fma = partial(models.fma, dtype=dtype)
    yield lanewise("fma", three, fma)
    yield lanewise("mad", three, lambda x, y, z: [fma(x, y, z), models.rounded(x * y, dtype) + z])
    counted = [edges(type_, 2), (INT, [0, 1, -1, 2, 3, -2, -3, 130, -150, 2000, 2**31 - 1])]
    yield lanewise("pown", counted, bounded(np.power, 16))
    yield lanewise("rootn", counted, lambda x, n: Near(models.rootn(x, n), 16))
    for scalars in ("", "b"):
        yield lanewise("ldexp", counted, lambda x, n: np.ldexp(LONG(x), n), scalars=scalars)
    yield lanewise(
        "ilogb", one, lambda x: math.frexp(x)[1] - 1 if 0 < abs(x) < math.inf else None, INT
    )
    codes = [edges(integer_like(type_, "u"))]
    yield lanewise("nan", codes, lambda _: math.nan, type_)
    moderate = [(type_, [0.25, 0.5, 3.0, 10.0, -0.5, -200.5, 1001.0])]
    yield lanewise("lgamma", moderate, bounded(math.lgamma, 16), has_no_bound=True)
    if type_.scalar == "float":
        yield from _rough_probes(type_)
    yield from _pointer_probes(type_)


def _rough_probes(type_: Number) -> Iterator[Probe]:
    known = {name: function for name, (function, _) in (models.UNARY | models.BINARY).items()}
    known |= {"divide": operator.truediv, "recip": lambda x: 1 / x}
    names = "cos divide exp exp2 exp10 log log2 log10 powr recip rsqrt sin sqrt tan"
    values = [0.0, 2.0**-13, 0.25, 1.0, 1.5, 3.0, 10.0, -0.5, -2.0, math.nan]
    for name, prefix in itertools.product(names.split(), ("half_", "native_")):
        columns = [(type_, values)] * (2 if name in ("divide", "powr") else 1)
        model = bounded(known[name], 8192)
        yield lanewise(prefix + name, columns, model, has_no_bound=prefix == "native_")


def _pointer_probes(type_: Number) -> Iterator[Probe]:
    """Yields a probe of what each builtin with a pointer returns, and one of what it stores."""
    table: list[tuple[str, Model, Model, Number]] = [
        ("fract", partial(models.fract, dtype=type_.dtype.name), np.floor, type_),
        ("modf", lambda x: math.modf(x)[0], np.trunc, type_),
        ("sincos", bounded(np.sin, 4), bounded(np.cos, 4), type_),
        ("frexp", lambda x: math.frexp(x)[0], lambda x: math.frexp(x)[1], INT),
        ("lgamma_r", lambda _: None, models.gamma_sign, INT),
        ("remquo", models.remainder, models.quotient, INT),
    ]
    for name, returned, stored, kept in table:
        columns = [edges(type_, 2)] * 2 if name == "remquo" else [edges(type_)]
        call = f"{name}({', '.join('ab'[: len(columns)])}, "
        private = f"({{{{ {kept}{{N}} kept; {call}&kept); }}}})"
        yield lanewise(name, columns, returned, expression=private)
        yield lanewise(f"{name}'s pointer", columns, stored, kept, expression=f"({call}r), *r)")


def common_probes(type_: Number) -> Iterator[Probe]:
    values = [0.0, 0.25, 1.0, -2.0, 3.0, -0.5]
    finite = (type_, [each for each in edges(type_, 2)[1] if math.isfinite(each)])
    plain = (type_, values)

    def smoothstep(low: float, high: float, x: float) -> Allowed:
        part = min(max((x - low) / (high - low), 0), 1) if low < high else None
        return None if part is None else Near(part * part * (3 - 2 * part), 0, 1e-5)

    def clamp(x: float, low: float, high: float) -> Allowed:
        found = np.fmin(np.fmax(x, low), high)
        return None if low > high else models.either_zero(found, found, found)

    table: list[tuple[str, list[Column], Model, str]] = [
        ("min", [finite] * 2, lambda x, y: models.either_zero(x, y, min(x, y)), "b"),
        ("max", [finite] * 2, lambda x, y: models.either_zero(x, y, max(x, y)), "b"),
        ("clamp", [edges(type_, 3), plain, plain], clamp, "bc"),
        ("step", [edges(type_, 2)] * 2, lambda edge, x: float(not x < edge), "a"),
        ("smoothstep", [plain] * 3, smoothstep, "ab"),
        (
            "mix",
            [plain, plain, (type_, values[:3])],
            lambda x, y, a: Near(x + (y - x) * a, 0, 1e-3),
            "c",
        ),
    ]
    for name, columns, model, scalars in table:
        yield lanewise(name, columns, model)
        yield lanewise(name, columns, model, scalars=scalars)


def geometric_probes(type_: Number) -> Iterator[Probe]:
    epsilon = float(np.finfo(type_.dtype.name).eps)
    plain = (type_, [0.0, 0.25, 1.0, -2.0, 3.0, -0.5, 1001.0, 2.0**33])
    large = float(np.finfo(type_.dtype.name).max) / 4
    extreme = (type_, [*plain[1], large, -large, 2.0**-120, math.inf] * 8)
    narrow = (1, 2, 3, 4)

    def error(*vectors: Row) -> float:
        return max(float(abs(each)) for each in itertools.chain(*vectors)) ** 2 * epsilon

    def dot(x: Row, y: Row) -> Allowed:
        return Near(np.dot(np.array(x, LONG), y), 0, error(x, y) * (2 * len(x) - 1) + 1e-300)

    def cross(x: Row, y: Row) -> list[Allowed]:
        lanes = [*np.cross(np.array(x[:3], LONG), y[:3]), 0][: len(x)]
        return [Near(each, 0, 3 * error(x, y) + 1e-300) for each in lanes]

    def of_size(prefix: str, column: Column, more: float) -> Iterator[Probe]:
        table: list[tuple[str, int, Model]] = [
            ("length", 1, lambda x: Near(models.length(x), more + 2.75 + len(x) / 2)),
            (
                "distance",
                2,
                lambda x, y: Near(models.length(np.array(x, LONG) - y), more + 2.5 + 2 * len(x)),
            ),
            ("normalize", 1, lambda x: [Near(e, more + 2 + len(x)) for e in models.normalized(x)]),
        ]
        for name, arity, model in table:
            columns = [column] if arity == 1 else [(type_, column[1][:12])] * 2
            yield whole(prefix + name, columns, model, widths=narrow)

    yield whole("dot", [plain] * 2, dot, widths=narrow)
    yield whole("cross", [plain] * 2, cross, widths=(3, 4))
    yield from of_size("", extreme, 0 if type_.scalar == "float" else 5)
    if type_.scalar == "float":
        yield from of_size("fast_", (type_, [*plain[1]] * 4), 8192)


def integer_probes(type_: Number) -> Iterator[Probe]:
    bits = 8 * type_.dtype.itemsize
    unsigned = integer_like(type_, "u")
    fit = partial(models.saturated, type_=type_)
    table: dict[str, Model] = {
        "clz": lambda x: bits - (x % 2**bits).bit_length(),
        "popcount": lambda x: (x % 2**bits).bit_count(),
        "abs": lambda x: abs(x),
        "abs_diff": lambda x, y: abs(x - y),
        "add_sat": lambda x, y: fit(x + y),
        "sub_sat": lambda x, y: fit(x - y),
        "hadd": lambda x, y: x + y >> 1,
        "rhadd": lambda x, y: x + y + 1 >> 1,
        "min": lambda x, y: min(x, y),
        "max": lambda x, y: max(x, y),
        "mul_hi": lambda x, y: x * y >> bits,
        "rotate": lambda x, y: x << y % bits | x % 2**bits >> bits - y % bits,
        "mad_hi": lambda x, y, z: (x * y >> bits) + z,
        "mad_sat": lambda x, y, z: fit(x * y + z),
        "clamp": lambda x, low, high: None if low > high else min(max(x, low), high),
    }
    for name, model in table.items():
        arity = model.__code__.co_argcount
        columns = [edges(type_, arity)] * arity
        yield lanewise(name, columns, model, unsigned if name.startswith("abs") else type_)
        if name in ("min", "max", "clamp"):
            yield lanewise(name, columns, model, scalars="bc"[: arity - 1])
    yield lanewise(
        "ctz",
        [edges(type_)],
        lambda x: (x & -x).bit_length() - 1 if x else bits,
        options=("-cl-std=CL3.0",),
    )
    if bits < 64:
        wider = Number("u" * (type_ == unsigned) + SIGNED[bits // 4])
        halves = [edges(type_, 2), edges(unsigned, 2)]
        yield lanewise("upsample", halves, lambda high, low: high << bits | low, wider)
    if bits == 32:
        small = (
            type_,
            [0, 1, 77, 2**23 - 1, *((2**24 - 1,) if type_ == unsigned else (-1, -(2**23)))],
        )
        yield lanewise("mul24", [small] * 2, operator.mul)
        yield lanewise("mad24", [small] * 3, lambda x, y, z: x * y + z)


def relational_probes(type_: Number) -> Iterator[Probe]:
    mask = integer_like(type_)
    bits = 8 * type_.dtype.itemsize
    if type_.is_float:
        tiny = float(np.finfo(type_.dtype.name).tiny)
        table: dict[str, Model] = {
            "isfinite": lambda x: math.isfinite(x),
            "isinf": lambda x: math.isinf(x),
            "isnan": lambda x: x != x,
            "isnormal": lambda x: tiny <= abs(x) < math.inf,
            "signbit": lambda x: None if x != x else math.copysign(1, x) < 0,
            "isequal": lambda x, y: x == y,
            "isnotequal": lambda x, y: x != y,
            "isgreater": lambda x, y: x > y,
            "isgreaterequal": lambda x, y: x >= y,
            "isless": lambda x, y: x < y,
            "islessequal": lambda x, y: x <= y,
            "islessgreater": lambda x, y: x < y or x > y,
            "isordered": lambda x, y: x == x and y == y,
            "isunordered": lambda x, y: x != x or y != y,
        }
        for name, model in table.items():
            arity = model.__code__.co_argcount
            yield lanewise(name, [edges(type_, arity)] * arity, model, mask)
    elif type_ == mask:
        signs = [(type_, [*edges(type_)[1], *[-1] * 200])]
        yield whole("any", signs, lambda x: int(any(each < 0 for each in x)), expression="any(a)")
        yield whole("all", signs, lambda x: int(all(each < 0 for each in x)), expression="all(a)")
    # These move bits, so their arguments are given as bits. One is a signalling NaN.
    patterns = (
        mask,
        [0, 1, -1, models.wrapped(0x9E3779B97F4A7C15, mask), 0x7F800001 % 2 ** (bits - 1)],
    )
    x, y, z = (f"as_{type_}{{N}}({each})" for each in "abc")
    unsigned = integer_like(type_, "u")
    choices = {
        f"select of {type_} by {mask}": f"select({x}, {y}, c)",
        f"select of {type_} by {unsigned}": f"select({x}, {y}, as_{unsigned}{{N}}(c))",
        f"?: of {type_}": f"({type_}{{N}})(c ? {y} : {x})",
    }
    for name, text in choices.items():
        columns = [patterns, patterns, edges(mask, 3)]
        yield whole(name, columns, _selected, expression=f"as_{mask}{{N}}({text})")
    text = f"as_{mask}{{N}}(bitselect({x}, {y}, {z}))"
    yield lanewise(
        f"bitselect of {type_}", [patterns] * 3, lambda a, b, c: a & ~c | b & c, expression=text
    )
    picks = [edges(type_, 3), edges(type_, 3), (integer_like(type_, "u"), [0, 1, 6, 13, 31, 200])]
    even = (2, 4, 8, 16)
    yield whole(
        "shuffle",
        picks,
        lambda x, _, at: [x[i % len(x)] for i in at],
        expression="shuffle(a, c)",
        widths=even,
    )
    yield whole(
        "shuffle2", picks, lambda x, y, at: [(x + y)[i % (2 * len(x))] for i in at], widths=even
    )


def _selected(x: Row, y: Row, mask: Row) -> list[Allowed]:
    is_set = [each < 0 if len(mask) > 1 else each != 0 for each in mask]
    return [b if chosen else a for a, b, chosen in zip(x, y, is_set, strict=True)]


def operator_probes(type_: Number) -> Iterator[Probe]:
    two = [edges(type_, 2)] * 2
    bits = 8 * type_.dtype.itemsize
    comparisons: dict[str, Model] = {
        "<": operator.lt,
        "<=": operator.le,
        ">": operator.gt,
        ">=": operator.ge,
        "==": operator.eq,
        "!=": operator.ne,
        "&&": lambda x, y: bool(x and y),
        "||": lambda x, y: bool(x or y),
    }
    for sign, model in comparisons.items():
        yield lanewise(sign, two, model, integer_like(type_), expression=f"a {sign} b")
    yield lanewise("!", two[:1], operator.not_, integer_like(type_), expression="!a")

    def defined(value: int) -> int | None:
        return value if type_.dtype.kind == "u" or value == models.wrapped(value, type_) else None

    def truncated(x: int, y: int) -> int | None:
        return defined(abs(x) // abs(y) * (-1 if x * y < 0 else 1)) if y else None

    def without_overflow(function: Model) -> Model:
        return lambda x, y: defined(function(x, y))

    table: dict[str, Model] = {"a + b": operator.add, "a - b": operator.sub, "a * b": operator.mul}
    if type_.is_float:
        table["a / b"] = bounded(operator.truediv, 2.5)
        table["-a"] = lambda x, _: -x
    else:
        table = {text: without_overflow(each) for text, each in table.items()}
        table.update({"a & b": operator.and_, "a | b": operator.or_, "a ^ b": operator.xor})
        table["~a"] = lambda x, _: ~x
        divisors = [two[0], (type_, [each for each in two[0][1] if each not in (0, -1)])]
        yield lanewise("/", divisors, truncated, expression="a / b")
        yield lanewise(
            "%", divisors, lambda x, y: x - y * (truncated(x, y) or 0), expression="a % b"
        )
        for sign, shift in (("<<", operator.lshift), (">>", operator.rshift)):
            # A scalar is promoted to int first.
            def shifted(x: Row, y: Row, shift: Model = shift) -> list[Allowed]:
                size = bits if len(x) > 1 else max(bits, 32)
                return [shift(a, b % size) for a, b in zip(x, y, strict=True)]

            yield whole(sign, two, shifted, expression=f"a {sign} b")
            yield whole(sign, two, shifted, expression=f"a {sign} b", scalars="b")
    for text, model in table.items():
        yield lanewise(text, two, model, expression=text)


def conversion_probes(type_: Number) -> Iterator[Probe]:
    column = [edges(type_)]
    for to in (*INTEGERS, *FLOATS):
        for sat, mode in itertools.product(
            ("", "_sat")[: 2 - to.is_float], ("", *models.ROUNDINGS)
        ):
            model = partial(models.converted, to=to, is_saturated=bool(sat), mode=mode)
            text = f"convert_{to}{{N}}{sat}{mode}(a)"
            yield lanewise(f"convert_{to}{sat}{mode}", column, model, to, expression=text)
        cast = partial(models.converted, to=to, is_saturated=False, mode="")
        yield lanewise(f"cast to {to}", column, cast, to, expression=f"({to})a", widths=(1,))


def memory_probes(type_: Number) -> Iterator[Probe]:
    column = [edges(type_)]
    array = "({{ {S} t[32]; vstore{N}(a, 1, t); "
    for name, text in (("vstore", "{gathered}"), ("vload", "vload{N}(1, t)")):
        yield lanewise(name, column, lambda x: x, expression=array + text + "; }})", widths=VECTORS)
    ushort = Number("ushort")
    for aligned, mode in itertools.product(("", "a"), ("", *models.ROUNDINGS) * type_.is_float):

        def half_bits(x: float, mode: str = mode) -> Allowed:
            half = np.float16(models.rounded(x, "float16", mode or "_rte"))
            return None if math.isnan(x) else int(half.view(np.uint16))

        name = f"vstore{aligned}_half{{N}}{mode}"
        text = f"({{{{ ushort16 h[2]; ushort *t = (ushort *)h; {name}(a, 1, (half *)t); "
        text += ("t += sizeof(a) / sizeof({S}) - {lanes}; " if aligned else "") + "{gathered}; }})"
        widths = VECTORS if aligned else WIDTHS
        yield lanewise(name.format(N=""), column, half_bits, ushort, expression=text, widths=widths)
    if type_ == ushort:
        halves = [(ushort, [*column[0][1], 0x3C00, 0x3FF, 0x7BFF, 0x7C00, 0xFC00])]
        for name, widths in (("vload_half", WIDTHS), ("vloada_half", VECTORS)):
            text = f"{name}{{N}}(0, (half *)&a)"
            yield lanewise(
                name,
                halves,
                lambda x: np.uint16(x).view(np.float16),
                FLOATS[0],
                expression=text,
                widths=widths,
            )


def atomic_probes(type_: Number) -> Iterator[Probe]:
    table: dict[str, Model] = {
        "add(r, b)": lambda x, y, _: x + y,
        "sub(r, b)": lambda x, y, _: x - y,
        "xchg(r, b)": lambda _, y, __: y,
        "inc(r)": lambda x, *_: x + 1,
        "dec(r)": lambda x, *_: x - 1,
        "min(r, b)": lambda x, y, _: min(x, y),
        "max(r, b)": lambda x, y, _: max(x, y),
        "and(r, b)": lambda x, y, _: x & y,
        "or(r, b)": lambda x, y, _: x | y,
        "xor(r, b)": lambda x, y, _: x ^ y,
        "cmpxchg(r, b, c)": lambda x, y, z: z if x == y else x,
    }
    prefixes = {4: ("atomic_", "atom_"), 8: ("atom_",)}.get(type_.dtype.itemsize, ())
    columns = [edges(type_, 2), edges(type_, 2), (type_, [7])]
    for prefix, (call, model) in itertools.product(prefixes, table.items()):
        name = prefix + call.partition("(")[0]
        text = f"(*r = a, {prefix}{call}"
        yield lanewise(name, columns, lambda x, *_: x, expression=f"{text})", widths=(1,))
        yield lanewise(f"{name}'s cell", columns, model, expression=f"{text}, *r)", widths=(1,))


def work_item_probes(type_: Number) -> Iterator[Probe]:
    """The launch has one dimension."""
    axes = [(type_, [1, 2, 3, 4, 2**32 - 1])]
    for name in ("global_id", "local_id", "group_id", "global_offset"):
        yield lanewise(f"get_{name}", axes, lambda _: 0, widths=(1,))
    for name in ("global_size", "local_size", "num_groups"):
        yield lanewise(f"get_{name}", axes, lambda _: 1, widths=(1,))


def image_probes(type_: Number) -> Iterator[Probe]:
    """Each reads an image of one, two or three dimensions, and gives as many of its channels."""
    modes = itertools.product(("FALSE", "TRUE"), grammar.ADDRESSING_MODES, grammar.FILTER_MODES)
    for (normalized, addressing, filter_), size in itertools.product(
        modes, ((4,), (4, 3), (4, 3, 2))
    ):
        if "REPEAT" in addressing and normalized == "FALSE":
            continue
        pixels = np.arange(4 * math.prod(size), dtype=np.float32).reshape(*size[::-1], 4) ** 2 % 17
        kind = f"image{len(size)}d_t"
        detail = Image(kind, size, "RGBA", "FLOAT")
        image = Argument("image", "image", pixels.tobytes(), type_, Other(kind), detail)
        flags = (
            f"CLK_NORMALIZED_COORDS_{normalized} | CLK_ADDRESS_{addressing} | CLK_FILTER_{filter_}"
        )
        places = [0.3125, 0.4375, 0.5625, 0.6875] * 3 + [
            -1.3125,
            -0.0625,
            0.0625,
            0.9375,
            1.0625,
            2.4375,
        ]
        if addressing == "NONE":
            places = places[:4]
        scale = 1 if normalized == "TRUE" else 2
        rows = [(type_, [scale * each for each in places * 8])]
        lanes = (1, 2, 4)[len(size) - 1]
        text = f"read_imagef(image, {flags}, a).{'xyzw'[:lanes]}"
        model = partial(_sampled, pixels, flags)
        name = f"read_imagef of {kind} with {flags.replace('CLK_', '')}"
        yield whole(name, rows, model, expression=text, widths=(lanes,), image=image)


def _sampled(pixels: Any, flags: str, place: Row) -> list[Allowed]:
    size = pixels.shape[-2::-1]
    total = np.zeros(4)
    for read in itertools.product(*map(partial(models.pixels_read, flags=flags), place, size)):
        at = [index for index, _ in read]
        if all(0 <= index < end for index, end in zip(at, size, strict=True)):
            total += pixels[*at[::-1]] * math.prod(weight for _, weight in read)
    return [Near(each, 0, 0.01) for each in total[: len(place)]]


# Each family has a program for each of its types.
FAMILIES: dict[str, tuple[Callable[[Number], Iterator[Probe]], Sequence[Number]]] = {
    "math": (math_probes, FLOATS),
    "common": (common_probes, FLOATS),
    "geometric": (geometric_probes, FLOATS),
    "integer": (integer_probes, INTEGERS),
    "relational": (relational_probes, (*INTEGERS, *FLOATS)),
    "operators": (operator_probes, (*INTEGERS, *FLOATS)),
    "conversions": (conversion_probes, (*INTEGERS, *FLOATS)),
    "memory": (memory_probes, (*INTEGERS, *FLOATS)),
    "atomics": (atomic_probes, INTEGERS[4:]),
    "work-items": (work_item_probes, [Number("uint")]),
    "images": (image_probes, FLOATS[:1]),
}
