"""Finds the characters that a web page or a word processor puts in the place of plain ones."""

import os
import re
import unicodedata

from kreduce.syntax.lexer import tokenize

_SPACES = r"\xa0\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_INVISIBLE = r"\xad\u200b-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff"
_DASHES = r"\u2010-\u2015\u2212\ufe58\ufe63\uff0d"
_QUOTES = r"\xab\xbb\u2018-\u201f\u2032\u2033"
_FULL_WIDTH = r"\uff01-\uff5e"
_ANY = re.compile(f"[{_SPACES}{_INVISIBLE}{_DASHES}{_QUOTES}{_FULL_WIDTH}]")
# A file's name or a pattern may well have a dash or an apostrophe in it, but not in these places.
_MISPLACED = re.compile(
    rf"""(?:^-*|=)(?P<first>[{_DASHES}{_QUOTES}])
      | (?P<joining>[{_SPACES}])[-{_DASHES}]
      | (?P<in_the_last_name>[{_SPACES}{_INVISIBLE}\u2212])[^/\\]*$""",
    re.VERBOSE,
)
_PLAIN = {_SPACES: "a plain space", _DASHES: "- or --", _QUOTES: "a straight quote"}


def _complaint(character: str) -> str:
    """Returns the cause and the remedy."""
    name = f"U+{ord(character):04X} ({unicodedata.name(character).lower()})"
    plain = next((each for kind, each in _PLAIN.items() if re.match(f"[{kind}]", character)), None)
    remedy = f"type {plain or unicodedata.normalize('NFKC', character)} in its place"
    if re.match(f"[{_INVISIBLE}]", character):
        remedy = "it is invisible, so type the text again"
    return f"has the character {name}, as pasted text may; {remedy}"


def in_plain_text(text: str) -> str | None:
    """Returns a complaint about a text in which no such character can be meant."""
    return _complaint(found[0]) if (found := _ANY.search(text)) else None


def in_option(word: str) -> str | None:
    """Returns a complaint about a build option. A macro's string may hold any character."""
    return in_plain_text(re.sub(r'"(?:\\.|[^"\\])*"', "", word))


def in_free_text(text: str) -> str | None:
    """Returns a complaint about a path, a pattern or a word of the command line."""
    found = None if text.isascii() else _MISPLACED.search(text)
    paths = text, text[2:], text.partition("=")[2]  # alone, after -I, or after --flag=
    if not found or any(map(os.path.lexists, paths)):
        return None
    return _complaint(found[found.lastgroup or 0])


def in_code(text: str) -> tuple[int, str] | None:
    """Returns a line's number and a complaint. Comments and literals may hold any character."""
    for token in () if text.isascii() else tokenize(text):
        is_code = token.kind not in ("comment", "string", "char")
        if is_code and (complaint := in_plain_text(token.text)):
            return text.count("\n", 0, token.start) + 1, complaint
    return None


def shown(text: str) -> str:
    """Marks those characters, so that a message shows where they are."""
    return _ANY.sub(lambda found: f"<U+{ord(found[0]):04X}>", text)
