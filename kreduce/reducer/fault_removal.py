"""Takes the kernel's own faults out first, so that the search cannot slide toward them."""

from collections.abc import Iterator, Sequence
from itertools import islice

from kreduce.case.case import Case, Edit
from kreduce.reducer import edits
from kreduce.reducer.best_case import BestCase
from kreduce.reducer.pass_list import REMOVALS, Pass
from kreduce.reducer.problem import ReductionProblem
from kreduce.validity.checks import Fault
from kreduce.validity.dependence import is_minor

# Each try takes a run on the reference. What these do not remove is left to the search.
_MOST_TRIES_FOR_A_FAULT = 24


def remove_faults(problem: ReductionProblem, best: BestCase, passes: Sequence[Pass]) -> None:
    """Looks for one edit that takes each suspect fault away and keeps the failure.

    The validator is tightened after each, so that no later candidate can have that fault again.
    """
    tried = set[object]()
    while fault := next((each for each in _suspects(best) if each.origin not in tried), None):
        tried.add(fault.origin)
        case = best.case
        finder = best.tester.validator.looking_for(fault)
        for name, edit in islice(_edits_at(case, fault, passes), _MOST_TRIES_FOR_A_FAULT):
            candidate = case.edited(edit)
            if candidate.rank >= case.rank or problem.validate(candidate, name) is None:
                continue
            is_gone = all(each.origin != fault.origin for each in finder.faults(candidate.expanded))
            if is_gone and problem.consider(candidate, name) and best.confirm():
                best.review()
            if best.case is not case:
                break


def _suspects(best: BestCase) -> list[Fault]:
    """Lists the inherited faults that could cause a failure by themselves."""
    validator = best.tester.validator
    if best.failure.is_in_the_compiler:
        return []
    suspected = {each.check for each in validator.suspects}
    return [each for each in validator.inherited if each.check in suspected or not is_minor(each)]


def _edits_at(case: Case, fault: Fault, passes: Sequence[Pass]) -> Iterator[tuple[str, Edit]]:
    """Yields the edits that begin on one of the fault's lines, each with the name of its pass."""
    places = {fault.place, fault.other_place}
    for each in (each for each in REMOVALS if each in passes):
        for edit in edits.allowed(case, each.edits(case)):
            if any(case.source.place(splice.start) in places for splice in edit.splices):
                yield each.name, edit
