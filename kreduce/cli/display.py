"""Progress on standard error: one live line on a terminal, plain lines in a log."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from kreduce.progress import Listener, ProgressTracker

LOG_INTERVAL_SECONDS = 30  # so that a log shows life when nothing shrinks


class _Log(Listener):
    def __init__(self, console: Console) -> None:
        self._console = console
        self._tokens = 0
        self._logged_at = 0.0

    def warn(self, text: str) -> None:
        self._console.print(f"kreduce: {text}")

    def update(self, progress: ProgressTracker) -> None:
        is_due = progress.seconds - self._logged_at > LOG_INTERVAL_SECONDS
        if progress.tokens != self._tokens or is_due:
            self._tokens = progress.tokens
            self._logged_at = progress.seconds
            self._console.print(progress.line)


class _LiveLine(_Log):
    def __init__(self, live: Live) -> None:
        super().__init__(live.console)
        self._live = live

    def update(self, progress: ProgressTracker) -> None:
        self._live.update(Text(progress.line, no_wrap=True, overflow="ellipsis"))


def error_console() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def is_a_terminal(console: Console) -> bool:
    return console.is_interactive and console.file.isatty()


@contextmanager
def shown_progress() -> Iterator[ProgressTracker]:
    if not is_a_terminal(console := error_console()):
        yield ProgressTracker(_Log(console))
        return
    with Live(console=console, transient=True) as live:
        yield ProgressTracker(_LiveLine(live))


class _LogWithoutWarnings(_Log):
    def warn(self, text: str) -> None:
        pass


@contextmanager
def logged_progress() -> Iterator[ProgressTracker]:
    """Is for when a program shares the terminal. Warnings about single launches are left out."""
    yield ProgressTracker(_LogWithoutWarnings(error_console()))
