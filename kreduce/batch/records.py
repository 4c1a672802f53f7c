"""Holds what is known of each input, and keeps that in a ledger from one command to the next."""

import json
import re
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path

from kreduce.report.versions import DriverEntry
from kreduce.storage.database import Database
from kreduce.storage.documents import Count, Seconds, parsed, shaped

LEDGER = ".batch.sqlite"
FORMAT = 1
CASES = "cases"


class InputStatus(StrEnum):
    """What an input's check has shown, or its reduction if it has had one."""

    PASSING = "passing"
    FAILING = "failing"  # the driver's bug
    UNDECIDED = "undecided"  # it fails, but the evidence does not say whose fault that is
    SLOW = "slow"
    INVALID = "invalid"  # the kernel's own fault
    BROKEN = "broken"  # it could not be read or launched
    NOT_RUN = "not-run"


class Stage(StrEnum):
    """How far the work on an input's failure has got, whoever's fault that is."""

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
    is_a_slow_compile: bool = False  # which has the signature of a hang
    stage: Stage | None = None
    tokens_before: Count = 0
    tokens: Count = 0
    seconds: Seconds = 0
    # The dedup keys that it may share with other inputs of the same bug, each with its reason.
    clues: dict[str, str] = field(default_factory=dict)
    kernel: str = ""  # the reduced source, if it is short
    findings: list[str] = field(default_factory=list)
    drivers: list[DriverEntry] = field(default_factory=list)  # if it fails, and --also is given
    # While this is False, any folder on disk is from other files or another driver.
    has_a_folder: bool = False
    has_lost_the_device: bool = False
    deaths: Count = 0  # machines that went down with it since it last got smaller
    running_in: str = ""  # the boot during which it is being run
    lacks_a_launch: bool = False  # no guessed launch was valid, so it cannot be run as it is

    @property
    def is_failing(self) -> bool:
        return self.status == InputStatus.FAILING

    @property
    def awaits_reduction(self) -> bool:
        return self.stage in (Stage.CHECKED, Stage.STOPPED)

    @property
    def is_waiting(self) -> bool:
        """Whether a batch with more time would check this input."""
        return self.status == InputStatus.NOT_RUN and not self.lacks_a_launch

    @property
    def folder(self) -> str:
        """The folder of this input's reduction, relative to the batch's output folder."""
        return f"{CASES}/{self.name}.reduced"

    @property
    def symptom(self) -> str:
        """The signature as it is shown to people. An undecided input may have none."""
        _, colon, rest = self.signature.partition(":")
        if self.is_a_slow_compile:
            return f"slow compile{colon}{rest}"
        return self.signature or "no reference can run it"

    @property
    def plain_symptom(self) -> str:
        """The symptom for the screen. It drops the parts of a signature that say nothing."""
        if self.symptom.startswith("wrong: "):
            return "wrong result"
        return re.sub(r"^compile: .*error: (\S+:N:N( <[^<>]*>)?: )?", "build error: ", self.symptom)

    @property
    def whole_text(self) -> str:
        return "\n".join([self.text, *(f"Import: {note}." for note in self.notes)])

    @property
    def is_reduced(self) -> bool:
        return self.stage in (Stage.REDUCED, Stage.EXPLAINED)


class Ledger:
    """The database in a batch's output folder that holds one record for each input."""

    def __init__(self, folder: Path) -> None:
        schema = "CREATE TABLE IF NOT EXISTS records (name TEXT PRIMARY KEY, record TEXT NOT NULL);"
        self._database = Database(folder / LEDGER, schema, FORMAT, "use --fresh")

    def close(self) -> None:
        self._database.close()

    def get(self, name: str) -> InputRecord | None:
        """Returns the input's record. A damaged one counts as missing, so it is made again."""
        select = "SELECT CAST(record AS BLOB) FROM records WHERE name = ?"
        rows = self._database.execute(select, json.dumps(name))
        record = shaped(parsed(rows[0][0]), InputRecord) if rows and rows[0][0] else None
        return record if record and record.name == name else None

    def put(self, record: InputRecord) -> None:
        # The name is stored as JSON, since a file's name need not be valid UTF-8.
        row = json.dumps(record.name), json.dumps(asdict(record))
        self._database.execute("REPLACE INTO records VALUES (?, ?)", *row)
