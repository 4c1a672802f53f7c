"""A durable record of what was run and what came of it. A resumed search replays it.

A question that is asked again, such as one more launch of a flaky case, gets its own entry: the
n-th asking is answered by the n-th entry.
"""

import json
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from kreduce.errors import InputError, StorageError

FILE = ".journal.sqlite"
FORMAT = 1
# The key of the answer for a run that was in flight when the machine went down: at which launch.
WENT_DOWN = "went_down"
_SCHEMA = f"""
BEGIN;
CREATE TABLE entries (
    job TEXT NOT NULL,       -- the digest of the input, options and driver
    question TEXT NOT NULL,  -- 'run' or 'verdict', and a digest
    number INTEGER NOT NULL,
    boot TEXT NOT NULL,
    time REAL NOT NULL,
    answer TEXT,             -- JSON; NULL while the run is in flight
    launch INTEGER NOT NULL DEFAULT 1,  -- the one in flight, of a flaky case's many
    PRIMARY KEY (job, question, number)
);
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""

Answer = dict[str, Any]


class Flight(NamedTuple):
    begin_launch: Callable[[int], object]
    answer: Callable[[Answer], None]


class Journal:
    def __init__(self, path: Path | None = None, job: str = "", boot: str = "") -> None:
        """Without a path, nothing outlives the command."""
        self._path = path
        self._job = job
        self._boot = boot
        self._asked: Counter[str] = Counter()
        self._lock = threading.RLock()
        self.is_durable = path is not None
        self.went_down = False
        with self._using():
            self._db = sqlite3.connect(
                path or ":memory:", isolation_level=None, check_same_thread=False
            )
            self._db.text_factory = partial(bytes.decode, errors="replace")
            self._db.execute("PRAGMA synchronous = EXTRA")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise InputError(f"{path}: a newer kreduce wrote it; upgrade, or use --fresh")
            if version == 0:
                self._db.executescript(_SCHEMA)
        if boot:
            self._settle_runs_in_flight()

    def _settle_runs_in_flight(self) -> None:
        """Under the same boot, only kreduce was killed, which says nothing of the kernel."""
        self._execute("DELETE FROM entries WHERE answer IS NULL AND boot = ?", self._boot)
        update = (
            """UPDATE entries SET answer = printf('{"%s":%d}', ?, launch) WHERE answer IS NULL"""
        )
        select = "SELECT 1 FROM entries WHERE answer IS NULL AND job = ?"
        self.went_down = bool(self._execute(select, self._job))
        self._execute(update, WENT_DOWN)

    def drop_damaged(self, is_sound: Callable[[str, str], bool]) -> int:
        """Removes the entries that cannot be read, so that their runs are made again.

        `is_sound` gets a question and its answer's text. Returns how many were removed.
        """
        select = "SELECT rowid, question, time, answer FROM entries WHERE answer IS NOT NULL"
        damaged = [
            row
            for row, question, at, answer in self._execute(f"{select} AND job = ?", self._job)
            if not (isinstance(at, float) and is_sound(str(question), str(answer)))
        ]
        for row in damaged:
            self._execute("DELETE FROM entries WHERE rowid = ?", row)
        return len(damaged)

    def remove_if_empty(self) -> None:
        if self._path and not self.jobs:
            self.close()  # Windows removes no open file
            self._path.unlink()

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.OperationalError as error:
            remedy = "it needs a writable folder with free space; then run the same command"
            raise StorageError(f"{self._path}: {error}; {remedy}") from None
        except sqlite3.DatabaseError as error:
            raise StorageError(
                f"{self._path}: {error}; delete it to resume from the saved case"
            ) from None

    def _execute(self, statement: str, *values: object) -> list[Any]:
        with self._using():
            return self._db.execute(statement, values).fetchall()

    @property
    def jobs(self) -> set[str]:
        return {job for (job,) in self._execute("SELECT DISTINCT job FROM entries")}

    def peek(self, question: str) -> Answer | None:
        select = "SELECT answer FROM entries WHERE job = ? AND question = ? AND number = ?"
        rows = self._execute(select, self._job, question, self._asked[question])
        return json.loads(rows[0][0]) if rows and rows[0][0] else None

    def recall(self, question: str) -> Answer | None:
        """The answer that an earlier command got at this point."""
        with self._lock:
            answer = self.peek(question)
            self._asked[question] += answer is not None
        return answer

    def record(self, question: str, answer: Answer) -> None:
        self._write(question, self._next_number(question), answer)

    @contextmanager
    def in_flight(self, question: str) -> Iterator[Flight]:
        """The intent is on disk before the block begins."""
        number = self._next_number(question)
        self._write(question, number, None)
        try:
            update = "UPDATE entries SET launch = ? WHERE (job, question, number) = (?, ?, ?)"
            yield Flight(
                lambda launch: self._execute(update, launch, self._job, question, number),
                partial(self._write, question, number),
            )
        except BaseException:  # an orderly end: a later reboot is not this run's doing
            delete = "DELETE FROM entries WHERE (job, question, number, answer) IS (?, ?, ?, NULL)"
            self._execute(delete, self._job, question, number)
            raise

    def _next_number(self, question: str) -> int:
        with self._lock:
            self._asked[question] += 1
            return self._asked[question] - 1

    def _write(self, question: str, number: int, answer: Answer | None) -> None:
        row = self._job, question, number, self._boot, time.time(), answer and json.dumps(answer)
        self._execute("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, 1)", *row)

    def revise(self, question: str, answer: Answer) -> None:
        """Changes all its answers, so that no replay goes that way again."""
        update = "UPDATE entries SET answer = ? WHERE job = ? AND question = ?"
        self._execute(update, json.dumps(answer), self._job, question)

    def noted(self, name: str) -> str:
        rows = self._execute("SELECT CAST(value AS TEXT) FROM notes WHERE name = ?", name)
        return rows[0][0] if rows else ""

    def noted_time(self, name: str) -> float:
        """It is 0 if the note is missing or is no number."""
        rows = self._execute("SELECT CAST(value AS REAL) FROM notes WHERE name = ?", name)
        return rows[0][0] if rows else 0

    def note(self, name: str, value: str) -> None:
        self._execute("REPLACE INTO notes VALUES (?, ?)", name, value)

    def answers(self, kind: str) -> list[tuple[float, Answer]]:
        """To the questions that begin with `kind`, each with its time."""
        select = "SELECT time, answer FROM entries WHERE job = ? AND question LIKE ?"
        rows = self._execute(select, self._job, f"{kind}%")
        return [(at, json.loads(answer)) for at, answer in rows if answer]

    def forget(self, kind: str = "") -> None:
        """The questions that begin with `kind`."""
        self._execute(
            "DELETE FROM entries WHERE job = ? AND question LIKE ?", self._job, f"{kind}%"
        )
