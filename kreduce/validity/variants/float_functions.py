"""Writes the OpenCL C functions that move a float as far as a device may."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kreduce.syntax.types import Number
from kreduce.validity.variants.accuracy import Accuracy, Bound

# A product is either rounded, or as if it were not: the next float on the exact product's side.
FUSED = (
    "isfinite(r) && fma(x, y, -r) != 0 ? r + KREDUCE_SCALE * copysign(ulp(r), fma(x, y, -r)) : r",
    "r",
)
_OPERANDS = "xyz"
_EXTENSIONS = {"half": "cl_khr_fp16", "double": "cl_khr_fp64"}


class Sample(NamedTuple):
    """A sample says which way each result is moved in one run."""

    direction: int = 0  # 1 is up, -1 is down, and 0 is at random
    seed: int = 0
    scale: int = 1  # the errors are this many times as large as is allowed

    @property
    def macros(self) -> str:
        return "".join(
            f"#define KREDUCE_{name.upper()} {value}\n" for name, value in self._asdict().items()
        )


@dataclass(frozen=True)
class Operation:
    """An operation is an operator or a builtin at some types, with what is open about it."""

    operator: str | None  # None if the function is given the result
    type: Number
    operands: tuple[Number, ...]
    bound: Bound
    makes_nans: bool = False  # whether the bits of a NaN that it gives are open, and can be seen
    is_collective: bool = False  # whether work-items with one result must get one error


class FloatFunctions:
    """Collects the functions that a rewritten program calls. Each takes its call's number last."""

    def __init__(self, accuracy: Accuracy) -> None:
        self._accuracy = accuracy
        self._definitions: dict[object, str] = {}  # a function comes after those that it calls
        self._names: dict[Operation, str] = {}

    @property
    def text(self) -> str:
        return "".join(self._definitions.values())

    def for_an_operand(self, type_: Number) -> str | None:
        """Names the function that changes zeros, denormals, infinities and NaNs, if any may be."""
        accuracy = self._accuracy
        limits = np.finfo(type_.dtype.name)
        zero = f"({type_})0"
        changes = []
        if accuracy.may_flush(type_.scalar):
            is_denormal = f"x != 0 && fabs(x) < {_literal(type_, limits.smallest_normal)}"
            changes.append(f"{is_denormal} && way > 0 ? copysign({zero}, 2 * way - 1)")
        if accuracy.allows("zeros"):
            changes.append(f"x == 0 ? copysign({zero}, way)")
        if accuracy.allows("finite"):
            changes.append(f"isinf(x) ? copysign({_literal(type_, limits.max)}, x)")
            changes.append("isnan(x) ? 16384 * way")
        if not changes:
            return None
        self._define_basics(type_)
        name = f"kreduce_operand_{type_}"
        self._definitions[name] = f"""
{type_} {name}({type_} x, uint site) {{
    if ({_is_normal(type_, "x")}) return x;{_way(type_, "x", "x")}
    return {" : ".join(changes)} : x;
}}
"""
        return name

    def for_a_result(self, operation: Operation) -> str | None:
        """Names the function that gives another result of an operation, if there is any."""
        if operation not in self._names:
            operand = self.for_an_operand(operation.type)
            if not (operation.bound or operation.makes_nans or operand):
                return None
            self._define_basics(operation.type)
            name = self._names[operation] = f"kreduce_result{len(self._names)}"
            self._definitions[name] = _definition(name, operation, operand)
        return self._names[operation]

    def _define_basics(self, type_: Number) -> None:
        if extension := _EXTENSIONS.get(type_.scalar):
            self._definitions[extension] = f"#pragma OPENCL EXTENSION {extension} : enable\n"
        if type_ not in self._definitions:
            self._definitions[type_] = _ulp_macro(type_)


def _ulp_macro(type_: Number) -> str:
    """Defines the last place of a value. Calls are slow on Oclgrind, so it is a macro."""
    bits = _bits(type_)
    limits = np.finfo(type_.dtype.name)
    exponent = (2**limits.nexp - 1) << limits.nmant
    power = f"as_{type_}(({bits})(as_{bits}(({type_})(v)) & ({bits}){exponent}ul))"
    ulp = f"{power} * {_literal(type_, limits.eps)} + {_literal(type_, limits.smallest_subnormal)}"
    return f"#define kreduce_ulp_{type_}(v) ({ulp})\n"


def _way(type_: Number, value: str, other: str) -> str:
    """Declares `way`, from -1 to 1, which says how an operation errs.

    A random way follows from the values, so that work-items that agreed still agree. A third of
    them are at the ends.
    """
    bits = _bits(type_)
    words = Number("uint", type_.lanes)
    mixed = f"as_{bits}({value}) ^ as_{bits}({other}) * ({bits})0x9e3779b1u"
    if type_.scalar != "float":
        mixed = f"convert_{words}(({mixed}) % ({bits})-5)"
    share = f"convert_{Number('float', type_.lanes)}((h ^ h >> 15) * 0xc2b2ae35u) * 0x3p-32f - 1.5f"
    way = f"clamp({share}, -1.f, 1.f)"
    return f"""
#if KREDUCE_DIRECTION
    const {type_} way = ({type_})(KREDUCE_DIRECTION);
#else
    {words} h = (({mixed}) + (site * 64 + KREDUCE_SEED) * 0xcc9e2d51u) * 0x85ebca6bu;
    {type_} way = {way if type_.scalar == "float" else f"convert_{type_}({way})"};
#endif
"""


def _is_normal(type_: Number, value: str) -> str:
    return f"all(isnormal({value}))" if type_.lanes > 1 else f"isnormal({value})"


def _definition(name: str, operation: Operation, operand: str | None) -> str:
    type_ = operation.type
    parameters = []
    lines = []
    for given, own in zip(operation.operands, _OPERANDS, strict=False):
        if given == type_ or given.lanes > type_.lanes:
            parameters.append(f"{given} {own}")
        else:
            parameters.append(f"{given} given_{own}")
            conversion = f"convert_{type_}" if given.lanes > 1 else f"({type_})"
            lines.append(f"real {own} = {conversion}(given_{own})")
        if operand and operation.operator:
            lines.append(f"if (!{_is_normal(type_, own)}) {own} = {operand}({own}, site)")
    if operation.operator:
        lines.append(f"real r = x {operation.operator} y")
    else:
        parameters.insert(0, f"{type_} r")
    lines += _moves(operation)
    result = f"{_is_normal(type_, 'r')} ? r : {operand}(r, ~site)" if operand else "r"
    body = "".join(f"    {line};\n" for line in lines)
    return f"""
{type_} {name}({", ".join(parameters)}, uint site) {{
#pragma OPENCL FP_CONTRACT OFF
    typedef {type_} real;
{body}    return {result};
}}
"""


def _moves(operation: Operation) -> list[str]:
    """Returns the statements that change the result, `r`."""
    type_ = operation.type
    bound = operation.bound
    if not (bound or operation.makes_nans):
        return []
    is_lanewise = operation.operands and operation.operands[0].lanes <= type_.lanes
    other = "x" if is_lanewise and not operation.is_collective else "r"
    lines = [_way(type_, "r", other)]
    if bound.either:
        first, second = (_spelt(each, operation) for each in bound.either)
        lines.append(f"r = way > 0 ? ({first}) : ({second})")
    if bound.errors:
        error = " + ".join(f"({_spelt(each, operation)})" for each in bound.errors)
        stays = " || ".join(filter(None, ("error == 0", "!isfinite(r)", bound.exact_when)))
        lines += f"real error = {error}", f"r = {stays} ? r : r + KREDUCE_SCALE * way * error"
    if operation.makes_nans:
        limits = np.finfo(type_.dtype.name)
        high = f"as_{type_}(({_bits(type_)}){2 ** (limits.bits - 1) - 1}ul)"
        low = f"as_{type_}(({_bits(type_)}){2**limits.bits - 2 ** (limits.nmant - 1)}ul)"
        lines.append(f"r = isnan(r) ? (way > 0 ? {high} : {low}) : r")
    return lines


def _spelt(formula: str, operation: Operation) -> str:
    """Spells out the names that grammars/accuracy.toml defines for its formulas."""
    type_ = operation.type
    limits = np.finfo(type_.dtype.name)
    largest = f"({type_.scalar})0"
    for given, own in zip(operation.operands, _OPERANDS, strict=False):
        for lane in [f".s{lane:x}" for lane in range(given.lanes)] if given.lanes > 1 else [""]:
            largest = f"fmax({largest}, fabs({own}{lane}))"
    words = {
        "ulp": f"kreduce_ulp_{type_}",
        "eps": _literal(type_, limits.eps),
        "least": _literal(type_, limits.smallest_normal),
        "n": str(max((each.lanes for each in operation.operands), default=1)),
        "largest": largest,
    }
    return re.sub(r"\w+", lambda word: words.get(word[0], word[0]), formula)


def _bits(type_: Number) -> Number:
    return Number({"half": "ushort", "float": "uint", "double": "ulong"}[type_.scalar], type_.lanes)


def _literal(type_: Number, value: np.floating) -> str:
    """Spells a value by its bits, since an option may make every literal a float."""
    bits = value.view(_bits(type_).dtype)
    return f"(({type_})as_{type_.scalar}(({_bits(type_).scalar}){bits}ul))"
