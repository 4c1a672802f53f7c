"""Measures how long a worker has been in one phase of its job."""

import time
from collections.abc import Callable

_WINDOW_SECONDS = 0.5
# A worker that gets less of a core than this is waiting for something, and not short of a core.
_LEAST_BUSY_SHARE = 0.04
_MOST_SLOWDOWN = 10  # so that a clock always reaches its limit
_FIRST_INTERVAL_SECONDS = 0.05  # at most so much counts of the time before a first measurement


class Clock:
    """Gives the time since it was made. None of it is known to be a compiler's work."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._since = now()

    @property
    def idle_seconds(self) -> float:
        """For how long no compiler has been seen to work."""
        return self.seconds

    @property
    def seconds(self) -> float:
        return self._now() - self._since

    def update(self) -> None:
        """Is called several times a second."""


class WorkClock(Clock):
    """Leaves out the time in which a busy worker has waited for a core.

    So a loaded machine does not make a compiler look slow. The time of a worker that is idle counts
    in full, since its driver may be stuck, or may compile in another process.
    """

    def __init__(
        self, cpu: Callable[[], float | None], now: Callable[[], float] = time.monotonic
    ) -> None:
        super().__init__(now)
        self._cpu = cpu
        self._window: tuple[float, float] | None = None  # the time and the CPU time at its start
        self._share = 1.0  # of the last window that has counted
        self._counted = 0.0  # up to `_since`
        self._idle = 0.0

    @property
    def idle_seconds(self) -> float:
        return self._idle

    @property
    def seconds(self) -> float:
        return self._counted + self._share * super().seconds

    def update(self) -> None:
        now = self._now()
        if self._window and now - self._window[0] < _WINDOW_SECONDS:
            return
        if (cpu := self._cpu()) is None:
            return
        if self._window:
            length = now - self._window[0]
            share = (cpu - self._window[1]) / length
            is_idle = share < _LEAST_BUSY_SHARE
            self._idle = self._idle + length if is_idle else 0
            self._share = 1 if is_idle else min(max(share, 1 / _MOST_SLOWDOWN), 1)
            self._counted += self._share * (now - self._since)
            self._since = now
        self._window = now, cpu


class LaunchClock(Clock):
    """Gives the time that a launch on a CPU would have taken with the machine to itself.

    Each busy thread should have a core, as far as there are cores. If they get half of that, half
    of the time counts. The time in which no thread is busy counts in full.
    """

    def __init__(
        self,
        cpu: Callable[[], float | None],
        busy_threads: Callable[[], int | None],
        cores: int,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(now)
        self._cpu = cpu
        self._busy_threads = busy_threads
        self._cores = cores
        self._began = self._since
        self._counted = 0.0  # up to `_since`
        self._last: tuple[float, int] | None = None  # the CPU time and the busy threads then

    @property
    def seconds(self) -> float:
        since = super().seconds
        return self._counted + (min(since, _FIRST_INTERVAL_SECONDS) if self._last else since)

    def update(self) -> None:
        now = self._now()
        if (cpu := self._cpu()) is None:
            return
        last_cpu, last_busy = self._last or (cpu, 0)
        if (busy := self._busy_threads()) is None:
            busy = int(cpu > last_cpu)
        if not self._last:
            got = min(now - self._since, _FIRST_INTERVAL_SECONDS)
        elif wanted := min(max(busy, last_busy), self._cores):
            got = max(cpu - last_cpu, 0) / wanted
        else:
            got = now - self._since
        self._counted = min(self._counted + got, now - self._began)
        self._since = now
        self._last = cpu, busy
