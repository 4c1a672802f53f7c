"""Shows progress on standard error: a live screen on a terminal, and plain lines in a log."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

from kreduce.cli.dashboard import Dashboard
from kreduce.cli.live_area import LiveArea
from kreduce.progress import Listener, ProgressTracker, Wait
from kreduce.report.rendering import printable

LOG_INTERVAL_SECONDS = 30  # so that a log shows life when nothing shrinks
_SIZE_INTERVAL_SECONDS = 5  # so that a kernel that shrinks quickly does not flood it


class Log(Listener):
    """Writes a line when the size changes or a long wait is noticed, and now and then otherwise."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._tokens = 0
        self._waits: list[Wait] = []
        self._logged_at = 0.0
        self._lock = threading.Lock()

    def warn(self, text: str) -> None:
        _warn(self._console, text)

    def update(self, progress: ProgressTracker) -> None:
        with self._lock:
            waits = progress.waits()
            if self._is_due(progress, waits):
                self._tokens = progress.tokens
                self._waits = waits
                self._logged_at = progress.seconds
                self._console.print(printable(progress.line))

    def _is_due(self, progress: ProgressTracker, waits: list[Wait]) -> bool:
        silence = progress.seconds - self._logged_at
        if any(wait not in self._waits for wait in waits):
            return True
        if progress.tokens != self._tokens:
            return not self._tokens or silence >= _SIZE_INTERVAL_SECONDS
        return silence > LOG_INTERVAL_SECONDS


class _Screen(Listener):
    """Does next to nothing in the search's thread, since another thread draws."""

    def __init__(self, console: Console, dashboard: Dashboard) -> None:
        self._console = console
        self._dashboard = dashboard

    def warn(self, text: str) -> None:
        _warn(self._console, text)

    def show_source(self, read: Callable[[], str]) -> None:
        self._dashboard.source = read()


def _warn(console: Console, text: str) -> None:
    console.print(f"kreduce: {printable(text)}")


def error_console() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def is_a_terminal(console: Console) -> bool:
    return console.is_interactive and console.file.isatty()


@contextmanager
def shown_progress() -> Iterator[ProgressTracker]:
    console = error_console()
    if not is_a_terminal(console) or console.legacy_windows:
        yield ProgressTracker(Log(console))
        return
    progress = ProgressTracker()
    dashboard = Dashboard(progress, console.encoding)
    progress.listener = _Screen(console, dashboard)
    with LiveArea(console, dashboard.lines).shown():
        yield progress


class _LogWithoutWarnings(Log):
    def warn(self, text: str) -> None:
        pass


@contextmanager
def logged_progress() -> Iterator[ProgressTracker]:
    """Is for when a program shares the terminal. Warnings about single launches are left out."""
    yield ProgressTracker(_LogWithoutWarnings(error_console()))
