"""This lexer is lossless: the tokens of any text join back into that text."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class Token(NamedTuple):
    """A token is a piece of text with its kind and its offset."""

    kind: str  # a group's name in the patterns below
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


_COMMENT = r"(?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))"
_SPACE = r"(?P<space>\n|[^\S\n]+)"
_CODE = r"""
    (?P<word>(?:[^\W\d]|\$)[\w$]*)
  | (?P<number>\.?\d(?:[eEpP][+-]|[\w.])*)
  | (?P<string>"(?:\\.|[^"\\\n])*+")
  | (?P<char>'(?:\\.|[^'\\\n])*+')
  | (?P<punctuator><<=|>>=|\.\.\.|->|\+\+|--|<<|>>|&&|\|\||\#\#|[-+*/%&|^<>=!]=|.)
"""
_FLAGS = re.VERBOSE | re.DOTALL
_TOKEN = re.compile(f"{_COMMENT}|{_SPACE}|{_CODE}", _FLAGS)
_DIRECTIVE = r"(?P<directive>\#(?:\\\r?\n|[^\n])*+)"
_TOKEN_OR_DIRECTIVE = re.compile(rf"\s*+(?:{_COMMENT}|{_DIRECTIVE}|{_CODE}|(?P<space>))", _FLAGS)

CLOSERS = {"(": ")", "[": "]", "{": "}"}


def tokenize(text: str) -> list[Token]:
    return [Token(m.lastgroup or "", m[0], m.start()) for m in _TOKEN.finditer(text)]


def code_tokens(text: str) -> list[Token]:
    """Returns the tokens without spaces and comments. A whole directive is one token."""
    return [
        Token(kind, m[kind], m.start(kind))
        for m in _TOKEN_OR_DIRECTIVE.finditer(text)
        if (kind := m.lastgroup or "") not in ("space", "comment")
    ]


def count_tokens(tokens: Sequence[Token]) -> int:
    """Returns the size that users are told, in which each word of a directive counts."""
    inner = (t for token in tokens if token.kind == "directive" for t in tokenize(token.text[1:]))
    return len(tokens) + sum(token.kind not in ("space", "comment") for token in inner)


def match_brackets(tokens: Sequence[Token]) -> dict[int, int]:
    """Maps the index of each opening bracket that is closed to that of its partner."""
    partners: dict[int, int] = {}
    opened: list[int] = []
    for index, token in enumerate(tokens):
        if token.text in CLOSERS:
            opened.append(index)
        elif opened and token.text == CLOSERS[tokens[opened[-1]].text]:
            partners[opened.pop()] = index
    return partners


def would_fuse(left: str, right: str) -> bool:
    """Tells whether two tokens need a space between them to stay two."""
    joined = _TOKEN.match(left + right)
    return joined is None or joined[0] != left or left == right == "."
