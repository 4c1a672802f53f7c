"""Keeps the running totals of a command, and shows them to a listener."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

_BAR_WIDTH = 20
# Most launches end at once, so a wait is worth a mention only after it has lasted this long.
_NOTABLE_WAIT_SECONDS = 5


def bar(share: float) -> str:
    """Draws how much of some work is done."""
    return f"[{'#' * int(share * _BAR_WIDTH):.<{_BAR_WIDTH}}] {int(100 * share)}%"


def minutes_and_seconds(seconds: float) -> str:
    """Writes a time as 4:05, or as 1:04:05 from an hour on."""
    minutes, rest = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


@dataclass(frozen=True, eq=False)
class Wait:
    """A wait that is in progress, and how long it should take."""

    reason: str  # such as "waiting for the device to come back"
    began: float  # in the tracker's seconds
    seconds: float

    def countdown(self, now: float) -> str:
        """A launch's limit leaves out its build and its waits for a core, so this can run out."""
        left = math.ceil(self.began + self.seconds - now)
        if left > 0:
            return f"about {left:,} s left"
        return f"{1 - left:,} s longer, as the CPU is busy"


class Listener:
    """Hears how a command is getting on. This one ignores it all; a display overrides it."""

    def warn(self, text: str) -> None:
        """Tells the user something that they should know."""

    def update(self, progress: "ProgressTracker") -> None:
        """Is called at each change, and several times a second during a run."""

    def show_source(self, read: Callable[[], str]) -> None:
        """Is called with the original, and with each new best case. Reading it takes some time."""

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
    _waits: list[Wait] = field(default_factory=list)
    _pass_activity: str = ""  # the last activity that was a pass's name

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
        """Says all in one line. A long wait comes before the work that goes on beside it."""
        now = self.seconds
        waits = (f"{wait.reason}, {wait.countdown(now)}" for wait in self.waits())
        parts = minutes_and_seconds(now), self._size, self.subject or self.runs, *waits, self.doing
        return " | ".join(filter(None, parts))

    @property
    def _size(self) -> str:
        if self.tokens == self.tokens_before:
            return f"the source has {self.tokens:,} tokens" if self.tokens else ""
        return f"from {self.tokens_before:,} to {self.tokens:,} tokens" if self.tokens else ""

    @property
    def runs(self) -> str:
        count = self.device_runs
        return f"{count:,} run{'s' * (count != 1)}, {self.failing_runs:,} failing"

    @property
    def doing(self) -> str:
        """The activity, in words that tell a pass's name from other work."""
        activity = self.activity
        return f"trying: {activity}" if activity == self._pass_activity else activity

    def waits(self, least_seconds: float = _NOTABLE_WAIT_SECONDS) -> list[Wait]:
        """Lists the waits in progress that have lasted so long, the oldest first."""
        latest = self.seconds - least_seconds
        return [wait for wait in self._waits.copy() if wait.began <= latest]

    @contextmanager
    def waiting(self, reason: str, seconds: float) -> Iterator[None]:
        """Has a countdown shown during the block. Several threads may each have one."""
        wait = Wait(reason, self.seconds, seconds)
        self._waits.append(wait)
        try:
            yield
        finally:
            self._waits.remove(wait)

    def note_pass(self, name: str) -> None:
        """Makes this pass the activity."""
        self.activity = self._pass_activity = name.replace("-", " ")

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
