"""Writes definitions of the builtins that a source names and Oclgrind gets wrong or lacks."""

import itertools
import re
import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from string import Template

import msgspec
import numpy as np

from kreduce.syntax import grammar
from kreduce.syntax.types import Number

# The findings in such a function get the line of its call.
_INLINED = "__attribute__((overloadable, always_inline, nodebug))"
# Such a function is compiled only if it is called, and the user may define it again.
_REPLACEABLE = "extern inline __attribute__((gnu_inline))"
# Oclgrind would run the optimised form of some definitions wrongly.
_NEVER_OPTIMIZED = "__attribute__((overloadable, noinline, optnone))"
# Each overload takes time to build, so a source gets only those of the vectors that it can have.
# It can have a vector of a width and of a scalar only if it has these words.
_SIGN_OF_NARROW = re.compile(r"(?:char|short|int|long|half|float|double|vload)\d|image|vector")
_SIGN_OF_WIDE = re.compile(r"[a-z](?:8|16)|\b[xyzwrgba]{8}|\b[sS][\da-fA-F]{8}|vector")
_SIGNS_OF_SCALARS = {
    "char": re.compile("char"),
    "short": re.compile("short|half|upsample"),
    "int": re.compile(""),
    "long": re.compile("long|double|upsample|size_t|ptr"),
    "float": re.compile(""),
    "double": re.compile("double|long|size_t|ptr"),
}
_WITHOUT_WARNINGS = """#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Weverything"
{}#pragma clang diagnostic pop
"""
_ALL_LANES = (1, *grammar.LANES)


class _Repair(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of grammars/oclgrind.toml, which explains its fields."""

    names: str
    once: str = ""
    text: str = ""
    types: tuple[str, ...] = ()
    lanes: tuple[int, ...] = _ALL_LANES
    spaces: tuple[str, ...] = ("",)
    since: str = ""


_REPAIRS = msgspec.convert(
    tomllib.loads((files("kreduce.grammars") / "oclgrind.toml").read_text("utf-8"))["repairs"],
    list[_Repair],
)
_ANY_NAME = re.compile(
    r"\b(?:{})\b".format("|".join(re.sub(r"\?P<\w+>", "?:", each.names) for each in _REPAIRS))
)
# This turns all that is no part of a word into spaces, which is far quicker than a search.
_ONLY_WORDS = bytes(byte if re.match(rb"\w", bytes([byte])) else ord(" ") for byte in range(256))


def prelude_for(source: str, version: str, is_optimized: bool = False) -> str:
    """Returns the text that goes before a source in this version of OpenCL C, such as "1.2"."""
    words = set(source.encode("ascii", "replace").translate(_ONLY_WORDS).decode().split())
    names = sorted(word for word in words if _ANY_NAME.match(word) and _needs_repair(word, source))
    if not names:
        return ""
    start = f"{_REPLACEABLE} {_INLINED}" if version >= "1.2" else _INLINED
    if is_optimized and "overloadable" not in source:
        start = _NEVER_OPTIMIZED
    vectors = _possible_vectors(" ".join(words))
    text = "".join(_definitions(name, version, start, vectors) for name in names)
    return text and _WITHOUT_WARNINGS.format(text)


def _needs_repair(name: str, source: str) -> bool:
    """Some builtins need it only with certain arguments."""
    return any(_ANY_NAME.match(source, found.start()) for found in re.finditer(name, source))


def _possible_vectors(words: str) -> frozenset[Number]:
    """Returns the vector types that these words allow. A signed type stands for both signs."""
    if not _SIGN_OF_NARROW.search(words):
        return frozenset()
    most_lanes = 16 if _SIGN_OF_WIDE.search(words) else 4
    scalars = [scalar for scalar, sign in _SIGNS_OF_SCALARS.items() if sign.search(words)]
    widths = [lanes for lanes in grammar.LANES if lanes <= most_lanes]
    return frozenset(itertools.starmap(Number, itertools.product(scalars, widths)))


@cache
def _definitions(name: str, version: str, start: str, vectors: frozenset[Number]) -> str:
    parts: list[str] = []
    for repair in _REPAIRS:
        if version >= repair.since and (found := re.fullmatch(repair.names, name)):
            parts += _overloads(repair, {"name": name, "def": start, **found.groupdict()}, vectors)
    return "".join(f"{part}\n" for part in parts if part)


def _overloads(repair: _Repair, terms: dict[str, str], vectors: frozenset[Number]) -> Iterator[str]:
    yield Template(repair.once).substitute(terms)
    widths = [int(terms["N"] or 1)] if "N" in terms else repair.lanes
    for scalar, lanes, space in itertools.product(repair.types, widths, repair.spaces):
        if lanes == 1 or Number(scalar.removeprefix("u"), lanes) in vectors:
            of_type = _terms_of(Number(scalar, lanes))
            yield Template(repair.text).substitute(terms | of_type, space=space)


def _terms_of(type_: Number) -> dict[str, str]:
    signed = {1: "char", 2: "short", 4: "int", 8: "long"}[type_.dtype.itemsize]
    suffix = str(type_).removeprefix(type_.scalar)
    most = "INFINITY" if type_.is_float else f"{np.iinfo(type_.dtype.name).max}ul"
    return {
        "T": str(type_),
        "S": type_.scalar,
        "N": suffix,
        "I": f"{signed}{suffix}",
        "U": f"u{signed}{suffix}",
        "least": "-INFINITY" if type_.is_float else f"~{most}",
        "most": most,
    }
