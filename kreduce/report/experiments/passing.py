"""Finds the valid kernel that is nearest to the reduced one, and passes with the same launch.

A change of one token comes before a larger one. Among those, a kernel that does just the same on
the reference comes first: its difference from the failing one is then the compiler's affair alone.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, starmap
from typing import TypedDict

from kreduce.case.case import Case, Edit
from kreduce.errors import InputError
from kreduce.execution.failures import Kind
from kreduce.passes import splices as s
from kreduce.passes.expressions import replace_expressions
from kreduce.passes.statements import delete_statements
from kreduce.report.experiments import names
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.isolation import about
from kreduce.storage.documents import Count
from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_value
from kreduce.syntax.grammar import SIMILAR_TOKENS, simpler_builtins
from kreduce.syntax.program import Program
from kreduce.syntax.source import Span, Splice
from kreduce.syntax.types import Number
from kreduce.validity.reference import Approval

# Each stage of the search may meet so many failures.
_MOST_FAILURES = 6
_MOST_COSTLY_FAILURES = 1  # where each is a reset, is being counted, or takes a long wait
_MORE_FOR_CUTS = 2  # in the last stage, after which there would be no passing kernel at all
_MOST_CANDIDATES = 120  # of one token, and as many larger ones; each takes a run of the reference
_REMOVABLE = ("-", "~", "!", "++", "--", "const", "volatile", "restrict", "return", "break", "else")


class Passing(TypedDict):
    """This is the nearest kernel that passes, in its stored form."""

    text: str  # It is empty if none was found.
    number: Count  # of its edit, so that a renamed copy of the case can try the same one first
    is_alike: bool  # whether the reference has seen it take the same branches to the same output


NONE_FOUND = Passing(text="", number=0, is_alike=False)


def nearest_passing(experimenter: Experimenter, known: Passing | None = None) -> Passing:
    """`known` is what was found for the same case under other names or options."""
    return _Search(experimenter).run(known)


def as_a_case(experimenter: Experimenter, passing: Passing) -> Case:
    case = experimenter.case
    return case.edited(Edit((Splice(0, len(case.source.text), (passing["text"],)),)))


class _Search:
    """Tries each edit of one case at most once."""

    def __init__(self, experimenter: Experimenter) -> None:
        self._experimenter = experimenter
        self._small = list(islice(_one_token_edits(experimenter), _MOST_CANDIDATES))
        self._edits = [*self._small, *_cuts(experimenter.case)]
        self._is_alike: dict[int, bool] = {}  # for each valid edit that has been looked at
        self._done: set[int] = set()

    def run(self, known: Passing | None) -> Passing:
        small = range(len(self._small))
        most = _most_failures(self._experimenter)
        # The search has seen most smaller kernels pass, so those are the likeliest to.
        deletions_first = sorted(small, key=lambda each: self._edits[each].splices[0].pieces != ())
        stages = (
            ([known["number"]] if known and known["number"] < len(self._edits) else [], 1),
            ((each for each in small if self._valid(each) and self._is_alike[each]), most),
            (deletions_first, most),
            (range(len(small), len(self._edits)), most + _MORE_FOR_CUTS),
        )
        return next(filter(None, starmap(self._first_that_passes, stages)), NONE_FOUND)

    def _first_that_passes(self, numbers: Iterable[int], most_runs: int) -> Passing | None:
        untried = (each for each in numbers if each not in self._done and self._valid(each))
        for number in islice(untried, most_runs):
            self._done.add(number)
            if (case := self._valid(number)) and self._experimenter.surely_passes(case):
                text = case.source.text
                return Passing(text=text, number=number, is_alike=self._is_alike[number])
        return None

    def _valid(self, number: int) -> Case | None:
        """Returns the edited case, if it is valid and takes the same launch file."""
        experimenter = self._experimenter
        first = experimenter.case
        if number in self._done and number not in self._is_alike:
            return None
        experimenter.progress.begin("looking for the nearest kernel that passes")
        with suppress(InputError):  # The edit has broken a directive.
            case = first.edited(self._edits[number]).formatted()
            if number in self._is_alike:
                return case
            if _takes_the_launch_of(case, first):
                approval = experimenter.tester.validate(case)
                if isinstance(approval, Approval) and self._can_be_judged(case, approval):
                    self._is_alike[number] = _is_alike(approval, experimenter.approval)
                    return case
        self._done.add(number)
        return None

    def _can_be_judged(self, case: Case, approval: Approval) -> bool:
        """A kernel whose output is not compared would pass whatever the driver does."""
        is_about_output = self._experimenter.failure.kind == Kind.WRONG
        return not is_about_output or bool(self._experimenter.tester.expected(case, approval))


def _most_failures(experimenter: Experimenter) -> int:
    failure = experimenter.failure
    is_slow = failure.kind == Kind.HANG and failure.is_in_the_compiler
    is_costly = is_slow or experimenter.tester.are_failures_costly
    return _MOST_COSTLY_FAILURES if is_costly else _MOST_FAILURES


def _takes_the_launch_of(case: Case, first: Case) -> bool:
    def signatures(each: Case) -> list[tuple[str, ...]]:
        program = each.expanded.program
        return [program.words_in(kernel.declarator.span) for kernel in each.expanded.entries]

    return signatures(case) == signatures(first) and case.launch == first.launch


def _is_alike(approval: Approval, first: Approval) -> bool:
    visits = (sorted(each.visits.values()) for each in (approval, first))
    return approval.expected == first.expected and next(visits) == next(visits)


def _one_token_edits(experimenter: Experimenter) -> Iterator[Edit]:
    program = experimenter.program
    if experimenter.failure.kind == Kind.COMPILE:
        yield from _other_names(experimenter)
    kinds = (
        _smaller_floats,
        _volatile_variables,
        _similar_tokens,
        _other_integers,
        _deletions,
        _zeros,
    )
    for splice in chain.from_iterable(kind(program) for kind in kinds):
        yield Edit((splice,))


def _other_names(experimenter: Experimenter) -> Iterator[Edit]:
    """Changes a name that the driver has a macro of. That is one token for each of its uses."""
    tokens = experimenter.program.tokens
    for declarator in names.clashing(experimenter.program, experimenter.prober):
        name = declarator.symbol.name
        new = s.fresh_name(f"{name}_", {each.text for each in tokens})
        yield Edit(tuple(Splice(t.start, t.end, (new,)) for t in tokens if t.text == name))


def _smaller_floats(program: Program) -> Iterator[Splice]:
    for node in program.all(n.Constant):
        digits = node.text.rstrip("fFhH")
        with suppress(ValueError):  # It is a string, or hexadecimal.
            if integer_value(node) is None and (value := float(digits)):
                text = about(value / 10)
                text += "." * text.isdigit() + node.text[len(digits) :]
                yield node.replaced_by(text)


def _volatile_variables(program: Program) -> Iterator[Splice]:
    for node in program.all(n.Declaration):
        if n.function_of(node) and "volatile" not in program.words_in(node.span):
            yield node.replaced_by("volatile ", node.span)


def _similar_tokens(program: Program) -> Iterator[Splice]:
    """Yields the first choice for every token before the second choice for any."""
    choices = [
        (rank, order, token, other)
        for order, group in enumerate(SIMILAR_TOKENS)
        for token in program.tokens
        if token.text in group
        for rank, other in enumerate(each for each in group if each != token.text)
    ]
    plainer = [(0, 0, t, other) for t in program.tokens for other in simpler_builtins(t.text)]
    ordered = sorted([*plainer, *choices], key=lambda each: each[:2])
    for token, other in dict.fromkeys(each[2:] for each in ordered):
        yield Splice(token.start, token.end, (other,))


def _other_integers(program: Program) -> Iterator[Splice]:
    for node in program.all(n.Constant):
        if (value := integer_value(node)) is not None:
            suffix = node.text[len(node.text.rstrip("uUlL")) :]
            others = (each for each in (value + 1, value - 1) if each >= 0)
            yield from (node.replaced_by(f"{each}{suffix}") for each in others)


def _deletions(program: Program) -> Iterator[Splice]:
    return (Splice(t.start, t.end) for t in program.tokens if t.text in _REMOVABLE)


def _zeros(program: Program) -> Iterator[Splice]:
    for node in program.all(n.Identifier):
        is_read = node.symbol and n.changed_by(node.parent) is not node and not n.is_callee(node)
        if is_read and (zero := s.constant(node.type, 0)) and isinstance(node.type, Number):
            yield s.write(node, zero)


def _cuts(case: Case) -> list[Edit]:
    """Returns the search's own plainest edits, with those that touch the fewest tokens first.

    One that writes a token for a token makes no kernel smaller, so the search may not have run it.
    """

    def size(edit: Edit) -> int:
        spans = (Span(each.start, each.end) for each in edit.splices)
        return sum(len(case.program.tokens_in(span)) for span in spans)

    edits = chain(delete_statements(case), replace_expressions(case))
    return sorted((each for each in edits if size(each) > 1), key=size)[:_MOST_CANDIDATES]
