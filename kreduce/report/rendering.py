"""The templates, and the filters that keep other people's text from becoming markup or code."""

import re
from functools import cache
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup, escape

CODE_SPAN = re.compile(r"`([^`\n]+)`")
_UNPRINTABLE = re.compile("[\0-\b\v-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_C_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t"}


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("kreduce.report"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "c_string": c_string,
        "markdown": markdown,
        "literal": literal,
        "fenced": fenced,
        "link": lambda path: quote(path, errors="surrogateescape"),
        "prose": prose,
        "grouped": "{:,}".format,
    }
    return environment


def c_string(text: str) -> str:
    """In ASCII, and without a trigraph."""
    raw = text.encode(errors="surrogateescape").decode("latin-1")
    escaped = (_C_ESCAPES.get(c) or (c if " " <= c <= "~" else f"\\{ord(c):03o}") for c in raw)
    return '"{}"'.format(re.sub(r"(?<=\?)\?", r"\\?", "".join(escaped)))


def printable(text: str) -> str:
    """With escapes for what XML forbids or a terminal obeys, and for bytes that are not UTF-8."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def literal(text: str) -> str:
    """One line of Markdown in which nothing means anything, a bare address included."""
    line = " ".join(text.split())
    fence = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", line))])
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"


def markdown(text: str) -> str:
    """One line, in which only code spans mean something."""
    parts = CODE_SPAN.split(" ".join(text.split()))
    parts[::2] = [re.sub(r"[\\`*_\[\]<>&|~#!@$]", r"\\\g<0>", part) for part in parts[::2]]
    # Two spans in a row would read as one with a longer delimiter.
    parts[2:-1:2] = [part or " " for part in parts[2:-1:2]]
    parts[1::2] = [f"`{part}`" for part in parts[1::2]]
    return "".join(parts)


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def prose(text: str) -> Markup:
    parts = [escape(part) for part in CODE_SPAN.split(text)]
    parts[1::2] = [Markup("<code>{}</code>").format(part) for part in parts[1::2]]
    return Markup().join(parts)
