"""Reads the launch that the CLSmith generator gives in a comment on a kernel's first line.

The flags, their defaults and the buffers' contents are those of CLSmith's `cl_launcher`.
"""

import math
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from kreduce.case.launch import MAX_DATA_BYTES
from kreduce.case.tables import Table
from kreduce.errors import InputError, suggest
from kreduce.syntax.lexer import code_tokens

KERNEL_NAME = "entry"
_DEFAULTS = {"-g": "1024", "-l": "32"}
_SYNONYMS = {"--groups": "-g", "--locals": "-l", "--include_path": "-i"}
_OPTIONS = {
    "---disable_opts": "-cl-opt-disable",
    "---disable_group": "-DNO_GROUP_DIVERGENCE",
    "---disable_fake": "-DNO_FAKE_DIVERGENCE",
    "---disable_atomics": "-DNO_ATOMICS",
}
_MODES = ("---atomic_reductions", "---emi", "---fake_divergence", "---inter_thread_comm")
_FLAGS = (*_DEFAULTS, "--atomics", *_MODES, *_OPTIONS, "-i", *_SYNONYMS)
_EMI_VALUES = 1024
_FIRST_OF_SEQUENCE = 10
_LARGEST_ELEMENT = 8  # bytes
_LARGEST_NUMBER = 10**6
_SIGNATURE = re.compile(rf"\bvoid {KERNEL_NAME} \( ([^()]*)\)")

Entry = dict[str, Any]  # of a launch file's [args]


def launch_table(path: Path, text: str) -> Table | None:
    """Returns the launch file that the comment stands for, or None for any other kernel."""
    line = re.match(r"//[ \t]*(-.*)", text)
    words = line[1].lower().split() if line else []
    if not line or set(words).isdisjoint(_FLAGS):
        return None
    signature = _SIGNATURE.search(" ".join(token.text for token in code_tokens(text)))
    if not signature:
        return None
    comment = _Comment(path, line[1].split())
    global_size, local_size = comment.work_sizes()
    buffers = list(comment.buffers())
    if _LARGEST_ELEMENT * sum(each["count"] for each in buffers) > MAX_DATA_BYTES:
        comment.refuse(f"its buffers may hold over {MAX_DATA_BYTES >> 30} GB; lower its numbers")
    # The launcher passes buffers by position, so a parameter may have any name.
    names = re.findall(r"(\w+) (?:\[[^]]*\] )?(?:,|$)", signature[1])
    if len(names) != len(buffers):
        comment.refuse(
            f"its flags give {len(buffers)} buffers, but {KERNEL_NAME} takes {len(names)}; "
            "make them match, or write a launch file"
        )
    entries = {
        "kernel": KERNEL_NAME,
        "global": global_size,
        "local": local_size,
        "options": shlex.join(comment.options()),
        "args": dict(zip(names, buffers, strict=True)),
    }
    return Table(path, entries)


class _Comment:
    """Holds the flags of a launch comment. Those with three dashes take no value."""

    def __init__(self, path: Path, words: list[str]) -> None:
        self._path = path
        self._flags = dict(_DEFAULTS)
        rest = iter(words)
        for word in rest:
            if (flag := word.lower()) not in _FLAGS:
                self.refuse(f"unknown flag {word[:40]!r}; {suggest(flag, _FLAGS)}")
            value = "" if flag.startswith("---") else next(rest, None)
            if value is None:
                self.refuse(f"{flag} has no value; add one")
            self._flags[_SYNONYMS.get(flag, flag)] = value

    def refuse(self, message: str) -> NoReturn:
        raise InputError(f"{self._path}:1: CLSmith's launch comment: {message}")

    def _numbers(self, flag: str, most: int, example: str) -> list[int]:
        value = self._flags[flag]
        words = value.split(",")
        numbers = [int(word) if re.fullmatch("[0-9]{1,9}", word) else 0 for word in words]
        if len(numbers) > most or not all(0 < each <= _LARGEST_NUMBER for each in numbers):
            self.refuse(
                f"{flag} has {value[:40]!r}; count from 1 to {_LARGEST_NUMBER:,}, "
                f"as in {flag} {example}"
            )
        return numbers

    def work_sizes(self) -> tuple[list[int], list[int]]:
        whole = self._numbers("-g", 3, "8,4,1")
        group = self._numbers("-l", 3, "4,2,1")
        if len(whole) != len(group):
            self.refuse(f"-g has {len(whole)} sizes and -l has {len(group)}; give as many in each")
        if any(size % part for size, part in zip(whole, group, strict=True)):
            self.refuse(f"-l {group} does not divide -g {whole}; change one")
        return whole, group

    def options(self) -> Iterator[str]:
        yield "-w"
        if "-i" in self._flags:
            yield f"-I{self._flags['-i']}"
        yield from (option for flag, option in _OPTIONS.items() if flag in self._flags)

    def buffers(self) -> Iterator[Entry]:
        """Yields the kernel's arguments in their order."""
        whole, group = self.work_sizes()
        items = math.prod(whole)
        groups = items // math.prod(group)
        yield _buffer("ulong", items, 0)
        if "--atomics" in self._flags:
            (blocks,) = self._numbers("--atomics", 1, "4")
            yield _buffer("uint", blocks * groups, 0)  # the counters
            yield _buffer("uint", blocks * groups, 0)  # the values that the blocks add up
        if "---atomic_reductions" in self._flags:
            yield _buffer("int", groups, 0)
        if "---emi" in self._flags:
            yield _buffer("int", _EMI_VALUES, list(range(_EMI_VALUES, 0, -1)))
        if "---fake_divergence" in self._flags:
            sequence = range(_FIRST_OF_SEQUENCE, _FIRST_OF_SEQUENCE + max(whole))
            yield _buffer("int", len(sequence), list(sequence))
        if "---inter_thread_comm" in self._flags:
            yield _buffer("long", items, 1)


def _buffer(type_: str, count: int, fill: int | list[int]) -> Entry:
    return {"type": type_, "count": count, "fill": fill}
