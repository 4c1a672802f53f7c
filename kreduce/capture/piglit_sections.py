"""Reads the sections of a piglit test from a `.program_test` file or a `/*! ... !*/` comment."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from kreduce.errors import InputError
from kreduce.syntax.files import read_text

# Doxygen's comments begin with /*! too, but do not go on with [config].
OPENING = re.compile(r"/\*!(?=(?:\s|#.*\n)*+\[[ \t]*config[ \t]*\])")
_TITLE = re.compile(r"\s*\[\s*(\w[\w ]*+)\s*\]\s*")
_PAIR = re.compile(r"\s*(\w+)\s*:(.*)")


@dataclass(frozen=True)
class Setting:
    """One `key: value` line, with its file and line number for error messages."""

    place: str
    key: str
    value: str

    def refuse(self, message: str) -> NoReturn:
        raise InputError(f"{self.place}: {message}") from None


@dataclass
class Sections:
    """The [config] section, the [test] sections and the source of one piglit file."""

    config: dict[str, Setting] = field(default_factory=dict)
    tests: list[list[Setting]] = field(default_factory=list)
    source: str | None = None  # if it is in the same file


def is_standalone(path: Path) -> bool:
    return path.suffix.lower() == ".program_test"


def read_sections(path: Path) -> Sections:
    text = read_text(path)
    if is_standalone(path):
        return _parsed(path, text, 1, Sections())
    if not (opening := OPENING.search(text)):
        return Sections(source=text)
    first_line = text.count("\n", 0, opening.start()) + 1
    comment, closing, _ = text[opening.end() :].partition("!*/")
    if not closing:
        raise InputError(f"{path}:{first_line}: this comment never ends; close it with !*/")
    return _parsed(path, comment, first_line, Sections(source=text))


def _parsed(path: Path, text: str, first_line: int, sections: Sections) -> Sections:
    lines = enumerate(text.split("\n"), first_line)
    title = ""
    source = []
    for number, whole_line in lines:
        place = f"{path}:{number}"
        line = whole_line.partition("#")[0].rstrip()
        if heading := _TITLE.fullmatch(line):
            title = heading[1].strip()
            if title == "program binary":
                raise InputError(f"{place}: the program is a binary; give a [program source]")
            if title not in ("config", "test", "program source"):
                raise InputError(f"{place}: unknown section [{title}]; use [config] or [test]")
            sections.tests += [[]] if title == "test" else []
        elif title == "program source":
            source.append(whole_line)
        elif title and (pair := _PAIR.fullmatch(line)):
            setting = Setting(place, pair[1], _continued(pair[2], lines))
            if title == "test":
                sections.tests[-1].append(setting)
            else:
                sections.config[setting.key] = setting
        elif line:
            raise InputError(f"{place}: cannot read this line; write KEY: VALUE, under a section")
    sections.source = sections.source or "\n".join(source) or None
    return sections


def _continued(value: str, lines: Iterator[tuple[int, str]]) -> str:
    """Joins a value with the lines that backslashes continue it on."""
    parts = [value]
    while parts[-1].endswith("\\"):
        parts[-1] = parts[-1][:-1]
        parts.append(next(lines, (0, ""))[1].partition("#")[0].rstrip())
    return " ".join(parts).strip()
