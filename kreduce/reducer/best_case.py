"""Keeps the best case: confirms it, saves it, and goes back if it does not hold."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from kreduce.case.case import Case
from kreduce.execution.budget import Budget
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.process import Limits
from kreduce.execution.requests import Policy
from kreduce.oracle.flakiness import Rate
from kreduce.oracle.long_waits import (
    NotHungError,
    OriginalsWait,
    can_wait_in_the_background,
    confirmed_beside,
    is_a_plain_hang,
)
from kreduce.oracle.measuring import accepted_rate, measured_anew, repeated
from kreduce.oracle.tester import Tester, Verdict
from kreduce.progress import ProgressTracker
from kreduce.reducer.cache import VerdictCache
from kreduce.reducer.checkpoints import CheckpointSchedule
from kreduce.reducer.history import Confirmation, History
from kreduce.reducer.prefetch import Prefetcher
from kreduce.reducer.store import SavedCase, Store
from kreduce.storage.journal import Journal

# Yields after each step of work on a likely result, which can be done during its long wait.
Preparation = Callable[[Tester, Case, Failure], Iterable[object]]

# Formatting this many tokens takes about 30 ms, which is little beside a failing run.
_MOST_FORMATTED_TOKENS = 2000


def _readable_source(case: Case) -> str:
    """Returns the text for a display. It is formatted if that is quick."""
    return (case.formatted() if case.tokens <= _MOST_FORMATTED_TOKENS else case).source.text


class EndCheck(NamedTuple):
    """A check that is too costly for each candidate, and so is made only on the result."""

    holds: Callable[[Tester, Case, Failure], bool | None]  # None if that cannot be tried
    warning: str  # for when the result does not hold to it
    is_another_bug: bool = False  # such a result is worth keeping among the other failures


@dataclass
class BestCase:
    """The smallest case that has failed, with the tester by which its successors are judged.

    At first it is the original, which has been seen to fail under the long limit. If that wait
    is still running, nothing is saved until it has held.
    """

    tester: Tester  # only this class replaces it
    case: Case
    failure: Failure  # of the last case that was confirmed
    _store: Store
    _cache: VerdictCache
    _prefetcher: Prefetcher
    _journal: Journal
    _progress: ProgressTracker
    _budget: Budget
    _end_checks: Sequence[EndCheck]
    _needs_repeats: bool = False
    _last_review: int = 0  # the index of the case on which the validator was last tightened
    _required: list[EndCheck] = field(default_factory=list)  # of every case that is confirmed

    def __post_init__(self) -> None:
        self._first_tester = tester = self.tester
        self._schedule = CheckpointSchedule(self.case, self._progress.clock)
        first = Confirmation(self.failure, tester.flakiness.original, tester.timeouts.long.running)
        self._history = History(self.case, first)
        self._is_replaying = self._store.earlier is not None
        self._originals_wait = OriginalsWait(self._progress, self._budget)
        self._prepare: Preparation = lambda tester, case, failure: ()
        self._early_answers: dict[tuple[str, EndCheck], bool | None] = {}  # by the case's digest

    def work_during_waits(self, originals_wait: OriginalsWait, prepare: Preparation) -> None:
        """Lets the search go on during the original's wait, and `prepare` during the result's."""
        self._originals_wait = originals_wait
        self._prepare = prepare
        originals_wait.after(self._restate_the_original)

    def _restate_the_original(self) -> None:
        if failure := self._originals_wait.failure:
            self._history.restate_the_original(failure)
            if self._history.last_confirmed() == 0:
                self._save(self._history.cases[0], self._history.confirmation(0))

    def pin(self, failure: Failure) -> None:
        """Under an oracle of several kinds, the first failure of each kind sets its signature."""
        self.tester = self.tester.pinning(failure)

    def accept(self, case: Case) -> None:
        """Takes a smaller case that has failed once."""
        self._history.accept(case)
        self._become(case)

    def _become(self, case: Case) -> None:
        self.case = case
        # A replay has not lost what an earlier command has saved.
        smallest = min(case, self._store.earlier or case, key=lambda each: each.tokens)
        self._progress.note_size(smallest.tokens)
        self._progress.listener.show_source(partial(_readable_source, smallest))

    def checkpoint_if_due(self, candidate: Case, was_known: bool) -> None:
        """Is called after each candidate. `was_known` says that its verdict took no run."""
        tester = self.tester
        schedule = self._schedule
        self._originals_wait.finish_if_due()
        # Where a failure is costly, the journal alone keeps the progress between other checkpoints.
        is_worth_it = not (was_known or (tester.are_failures_costly and self._journal.is_durable))
        is_time = self._journal.choice(
            f"checkpoint {candidate.digest}", is_worth_it and schedule.is_due_by_time()
        )
        can_review = tester.validator.can_tighten or tester.flakiness.current.is_flaky
        is_review = can_review and schedule.is_review_due(self.case)
        # On a device that cannot take the machine down, the checkpoints by time are sure to come.
        counts = self.case is candidate and not (
            tester.can_run_in_parallel and self._journal.is_durable
        )
        is_counted = schedule.is_due_by_count(counts, len(self._history.cases))
        is_due = is_time or is_review or is_counted or self._required
        if is_due and self.confirm() and is_review:
            self.review()

    def review(self) -> None:
        """Holds candidates to the checks that the best case, which is confirmed, now passes."""
        self._prefetcher.drain()
        self._cache.forget_failures()
        tighter = self.tester.tightened(self.case, self.failure)
        # Another reference may expect another output, and the device may give just that.
        has_changed = tighter.validator.expected_from != self.tester.validator.expected_from
        is_in_doubt = has_changed and self.failure.kind == Kind.WRONG
        retries = tighter.flakiness.for_a_confirmation
        if not is_in_doubt or tighter.test(self.case, None, retries).is_same_failure:
            self.tester = tighter
            self._last_review = self._history.last
        self._schedule.note_review(self.case)

    @property
    def confirmed_seconds(self) -> float:
        """The limit with which the saved case was confirmed; 0 if an earlier command did that."""
        history = self._history
        return 0 if self._store.earlier else history.confirmation(history.last_confirmed()).seconds

    @property
    def can_be_saved(self) -> bool:
        """Whether the original's long wait has held."""
        with suppress(NotHungError):
            return self._originals_wait.has_held()
        return False

    @property
    def others(self) -> dict[str, Case]:
        """Valid cases that were seen, once, to fail in other ways."""
        return self._cache.others

    def end_replay(self) -> bool:
        """Jumps to the saved case, if that is ahead of the replay. Returns whether it was."""
        earlier = self._store.earlier if self._is_replaying else None
        self._is_replaying = False
        if not earlier or earlier.digest == self.case.digest or earlier.rank > self.case.rank:
            return False
        self.accept(earlier)
        return True

    def doubt_the_original(self) -> None:
        """Measures the original again if no candidate has failed: it may be flaky after all."""
        flakiness = self.tester.flakiness
        if not (self._history.last or self._store.earlier or flakiness.current.is_flaky):
            self._prefetcher.drain()
            rate = measured_anew(self.tester, self._progress, self.case, flakiness.original)
            self.tester = self.tester.failing_at(rate)

    def confirm(self, limits: Limits | None = None) -> bool:
        """Confirms and saves the best case, or else backtracks to the last one that confirms.

        The limits are those of a checkpoint, unless others are given.
        """
        limits = limits or self.tester.timeouts.checkpoint
        seconds = limits.running if Kind.HANG in self.tester.signature.pinned else 0
        good = self._history.last_confirmed(seconds, self._needs_repeats)
        if good == self._history.last or self._confirm_and_save(self._history.last, limits):
            return True
        if not self._required:  # with one, backtracking is routine
            self._progress.warn(
                "a smaller case did not fail again, or too seldom; going back to one that did"
            )
        self._backtrack(good, limits)
        return False

    def confirm_as_the_result(self, limits: Limits) -> bool:
        """Is like `confirm`, but from now on a steady failure must show that it is still steady."""
        self._needs_repeats = self.tester.repeats > 0
        return self.confirm(limits)

    def confirm_untested(self, case: Case, limits: Limits) -> bool:
        """Runs a candidate once, so that a search that was cut short at it keeps its gain."""
        if case.rank >= self.case.rank:
            return False
        before = self._history.last
        self._history.accept(case)
        try:
            if self._confirm_and_save(before + 1, limits):
                self._become(case)
            return self.case is case
        finally:
            if self.case is not case:
                self._history.cut_after(before)

    def pass_end_checks(self) -> bool:
        """Returns whether the confirmed case holds to each end check that the original holds to.

        If it does not, this backtracks, and each later case needs that check as well. A stray
        write, for one, may be cut down until it hits something only in a worker's memory.
        """
        history = self._history
        self._prefetcher.drain()
        for check in self._end_checks if history.last else ():
            if check in self._required:
                continue
            case = self.case.formatted()
            answer = self._early_answers.pop((case.digest, check), None)
            if answer is None:
                answer = check.holds(self.tester, case, self.failure)
            if answer is not False:
                continue
            original = history.cases[0].formatted()
            if not check.holds(self._first_tester, original, history.confirmation(0).failure):
                continue
            if check.is_another_bug:
                self._cache.others[self.failure.generalized.family] = self.case
            self._required.append(check)
            self._needs_repeats = False  # until there is a result again
            self._progress.warn(check.warning)
            # If the command is stopped while going back, the refused case must not be its result.
            history.confirm(0, history.confirmation(0))
            self._save(original, history.confirmation(0))
            self._backtrack(0, self.tester.timeouts.checkpoint)
            return False
        return True

    def _confirm_and_save(self, index: int, limits: Limits) -> bool:
        """Tests an accepted case again in a fresh worker, and saves it if it still fails."""
        case = self._history.cases[index].formatted()
        self._progress.begin("confirming")
        self._prefetcher.drain()
        with self._budget.timing("confirmation"):
            verdict = self._test_again(case, limits, is_the_best=index == self._history.last)
        self._schedule.note_checkpoint()
        failure = verdict.failure
        if not (failure and verdict.is_same_failure):
            if not (failure and failure.kind == Kind.HANG):
                self.tester = self.tester.waiting_at_least(verdict.seconds)
            return False
        self.pin(failure)
        tester = self.tester
        if verdict.is_by_chance:
            return False
        if any(each.holds(tester, case, failure) is False for each in self._required):
            return False
        so_far = Rate(1, verdict.launches)
        if self._needs_repeats and not so_far.is_flaky:
            so_far += repeated(tester, self._progress, case)
        original = self._history.cases[0]
        self.tester, rate = accepted_rate(tester, self._progress, case, so_far, original)
        self._schedule.note_checkpoint()
        if rate:
            confirmation = Confirmation(failure, rate, limits.running, self._needs_repeats)
            self._history.confirm(index, confirmation)
            self._save(case, confirmation)
        return bool(rate)

    def _test_again(self, case: Case, limits: Limits, is_the_best: bool) -> Verdict:
        tester = self.tester
        retries = tester.flakiness.for_a_confirmation
        is_long = limits.running >= tester.timeouts.long.running
        only_hangs = tester.signature.kinds == frozenset({Kind.HANG})
        only_hangs &= is_a_plain_hang(self.failure)
        if not (is_the_best and is_long and only_hangs and can_wait_in_the_background(tester)):
            with tester.executor.naming_launches("the result" if is_long else "the best case"):
                return tester.test(case, limits, retries)
        steps = self._steps_for_a_result(case)
        verdict = confirmed_beside(steps, tester, case, Policy(limits, retries), self._budget)
        if not verdict.is_same_failure or verdict.launches > 1:  # They took it to be steady.
            self._early_answers.clear()
        return verdict

    def _steps_for_a_result(self, case: Case) -> Iterator[object]:
        """Does ahead what follows if the case holds. Nothing of it is saved."""
        for check in (each for each in self._end_checks if each not in self._required):
            answer = check.holds(self.tester, case, self.failure)
            self._early_answers[case.digest, check] = answer
            if answer is False:
                return
            yield check
        yield from self._prepare(self.tester, case, self.failure)
        self._progress.begin("confirming")

    def _backtrack(self, good: int, limits: Limits) -> None:
        """Goes back to the last case that holds. The best does not, and the one at `good` does."""
        if good < self._last_review:  # the earlier cases may have faults that are refused by now
            self.tester = self.tester.with_validator(self._first_tester.validator)
            self._last_review = 0
        index = self._history.bisect(good, lambda middle: self._confirm_and_save(middle, limits))
        dropped = self._history.cut_after(index)
        self._schedule.note_backtrack()
        self._cache.forget_failures()
        self._cache.refuse(dropped[0])
        earlier = self._store.earlier
        if earlier and any(case.digest == earlier.digest for case in dropped):
            self._store.set_aside()
        self._is_replaying = self._store.earlier is not None
        self._become(self._history.cases[index])
        self._save(self.case.formatted(), self._history.confirmation(index))

    def _save(self, case: Case, confirmation: Confirmation) -> None:
        self.failure = confirmation.failure
        saved = SavedCase.of(self.tester, case, confirmation.failure, confirmation.rate)
        self._originals_wait.after(partial(self._store.save, saved))
