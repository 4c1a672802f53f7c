"""The words, types and builtins of OpenCL C are loaded here from grammars/."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any


def _load(name: str) -> dict[str, Any]:
    return tomllib.loads((files("kreduce.grammars") / name).read_text(encoding="utf-8"))


_DATA = _load("opencl.toml")
_CUDA = _load("cuda.toml")
_IMAGES = _load("images.toml")

ACCURACY = _load("accuracy.toml")
FEATURES = _load("features.toml")["features"]
WATCHDOGS = _load("watchdogs.toml")
DRIVER_CACHES = _load("driver_caches.toml")
DRIVER_SWITCHES = _load("driver_switches.toml")
FORMULAS = _load("formulas.toml")

KERNEL_WORDS: frozenset[str] = frozenset(_DATA["kernel_words"])
ACCESS_QUALIFIERS: frozenset[str] = frozenset(_DATA["access_qualifiers"])
NEWER_QUALIFIERS: frozenset[str] = frozenset(_DATA["newer_qualifiers"])
ADDRESS_SPACES: dict[str, str] = _DATA["address_spaces"]
SYNONYMS: dict[str, str] = _DATA["synonyms"]
LANES: tuple[int, ...] = tuple(_DATA["lanes"])
SCALARS: dict[str, str] = _DATA["scalars"]
SCALAR_ALIASES: dict[str, str] = _DATA["scalar_aliases"]
OPAQUE_TYPES: frozenset[str] = frozenset(_DATA["opaque_types"])
TYPING: dict[str, Any] = _DATA["typing"]
CUDA_FUNCTION_WORDS: list[str] = _CUDA["function_words"]
CUDA_QUALIFIERS: list[str] = _CUDA["qualifiers"]
IMAGE_DIMENSIONS: dict[str, int] = _IMAGES["dimensions"]
CHANNEL_ORDERS: dict[str, int] = _IMAGES["orders"]
CHANNEL_TYPES: dict[str, str] = _IMAGES["channels"]
ADDRESSING_MODES: list[str] = _IMAGES["addressing_modes"]
FILTER_MODES: list[str] = _IMAGES["filter_modes"]
IMAGE_WORDS: dict[int, str] = {code: word for word, code in _IMAGES["codes"].items()}


@dataclass(frozen=True)
class Family:
    """A family is a set of builtins that share a typing rule and an effect."""

    names: re.Pattern[str]
    result: str
    effect: str | None


_FAMILIES = [
    Family(re.compile("|".join(entry["names"])), entry["result"], entry.get("effect"))
    for entry in _DATA["builtins"]
]


@cache
def builtin_family(name: str) -> Family | None:
    return next((family for family in _FAMILIES if family.names.fullmatch(name)), None)


@cache
def atomic_operation(name: str) -> str | None:
    """Returns what an atomic builtin does, as a key of `atomics` in opencl.toml."""
    operations: dict[str, str] = _DATA["atomics"]
    return next((key for key, names in operations.items() if re.fullmatch(names, name)), None)


_REWRITING = _load("rewriting.toml")

LANEWISE = re.compile("|".join(_REWRITING["lanewise"]))
ANY_WIDTH = re.compile("|".join(_REWRITING["any_width"]))
SIMILAR_TOKENS: list[list[str]] = [each.split() for each in _REWRITING["similar"]]


def _entries(table: str, name: str) -> list[tuple[re.Match[str], Any]]:
    matches = ((re.fullmatch(names, name), entry) for names, entry in _REWRITING[table].items())
    return [(found, entry) for found, entry in matches if found]


@cache
def simpler_builtins(name: str) -> list[str]:
    return [found.expand(template) for found, template in _entries("simpler", name)]


@cache
def undefined_when(name: str) -> str | None:
    """Returns the condition on a builtin's arguments under which its result is undefined."""
    return next((str(condition) for _, condition in _entries("undefined_when", name)), None)
