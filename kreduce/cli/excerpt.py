"""Picks the part of a source that fits a terminal, and highlights it.

Only a bounded part is ever split or lexed, so a large source costs about as much as a small one.
"""

import textwrap
from typing import NamedTuple

from rich.text import Text

from kreduce.syntax import grammar
from kreduce.syntax.lexer import Token, tokenize
from kreduce.syntax.types import BUILTIN_TYPES

_REACH = 1 << 14  # characters that are looked at, on each side of a place
_CONTEXT_SHARE = 1 / 3  # of the lines, which come before the place
_COMPARED_BLOCK = 1 << 12
_CONTINUATION = " " * 8

_KEYWORDS = {
    *("break", "case", "continue", "default", "do", "else", "for", "goto", "if", "return"),
    *("switch", "while", "const", "enum", "inline", "restrict", "sizeof", "static", "struct"),
    *("typedef", "union", "volatile"),
    *grammar.KERNEL_WORDS,
    *grammar.ACCESS_QUALIFIERS,
    *grammar.ADDRESS_SPACES,
}
_TYPES = {"void", "signed", "unsigned", *BUILTIN_TYPES}
# These are the terminal's own colours, so that they suit a light background and a dark one.
_STYLES = {"comment": "dim", "number": "yellow", "string": "green", "char": "green"}


class Excerpt(NamedTuple):
    lines: list[Text]
    is_whole: bool


def first_difference(old: str, new: str) -> int:
    """Returns the offset at which two texts begin to differ."""
    end = min(len(old), len(new))
    at = 0
    for step in (_COMPARED_BLOCK, 1):
        while at + step <= end and old[at : at + step] == new[at : at + step]:
            at += step
    return at


def excerpt(source: str, place: int, width: int, height: int, is_ascii: bool) -> Excerpt:
    """Returns the lines around an offset, without the empty ones.

    Long lines are wrapped if the whole source still fits, and are cut short otherwise.
    """
    start = source.rfind("\n", 0, place) + 1
    before = _lines(source[max(start - _REACH, 0) : start])
    after = _lines(source[start : start + _REACH])
    is_all_read = start <= _REACH and len(source) <= start + _REACH
    context = max(int(height * _CONTEXT_SHARE), height - len(after))
    chosen = [*before[max(len(before) - context, 0) :], *after][:height]
    is_whole = is_all_read and len(chosen) == len(before) + len(after)
    lines = [as_text(line[: width * height].expandtabs(4), is_ascii) for line in chosen]
    if is_whole and len(wrapped := _wrapped(lines, width)) <= height:
        lines = wrapped
    dots = "..." if is_ascii else "…"
    lines = [line if len(line) <= width else line[: width - len(dots)] + dots for line in lines]
    tokens = tokenize("\n".join(lines))
    highlighted = Text.assemble(*((token.text, _style(token)) for token in tokens))
    return Excerpt(list(highlighted.split()), is_whole)


def as_text(line: str, is_ascii: bool) -> str:
    """Escapes each character that a terminal would obey, or cannot show."""
    return "".join(
        each if each.isprintable() and (each.isascii() or not is_ascii) else ascii(each)[1:-1]
        for each in line
    )


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.split("\n") if line.strip()]


def _wrapped(lines: list[str], width: int) -> list[str]:
    indent = _CONTINUATION[: width // 4]
    wrapper = textwrap.TextWrapper(width, subsequent_indent=indent, break_on_hyphens=False)
    return [piece for line in lines for piece in wrapper.wrap(line)]


def _style(token: Token) -> str:
    if token.text in _KEYWORDS:
        return "magenta"
    if token.text in _TYPES:
        return "cyan"
    if token.kind == "word" and grammar.builtin_family(token.text):
        return "bright_blue"
    return _STYLES.get(token.kind, "")
