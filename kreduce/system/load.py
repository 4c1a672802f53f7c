"""Measures what a process takes of the machine."""

import math
import sys
import time
from pathlib import Path

import psutil

CAN_COUNT_BUSY_THREADS = sys.platform == "linux"

# To find a process's children, psutil reads about every process of the machine.
_SECONDS_BETWEEN_SEARCHES = 0.5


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
