"""The templates, and the filters that keep other people's text from becoming markup or code."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup, escape

CODE_SPAN = re.compile(r"`([^`\n]+)`")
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
        "fenced": fenced,
        "prose": prose,
        "grouped": "{:,}".format,
    }
    return environment


def c_string(text: str) -> str:
    """In ASCII, and without a trigraph."""
    raw = text.encode(errors="surrogateescape").decode("latin-1")
    escaped = (_C_ESCAPES.get(c) or (c if " " <= c <= "~" else f"\\{ord(c):03o}") for c in raw)
    return '"{}"'.format(re.sub(r"(?<=\?)\?", r"\\?", "".join(escaped)))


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
