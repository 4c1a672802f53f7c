"""Keeps the running totals of a command, and shows them to a listener."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

_BAR_WIDTH = 20


def bar(share: float) -> str:
    """Draws how much of some work is done."""
    return f"[{'#' * int(share * _BAR_WIDTH):.<{_BAR_WIDTH}}] {int(100 * share)}%"


class Listener:
    """Hears how a command is getting on. This one ignores it all; a display overrides it."""

    def warn(self, text: str) -> None:
        """Tells the user something that they should know."""

    def update(self, progress: "ProgressTracker") -> None:
        """Is called at each change, and several times a second during a run."""

    def saved(self) -> None:
        """Is called when the output folder has a new case. The folder waits for the call."""


@dataclass
class ProgressTracker:
    """What a command is doing, and how much it has done so far."""

    listener: Listener = field(default_factory=Listener)
    clock: Callable[[], float] = time.monotonic
    activity: str = "starting"
    subject: str = ""  # of the activity, where a command has many
    tokens_before: int = 0
    tokens: int = 0
    tested: int = 0  # candidates, without those answered from the cache
    device_runs: int = 0
    failing_runs: int = 0
    driver_seconds: float = 0  # that those runs spent building, launching and reading
    # For each pass, the candidates that were tested, and those that became the best case.
    tries: Counter[str] = field(default_factory=Counter)
    wins: Counter[str] = field(default_factory=Counter)
    sizes: list[tuple[float, int]] = field(default_factory=list)  # seconds and tokens

    def __post_init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        """Counts time and runs from zero, as for the next input of a batch."""
        self._started = self.clock()
        self.device_runs = self.failing_runs = 0

    @property
    def seconds(self) -> float:
        return self.clock() - self._started

    @property
    def costs(self) -> dict[str, float]:
        """The totals that result.json gives for the search."""
        return {
            "seconds": self.seconds,
            "cpu_seconds": time.process_time(),
            "driver_seconds": self.driver_seconds,
            "device_runs": self.device_runs,
            "failing_runs": self.failing_runs,
        }

    @property
    def line(self) -> str:
        minutes, seconds = divmod(int(self.seconds), 60)
        size = f"{self.tokens:,}/{self.tokens_before:,} tokens | " if self.tokens else ""
        runs = f"{self.device_runs:,} runs, {self.failing_runs:,} failing"
        return f"{minutes}:{seconds:02} | {size}{self.subject or runs} | {self.activity}"

    def begin(self, activity: str) -> None:
        self.activity = activity
        self.show()

    def show(self) -> None:
        self.listener.update(self)

    def warn(self, text: str) -> None:
        self.listener.warn(text)

    def note_size(self, tokens: int) -> None:
        self.tokens = tokens
        self.sizes.append((round(self.seconds, 1), tokens))
