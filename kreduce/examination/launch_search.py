"""Looks for a valid launch that fails, for kernels that came without a launch file."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count

from kreduce.api.session import Rig
from kreduce.case.case import Case
from kreduce.errors import InputError
from kreduce.execution.simulator import INSTALL_OCLGRIND
from kreduce.inputs.guesses import Guess, jittered
from kreduce.inputs.hints import Hints
from kreduce.inputs.launch_errors import launch_error
from kreduce.oracle.failures import Failure, Kind
from kreduce.oracle.flakiness import Effort
from kreduce.oracle.tester import Order
from kreduce.validity.checks import UNSUPPORTED, Fault
from kreduce.validity.oclgrind.validator import TOLERATED
from kreduce.validity.references import References
from kreduce.validity.validator import Approval

SEARCH_SECONDS = 60
_GROWTHS = (1, 4, 16, 64, 256, 4096)
# Overflow and its like are taken for the guess's fault, until this many guesses had nothing else.
_GUESSES_BEFORE_TOLERANCE = 20
_GUESSES_FOR_A_BUILD = 4


@dataclass
class Tried:
    """What the search did, for the user."""

    kernels: list[str]
    guesses: int = 0
    valid: int = 0
    seconds: float = 0
    faults: Counter[Fault] = field(default_factory=Counter)
    other_failures: dict[Kind, Failure] = field(default_factory=dict)


@dataclass
class _Kernel:
    case: Case
    hints: Hints
    growth: int = 1  # the least that a guess has needed
    has_clean_launch: bool = False
    seen: set[str] = field(default_factory=set)


def failing_launches(rig: Rig, tried: Tried) -> Iterator[Case]:
    """A case whose launch is None is to be examined as it is: it does not build somewhere."""
    references = rig.references
    progress = rig.bench.progress
    if not (references and references.has_oclgrind):
        raise InputError(
            f"{rig.inputs.settings.source}: there is no launch file, and guessing one needs "
            f"Oclgrind as the reference; write one with kreduce init, or {INSTALL_OCLGRIND}"
        )
    kernels = [_Kernel(c, Hints.of(c.program, c.function)) for c in rig.cases if c.function]
    started = progress.seconds
    # Under a budget, half is left for the reduction.
    seconds = SEARCH_SECONDS if progress.budget is None else progress.remaining / 2
    seconds = rig.search_seconds or seconds
    for turn in count():
        tried.seconds = progress.seconds - started
        number, index = divmod(turn, len(kernels))
        if tried.seconds > seconds:
            break
        progress.begin(f"looking for a launch that fails ({tried.valid} of {turn} were valid)")
        tried.guesses += 1
        if found := _try_guess(rig, references, kernels[index], number, tried):
            yield found


def with_any_valid_launch(references: References, case: Case) -> Case:
    """A build error needs no launch, but with one the result is a test that can be run."""
    if references.has_oclgrind and case.function:
        kernel = _Kernel(case, Hints.of(case.program, case.function))
        with suppress(InputError):  # it takes an argument that cannot be passed
            for number in range(_GUESSES_FOR_A_BUILD):
                guessed, outcome = _validate(references, kernel, number)
                if isinstance(outcome, Approval):
                    return guessed
    return case


def _try_guess(
    rig: Rig, references: References, kernel: _Kernel, number: int, tried: Tried
) -> Case | None:
    case, outcome = _validate(references, kernel, number)
    if isinstance(outcome, Fault):
        if outcome.check == UNSUPPORTED and launch_error(outcome.text) is None and number == 0:
            references.warn(
                f"Oclgrind cannot run {case.kernel} ({outcome}): it needs a launch file"
            )
        tried.faults[replace(outcome, text=outcome.text.partition(" (")[0])] += 1
        return kernel.case if outcome.check == "build" else None
    tried.valid += 1
    if case.digest in kernel.seen:
        return None
    kernel.seen.add(case.digest)
    bench = rig.bench
    limits = rig.bench.patience.checkpoint
    order = Order(case, outcome, limits, False, rig.inputs.as_written(case, rig.prober))
    failure = bench.observe(replace(order, effort=Effort(bench.odds.tries))).failure
    if failure and failure.kind == Kind.WRONG and case.launch:
        # Guessed floats can be ill-conditioned, and then two right answers differ.
        shaken = replace(case, launch=jittered(case.launch))
        if not isinstance(other := references.for_a_guess(shaken).calibrate(shaken), Approval):
            return None
        steady = replace(outcome, jittered=tuple(filter(None, [other.expected])))
        failure = bench.observe(replace(order, approval=steady, fresh=True)).failure
    if failure is None or launch_error(failure.code):
        return None
    if rig.inputs.settings.new_oracle().accepts(failure) or failure.kind == Kind.COMPILE:
        return case
    tried.other_failures.setdefault(failure.kind, failure)
    return None


def _validate(
    references: References, kernel: _Kernel, number: int
) -> tuple[Case, Approval | Fault]:
    """Grows the guess's buffers until the reference sees no access out of bounds."""
    assert kernel.case.function
    guess = Guess(kernel.case.function, kernel.hints, number)
    for growth in (each for each in _GROWTHS if each >= kernel.growth):
        case = replace(kernel.case, launch=guess.launch(growth))
        guard = references.for_a_guess(case)
        guard.drop("optimization", "the examination of the launch that is found sees to it")
        outcome = guard.calibrate(case)
        if isinstance(outcome, Approval) or outcome.check != "bounds":
            break
    if isinstance(outcome, Fault):
        return case, outcome
    if not kernel.seen:
        kernel.growth = growth
    doubts = [fault for fault in guard.inherited if fault.check in TOLERATED]
    kernel.has_clean_launch |= not doubts
    is_picky = kernel.has_clean_launch or number < _GUESSES_BEFORE_TOLERANCE
    return case, doubts[0] if doubts and is_picky else outcome
