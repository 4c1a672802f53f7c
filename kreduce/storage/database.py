"""Wraps SQLite for the journal and for a batch's ledger."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from kreduce.errors import InputError, StorageError


class Database:
    """A SQLite file that threads can share. Each change is on disk when its call returns."""

    def __init__(
        self, path: Path | None, schema: str, version: int, remedy_if_damaged: str
    ) -> None:
        """Opens the file, or a database in memory if `path` is None.

        A new database gets `schema`, whose statements each end with a semicolon, and `version`
        in one transaction. `remedy_if_damaged` ends the error message for a damaged file.
        """
        self._path = path
        self._remedy_if_damaged = remedy_if_damaged
        self._lock = threading.Lock()
        self._is_lazy = False
        with self._locked():
            self._connection = sqlite3.connect(
                path or ":memory:", isolation_level=None, check_same_thread=False
            )
        self._connection.text_factory = partial(bytes.decode, errors="replace")
        self.execute("PRAGMA synchronous = EXTRA")
        ((stored_version,),) = self.execute("PRAGMA user_version")
        if stored_version > version:
            raise InputError(f"{path}: a newer kreduce wrote it; upgrade, or use --fresh")
        if stored_version == 0:
            with self._locked():
                self._connection.executescript(
                    f"BEGIN; {schema} PRAGMA user_version = {version}; COMMIT;"
                )

    def execute(self, statement: str, *values: object) -> list[Any]:
        """Runs one statement and returns its rows."""
        with self._locked():
            return self._connection.execute(statement, values).fetchall()

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        """Runs the statement once for each row, all in one transaction."""
        with self._locked(), self._connection:
            self._connection.execute("BEGIN")
            self._connection.executemany(statement, rows)

    def sync_lazily(self) -> None:
        """Stops waiting for the disk, by way of a write-ahead log beside the file.

        A kill then still loses nothing. A loss of power loses the last changes, but damages none.
        """
        self.execute("PRAGMA locking_mode = EXCLUSIVE")  # So the log needs no shared memory.
        if self.execute("PRAGMA journal_mode = WAL") == [("wal",)]:
            self.execute("PRAGMA synchronous = NORMAL")
            self._is_lazy = True

    def sync_each_change(self) -> None:
        """Undoes `sync_lazily`, and puts all earlier changes on the disk."""
        with self._locked():
            if self._is_lazy:
                self._is_lazy = False
                self._connection.executescript(
                    "PRAGMA journal_mode = DELETE; PRAGMA synchronous = EXTRA;"
                )

    def close(self) -> None:
        with suppress(StorageError):  # The log stays on a full disk, and is read the next time.
            self.sync_each_change()
        with self._lock:
            self._connection.close()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Holds the lock, and turns SQLite's errors into ones that tell the user what to do."""
        try:
            with self._lock:
                yield
        except sqlite3.OperationalError as error:
            remedy = "it needs a writable folder with free space; then run the same command"
            raise StorageError(f"{self._path}: {error}; {remedy}") from None
        except sqlite3.DatabaseError as error:
            raise StorageError(f"{self._path}: {error}; {self._remedy_if_damaged}") from None
