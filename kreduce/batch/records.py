"""Holds what is known of each input, and keeps that in a ledger from one command to the next."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path

from kreduce.errors import InputError, StorageError
from kreduce.storage.documents import Count, Seconds, parsed, shaped

LEDGER = ".batch.sqlite"
FORMAT = 1
CASES = "cases"


class InputStatus(StrEnum):
    """What checking an input has shown."""

    PASSING = "passing"
    FAILING = "failing"
    SLOW = "slow"
    INVALID = "invalid"  # the kernel's own fault
    BROKEN = "broken"  # it could not be read or launched
    NOT_RUN = "not-run"


class Stage(StrEnum):
    """How far the work on a failing input has got."""

    CHECKED = "checked"
    STOPPED = "stopped"
    DUPLICATE = "duplicate"  # reduced until it was seen to be another's bug
    REDUCED = "reduced"
    EXPLAINED = "explained"  # with findings and workarounds
    GIVEN_UP = "given-up"
    SET_ASIDE = "set-aside"  # it takes machines down


@dataclass
class InputRecord:
    """All that is known of one input. The ledger stores each field under its name here."""

    name: str  # the input's path from the batch's folder
    content: str = ""  # the digest of its files
    terms: str = ""  # the digest of the flags and the driver
    status: InputStatus = InputStatus.NOT_RUN
    text: str = "The batch ended before it was run."
    notes: list[str] = field(default_factory=list)  # the importer's remarks
    signature: str = ""
    stage: Stage | None = None
    tokens_before: Count = 0
    tokens: Count = 0
    seconds: Seconds = 0
    # The dedup keys that it may share with other inputs of the same bug, each with its reason.
    clues: dict[str, str] = field(default_factory=dict)
    kernel: str = ""  # the reduced source, if it is short
    findings: list[str] = field(default_factory=list)
    # While this is False, any folder on disk is from other files or another driver.
    has_a_folder: bool = False
    has_lost_the_device: bool = False
    deaths: Count = 0  # machines that went down with it since it last got smaller
    running_in: str = ""  # the boot during which it is being run
    lacks_a_launch: bool = False  # no guessed launch was valid, so it cannot be run as it is

    @property
    def is_waiting(self) -> bool:
        """Whether a batch with more time would check this input."""
        return self.status == InputStatus.NOT_RUN and not self.lacks_a_launch

    @property
    def folder(self) -> str:
        """The folder of this input's reduction, relative to the batch's output folder."""
        return f"{CASES}/{self.name}.reduced"

    @property
    def whole_text(self) -> str:
        return "\n".join([self.text, *(f"Import: {note}." for note in self.notes)])

    @property
    def is_reduced(self) -> bool:
        return self.stage in (Stage.REDUCED, Stage.EXPLAINED)


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._path = folder / LEDGER
        with self._using():
            self._db = sqlite3.connect(self._path, isolation_level=None)
            self._db.execute("PRAGMA synchronous = EXTRA")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise InputError(f"{self._path}: a newer kreduce wrote it; upgrade, or use --fresh")
            self._db.executescript(
                "CREATE TABLE IF NOT EXISTS records (name TEXT PRIMARY KEY, record TEXT NOT NULL);"
                f"PRAGMA user_version = {FORMAT};"
            )

    def close(self) -> None:
        self._db.close()

    def get(self, name: str) -> InputRecord | None:
        """None for a damaged record too, so that its input is checked again."""
        with self._using():
            select = "SELECT CAST(record AS BLOB) FROM records WHERE name = ?"
            row = self._db.execute(select, (json.dumps(name),)).fetchone()
        record = shaped(parsed(row[0]), InputRecord) if row and row[0] else None
        return record if record and record.name == name else None

    def put(self, record: InputRecord) -> None:
        # The name as JSON, since a file's name need not be valid UTF-8.
        row = json.dumps(record.name), json.dumps(asdict(record))
        with self._using():
            self._db.execute("INSERT OR REPLACE INTO records VALUES (?, ?)", row)

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            remedy = "it needs a writable folder with free space; if it is damaged, use --fresh"
            raise StorageError(f"{self._path}: {error}; {remedy}") from None
