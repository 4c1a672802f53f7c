"""Measures how long a worker has been in one phase of its job."""

import time
from collections.abc import Callable

import psutil

_WINDOW_SECONDS = 0.5
# A worker that gets less of a core than this is waiting for something, and not short of a core.
_LEAST_BUSY_SHARE = 0.04
_MOST_SLOWDOWN = 10  # so that a clock always reaches its limit


def cpu_seconds(pid: int) -> float:
    """Returns the CPU time of a process and of all that it has started."""
    try:
        process = psutil.Process(pid)
        return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(True)))
    except psutil.Error:  # One of them has ended meanwhile.
        return 0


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

    def __init__(self, cpu: Callable[[], float], now: Callable[[], float] = time.monotonic) -> None:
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
        cpu = self._cpu()
        if self._window:
            length = now - self._window[0]
            share = (cpu - self._window[1]) / length
            is_idle = share < _LEAST_BUSY_SHARE
            self._idle = self._idle + length if is_idle else 0
            self._share = 1 if is_idle else min(max(share, 1 / _MOST_SLOWDOWN), 1)
            self._counted += self._share * (now - self._since)
            self._since = now
        self._window = now, cpu
