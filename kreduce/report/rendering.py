"""Renders the templates, whose filters keep other people's text from becoming markup or code."""

import re
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup, escape

CODE_SPAN = re.compile(r"`([^`\n]+)`")
_UNPRINTABLE = re.compile("[\0-\b\v-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_C_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t"}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def c_string(text: str) -> str:
    """Writes a text as a C string literal in ASCII, without a trigraph."""
    return c_bytes(text.encode(errors="surrogateescape").decode("latin-1"))


def c_bytes(raw: str) -> str:
    """Is like `c_string`, for a text that has one character for each byte."""
    escaped = (_C_ESCAPES.get(c) or (c if " " <= c <= "~" else f"\\{ord(c):03o}") for c in raw)
    return '"{}"'.format(re.sub(r"(?<=\?)\?", r"\\?", "".join(escaped)))


def printable(text: str) -> str:
    """Escapes what XML forbids or a terminal obeys, and bytes that are not UTF-8."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def literal(text: str) -> str:
    """Writes a text as one Markdown code span, so that not even a bare address becomes a link."""
    line = " ".join(text.split())
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"


def markdown(text: str) -> str:
    """Writes a text as one line of Markdown, in which only its code spans are markup."""
    parts = CODE_SPAN.split(" ".join(text.split()))
    parts[::2] = [re.sub(r"[\\`*_\[\]<>&|~#!@$]", r"\\\g<0>", part) for part in parts[::2]]
    # Two spans in a row would read as one with a longer delimiter.
    parts[2:-1:2] = [part or " " for part in parts[2:-1:2]]
    parts[1::2] = [f"`{part}`" for part in parts[1::2]]
    return "".join(parts)


def fenced(text: str, language: str = "") -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _fence(text: str, shortest: int) -> str:
    """Returns a run of backticks that is longer than any in the text."""
    return max(["`" * shortest, *(f"{run}`" for run in re.findall("`+", text))])


def prose(text: str) -> Markup:
    """Writes a text as HTML, in which only its code spans are markup."""
    parts = [escape(part) for part in CODE_SPAN.split(text)]
    parts[1::2] = [Markup("<code>{}</code>").format(part) for part in parts[1::2]]
    return Markup().join(parts)


_TEMPLATES = Environment(
    loader=PackageLoader("kreduce.report"),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {
    "c_string": c_string,
    "c_bytes": c_bytes,
    "markdown": markdown,
    "literal": literal,
    "fenced": fenced,
    "link": lambda path: quote(path, errors="surrogateescape"),
    "prose": prose,
    "grouped": "{:,}".format,
}
