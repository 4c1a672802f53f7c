"""Tells which drivers are releases or variants of one another.

It reads its own data, since workers import it and have no use for the grammar of OpenCL C.
"""

import re
import tomllib
from functools import cache
from importlib.resources import files


@cache
def family_of(platform: str) -> str:
    """Names the family of the driver that has a platform of this name."""
    text = (files("kreduce.grammars") / "driver_families.toml").read_text(encoding="utf-8")
    patterns: dict[str, str] = tomllib.loads(text)
    matching = (name for name, each in patterns.items() if re.search(each, platform, re.IGNORECASE))
    return next(matching, platform)
