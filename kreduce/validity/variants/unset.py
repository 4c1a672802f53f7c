"""Finds out whether what a case does depends on memory that it has not set.

The case is run with all that memory filled with zeros, and then with other values. The runs differ
in nothing else, so any difference between them shows a use of it.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from kreduce.case.case import Case
from kreduce.execution.background import Task
from kreduce.syntax.source import Place, Splice
from kreduce.validity.alternatives import Alternative
from kreduce.validity.checks import UNSUPPORTED, Fault
from kreduce.validity.outputs import differences
from kreduce.validity.reference import Approval, RunVariant, WorkAhead, never_ahead
from kreduce.validity.variants.filling import FillingRewrite
from kreduce.validity.variants.patterns import FILLINGS, ZEROS, Filling, uniform
from kreduce.validity.variants.unset_variables import numbers_compared_with

_MOST_COMPARED_NUMBERS = 3  # each costs a run
# A driver's output can change between runs for other reasons, such as the order of atomics.
_REPEATS = 2
_NO_EVIDENCE = ("build", UNSUPPORTED)  # these tell of the reference, and not of the kernel

Outcome = Approval | Fault


def unset_fault(
    run: RunVariant, case: Case, approval: Approval, *, counts_branches: bool = True
) -> Fault | None:
    """Returns the first of `unset_faults`, if there is one."""
    return next(unset_faults(run, case, approval, counts_branches=counts_branches), None)


def unset_faults(
    run: RunVariant,
    case: Case,
    approval: Approval,
    *,
    counts_branches: bool = True,
    ahead: WorkAhead = never_ahead,
) -> Iterator[Fault]:
    """Yields a fault for each line that leaves memory unset on which a run depends.

    That means its output, its ending or, with `counts_branches`, its way through the code.
    If the runs cannot tell, the last fault is UNSUPPORTED.
    """
    rewrite = FillingRewrite(case)
    if rewrite.unset:
        search = _Search(run, rewrite, counts_branches)
        ahead(search.first_runs())
        yield from search.faults(approval)
    for place in rewrite.unsettled[:1]:
        yield Fault(UNSUPPORTED, "it is not clear which members of unions are set here", place)


def other_fillings(run: RunVariant, case: Case) -> Iterator[Alternative]:
    rewrite = FillingRewrite(case)
    places = [unset.place for unset in rewrite.unset]
    for filling in (ZEROS, *_fillings_for(rewrite)) if places else ():
        outcome = run(rewrite.case, rewrite.splices(dict.fromkeys(places, filling)))
        choice = f"with unset memory filled with {filling.name}"
        if isinstance(outcome, Approval):
            yield Alternative(choice, outcome.expected or {})
        elif outcome.check in _NO_EVIDENCE:
            yield Alternative(choice, fault=_cannot_fill(outcome))
        else:
            yield Alternative(choice, fault=outcome)


def _fillings_for(rewrite: FillingRewrite) -> list[Filling]:
    """Adds the numbers for which the code tests, since no other filling would meet them."""
    numbers = (each for symbol in rewrite.variables for each in numbers_compared_with(symbol))
    usable = [number for number in dict.fromkeys(numbers) if 1 < number < 2**63]
    return [*FILLINGS, *map(uniform, usable[:_MOST_COMPARED_NUMBERS])]


def _cannot_fill(fault: Fault) -> Fault:
    return Fault(UNSUPPORTED, f"with its unset memory filled, the reference fails: {fault.text}")


@dataclass
class _Search:
    """Compares runs under each filling with the run under zeros, and bisects any difference."""

    run: RunVariant
    rewrite: FillingRewrite
    counts_branches: bool
    # The key is the filling, the places that get it, and the number of the repeat.
    _outcomes: dict[tuple[Filling | None, tuple[Place, ...], int], Outcome] = field(
        default_factory=dict
    )

    def first_runs(self) -> list[Task]:
        """Lists the runs that show a case to be free of faults."""
        places = list(self._names)
        filled = (partial(self._outcome, each, places) for each in _fillings_for(self.rewrite))
        return [partial(self._outcome, ZEROS, ()), *filled]

    def faults(self, approval: Approval) -> Iterator[Fault]:
        zeros = self._outcome(ZEROS, ())
        if isinstance(zeros, Fault) and zeros.check in _NO_EVIDENCE:
            yield _cannot_fill(zeros)
            return
        fillings: list[Filling | None] = list(_fillings_for(self.rewrite))
        if self._change(approval):
            fillings.append(None)  # this leaves what was there, such as a value of the last trip
        places = list(self._names)
        suspects = places
        for filling in fillings:
            while suspects and self._change(self._outcome(filling, suspects)):
                if suspects == places and not self._is_steady(filling, places):
                    text = "the reference's output changes between runs, whatever memory holds"
                    yield Fault(UNSUPPORTED, text)
                    return
                place, change = self._first_guilty(filling, suspects)
                suspects = [each for each in suspects if each != place]
                yield Fault("uninitialized", f"{change} depends on {self._names[place]}", place)
        failures = [each for each in self._outcomes.values() if isinstance(each, Fault)]
        if failures and suspects == places:
            yield _cannot_fill(failures[0])

    @cached_property
    def _names(self) -> Mapping[Place, str]:
        """Says what each line leaves unset."""
        names: dict[Place, dict[str, None]] = {}
        for unset in self.rewrite.unset:
            names.setdefault(unset.place, {})[unset.name] = None
        return {place: ", or on ".join(each) for place, each in names.items()}

    def _outcome(
        self, filling: Filling | None, places: Sequence[Place], repeat: int = 0
    ) -> Outcome:
        """Runs the case with these places so filled, and with zeros for all others."""
        key = filling, tuple(places), repeat
        if key not in self._outcomes:
            chosen = dict.fromkeys(self._names, ZEROS) | dict.fromkeys(places, filling)
            splices = self.rewrite.splices({at: each for at, each in chosen.items() if each})
            # The comment keeps a repeat from being answered by an earlier run.
            comment = [Splice(0, 0, (f"/* {repeat} */",))] if repeat else []
            self._outcomes[key] = self.run(self.rewrite.case, [*comment, *splices])
        return self._outcomes[key]

    def _change(self, outcome: Outcome) -> str | None:
        """Names what differs from the run under zeros, if anything does."""
        zeros = self._outcome(ZEROS, ())
        if isinstance(outcome, Fault) and (
            isinstance(zeros, Fault) or outcome.check in _NO_EVIDENCE
        ):
            return None
        if isinstance(outcome, Fault) or isinstance(zeros, Fault):
            check = next(each.check for each in (outcome, zeros) if isinstance(each, Fault))
            return (
                "whether the kernel stays in bounds" if check == "bounds" else "how the kernel ends"
            )
        launch = self.rewrite.case.launch
        assert launch
        if (
            outcome.expected
            and zeros.expected
            and differences(launch, outcome.expected, zeros.expected, 0)
        ):
            return "the output"
        if self.counts_branches and outcome.visits != zeros.visits:
            return "the way through the code"
        return None

    def _is_steady(self, filling: Filling | None, places: Sequence[Place]) -> bool:
        """Tells whether the filling makes its difference every time, and nothing else does."""
        return all(
            self._change(self._outcome(filling, places, repeat))
            and not self._change(self._outcome(ZEROS, (), repeat))
            for repeat in range(1, 1 + _REPEATS)
        )

    def _first_guilty(self, filling: Filling | None, places: list[Place]) -> tuple[Place, str]:
        """Finds how few of the places, from the first on, must be filled to make a difference."""

        def change_up_to(last: int) -> str:
            return self._change(self._outcome(filling, places[: last + 1])) or ""

        last = bisect_left(range(len(places) - 1), True, key=lambda at: bool(change_up_to(at)))
        return places[last], change_up_to(last)
