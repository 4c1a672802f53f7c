"""Keeps the best case: caches verdicts, confirms checkpoints, and rolls back what does not hold."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from kreduce.case.case import Case
from kreduce.case.facts import Facts, Visits
from kreduce.errors import EnoughError
from kreduce.execution.process import Limits
from kreduce.execution.failures import Failure, Kind
from kreduce.oracle.flakiness import MEASURED_FAILURES, STEADY_FAILURES, Rate
from kreduce.oracle.measuring import measured, measured_anew, repeated
from kreduce.oracle.tester import Bench, Verdict
from kreduce.reducer.cache import Verdicts
from kreduce.reducer.prefetch import IsDue

# A checkpoint of a hang costs 4 s. The journal keeps what was found in between.
_CHECKPOINT_INTERVAL_SECONDS = 60
# Also by count, for a machine that never stays up that long.
_WINS_PER_CHECKPOINT = 10
# After this many rollbacks, warm workers are not trusted: each accepted case is confirmed.
_ROLLBACKS_BEFORE_CAUTION = 2
_SHRINKAGE_PER_REVIEW = 4
# Above this, making a candidate that may not be needed takes longer than checking it ahead saves.
_MOST_TOKENS_TO_WORK_AHEAD = 1000
_BUDGET_SHARE_FOR_REPLAY = 0.25

# Whether a case fails in the same way in a program of its own; None if that cannot be tried.
Witness = Callable[[Case, Failure], bool | None]


class _Confirmation(NamedTuple):
    seconds: float  # the limit that it had
    failure: Failure
    rate: Rate
    is_repeated: bool = True  # it has had the repeats that a result needs


class Trials:
    def __init__(
        self,
        bench: Bench,
        original: Case,
        failure: Failure,
        save: Callable[[Case, Failure, Rate], None],
        jobs: int = 1,
        earlier: Case | None = None,
        set_aside: Callable[[], None] = lambda: None,
        witness: Witness = lambda case, failure: None,
    ) -> None:
        """`original` has been confirmed with the long limit; `earlier` is on disk already, and
        no larger case replaces it unless it fails to confirm, when `set_aside` is called.
        """
        self._bench = bench
        self._save = save
        self.best = original
        self.failure = failure
        self._jobs = jobs
        self.rollbacks = 0
        self._earlier = earlier
        self._set_aside = set_aside
        self._is_behind = earlier is not None  # the search may not have got that far again
        self._accepted = [original]
        # By index in _accepted.
        self._held = {0: _Confirmation(bench.patience.long.running, failure, bench.odds.original)}
        self._witness = witness
        self._needs_witness = False
        self._verdicts = Verdicts(bench, jobs)
        self._facts: tuple[Case, Facts] | None = None
        self._reviewed_at = _bulk(original)
        self._last_checkpoint = bench.progress.seconds
        self._hope: Case | None = None
        self._needs_repeats = False

    @property
    def confirmed_seconds(self) -> float:
        """The limit with which the saved case was confirmed; 0 if an earlier command did that."""
        return 0 if self._earlier else self._held[max(self._held)].seconds

    @property
    def others(self) -> dict[str, Case]:
        """Valid cases that were seen, once, to fail in other ways."""
        return self._verdicts.others

    def close(self) -> None:
        self._verdicts.close()

    def facts(self, case: Case) -> Facts:
        if self._facts is None or self._facts[0] is not case:
            facts = self._bench.guard.facts(case)
            self._facts = case, replace(facts, count_visits=lambda: self.look(case, "") or {})
        return self._facts[1]

    @property
    def are_failures_dear(self) -> bool:
        return self._bench.are_failures_dear

    def look(self, case: Case, pass_name: str) -> Visits | None:
        self._bench.progress.begin(pass_name.replace("-", " ") or self._bench.progress.activity)
        with self._bench.progress.timing("look"):
            return self._verdicts.look(case, pass_name)

    def hope_for(self, case: Case) -> None:
        self._hope = case

    def confirm_the_hope(self, limits: Limits) -> bool:
        """Runs the last untested candidate, so that a search that was cut short keeps its gain."""
        hope = self._hope
        self._hope = None
        if hope is None or hope.rank >= self.best.rank:
            return False
        self._accepted.append(hope)
        try:
            if holds := self._holds(len(self._accepted) - 1, limits):
                self._set_best(hope)
            return holds
        finally:
            if self.best is not hope:
                self._accepted.pop()

    def credit(self, pass_names: Sequence[str]) -> None:
        self._bench.progress.wins.update(pass_names)

    @property
    def foresight(self) -> int:
        is_small = self.best.tokens <= _MOST_TOKENS_TO_WORK_AHEAD
        return self._jobs + (is_small and self._bench.guard.leaves_the_device_alone)

    def foresee(
        self, candidates: Sequence[Case], pass_name: str, is_due: IsDue = lambda case, visits: True
    ) -> None:
        self._verdicts.foresee(candidates, is_due)

    def fails(self, candidate: Case, pass_name: str) -> bool:
        self._bench.progress.begin(pass_name.replace("-", " "))
        with self._bench.progress.timing("test"):
            return self._verdicts.fails(candidate, pass_name)

    def attempt(self, candidate: Case, pass_name: str) -> bool:
        bench = self._bench
        progress = self._bench.progress
        is_replayed = self._verdicts.is_known(candidate)
        is_slow = progress.seconds > _BUDGET_SHARE_FOR_REPLAY * (progress.budget or float("inf"))
        if (is_slow or not is_replayed) and self.catch_up():
            self.confirm(bench.patience.checkpoint)
            return False
        if self.fails(candidate, pass_name):
            self._accept(candidate)
            progress.wins[pass_name] += 1
            is_enough = progress.listener.is_enough(candidate, self.failure)
            if is_enough and self.confirm(bench.patience.checkpoint):
                raise EnoughError
        # By size and not by the clock, so that the same input gives the same result.
        needs_review = bench.guard.can_tighten or bench.odds.current.is_flaky
        is_review = needs_review and _SHRINKAGE_PER_REVIEW * _bulk(self.best) <= self._reviewed_at
        is_due = progress.seconds - self._last_checkpoint > _CHECKPOINT_INTERVAL_SECONDS
        is_counted = self.best is candidate and len(self._accepted) % _WINS_PER_CHECKPOINT == 0
        must_confirm = (
            is_review
            or is_counted
            or (
                is_due
                and not is_replayed
                and not (bench.are_failures_dear and bench.journal.is_durable)
            )
            or self.rollbacks >= _ROLLBACKS_BEFORE_CAUTION
            or self._needs_witness
        )
        if must_confirm and self.confirm(bench.patience.checkpoint) and is_review:
            self._tighten()
        return self.best is candidate

    def catch_up(self) -> bool:
        """Ends the replay. Returns whether the case on disk was further on, and is now the best."""
        earlier = self._earlier if self._is_behind else None
        self._is_behind = False
        if not earlier or earlier.digest == self.best.digest or earlier.rank > self.best.rank:
            return False
        self._accept(earlier)
        return True

    def doubt_the_original(self) -> None:
        """If no candidate has failed, the original's few failures in a row may have been luck."""
        odds = self._bench.odds
        if len(self._accepted) == 1 and not self._earlier and not odds.current.is_flaky:
            self._verdicts.pause()
            odds.original = odds.current = measured_anew(self._bench, self.best, odds.original)

    def _accept(self, case: Case) -> None:
        self._accepted.append(replace(case))  # a copy, without the cached tree
        self._set_best(case)

    def _tighten(self) -> None:
        """Holds candidates to the checks that the best case, which is confirmed, now passes."""
        self._verdicts.forget_failures()
        self._bench.guard.tighten(self.best.expanded, self.failure)
        self._reviewed_at = _bulk(self.best)
        self._facts = None
        self._bench.approved = None

    def confirm_as_the_result(self, limits: Limits) -> bool:
        """Like `confirm`, but from now on a steady failure must show that it is still steady."""
        self._needs_repeats = self._bench.repeats > 0
        return self.confirm(limits)

    def confirm(self, limits: Limits) -> bool:
        """Confirms and saves the best case, or else goes back to the last one that confirms."""
        needed = limits.running if Kind.HANG in self._bench.oracle.pinned else 0
        good = max(
            index
            for index, held in self._held.items()
            if held.seconds >= needed and held.is_repeated >= self._needs_repeats
        )
        last = len(self._accepted) - 1
        if good == last or self._holds(last, limits):
            return True
        if not self._needs_witness:  # then it is routine
            self._bench.progress.listener.warn(
                "a smaller case did not fail again, or too seldom; going back to one that did"
            )
        self._go_back(good, limits)
        return False

    def stands_alone(self) -> bool:
        """Whether the confirmed case fails outside a worker too, as far as the original does.

        A stray write may be cut down until it hits something only in a worker's memory. Then this
        goes back, and each later case needs the witness as well.
        """
        if self._needs_witness or len(self._accepted) == 1:
            return True
        self._verdicts.pause()
        if self._witness(self.best.formatted(), self.failure) is not False:
            return True
        if not self._witness(self._accepted[0].formatted(), self._held[0].failure):
            return True
        self._needs_witness = True
        self._bench.progress.listener.warn(
            "the smallest case fails only in kreduce's own process; "
            "going back to one that also fails as repro.c"
        )
        self._go_back(0, self._bench.patience.checkpoint)
        return False

    def _go_back(self, good: int, limits: Limits) -> None:
        """To the last case that holds. The best does not, and the one at `good` does."""
        bad = len(self._accepted) - 1
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if self._holds(middle, limits) else (good, middle)
        self._roll_back(good)

    def _holds(self, index: int, limits: Limits) -> bool:
        bench = self._bench
        case = self._accepted[index].formatted()
        bench.progress.begin("confirming")
        self._verdicts.pause()
        with bench.progress.timing("confirmation"):
            outcome = bench.test(case, limits, bench.odds.for_a_confirmation)
        self._last_checkpoint = bench.progress.seconds
        if outcome.verdict != Verdict.SAME_FAILURE or outcome.failure is None:
            if outcome.failure is None or outcome.failure.kind != Kind.HANG:
                bench.patience.saw_end_after(outcome.seconds)
            return False
        if outcome.is_by_chance:
            return False
        if self._needs_witness and self._witness(case, outcome.failure) is False:
            return False
        rate = self._accepted_rate(case, Rate(1, outcome.launches))
        self._last_checkpoint = bench.progress.seconds
        if rate is None:
            return False
        self._held = {i: held for i, held in self._held.items() if i < index}
        self._held[index] = _Confirmation(
            limits.running, outcome.failure, rate, self._needs_repeats
        )
        self._keep(case, outcome.failure, rate)
        return True

    def _accepted_rate(self, case: Case, rate: Rate) -> Rate | None:
        """How often a case that has just failed does so. None if the original does far more."""
        bench = self._bench
        odds = self._bench.odds
        if self._needs_repeats and not rate.is_flaky:
            rate += repeated(bench, case)
        if not (rate.is_flaky or odds.current.is_flaky):
            return rate
        if not odds.current.is_flaky and self._original_is_steady():
            return None
        rate = measured(bench, case, rate, odds.launches_to_measure)
        if rate.failures < MEASURED_FAILURES and rate.launches >= odds.launches_to_measure:
            return None
        odds.note(rate)
        return rate

    def _original_is_steady(self) -> bool:
        """Measures it again, since its few failures in a row may have been luck."""
        bench = self._bench
        original = self._accepted[0]
        rate = bench.odds.original = measured_anew(bench, original, repeated(bench, original))
        return not rate.is_flaky and rate.launches >= STEADY_FAILURES

    def _roll_back(self, index: int) -> None:
        self.rollbacks += 1
        self._verdicts.forget_failures()
        self._verdicts.refuse(self._accepted[index + 1])
        dropped = [case.digest for case in self._accepted[index + 1 :]]
        if self._earlier and self._earlier.digest in dropped:
            self._set_aside()
            self._earlier = None
        self._is_behind = self._earlier is not None
        del self._accepted[index + 1 :]
        self._held = {i: held for i, held in self._held.items() if i <= index}
        self._set_best(self._accepted[index])
        self._keep(self.best.formatted(), self._held[index].failure, self._held[index].rate)

    def _keep(self, case: Case, failure: Failure, rate: Rate) -> None:
        if (
            not self._earlier
            or case.rank < self._earlier.rank
            or case.digest == self._earlier.digest
        ):
            self._save(case, failure, rate)
            self._earlier = None
        self.failure = failure

    def _set_best(self, case: Case) -> None:
        self.best = case
        self._bench.progress.note_size(min(case.tokens, (self._earlier or case).tokens))


def _bulk(case: Case) -> int:
    """Roughly what a run on the reference costs."""
    launch = case.launch
    return max(case.tokens, 1) * (launch.work_items + launch.data_bytes // 1024 if launch else 1)
