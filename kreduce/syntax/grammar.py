"""The dialect's words, types and builtins, loaded from grammars/."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

_DATA = tomllib.loads((files("kreduce.grammars") / "opencl.toml").read_text(encoding="utf-8"))

KERNEL_WORDS: frozenset[str] = frozenset(_DATA["kernel_words"])
ACCESS_QUALIFIERS: frozenset[str] = frozenset(_DATA["access_qualifiers"])
ADDRESS_SPACES: dict[str, str] = _DATA["address_spaces"]
SYNONYMS: dict[str, str] = _DATA["synonyms"]
LANES: tuple[int, ...] = tuple(_DATA["lanes"])
SCALARS: dict[str, str] = _DATA["scalars"]
SCALAR_ALIASES: dict[str, str] = _DATA["scalar_aliases"]
OPAQUE_TYPES: frozenset[str] = frozenset(_DATA["opaque_types"])


@dataclass(frozen=True)
class Family:
    """Builtins that share a typing rule and an effect."""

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
