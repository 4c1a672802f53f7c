"""Finds the code that the user wants kept, by --keep or by a comment."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from kreduce.case.case import Case, Form
from kreduce.errors import InputError
from kreduce.inputs.settings import Settings
from kreduce.syntax import nodes as n
from kreduce.syntax.files import read_text
from kreduce.syntax.lexer import tokenize
from kreduce.syntax.source import Place

_COMMENT = re.compile(r"(//|/\*)\s*kreduce\s*:\s*keep\b", re.IGNORECASE)
_SIMPLE = n.ExpressionStatement | n.Declaration | n.Jump


def protected(case: Case, settings: Settings) -> Case:
    """Returns the case with the lines marked that no pass may change.

    A simple statement is kept whole if any of its lines is. A comment on a line of its own keeps
    the whole statement that follows it.
    """
    places = case.source.places
    files = (file for file in dict.fromkeys(place.file for place in places) if Path(file).is_file())
    texts = {file: read_text(Path(file)) for file in files}
    lines, before = _commented(texts)
    for pattern in settings.kept_lines():
        if not (found := _matching(texts, pattern).intersection(places)):
            raise InputError(
                f"--keep {pattern.pattern}: it matches no line of code; it is a regular "
                "expression, so write ( as \\("
            )
        lines |= found
    if not (lines or before):
        return case
    kept = {mark for mark, place in enumerate(places) if place in lines}
    following = {_first_code_after(case, place) for place in before}
    kept |= {mark for mark, place in enumerate(places) if place in following or place in before}
    for statement in case.program.all(n.Statement) if case.form != Form.TEXT else ():
        marks = {case.source.mark(t.start) for t in case.program.tokens_in(statement.span)}
        is_announced = case.source.place(statement.start) in following
        if is_announced or (isinstance(statement, _SIMPLE) and not kept.isdisjoint(marks)):
            kept |= marks
    return replace(case, kept=frozenset(kept))


def _matching(texts: dict[str, str], pattern: re.Pattern[str]) -> set[Place]:
    return {
        Place(file, number)
        for file, text in texts.items()
        for number, line in enumerate(text.split("\n"), 1)
        if pattern.search(line)
    }


def _commented(texts: dict[str, str]) -> tuple[set[Place], set[Place]]:
    """Returns the lines that have the keep comment beside code, and those that have it alone."""
    beside = set[Place]()
    alone = set[Place]()
    for file, text in texts.items():
        for token in tokenize(text) if _COMMENT.search(text) else ():
            if token.kind == "comment" and _COMMENT.match(token.text):
                before = text[text.rfind("\n", 0, token.start) + 1 : token.start]
                has_code = (before + text[token.end :].partition("\n")[0]).strip()
                (beside if has_code else alone).add(
                    Place(file, text.count("\n", 0, token.start) + 1)
                )
    return beside, alone


def _first_code_after(case: Case, comment: Place) -> Place | None:
    places: Iterable[Place] = (case.source.place(token.start) for token in case.program.tokens)
    return next((p for p in places if p.file == comment.file and p.line > comment.line), None)
