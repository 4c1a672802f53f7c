"""Waits out a hang on a CPU device beside other work.

Only the long limit tells a hang from a slow kernel. Work that takes the hang for granted can go
on meanwhile, as long as nothing of it reaches the user before the wait has held.
"""

from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial

from kreduce.case.case import Case
from kreduce.execution.background import BackgroundRun
from kreduce.execution.budget import Budget
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Phase
from kreduce.execution.requests import Policy
from kreduce.execution.runs import Run
from kreduce.oracle.tester import Tester, Verdict, VerdictKind
from kreduce.progress import ProgressTracker
from kreduce.validity.checks import Fault

# These are multiples of the long limit. A wait that shares the cores takes longer.
_LEAST_BUDGET = 6  # With less of the budget left, a wait runs alone.
_MOST_SHARED_TIME = 3  # After this long the search stops for the wait, so that its gains are saved.


class NotHungError(Exception):
    """Under the long limit, the original has not simply hung as it did under the short one."""


def is_a_plain_hang(failure: Failure | None) -> bool:
    """Whether it is a launch that only kreduce's own limit has ended."""
    is_in_a_launch = failure and (failure.kind, failure.phase) == (Kind.HANG, Phase.RUNNING)
    return bool(failure and is_in_a_launch and not failure.is_by_a_watchdog)


def has_hung_at_once(tester: Tester, run: Run) -> bool:
    """Whether the run's first launch was a plain hang that counts, and left the device well."""
    is_sought = run.failure is not None and tester.signature.accepts(run.failure)
    return is_sought and is_a_plain_hang(run.failure) and run.launches == 1 and not run.is_suspect


def can_wait_in_the_background(tester: Tester) -> bool:
    """Whether other work can neither harm a long wait nor make a slow kernel look hung."""
    has_time = tester.executor.seconds_left > _LEAST_BUDGET * tester.timeouts.long.running
    return has_time and tester.can_share_the_device and not tester.flakiness.current.is_flaky


def _begin(name: str, tester: Tester, run: Callable[[], Run], budget: Budget) -> BackgroundRun:
    """Begins a run in the background, whose countdown gives it this name."""

    def named() -> Run:
        with tester.executor.naming_launches(name):
            return run()

    return BackgroundRun(budget, named)


def confirmed_beside(
    steps: Iterable[object], tester: Tester, case: Case, policy: Policy, budget: Budget
) -> Verdict:
    """Tests a case, and takes these steps of other work until its run has ended."""
    if isinstance(approval := tester.validate(case), Fault):
        return Verdict(VerdictKind.INVALID)
    run = partial(tester.run, case, approval, policy)
    with closing(_begin("the result", tester, run, budget)) as wait:
        for _ in steps:
            if wait.has_ended:
                break
        return tester.judge(case, approval, wait.result())


class OriginalsWait:
    """The original's long wait, with all that is put off until it has held.

    Its methods raise NotHungError once it has not. Until it is begun, it counts as having held.
    """

    def __init__(self, progress: ProgressTracker, budget: Budget) -> None:
        self.failure: Failure | None = None  # that it has shown
        self._progress = progress
        self._budget = budget
        self._pending: tuple[BackgroundRun, Tester] | None = None
        self._put_off: list[Callable[[], None]] = []
        self._shared_until = 0.0

    def begin(self, tester: Tester, run: Callable[[], Run]) -> None:
        self._pending = _begin("the original", tester, run, self._budget), tester
        shared_seconds = _MOST_SHARED_TIME * tester.timeouts.long.running
        self._shared_until = self._progress.seconds + shared_seconds

    def after(self, action: Callable[[], None]) -> None:
        """Has the action taken as soon as the wait has held, which may be at once."""
        self._put_off.append(action)
        self.has_held()

    def has_held(self) -> bool:
        """Looks at the wait, and does not block."""
        if self._pending and not self._pending[0].has_ended:
            return False
        self.finish()
        return True

    def finish_if_due(self) -> None:
        if not self.has_held() and self._progress.seconds > self._shared_until:
            self.finish()

    def finish(self) -> None:
        if self._pending:
            wait, tester = self._pending
            if not wait.has_ended:
                self._progress.begin("waiting out the original's hang")
            if not has_hung_at_once(tester, run := wait.result()):
                raise NotHungError
            self.failure = run.failure
            self.close()
        while self._put_off:
            self._put_off.pop(0)()

    def close(self) -> None:
        if self._pending:
            self._pending[0].close()
            self._pending = None
