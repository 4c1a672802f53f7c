"""Recipes say which sources a launch file's programs are built from, and with which options."""

import os
import shlex
from pathlib import Path
from typing import NamedTuple

from kreduce.case.tables import Table
from kreduce.syntax import lookalikes

PROGRAM_KEYS = ("source", "options", "link", "program")


class Recipe(NamedTuple):
    """A recipe says how one source file is compiled."""

    path: Path | None  # None for the kernel's own file
    folders: tuple[Path, ...]
    defines: tuple[str, ...]
    options: tuple[str, ...]  # without -I and -D
    program: int | None = None  # tells apart programs that are otherwise the same


Recipes = tuple[Recipe, ...]  # for one program


def options_in(table: Table) -> list[str]:
    text = table.text("options") or ""
    try:
        words = shlex.split(text)
    except ValueError as error:
        table.refuse("options", lookalikes.in_plain_text(text) or f"{error}; balance its quotes")
    for word in words:
        complaint = lookalikes.in_option(word)
        if complaint and not os.path.lexists(table.path.parent / word.removeprefix("-I")):
            table.refuse("options", f"{lookalikes.shown(word)} {complaint}")
    return words


def recipes_in(step: Table, whole: Table) -> Recipes:
    """Returns the recipes for a step's source and for the sources linked to it.

    A step that names no source takes its defaults from the top of the file.
    """
    own = {key: step if step.entries.keys() & {key, "source"} else whole for key in PROGRAM_KEYS}
    linked = own["link"].tables("link")
    for each in linked:
        each.allow_only(("source", "options"))
        if not each.text("source"):
            each.refuse("source", 'is missing; name the file, as in source = "helpers.cl"')
    first = _recipe(step, own["options"])._replace(program=step.whole("program"))
    return first, *(_recipe(each, each) for each in linked)


def _recipe(with_source: Table, with_options: Table) -> Recipe:
    folders = []
    defines = []
    rest = []
    home = with_source.path.parent
    words = iter(options_in(with_options))
    for word in words:
        if word.startswith("-I"):
            folders.append(home / (word[2:] or next(words, "")))
        elif word.startswith("-D"):
            defines.append(word[2:] or next(words, ""))
        else:
            rest.append(word)
    source = with_source.text("source")
    return Recipe(home / source if source else None, tuple(folders), tuple(defines), tuple(rest))
