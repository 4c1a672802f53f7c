"""Prints lines for people: with short paths, and on a terminal broken between words."""

import os
import re
import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from typer import secho

from kreduce.report.rendering import printable


class Unbroken(str):
    """This is a line of code, a command or a row of a table, which is never wrapped."""


def show(lead: Sequence[str], rest: Iterable[str] = ()) -> None:
    """Prints a screen, with its first line in bold.

    If the lead would scroll off a terminal, it is printed again at the end.
    """
    width, height = shutil.get_terminal_size() if sys.stdout.isatty() else (0, 0)
    top, bottom = ([_fitted(each, width) for each in lines] for lines in (lead, rest))
    rows = "\n".join([*top, *bottom]).split("\n")
    is_too_long = width and bottom and sum(len(row) // width + 1 for row in rows) >= height
    is_bold = not os.environ.get("NO_COLOR")
    for line in [*top, *bottom, *(["", *top] if is_too_long else [])]:
        secho(line, bold=True if is_bold and line is top[0] else None)


def command(*words: object) -> str:
    return shlex.join(_shortened(str(word)) for word in words)


def _fitted(line: str, width: int) -> str:
    text = printable(_shortened(line))
    if not width or isinstance(line, Unbroken):
        return text
    return "\n".join(_wrapped(each, width) for each in text.split("\n"))


def _wrapped(text: str, width: int) -> str:
    head, has_a_command, words = text.partition(": kreduce ")
    if has_a_command and len(text) > width:  # A command stays whole, so that it can be copied.
        return f"{_wrapped(f'{head}:', width)}\n  kreduce {words}"
    indent = text[: len(text) - len(text.lstrip())] + "  "
    return textwrap.fill(
        text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _shortened(text: str) -> str:
    """Makes each path below the current folder relative to it."""
    with suppress(OSError):  # That folder has been removed.
        here = Path.cwd()
        if here != here.parent:
            return re.sub(rf"(?<![\w./\\-]){re.escape(f'{here}{os.sep}')}(?=[\w.])", "", text)
    return text
