"""Makes a run in a thread of its own, while the command goes on with other work."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from kreduce.execution.budget import Budget
from kreduce.execution.runs import Run

_HEARTBEAT_SECONDS = 0.1


class BackgroundRun:
    """A run that has begun. The budget does not end it, but ends the thread that waits for it."""

    def __init__(self, budget: Budget, run: Callable[[], Run]) -> None:
        self._budget = budget
        self._unwanted = threading.Event()
        self._thread = ThreadPoolExecutor(1, initializer=budget.exempt_this_thread)
        self._future = self._thread.submit(self._make, run)

    def _make(self, run: Callable[[], Run]) -> Run:
        with self._budget.abandoning_on(self._unwanted):
            return run()

    @property
    def has_ended(self) -> bool:
        return self._future.done()

    def result(self) -> Run:
        """Waits for the run's end."""
        while not wait([self._future], _HEARTBEAT_SECONDS).done:
            self._budget.heartbeat()
        return self._future.result()

    def close(self) -> None:
        """Abandons the run, unless it has ended."""
        self._unwanted.set()
        self._thread.shutdown()
