"""These functions read and write the lanes in names such as `.xy`, `.s3`, `.hi` and `float4`."""

import re
from collections.abc import Sequence
from functools import lru_cache

from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.types import Number, Type

_LETTERS = ("xyzw", "rgba")
_WIDTH_IN_NAME = re.compile(
    rf"(?P<head>(?:convert_|as_)?(?:{'|'.join(grammar.SCALARS)})|v(?:load|store)a?(?:_half)?)"
    rf"(?P<lanes>{'|'.join(map(str, grammar.LANES))})(?P<tail>(?:_sat)?(?:_rt[ezpn])?)"
)


@lru_cache(maxsize=1 << 16)
def lanes_named_in(word: str) -> int:
    return int(found["lanes"]) if (found := _WIDTH_IN_NAME.fullmatch(word)) else 0


def with_width(word: str, lanes: int) -> str:
    """Changes the width in a name such as `convert_int4_sat`. A name without one stays."""
    if not (found := _WIDTH_IN_NAME.fullmatch(word)):
        return word
    if lanes == 1:  # a scalar has no aligned form
        return found["head"].replace("a_half", "_half") + found["tail"]
    return f"{found['head']}{lanes}{found['tail']}"


def width(type_: Type) -> int:
    """Returns the number of lanes of a scalar or a vector, and 0 for any other type."""
    return type_.lanes if isinstance(type_, Number) else 0


def selected(member: n.Member) -> tuple[int, ...]:
    """Returns the lanes of its base that a swizzle names, or none for a field."""
    base = member.base.type
    name = member.name.lower()
    if not isinstance(base, Number):
        return ()
    slots = range(base.slots)
    middle = base.slots // 2
    halves = {"lo": slots[:middle], "hi": slots[middle:], "even": slots[::2], "odd": slots[1::2]}
    if name in halves:
        return tuple(halves[name])
    if re.fullmatch("s[0-9a-f]+", name):
        return tuple(int(digit, 16) for digit in name[1:])
    letters = next((each for each in _LETTERS if set(name) <= set(each)), "")
    return tuple(map(letters.index, name)) if letters else ()


def spelled(lanes: Sequence[int], like: str = "s") -> str:
    """Returns the swizzle for some lanes, in `xyzw` letters if `like` uses them and they fit."""
    if set(like) <= set(_LETTERS[0]) and len(lanes) <= 4 and max(lanes) < 4:
        return "".join(_LETTERS[0][lane] for lane in lanes)
    return "s" + "".join(f"{lane:x}" for lane in lanes)
