"""The running totals of a command, its time budget, and who is told about them."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from kreduce.errors import OutOfTimeError


class Listener:
    """Ignores everything; a display overrides what it shows."""

    def warn(self, text: str) -> None:
        """Something that the user should know."""

    def update(self, progress: "Progress") -> None:
        """Called at each change, and several times a second during a run."""


@dataclass
class Progress:
    listener: Listener = field(default_factory=Listener)
    budget: float | None = None
    max_failures: int | None = None
    clock: Callable[[], float] = time.monotonic
    activity: str = "starting"
    tokens_before: int = 0
    tokens: int = 0
    tested: int = 0  # candidates, without those answered from the cache
    device_runs: int = 0
    failing_runs: int = 0
    driver_seconds: float = 0  # that those runs spent building, launching and reading
    failures_before: int = 0  # those of commands that a freeze or a kill cut short
    reserve: float = 0  # seconds of the budget that are kept for confirming the result
    # For each pass, the candidates that were tested, and those that became the best case.
    tries: Counter[str] = field(default_factory=Counter)
    wins: Counter[str] = field(default_factory=Counter)
    sizes: list[tuple[float, int]] = field(default_factory=list)  # seconds and tokens
    is_over: bool = False  # runs that were begun ahead are then abandoned

    def __post_init__(self) -> None:
        self._started = self.clock()

    @property
    def seconds(self) -> float:
        return self.clock() - self._started

    @property
    def remaining(self) -> float:
        return float("inf") if self.budget is None else self.budget - self.seconds

    @property
    def costs(self) -> dict[str, float]:
        runs = {"device_runs": self.device_runs, "failing_runs": self.failing_runs}
        times = {"cpu_seconds": time.process_time(), "driver_seconds": self.driver_seconds}
        return {"seconds": self.seconds, **times, **runs}

    def note_size(self, tokens: int) -> None:
        self.tokens = tokens
        self.sizes.append((round(self.seconds, 1), tokens))

    def afford_a_failure(self) -> None:
        """One failing run is kept, like the seconds, for confirming the result."""
        spent = self.failures_before + self.failing_runs + bool(self.reserve)
        if self.max_failures and spent >= self.max_failures:
            raise OutOfTimeError

    @contextmanager
    def overtime(self) -> Iterator[None]:
        """For a short step without which the result would be incomplete."""
        budget, self.budget = self.budget, None
        try:
            yield
        finally:
            self.budget = budget

    def begin(self, activity: str) -> None:
        self.activity = activity
        self.heartbeat()

    def heartbeat(self) -> None:
        self.listener.update(self)
        if self.remaining <= self.reserve or self.is_over:
            raise OutOfTimeError
