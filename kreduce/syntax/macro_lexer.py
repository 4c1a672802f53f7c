"""This module puts kreduce's lexer behind pcpp's interface.

pcpp's own lexer splits `1.5f`, so a macro named `f` would change it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from pcpp.parser import default_lexer

from kreduce.syntax.lexer import tokenize

_TYPES = {
    "word": "CPP_ID",
    "number": "CPP_INTEGER",
    "string": "CPP_STRING",
    "char": "CPP_CHAR",
    "space": "CPP_WS",
    "comment": "CPP_WS",
}
_CONTINUED_LINES = re.compile(r"^(?:.*\\[ \t]*\n)+.*", re.MULTILINE)
_CONTINUATION = re.compile(r"\\[ \t]*\n")


@dataclass(slots=True)
class MacroToken:
    """This is a token with the attributes that pcpp expects."""

    type: str
    value: str
    lineno: int
    source: str = ""
    lexpos: int = 0
    expanded_from: list[str] = field(default_factory=list)

    def __copy__(self) -> "MacroToken":
        # pcpp appends to expanded_from, which copies must not share.
        history = list(self.expanded_from)
        return MacroToken(self.type, self.value, self.lineno, self.source, 0, history)


def macro_tokens(text: str, file: str = "") -> Iterator[MacroToken]:
    line = 1
    for token in tokenize(_CONTINUED_LINES.sub(_join_lines, text)):
        blank = token.kind in ("space", "comment") and token.text != "\n"
        type_ = _TYPES.get(token.kind) or _punctuator_type(token.text)
        yield MacroToken(type_, " " if blank else token.text, line, file)
        line += token.text.count("\n")


def _join_lines(lines: re.Match[str]) -> str:
    joined, count = _CONTINUATION.subn("", lines[0])
    return joined + "\n" * count  # later lines keep their numbers


@cache
def _punctuator_type(text: str) -> str:
    lexer = default_lexer()
    lexer.input(text)
    return str(lexer.token().type)


class MacroLexer:
    """This is a lexer with the methods that pcpp calls."""

    def __init__(self) -> None:
        self._tokens: Iterator[MacroToken] = iter(())

    def input(self, text: str) -> None:
        self._tokens = macro_tokens(text)

    def token(self) -> MacroToken | None:
        return next(self._tokens, None)

    def clone(self) -> "MacroLexer":
        return MacroLexer()
