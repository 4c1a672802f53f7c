"""Searches and confirms in turn, until a result holds or the user's time is up."""

from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto

from kreduce.case.case import Case
from kreduce.errors import EnoughError, OutOfTimeError
from kreduce.execution.budget import Budget
from kreduce.execution.failures import Kind
from kreduce.execution.process import Limits
from kreduce.progress import ProgressTracker
from kreduce.reducer.best_case import BestCase
from kreduce.reducer.engine import shrink
from kreduce.reducer.fault_removal import remove_faults
from kreduce.reducer.pass_list import WORK, Pass
from kreduce.reducer.problem import ReductionProblem
from kreduce.reducer.sweep import Sweep

# If results fail their confirmation this often, more searching will not cure that.
_MAX_ROUNDS = 4
# A confirmation needs a fresh worker and its known-good kernel, besides what a test takes.
_CONFIRMATION_SECONDS = 4


class SearchEnd(Enum):
    """Why a search has ended."""

    FINISHED = auto()
    STOPPED = auto()
    INTERRUPTED = auto()


def search(
    problem: ReductionProblem,
    best: BestCase,
    passes: Sequence[Pass],
    progress: ProgressTracker,
    budget: Budget,
) -> SearchEnd:
    """Reduces the problem's case. However it ends, the store has the best confirmed case.

    If the original's long wait is still running, the store gets it once that has held.
    """
    timeouts = best.tester.timeouts
    # The long wait is given up where it would take over half of what is left of the budget.
    can_wait = budget.remaining > 2 * (timeouts.long.running + _CONFIRMATION_SECONDS)
    final = timeouts.long if can_wait else timeouts.checkpoint
    wait = final.running if Kind.HANG in best.tester.signature.pinned else timeouts.floor
    try:
        for _ in range(_MAX_ROUNDS):
            with budget.reserving(_CONFIRMATION_SECONDS + wait):
                tries = _shrink_thoroughly(problem, best, passes)
            # The confirmation may show that the failure is rarer than the search took it to be.
            holds = best.confirm_as_the_result(final)
            if holds and problem.launches_per_candidate < 2 * tries and best.pass_end_checks():
                return SearchEnd.FINISHED
        progress.warn(
            "smaller cases keep passing when they are run again, so the search ends early; "
            "raise --tries"
        )
        return SearchEnd.STOPPED
    except EnoughError:
        return SearchEnd.STOPPED
    except OutOfTimeError as error:
        end = SearchEnd.STOPPED
        progress.warn(f"{error} is nearly spent")
    except KeyboardInterrupt:
        end = SearchEnd.INTERRUPTED
        if not best.can_be_saved:
            return end
        if best.tester.takes_the_device_down:  # not while the user, or a shutdown, wants a stop
            return end
        final = best.tester.timeouts.checkpoint
        progress.warn("confirming the best case; Ctrl-C again keeps the last one")
    try:
        _confirm_what_was_found(best, problem.untested, budget, final)
    except OutOfTimeError:
        progress.warn("the best case could not be confirmed, so the last saved one stays")
    except KeyboardInterrupt:
        return SearchEnd.INTERRUPTED
    return end


def _confirm_what_was_found(
    best: BestCase, untested: Case | None, budget: Budget, final: Limits
) -> None:
    """Saves the best case of a search that was cut short, even if that runs past the budget.

    One slow step of the search can use up the time that was kept for this.
    """

    def affordable() -> Limits:
        return final if budget.remaining > final.running else best.tester.timeouts.checkpoint

    best.end_replay()
    with suppress(OutOfTimeError):
        if untested and best.confirm_untested(untested, affordable()):
            return
    limits = affordable()
    with budget.limited_to(max(budget.remaining, limits.other + 2 * budget.test_seconds)):
        best.confirm(limits)


def _lessen_the_work(problem: ReductionProblem, best: BestCase, passes: Sequence[Pass]) -> None:
    """Shrinks a launch that is slow to check before the source, and then checks all of it."""
    if best.tester.validator.is_slow:
        before = best.case
        Sweep(problem, [each for each in WORK if each in passes], tidies=False).run()
        if best.case is not before and best.confirm():
            best.review()


def _shrink_thoroughly(problem: ReductionProblem, best: BestCase, passes: Sequence[Pass]) -> int:
    """Makes quick sweeps, and for a flaky failure patient ones too. Returns their launches."""
    quick = problem.choose_launches(is_final=False)
    _lessen_the_work(problem, best, passes)
    remove_faults(problem, best, passes)
    shrink(problem, passes)
    best.doubt_the_original()
    tries = problem.choose_launches(is_final=True)
    if best.end_replay() or tries > quick:
        shrink(problem, passes)
    return tries
