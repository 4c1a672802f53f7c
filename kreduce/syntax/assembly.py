"""This module builds a Source from tokens and their places, within the size and nesting limits."""

import re
from collections.abc import Iterable
from pathlib import Path

from kreduce.errors import InputError
from kreduce.syntax import limits
from kreduce.syntax.lexer import CLOSERS, tokenize
from kreduce.syntax.source import Place, Source

_DEPTH_CHANGE = dict.fromkeys(CLOSERS, 1) | dict.fromkeys(CLOSERS.values(), -1)


def too_large(place: object) -> InputError:
    return InputError(f"{place}: more than 2 MB of code; remove what the kernel does not use")


def assemble(tokens: Iterable[tuple[str, Place]], file: Path, spaced: bool = True) -> Source:
    """Joins tokens into a source, and refuses one that is empty, too large or too deep.

    With `spaced`, the tokens hold no white space, and it is put between them.
    """
    parts: list[tuple[str, int]] = []
    places: list[Place] = []
    size = depth = 0
    for text, place in tokens:
        size += len(text)
        depth += _DEPTH_CHANGE.get(text, 0)
        if size > limits.MAX_SOURCE_BYTES:
            raise too_large(place)
        if depth > limits.MAX_NESTING:
            raise InputError(
                f"{place}: brackets nest more than {limits.MAX_NESTING} deep; flatten them"
            )
        gap = "" if not spaced else " " if places and places[-1] == place else "\n"
        parts.append((gap + text, len(places)))
        places.append(place)
    if not any(text.strip() for text, _ in parts):
        raise InputError(f"{file}: holds no code; give a source file")
    return Source.join(parts, places)


def verbatim(lines: Iterable[tuple[str, Place]], file: Path) -> Source:
    """Joins lines into a source without changing their text."""
    listed = list(lines)
    text = "".join(line for line, _ in listed)
    if len(text) > limits.MAX_SOURCE_BYTES:
        raise too_large(file)
    tokens = []
    line = 0
    for token in tokenize(text):
        tokens.append((token.text, listed[line][1]))
        line += token.text.count("\n")
    return assemble(tokens, file, spaced=False)


def lines_of(text: str, file: str) -> list[tuple[str, Place]]:
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    return [(line, Place(file, number)) for number, line in enumerate(lines, 1)]
