"""Looks for a valid launch that fails, for kernels that came without a launch file."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count

from kreduce.case.case import Case
from kreduce.errors import InputError
from kreduce.execution.budget import Budget
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.requests import Policy, RetryLimit
from kreduce.execution.simulator import INSTALL_OCLGRIND
from kreduce.inputs.files import Inputs
from kreduce.inputs.guesses import Guess, jittered
from kreduce.inputs.hints import Hints
from kreduce.inputs.launch_errors import launch_error
from kreduce.inputs.probes import Prober
from kreduce.oracle.tester import Tester
from kreduce.progress import ProgressTracker
from kreduce.storage.journal import Journal
from kreduce.validity.alternatives import Alternative
from kreduce.validity.checks import TOLERATED, UNSUPPORTED, Fault
from kreduce.validity.reference import Approval
from kreduce.validity.references import References

SEARCH_SECONDS = 60
_GROWTHS = (1, 4, 16, 64, 256, 4096)
# Overflow and its like are taken for the guess's fault, until this many guesses had nothing else.
_GUESSES_BEFORE_TOLERANCE = 20
_GUESSES_FOR_A_BUILD = 4


@dataclass
class Tried:
    """What a search for a launch has done, to tell the user if it finds none."""

    kernels: list[str]
    guesses: int = 0
    valid: int = 0
    seconds: float = 0
    flag: str = ""  # that gives the search more time
    faults: Counter[Fault] = field(default_factory=Counter)
    other_failures: dict[Kind, Failure] = field(default_factory=dict)
    other_case: Case | None = None  # the one that had the first of those


@dataclass
class _Kernel:
    case: Case
    hints: Hints
    growth: int = 1  # the least that a guess has needed
    has_clean_launch: bool = False
    seen: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class LaunchSearch:
    """Guesses launches, and runs those that are valid on the device."""

    inputs: Inputs
    tester: Tester
    references: References
    prober: Prober
    journal: Journal
    progress: ProgressTracker
    budget: Budget
    seconds: float | None = None  # by --search-budget

    def failing_launches(self, cases: list[Case], tried: Tried) -> Iterator[Case]:
        """Yields the cases that fail. One without a launch does not build on the reference."""
        if not self.references.has_simulator:
            raise InputError(
                f"{self.inputs.settings.source}: there is no launch file, and guessing one needs "
                f"Oclgrind as the reference; write one with kreduce init, or {INSTALL_OCLGRIND}"
            )
        kernels = [_Kernel(c, Hints.of(c.program, c.function)) for c in cases if c.function]
        started = self.progress.seconds
        # Under a budget, half is left for the reduction.
        half = self.budget.remaining / 2
        seconds = self.seconds or (SEARCH_SECONDS if half == math.inf else half)
        tried.flag = "--search-budget" if self.seconds else "--budget"
        for turn in count():
            tried.seconds = self.progress.seconds - started
            # A replay makes every guess that the first command made, however long that takes.
            if self.journal.choice(f"guess {turn}", tried.seconds > seconds):
                break
            self.progress.begin(
                f"looking for a launch that fails ({tried.valid} of {turn} were valid)"
            )
            tried.guesses += 1
            number, index = divmod(turn, len(kernels))
            if found := self._try_guess(kernels[index], number, tried):
                yield found

    def _try_guess(self, kernel: _Kernel, number: int, tried: Tried) -> Case | None:
        case, outcome = _validate(self.references, kernel, number)
        if isinstance(outcome, Fault):
            if outcome.check == UNSUPPORTED and launch_error(outcome.text) is None and number == 0:
                self.references.warn(
                    f"Oclgrind cannot run {case.kernel} ({outcome}), so no launch can be guessed; "
                    "write a launch file with kreduce init"
                )
            tried.faults[replace(outcome, text=outcome.text.partition(" (")[0])] += 1
            return kernel.case if outcome.check == "build" else None
        tried.valid += 1
        if case.digest in kernel.seen:
            return None
        kernel.seen.add(case.digest)
        failure = self._failure_of(case, outcome)
        if failure is None or launch_error(failure.code):
            return None
        if self.tester.signature.accepts(failure) or failure.kind == Kind.COMPILE:
            return case
        tried.other_failures.setdefault(failure.kind, failure)
        tried.other_case = tried.other_case or case
        return None

    def _failure_of(self, case: Case, approval: Approval) -> Failure | None:
        tester = self.tester
        limits = tester.timeouts.checkpoint
        as_written = self.inputs.as_written(case, self.prober)
        policy = Policy(limits, RetryLimit(tester.flakiness.tries()), is_fresh=False)
        failure = tester.run(case, approval, policy, as_written).failure
        if not (failure and failure.kind == Kind.WRONG and case.launch):
            return failure
        # Guessed floats can be ill-conditioned, and then two right answers differ.
        _, shaken = self.references.for_a_guess(replace(case, launch=jittered(case.launch)))
        if isinstance(shaken, Fault):
            return None
        nearby = Alternative("with inputs that differ by rounding", shaken.expected or {})
        steady = approval.excusing(lambda: [nearby])
        return tester.run(case, steady, Policy(limits), as_written).failure


def with_any_valid_launch(references: References, case: Case) -> Case:
    """Adds a launch to a case that needs none to fail, so that the result can be run too."""
    if references.has_simulator and case.function:
        kernel = _Kernel(case, Hints.of(case.program, case.function))
        with suppress(InputError):  # it takes an argument that cannot be passed
            for number in range(_GUESSES_FOR_A_BUILD):
                guessed, outcome = _validate(references, kernel, number)
                if isinstance(outcome, Approval):
                    return guessed
    return case


def _validate(
    references: References, kernel: _Kernel, number: int
) -> tuple[Case, Approval | Fault]:
    """Grows the guess's buffers until the reference sees no access out of bounds."""
    assert kernel.case.function
    guess = Guess(kernel.case.function, kernel.hints, number)
    for growth in (each for each in _GROWTHS if each >= kernel.growth):
        case = replace(kernel.case, launch=guess.launch(growth))
        validator, outcome = references.for_a_guess(case)
        if isinstance(outcome, Approval) or outcome.check != "bounds":
            break
    if isinstance(outcome, Fault):
        return case, outcome
    if not kernel.seen:
        kernel.growth = growth
    doubts = [fault for fault in validator.inherited if fault.check in TOLERATED]
    kernel.has_clean_launch |= not doubts
    is_picky = kernel.has_clean_launch or number < _GUESSES_BEFORE_TOLERANCE
    return case, doubts[0] if doubts and is_picky else outcome
