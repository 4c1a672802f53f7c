"""Enforces --budget and --max-failures."""

import math
import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from kreduce.errors import AbandonedError, OutOfTimeError
from kreduce.progress import ProgressTracker

TimedStep = Literal["validation", "test", "confirmation"]

HEARTBEAT_SECONDS = 0.1  # a thread that waits for another asks the budget this often
# A case gets cheaper as it shrinks, so only the last few steps of each kind predict the next.
_TIMED_STEPS = 8


class _ThreadsTerms(threading.local):
    """What the calling thread's runs are subject to."""

    unwanted: threading.Event | None = None
    is_timed = True


class Budget:
    """The time and the failing runs that a command may spend. None stands for no limit."""

    def __init__(
        self,
        progress: ProgressTracker,
        seconds: float | None = None,
        max_failures: int | None = None,
    ) -> None:
        self._progress = progress
        self.seconds = math.inf if seconds is None else seconds
        self.max_failures = max_failures
        self._earlier_failures = 0
        self._excused_failures = 0
        self._thread = _ThreadsTerms()
        self._reserve = 0.0
        self._durations: dict[TimedStep, deque[float]] = defaultdict(
            lambda: deque([0], _TIMED_STEPS)
        )

    @property
    def remaining(self) -> float:
        return self.seconds - self._progress.seconds

    def heartbeat(self) -> None:
        """Updates the display, and raises OutOfTimeError if the time is up.

        All that waits calls this several times a second, so that a run can be abandoned.
        """
        self.raise_if_abandoned()
        if not self._thread.is_timed:
            return
        self._progress.show()
        kept_back = self._reserve + self.test_seconds if self._reserve else 0
        if self.remaining <= kept_back:
            raise OutOfTimeError("the budget")

    def raise_if_abandoned(self) -> None:
        if (unwanted := self._thread.unwanted) and unwanted.is_set():
            raise AbandonedError

    @contextmanager
    def abandoning_on(self, unwanted: threading.Event | None) -> Iterator[None]:
        """Once the event is set, the calling thread's runs in the block raise AbandonedError.

        Such a run is not journalled, and counts only if it has ended. None lifts an outer event,
        unless that is all that can end this thread's runs.
        """
        outer = self._thread.unwanted
        self._thread.unwanted = unwanted or (None if self._thread.is_timed else outer)
        try:
            yield
        finally:
            self._thread.unwanted = outer

    def exempt_this_thread(self) -> None:
        """Lets the calling thread run past the time. The thread that waits for it must end it."""
        self._thread.is_timed = False

    def raise_if_no_failure_left(self) -> None:
        """Raises OutOfTimeError unless one more failing run is allowed."""
        spent = self._earlier_failures + self._progress.failing_runs + bool(self._reserve)
        if self.max_failures and spent - self._excused_failures >= self.max_failures:
            raise OutOfTimeError("--max-failures")

    def excuse_a_failure(self) -> None:
        """Takes a failing run that has done no harm off the count toward --max-failures."""
        self._excused_failures += 1

    def add_earlier_failures(self, count: int) -> None:
        """Counts the failing runs of commands that a freeze or a kill has cut short."""
        self._earlier_failures += count

    @contextmanager
    def reserving(self, seconds: float) -> Iterator[None]:
        """Keeps back these seconds, one test and one failing run, for confirming the result."""
        self._reserve = seconds
        try:
            yield
        finally:
            self._reserve = 0

    @contextmanager
    def limited_to(self, seconds: float, counts_failures: bool = True) -> Iterator[None]:
        """Within the block, exactly so many more seconds may be spent."""
        usual = self.seconds, self.max_failures
        self.seconds = self._progress.seconds + seconds
        if not counts_failures:
            self.max_failures = None
        try:
            yield
        finally:
            self.seconds, self.max_failures = usual

    @contextmanager
    def timing(self, step: TimedStep) -> Iterator[None]:
        """Notes how long the block takes, for `test_seconds`."""
        start = self._progress.seconds
        yield
        self._durations[step].append(self._progress.seconds - start)

    @property
    def test_seconds(self) -> float:
        """About how long it takes to test the best case from scratch, going by the last steps."""
        durations = self._durations
        return max(
            max(durations["validation"]) + max(durations["test"]), durations["confirmation"][-1]
        )
