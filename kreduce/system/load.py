"""Measures what the machine has to offer, and what a process takes of it."""

import contextlib
import math
import os
import sys
import time
from functools import cache
from pathlib import Path

import psutil

CAN_COUNT_BUSY_THREADS = sys.platform == "linux"

# To find a process's children, psutil reads about every process of the machine.
_SECONDS_BETWEEN_SEARCHES = 0.5
# The files that hold a container's quota of CPU time and its period, in cgroups 2 and 1.
_QUOTAS = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


@cache
def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Returns the number of cores that this process may use, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for names in _QUOTAS:
        with contextlib.suppress(OSError, ValueError):  # With no quota, it is "max" or -1.
            text = " ".join((cgroup / name).read_text(encoding="ascii") for name in names)
            quota, period = map(int, text.split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


class ProcessTree:
    """A process and all that it has started. A new child may go unseen for half a second."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._members: list[psutil.Process] = []
        self._searched_at = -math.inf

    def _current(self) -> list[psutil.Process]:
        is_old = time.monotonic() - self._searched_at > _SECONDS_BETWEEN_SEARCHES
        if is_old or not all(each.is_running() for each in self._members[1:]):
            root = psutil.Process(self._pid)
            self._members = [root, *root.children(recursive=True)]
            self._searched_at = time.monotonic()
        return self._members

    def resident_bytes(self) -> int:
        try:
            return sum(each.memory_info().rss for each in self._current())
        except psutil.Error:  # One of them has ended meanwhile.
            return 0

    def cpu_seconds(self) -> float | None:
        """Returns None if one of the processes has just ended."""
        try:
            return sum(sum(each.cpu_times()[:4]) for each in self._current())
        except psutil.Error:
            return None

    def busy_threads(self) -> int | None:
        """Counts the threads that run or wait for a core. Returns None if that cannot be told."""
        if not CAN_COUNT_BUSY_THREADS:
            return None
        try:
            files = (
                task / "stat"
                for each in self._current()
                for task in Path(f"/proc/{each.pid}/task").iterdir()
            )
            return sum(file.read_bytes().rpartition(b") ")[2].startswith(b"R") for file in files)
        except (psutil.Error, OSError):
            return None
