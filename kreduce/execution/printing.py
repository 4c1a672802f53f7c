"""Collects the text that a kernel prints, which stands among a run's buffers.

The worker writes a mark on its standard output just before the first launch, so that what the
driver printed while building stays apart. The text gets a header, since it can be compared only
by someone who knows the formats that made it.
"""

import codecs
import json
import re
from collections.abc import Mapping
from itertools import takewhile
from typing import NamedTuple

from kreduce.execution.requests import Request
from kreduce.syntax.lexer import Token, code_tokens

PRINTED = "(printed text)"  # its name among a run's buffers
MOST_BYTES = 1 << 20  # Longer text is left out. Every full-profile device has room for this much.

_MAY_PRINT = re.compile(r"\bprintf\b|#\s*include")
_INSTRUCTION_COUNTS = re.compile(
    rb"Instructions executed for kernel '[^\n]*':\n(?: +\S+ - [^\n]*\n)*\n"
)


class Printed(NamedTuple):
    """What a run has printed, with one character for each byte."""

    text: str
    formats: tuple[str, ...]  # of the source's calls of printf
    strings: tuple[str, ...]  # all of the source's string literals
    has_one_work_item: bool

    def as_buffer(self) -> bytes:
        return f"{json.dumps(self[1:])}\n{self.text}".encode("latin-1")

    @classmethod
    def from_buffer(cls, buffer: bytes) -> "Printed":
        header, _, text = buffer.decode("latin-1").partition("\n")
        formats, strings, has_one_work_item = json.loads(header)
        return cls(text, tuple(formats), tuple(strings), has_one_work_item)


def with_its_header(buffers: Mapping[str, bytes], request: Request) -> dict[str, bytes]:
    """Turns what a worker has printed into the kernel's text, or drops it if there is none."""
    kept = {name: data for name, data in buffers.items() if name != PRINTED}
    if not (request.launch and PRINTED in buffers):
        return kept
    if not _MAY_PRINT.search(" ".join((request.source, *request.options))):
        return kept
    tokens = code_tokens(request.source)
    # A source that is not preprocessed may have its calls in a header or a macro.
    words = (token.text for token in tokens if token.kind in ("word", "directive"))
    # Windows ends lines in its own way.
    text = _INSTRUCTION_COUNTS.sub(b"", buffers[PRINTED].replace(b"\r\n", b"\n"))
    if len(text) > MOST_BYTES or not any(map(_MAY_PRINT.search, (*words, *request.options))):
        return kept
    is_alone = all(launch.work_items == 1 for launch in request.launch.sequence)
    printed = Printed(text.decode("latin-1"), *_literals(tokens), is_alone)
    return kept | {PRINTED: printed.as_buffer()}


def with_plain_text(buffers: Mapping[str, bytes]) -> dict[str, bytes]:
    """Returns the buffers as users get them: with the text alone, and only if there is any."""
    plain = {name: data for name, data in buffers.items() if name != PRINTED}
    text = Printed.from_buffer(buffers[PRINTED]).text if PRINTED in buffers else ""
    return plain | ({PRINTED: text.encode("latin-1")} if text else {})


def _literals(tokens: list[Token]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns the formats and all strings. If a format is not in its call, any may be one."""

    def string_at(index: int) -> str | None:
        following = map(tokens.__getitem__, range(index, len(tokens)))
        parts = [string_value(t.text) for t in takewhile(lambda t: t.kind == "string", following)]
        return "".join(parts) if parts else None

    starts = (i for i, t in enumerate(tokens) if t.kind == "string" != tokens[i - 1].kind)
    strings = tuple(dict.fromkeys(filter(None, map(string_at, starts))))
    formats = [string_at(i + 2) for i, token in enumerate(tokens) if token.text == "printf"]
    return strings if None in formats else tuple(dict.fromkeys(filter(None, formats))), strings


def string_value(literal: str) -> str:
    """Returns the bytes of a string literal, up to its first NUL."""

    def escaped(found: re.Match[str]) -> str:
        if number := found[1] or found[2]:
            return chr(int(number, 16 if found[1] else 8) % 256)
        return codecs.decode(found[0], "unicode_escape") if found[3] in "abfnrtv" else found[3]

    text = literal[1:-1].encode(errors="surrogateescape").decode("latin-1")
    text = re.sub(r"\\(?:x([\da-fA-F]+)|([0-7]{1,3})|(.))", escaped, text, flags=re.DOTALL)
    return text.partition("\0")[0].replace("\r\n", "\n")
