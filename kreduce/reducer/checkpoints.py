"""Decides when the best case is confirmed and saved.

The search accepts a case after one quick run in a warm worker. A checkpoint runs it again in a
fresh one, which costs another failing run, so it is not made after every win.
"""

from collections.abc import Callable

from kreduce.case.case import Case

# A checkpoint of a hang costs 4 s. The journal keeps what was found in between.
_INTERVAL_SECONDS = 60
# There is one by count too, for a machine that never stays up that long.
_CASES_PER_CHECKPOINT = 10
# After this many backtracks, warm workers are not trusted, and each accepted case is confirmed.
_BACKTRACKS_BEFORE_CAUTION = 2
_SHRINKAGE_PER_REVIEW = 4


class CheckpointSchedule:
    """Says when a checkpoint is due. It does no I/O."""

    def __init__(self, original: Case, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._backtracks = 0
        self.note_checkpoint()
        self.note_review(original)

    def is_due_by_time(self) -> bool:
        return self._clock() - self._checkpoint_at > _INTERVAL_SECONDS

    def is_due_by_count(self, has_won: bool, accepted_cases: int) -> bool:
        is_cautious = self._backtracks >= _BACKTRACKS_BEFORE_CAUTION
        return is_cautious or (has_won and accepted_cases % _CASES_PER_CHECKPOINT == 0)

    def is_review_due(self, best: Case) -> bool:
        """Whether the case has shrunk so much that its checks and its rate need another look."""
        return _SHRINKAGE_PER_REVIEW * _cost(best) <= self._reviewed_cost

    def note_checkpoint(self) -> None:
        self._checkpoint_at = self._clock()

    def note_review(self, best: Case) -> None:
        self._reviewed_cost = _cost(best)

    def note_backtrack(self) -> None:
        self._backtracks += 1


def _cost(case: Case) -> int:
    """Estimates what a run on the reference costs."""
    launch = case.launch
    return max(case.tokens, 1) * (launch.work_items + launch.data_bytes // 1024 if launch else 1)
