"""Finds the driver's reason for a failure in all that it printed, in a form that can be compared.

The same bug must give the same words for every candidate and in every run. Folders, temporary
names, addresses and counters differ between them, so they are taken out.
"""

import re
from typing import NamedTuple

from kreduce.execution.protocol import Observation

# A worker writes this on its standard output. Nothing before it is a kernel's text.
LAUNCH_MARK = b"\0the launch begins\0"

_TELLING_LINE = re.compile(r"^.*(?:error|assert|fatal|unreachable|abort).*$", re.I | re.MULTILINE)
_ERROR_LINE = re.compile(r"^.*\berror\b.*$", re.I | re.MULTILINE)
# A compiler's warnings come and go with the candidate, and say nothing of a later crash.
_WARNING_LINE = re.compile(r"^(\d+ warnings? generated\.|.*\bwarning: .*)$", re.MULTILINE)
# Intel's GPU runtime prints only this for a fatal error, on standard output.
_ABORT_PLACE = re.compile(r"(Abort was called at \d+ line in file:)\s+(?:.*[/\\])?(\S+)")
# Which of the C library's checks meets a damaged heap first is a matter of chance.
_DAMAGED_HEAP = re.compile(
    r"^(?:(?:free|malloc|realloc|calloc|malloc_consolidate|munmap_chunk|mremap_chunk)\(\): "
    r"|double free or corruption|corrupted (?:size vs\. prev_size|double-linked list)"
    r"|Fatal glibc error: malloc|.*\bmalloc\.c:\d+: )"
)
_PATHS = {
    r"^python[\d.]*: ": "",  # how a failed assertion names the worker
    r"(?<![\w.+~-])(?:[\w.+~-]*/)+": "",  # folders
    r"(?<![\w.-])[\w.-]+\.cl\b": "source",  # a driver's temporary copy
}
_NUMBERING = {r"%[\w.]+": "%", r"\b0x[0-9a-fA-F]+|\b[0-9a-fA-F]{12,}\b|\d+": "N"}
_LONGEST_LINE = 600


class Reason(NamedTuple):
    """The line in which a driver says why it has failed."""

    line: str  # for people
    key: str  # for a signature


def build_error(seen: Observation) -> Reason:
    return _reason(_ERROR_LINE.findall(seen.build_log))


def crash_reason(seen: Observation) -> Reason:
    """Returns an empty line if the driver gave no reason. A kernel's printf() is never one."""
    said = _WARNING_LINE.sub("", seen.stderr)
    if place := _ABORT_PLACE.search(f"{seen.stdout}\n{said}"):
        # The line's number stays, since one file of the runtime has many such places.
        return Reason(" ".join(place.groups()), " ".join(place.groups()))
    lines = _TELLING_LINE.findall(said) or said.strip().splitlines()[-1:]
    if lines and _DAMAGED_HEAP.match(lines[0]):
        return Reason(without_paths(lines[0]), "the heap is damaged")
    return _reason(lines)


def _reason(lines: list[str]) -> Reason:
    line = without_paths(lines[0]) if lines else ""
    return Reason(line, without_numbers(line))


def without_paths(line: str) -> str:
    return _without(_PATHS, line[:_LONGEST_LINE])


def without_numbers(line: str) -> str:
    return _without(_NUMBERING, line)


def _without(noise: dict[str, str], line: str) -> str:
    for pattern, replacement in noise.items():
        line = re.sub(pattern, replacement, line)
    return " ".join(line.split())
