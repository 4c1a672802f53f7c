"""The running totals of a command, its time budget, and who is told about them."""

import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from kreduce.case.case import Case
from kreduce.errors import OutOfTimeError
from kreduce.execution.failures import Failure

# A case gets cheaper as it shrinks, so only the last few steps of each kind predict the next.
_TIMED_STEPS = 8


class Listener:
    """Ignores everything; a display overrides what it shows."""

    def warn(self, text: str) -> None:
        """Something that the user should know."""

    def update(self, progress: "ProgressTracker") -> None:
        """Called at each change, and several times a second during a run."""

    def is_enough(self, case: Case, failure: Failure) -> bool:
        """Whether the search should end with this case."""
        return False

    def saved(self) -> None:
        """The output folder holds another case, and stays as it is during this call."""


@dataclass
class ProgressTracker:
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
    reserve: float = 0  # seconds of the budget that are kept for the result; see `kept_seconds`
    # For each pass, the candidates that were tested, and those that became the best case.
    tries: Counter[str] = field(default_factory=Counter)
    wins: Counter[str] = field(default_factory=Counter)
    sizes: list[tuple[float, int]] = field(default_factory=list)  # seconds and tokens
    resets: list[float] = field(default_factory=list)  # when; they count across a batch's cases
    is_over: bool = False  # runs that were begun ahead are then abandoned

    def __post_init__(self) -> None:
        self._started = self.clock()
        self._durations: dict[str, deque[float]] = defaultdict(lambda: deque([0], _TIMED_STEPS))

    def start_anew(self, budget: float | None) -> None:
        self._started = self.clock()
        self.budget = budget
        self.device_runs = self.failing_runs = 0
        self.is_over = False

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

    @property
    def line(self) -> str:
        minutes, seconds = divmod(int(self.seconds), 60)
        size = f"{self.tokens:,}/{self.tokens_before:,} tokens | " if self.tokens else ""
        runs = f"{self.device_runs:,} runs, {self.failing_runs:,} failing"
        return f"{minutes}:{seconds:02} | {size}{runs} | {self.activity}"

    def note_size(self, tokens: int) -> None:
        self.tokens = tokens
        self.sizes.append((round(self.seconds, 1), tokens))

    def afford_a_failure(self) -> None:
        """One failing run is kept, like the seconds, for confirming the result."""
        spent = self.failures_before + self.failing_runs + bool(self.reserve)
        if self.max_failures and spent >= self.max_failures:
            raise OutOfTimeError

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        """Notes how long a step of testing a case takes."""
        start = self.seconds
        yield
        self._durations[step].append(self.seconds - start)

    @property
    def test_seconds(self) -> float:
        """About how long it takes to test the best case from scratch, going by the last steps."""
        look, test = (max(self._durations[step]) for step in ("look", "test"))
        return max(look + test, self._durations["confirmation"][-1])

    @property
    def kept_seconds(self) -> float:
        """The end of the budget that the search leaves for confirming its best case."""
        return self.reserve and self.reserve + self.test_seconds

    @contextmanager
    def overtime(self, seconds: float = math.inf) -> Iterator[None]:
        """Extends the budget for a step without which the result would be incomplete."""
        budget = self.budget
        self.budget = None if budget is None else max(budget, self.seconds + seconds)
        try:
            yield
        finally:
            self.budget = budget

    def begin(self, activity: str) -> None:
        self.activity = activity
        self.heartbeat()

    def heartbeat(self) -> None:
        self.listener.update(self)
        if self.remaining <= self.kept_seconds or self.is_over:
            raise OutOfTimeError
