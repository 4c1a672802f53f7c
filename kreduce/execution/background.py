"""Makes runs in threads of their own, beside each other or beside the command's other work."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from kreduce.execution.budget import HEARTBEAT_SECONDS, Budget
from kreduce.execution.runs import Run

Task = Callable[[], object]


def side_by_side(tasks: Sequence[Task], jobs: int, budget: Budget) -> None:
    """Runs the tasks in so many threads, and begins them in order. An error ends them all."""
    if jobs == 1:
        for task in tasks:
            task()
        return
    unwanted = threading.Event()

    def run(task: Task) -> None:
        with budget.abandoning_on(unwanted):
            task()

    threads = ThreadPoolExecutor(jobs)
    try:
        pending = {threads.submit(run, task) for task in tasks}
        while pending:
            budget.heartbeat()
            done, pending = wait(pending, HEARTBEAT_SECONDS, FIRST_EXCEPTION)
            for future in done:
                future.result()
    finally:
        unwanted.set()
        threads.shutdown(cancel_futures=True)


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
        while not wait([self._future], HEARTBEAT_SECONDS).done:
            self._budget.heartbeat()
        return self._future.result()

    def close(self) -> None:
        """Abandons the run, unless it has ended."""
        self._unwanted.set()
        self._thread.shutdown()
