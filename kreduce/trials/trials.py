"""Keeps the best case: caches verdicts, confirms checkpoints, and rolls back what does not hold."""

from collections.abc import Callable
from dataclasses import replace

from kreduce.case.case import Case
from kreduce.device.process import Limits
from kreduce.oracle.failures import Failure, Kind
from kreduce.trials.bench import Bench, Verdict

# At most this much work is lost to a kill. A checkpoint of a hang costs 4 s.
_CHECKPOINT_INTERVAL_SECONDS = 40
# After this many rollbacks, warm workers are not trusted: each accepted case is confirmed.
_ROLLBACKS_BEFORE_CAUTION = 2


class Trials:
    def __init__(
        self, bench: Bench, original: Case, failure: Failure, save: Callable[[Case, Failure], None]
    ) -> None:
        """`original` has been confirmed with the long limit."""
        self._bench = bench
        self._save = save
        self.best = original
        self.saved, self.failure = original, failure
        self.rollbacks = 0
        self._accepted = [original]
        self._held_for = {0: bench.patience.long.running}  # index in _accepted: confirmed limit
        self._refused: set[str] = set()
        self._last_checkpoint = bench.progress.seconds

    @property
    def confirmed_seconds(self) -> float:
        """The limit with which the saved case was confirmed."""
        return self._held_for[max(self._held_for)]

    def attempt(self, candidate: Case, pass_name: str) -> bool:
        progress = self._bench.progress
        progress.begin(pass_name)
        if candidate.digest not in self._refused:
            progress.tested += 1
            if self._bench.test(candidate).verdict == Verdict.SAME_FAILURE:
                self._accepted.append(replace(candidate))  # a copy, without the cached tree
                self._set_best(candidate)
            else:
                self._refused.add(candidate.digest)
        is_due = progress.seconds - self._last_checkpoint > _CHECKPOINT_INTERVAL_SECONDS
        if is_due or self.rollbacks >= _ROLLBACKS_BEFORE_CAUTION:
            self.confirm(self._bench.patience.checkpoint)
        return self.best is candidate

    def confirm(self, limits: Limits) -> bool:
        """Confirms and saves the best case, or else goes back to the last one that confirms."""
        needed = limits.running if Kind.HANG in self._bench.oracle.pinned else 0
        good = max(index for index, seconds in self._held_for.items() if seconds >= needed)
        bad = len(self._accepted) - 1
        if good == bad or self._holds(bad, limits):
            return True
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if self._holds(middle, limits) else (good, middle)
        self._roll_back(good)
        return False

    def _holds(self, index: int, limits: Limits) -> bool:
        bench, case = self._bench, self._accepted[index].formatted()
        bench.progress.begin("confirming")
        outcome = bench.test(case, confirm_with=limits)
        self._last_checkpoint = bench.progress.seconds
        if outcome.verdict != Verdict.SAME_FAILURE or outcome.failure is None:
            if outcome.failure is None or outcome.failure.kind != Kind.HANG:
                bench.patience.saw_end_after(outcome.seconds)
            return False
        self._held_for = {i: s for i, s in self._held_for.items() if i < index}
        self._held_for[index] = limits.running
        self._keep(case, outcome.failure)
        if index == len(self._accepted) - 1:
            bench.guard.tighten(case.expanded)
        return True

    def _roll_back(self, index: int) -> None:
        self.rollbacks += 1
        self._bench.progress.listener.warn(
            "a smaller case did not fail again in a fresh worker; going back to one that did"
        )
        self._refused.add(self._accepted[index + 1].digest)
        del self._accepted[index + 1 :]
        self._held_for = {i: s for i, s in self._held_for.items() if i <= index}
        self._set_best(self._accepted[index])
        self._keep(self.best.formatted(), self.failure)

    def _keep(self, case: Case, failure: Failure) -> None:
        self._save(case, failure)
        self.saved, self.failure = case, failure

    def _set_best(self, case: Case) -> None:
        self.best = case
        self._bench.progress.tokens = case.tokens
