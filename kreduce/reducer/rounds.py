"""Searches and confirms in turn, until a result holds or the user's time is up."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from kreduce.errors import EnoughError, OutOfTimeError
from kreduce.execution.process import Limits
from kreduce.execution.failures import Kind
from kreduce.oracle.tester import Bench
from kreduce.reducer.engine import shrink
from kreduce.reducer.problem import Trials
from kreduce.reducer.schedule import Pass

# If results fail their confirmation this often, more searching will not cure that.
_MAX_ROUNDS = 4
# A confirmation needs a fresh worker and its known-good kernel, besides what a test takes.
_CONFIRMATION_SECONDS = 4


@dataclass(frozen=True)
class Ending:
    is_finished: bool = False
    was_interrupted: bool = False


def search(trials: Trials, bench: Bench, passes: Sequence[Pass]) -> Ending:
    patience = bench.patience
    progress = bench.progress
    # The long wait is given up where it would take over half of what is left of the budget.
    can_wait = progress.remaining > 2 * (patience.long.running + _CONFIRMATION_SECONDS)
    final = patience.long if can_wait else patience.checkpoint
    wait = final.running if Kind.HANG in bench.oracle.pinned else patience.floor
    try:
        for _ in range(_MAX_ROUNDS):
            progress.reserve = _CONFIRMATION_SECONDS + wait
            tries = _shrink_thoroughly(trials, bench, passes)
            progress.reserve = 0
            # The confirmation may show that the failure is rarer than the search took it to be.
            holds = trials.confirm_as_the_result(final)
            if holds and bench.odds.tries < 2 * tries and trials.stands_alone():
                return Ending(is_finished=True)
        progress.listener.warn("results keep failing their confirmation, so the search ends early")
        return Ending()
    except EnoughError:
        progress.reserve = 0
        return Ending()
    except OutOfTimeError:
        ending = Ending()
        is_time = progress.remaining <= progress.kept_seconds
        progress.listener.warn(f"{'the budget' if is_time else '--max-failures'} is nearly spent")
    except KeyboardInterrupt:
        if bench.takes_the_device_down:  # not while the user, or a shutdown, wants it to stop
            return Ending(was_interrupted=True)
        ending = Ending(was_interrupted=True)
        final = patience.checkpoint
        progress.listener.warn("confirming the best case; Ctrl-C again keeps the last one")
    progress.reserve = 0
    try:
        _confirm_what_was_found(trials, bench, final)
    except KeyboardInterrupt:
        return Ending(was_interrupted=True)
    return ending


def _confirm_what_was_found(trials: Trials, bench: Bench, final: Limits) -> None:
    """Saves the best case of a search that was cut short, even if that runs past the budget.

    One slow step of the search can use up the time that was kept for this.
    """
    progress = bench.progress
    patience = bench.patience
    trials.catch_up()
    limits = final if progress.remaining > final.running else patience.checkpoint
    with suppress(OutOfTimeError):
        if trials.confirm_the_hope(limits):
            return
    limits = final if progress.remaining > final.running else patience.checkpoint
    try:
        with progress.overtime(patience.long.other + 2 * progress.test_seconds):
            trials.confirm(limits)
    except OutOfTimeError:
        progress.listener.warn("the best case could not be confirmed, so the last saved one stays")


def _shrink_thoroughly(trials: Trials, bench: Bench, passes: Sequence[Pass]) -> int:
    """Quick sweeps, then for a flaky failure patient ones. Returns the tries of the last."""
    odds = bench.odds
    odds.is_final = False
    quick = odds.tries
    shrink(trials, passes)
    trials.doubt_the_original()
    odds.is_final = True
    tries = odds.tries
    if trials.catch_up() or tries > quick:
        shrink(trials, passes)
    return tries
