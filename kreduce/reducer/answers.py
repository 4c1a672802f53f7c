"""The shapes of the answers in the journal, against which a stored one is checked."""

import json
import zlib
from typing import NotRequired, TypedDict

import msgspec

from kreduce.case.facts import Visits
from kreduce.execution.runs import RUN, Run

VERDICT = "verdict"
LOOK = "look"


class _Verdict(TypedDict):
    passes: int
    other: NotRequired[str]


class _Look(TypedDict):
    visits: Visits | None


def is_sound(question: str, text: str) -> bool:
    """Whether the stored text can be read as an answer to that question."""
    kind = question.partition(" ")[0]
    try:
        if kind == RUN:
            Run.from_answer(json.loads(text))
        else:
            msgspec.convert(json.loads(text), {VERDICT: _Verdict, LOOK: _Look}.get(kind, dict))
    except (ValueError, TypeError, KeyError, zlib.error, msgspec.ValidationError):
        return False
    return True
