"""Keeps a durable record of what was run and what came of it, for a resumed command to replay.

Each entry has a key, which is a kind and a digest. A key that comes up again, as for one more
launch of a flaky case, gets another entry: the n-th `recall` of a key returns its n-th entry.
"""

import json
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

from msgspec import ValidationError, convert

from kreduce.case.facts import Visits
from kreduce.storage.database import Database

FILE = ".journal.sqlite"
FORMAT = 1

# These are the kinds of entry.
RUN = "run"  # a run of a case under test
TIMING = "timing"  # how long a reference's run took
VALIDATION = "look"  # whether a candidate is valid
VERDICT = "verdict"  # whether a candidate fails
CHOICE = "choice"  # a decision that went by the clock

# A run that was in flight when the machine went down has only this field: at which launch it was.
WENT_DOWN = "went_down"

_SCHEMA = """
CREATE TABLE entries (
    job TEXT NOT NULL,       -- the digest of the input, options and driver
    question TEXT NOT NULL,  -- the key
    number INTEGER NOT NULL,
    boot TEXT NOT NULL,
    time REAL NOT NULL,
    answer TEXT,             -- the entry, as JSON; NULL while the run is in flight
    launch INTEGER NOT NULL DEFAULT 1,  -- the one in flight, of a flaky case's many
    PRIMARY KEY (job, question, number)
);
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
"""

Entry = dict[str, Any]


class _Verdict(TypedDict):
    passes: int
    other: NotRequired[str]
    is_fatal: NotRequired[bool]  # that other failure was a hang or a crash in the launch


class _Validation(TypedDict):
    visits: Visits | None


class _Choice(TypedDict):
    is_taken: bool


_SHAPES = {VERDICT: _Verdict, VALIDATION: _Validation, CHOICE: _Choice}


class Flight(NamedTuple):
    """Updates the entry of a run that has begun."""

    begin_launch: Callable[[int], object]
    finish: Callable[[Entry], None]


class Journal:
    """The entries of one job. Without a path, the journal keeps no entry."""

    def __init__(self, path: Path | None = None, job: str = "", boot: str = "") -> None:
        """`boot` identifies this start of the machine, which tells a reboot from a kill."""
        self._path = path
        self._job = job
        self._boot = boot
        self._recalled: Counter[str] = Counter()
        self._unwritten: list[tuple[object, ...]] = []
        self._lock = threading.RLock()
        self._database = Database(path, _SCHEMA, FORMAT, "delete it to resume from the saved case")
        self._execute = self._database.execute
        self.sync_lazily = self._database.sync_lazily
        self.sync_each_change = self._database.sync_each_change
        self.is_durable = path is not None
        self.went_down = bool(boot) and self._settle_runs_in_flight()

    def _settle_runs_in_flight(self) -> bool:
        """Returns whether the machine went down during a run of this job."""
        # Under the same boot only kreduce was killed, which says nothing of the kernel.
        self._execute("DELETE FROM entries WHERE answer IS NULL AND boot = ?", self._boot)
        ours = self._execute("SELECT 1 FROM entries WHERE answer IS NULL AND job = ?", self._job)
        self._execute(
            """UPDATE entries SET answer = printf('{"%s":%d}', ?, launch) WHERE answer IS NULL""",
            WENT_DOWN,
        )
        return bool(ours)

    def drop_damaged(self, readers: Mapping[str, Callable[[Entry], object]]) -> int:
        """Removes the entries that cannot be read, and returns how many there were.

        `readers` are for the kinds whose shape is defined elsewhere. They raise on damage.
        """
        select = "SELECT rowid, question, time, answer FROM entries WHERE answer IS NOT NULL"
        damaged = []
        for row, key, at, text in self._execute(f"{select} AND job = ?", self._job):
            kind = str(key).partition(" ")[0]
            try:
                convert(at, float)
                entry: Entry = convert(json.loads(str(text)), _SHAPES.get(kind, dict))
                readers.get(kind, dict)(entry)
            except (ValueError, TypeError, zlib.error, ValidationError):
                damaged.append((row,))
        self._database.execute_many("DELETE FROM entries WHERE rowid = ?", damaged)
        return len(damaged)

    def remove_if_empty(self) -> None:
        if self._path and not self.jobs:
            self.close()  # Windows removes no open file
            self._path.unlink()

    def close(self) -> None:
        self._database.close()

    @property
    def jobs(self) -> set[str]:
        return {job for (job,) in self._execute("SELECT DISTINCT job FROM entries")}

    def peek(self, key: str) -> Entry | None:
        """Returns what `recall` would, without using that entry up."""
        return self._entry(key, self._recalled[key])

    def _entry(self, key: str, number: int) -> Entry | None:
        select = "SELECT answer FROM entries WHERE job = ? AND question = ? AND number = ?"
        rows = self._execute(select, self._job, key, number)
        return json.loads(rows[0][0]) if rows and rows[0][0] else None

    def recall(self, key: str) -> Entry | None:
        """Returns the entry that an earlier command wrote at this point, if it got this far."""
        with self._lock:
            if entry := self.peek(key):
                self._recalled[key] += 1
        return entry

    def record(self, key: str, entry: Entry) -> None:
        self._write(key, self._next_number(key), entry)

    def record_later(self, key: str, entry: Entry) -> None:
        """Writes the entry together with the next one, which spares a wait for the disk.

        If it is lost, then so is all that followed from it.
        """
        self._add(key, self._next_number(key), entry)

    def choice(self, name: str, by_the_clock: bool) -> bool:
        """Returns the decision that an earlier command took here, or else takes this one."""
        key = f"{CHOICE} {name}"
        if not (entry := self.recall(key)):
            self.record_later(key, entry := {"is_taken": by_the_clock})
        return bool(entry["is_taken"])

    @contextmanager
    def in_flight(self, key: str) -> Iterator[Flight]:
        """Writes down that a run is about to begin, in case it takes the machine down."""
        number = self._next_number(key)
        self._write(key, number, None)
        try:
            update = "UPDATE entries SET launch = ? WHERE (job, question, number) = (?, ?, ?)"
            yield Flight(
                lambda launch: self._execute(update, launch, self._job, key, number),
                partial(self._write, key, number),
            )
        except BaseException:  # this is an orderly end, so a later reboot is not the run's doing
            delete = "DELETE FROM entries WHERE (job, question, number, answer) IS (?, ?, ?, NULL)"
            with self._lock:
                self._execute(delete, self._job, key, number)
                # A run that has left no entry must leave no gap in the numbers either.
                if self._recalled[key] == number + 1 and not self._entry(key, number):
                    self._recalled[key] = number
            raise

    def _next_number(self, key: str) -> int:
        if not self.is_durable:
            return 0
        with self._lock:
            self._recalled[key] += 1
            return self._recalled[key] - 1

    def _add(self, key: str, number: int, entry: Entry | None) -> None:
        if self.is_durable:
            text = entry and json.dumps(entry)
            with self._lock:
                self._unwritten.append((self._job, key, number, self._boot, time.time(), text))

    def _write(self, key: str, number: int, entry: Entry | None) -> None:
        with self._lock:
            self._add(key, number, entry)
            replace = "REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, 1)"
            self._database.execute_many(replace, self._unwritten)
            self._unwritten.clear()

    def revise(self, key: str, entry: Entry) -> None:
        """Replaces all entries of a key, so that no replay goes that way again."""
        update = "UPDATE entries SET answer = ? WHERE job = ? AND question = ?"
        self._execute(update, json.dumps(entry), self._job, key)

    def noted(self, name: str) -> str:
        rows = self._execute("SELECT CAST(value AS TEXT) FROM notes WHERE name = ?", name)
        return rows[0][0] if rows else ""

    def noted_time(self, name: str) -> float:
        """Returns 0 if the note is missing or is no number."""
        rows = self._execute("SELECT CAST(value AS REAL) FROM notes WHERE name = ?", name)
        return rows[0][0] if rows else 0

    def note(self, name: str, value: str) -> None:
        """Stores a value that belongs to the folder, and not to one job."""
        self._execute("REPLACE INTO notes VALUES (?, ?)", name, value)

    def entries(self, kind: str) -> list[tuple[float, Entry]]:
        """Returns the entries of one kind, each with its time."""
        select = "SELECT time, answer FROM entries WHERE job = ? AND question LIKE ?"
        rows = self._execute(select, self._job, f"{kind}%")
        return [(at, json.loads(text)) for at, text in rows if text]

    def start_anew(self, key: str, entry: Entry) -> None:
        """Deletes all the job's entries, and begins it again with this one."""
        with self._lock:
            self._unwritten.clear()
            self._recalled.clear()
            self.forget()
            self.record(key, entry)

    def forget(self, kind: str = "") -> None:
        """Deletes the job's entries of one kind, or all of them."""
        delete = "DELETE FROM entries WHERE job = ? AND question LIKE ?"
        self._execute(delete, self._job, f"{kind}%")
