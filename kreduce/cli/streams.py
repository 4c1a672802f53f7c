"""Keeps writes to the standard streams from failing, so that a command finishes its files."""

import errno
import io
import os
import sys
import time
from typing import Any, TextIO

# A write fails with one of these when nobody reads any longer: Windows says EINVAL of a pipe.
_READER_IS_GONE = (errno.EPIPE, errno.ECONNRESET, errno.EINVAL)
_RETRY_SECONDS = 0.01


class GuardedStream(io.RawIOBase):
    """Passes bytes on to a standard stream until a write fails, and drops them from then on."""

    def __init__(self, raw: Any) -> None:
        self._raw = raw
        self._is_terminal = raw.isatty()
        self._error: OSError | None = None

    @property
    def loss(self) -> str | None:
        """The reason why wanted output was not written. A reader that has left wants none."""
        if not self._error or self._is_terminal or self._error.errno in _READER_IS_GONE:
            return None
        return self._error.strerror

    def write(self, data: Any) -> int:
        while not self._error:
            try:
                if (written := self._raw.write(data)) is not None:
                    return int(written)
                time.sleep(_RETRY_SECONDS)  # the stream does not block, and is full for now
            except OSError as error:
                self._error = error
        return len(data)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._raw.fileno())

    def isatty(self) -> bool:
        return bool(self._raw.isatty())


def guard_standard_streams() -> GuardedStream:
    """Replaces standard output and standard error, and returns the guard of the first."""
    _open_closed_streams()
    sys.stdout, output = _guarded(sys.stdout, 1)
    sys.stderr, _ = _guarded(sys.stderr, 2)
    return output


def _open_closed_streams() -> None:
    """Opens the null device in place of each closed standard stream.

    Otherwise the next file to be opened would take its number, and get what is printed.
    """
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _guarded(stream: TextIO | None, descriptor: int) -> tuple[TextIO, GuardedStream]:
    """Wraps a stream in a guard. `stream` is None if it was closed when Python started."""
    binary = stream.buffer if stream else io.FileIO(descriptor, "w", closefd=False)
    guarded = GuardedStream(getattr(binary, "raw", binary))
    text = io.TextIOWrapper(
        io.BufferedWriter(guarded),
        encoding=stream.encoding if stream else "utf-8",
        errors="backslashreplace",  # a name may not fit the encoding
        line_buffering=True,
    )
    return text, guarded
