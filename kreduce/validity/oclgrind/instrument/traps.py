"""Traps end a run on Oclgrind at once, with the line at which they were reached."""

import re

_MARKER = re.compile(r"/\* trap (\S+) \*/")


def trap(check: str) -> str:
    """Returns a trap statement on a line of its own, so that the reported line names the check."""
    return f"\n/* trap {check} */ __builtin_unreachable();\n"


def check_trapped_at(line: str) -> str | None:
    marker = _MARKER.search(line)
    return marker[1] if marker else None
