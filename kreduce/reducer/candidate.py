"""Defines a candidate, which stays an edit of its base until the search needs more."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from kreduce.case.case import Case, Edit
from kreduce.reducer import edits
from kreduce.reducer.pass_list import Pass


@dataclass(frozen=True, eq=False)
class Candidate:
    """What a pass proposes. Its case is the draft, after the cleaners have been over that."""

    base: Case
    edit: Edit
    by: Pass
    cleaners: tuple[Pass, ...] = ()  # these delete what the edit leaves unused, and need a parse

    @cached_property
    def draft(self) -> Case:
        """The base with only the edit made. Its size and its digest need no parse."""
        return self.base.edited(self.edit)


def tidied(case: Case, cleaners: Sequence[Pass]) -> Case:
    """Makes all of the cleaners' edits, until there are none. Returns `case` if it has none."""
    while True:
        start = case
        for each in cleaners:
            case = _cleaned(case, each)
        if case is start:
            return case


def is_tidy(case: Case, cleaners: Sequence[Pass]) -> bool:
    return all(_cleaned(case, each) is case for each in cleaners)


def _cleaned(case: Case, by: Pass) -> Case:
    found = list(edits.allowed(case, by.edits(case)))
    cleaner = case.edited(Edit.merge(found)) if found else case
    return cleaner if cleaner.rank < case.rank else case
