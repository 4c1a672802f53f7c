"""These are kreduce's errors, with helpers that word them for the user."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class UserError(Exception):
    """The user can mend this error. Its text is one line: the place, the cause and the remedy.

    None of its three kinds derives from another. Code that passes over bad input, such as a
    candidate that cannot be preprocessed, therefore never hides a fault of the machine.
    """


class InputError(UserError):
    """A file, a flag or a value cannot be used as it was given."""


class DriverError(UserError):
    """A driver, or the way to its machine, has not worked since the command began."""


class StorageError(UserError):
    """A file cannot be written, as on a full disk."""


class DeviceLostError(Exception):
    """A device that worked can no longer run a known-good kernel."""


class OutOfTimeError(Exception):
    """The user's budget, of time or of failing runs, is spent."""


class AbandonedError(Exception):
    """A run that was begun ahead is no longer wanted."""


class EnoughError(Exception):
    """The best case, which is confirmed, is all that the caller wants."""


@contextmanager
def writing_to(path: Path, flag: str = "-o") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = f"choose a writable folder with free space with {flag}"
        raise StorageError(f"{path}: {error.strerror}; {remedy}") from None


def suggest(word: str, choices: Iterable[str]) -> str:
    """Returns the remedy for a name that is not among the choices."""
    by_lower = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), by_lower, n=1):
        return f"did you mean '{by_lower[close[0]]}'?"
    return f"use one of: {', '.join(by_lower.values())}" if by_lower else "remove it"


def last_line(output: str) -> str:
    """Returns the last line of a command's output, which most often says why it failed."""
    return "".join(output.strip().splitlines()[-1:])
