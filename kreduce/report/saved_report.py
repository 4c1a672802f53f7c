"""Stores what the experiments found in .report.json, so that a report can be made again."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

from msgspec import Meta, Struct, field, structs

from kreduce.errors import InputError
from kreduce.inputs.saved_command import StoredSettings
from kreduce.report.experiments.finding import Experiment, Finding, count_failures
from kreduce.report.experiments.passing import Passing
from kreduce.report.experiments.workarounds import Workaround
from kreduce.report.verification import NOT_RUN, Verification
from kreduce.report.versions import DriverEntry, Versions
from kreduce.storage.documents import Count, Seconds, document_in, shaped
from kreduce.storage.file_names import COMPILED, PASSING

FILE = ".report.json"
FORMAT = 1
# Every release has stored these, so a file that lacks one is damaged.
_REQUIRED = {"job", "lanes", "sizes", "survivors"}
_FileName = Annotated[str, Meta(pattern=r"^\w[\w.-]*\Z")]


class OtherFailure(TypedDict):
    """This describes another bug that the search met."""

    folder: str  # within the output folder
    signature: str
    tokens: int
    confirmed: bool
    text: str


class SavedCommand(TypedDict):
    """This is what the reducing command was given. It holds no shell command."""

    settings: Any  # `SavedReport.load` checks that they are StoredSettings.
    original: str  # the original's digest
    keeps_macros: bool
    tokens: NotRequired[int]  # the original's size


class LaneEntry(TypedDict):
    """This is the part of a stored LaneOrigin that the pages read."""

    name: str
    file: str
    line: int
    lanes: list[int]


class SavedReport(Struct):
    """A saved report is all that a report says besides the case itself."""

    job: SavedCommand | None = None
    subject: str = ""  # the case and device that all below is about
    findings: list[Finding] = []
    drivers: list[DriverEntry] = []  # the tested one first
    workarounds: list[Workaround] = []
    comparison: list[str] = []  # of the result with the original, in sentences
    common_cure: str | None = None  # a rewrite that cures both, and so proves them to be one bug
    is_another_bug: bool = False  # by the evidence, so that no vendor gets it as the original's
    tried: list[Experiment] = []  # the changes tried as workarounds
    no_workaround: str = ""  # why none was looked for
    is_complete: bool = False  # whether all experiments have run
    others: list[OtherFailure] = []
    repro: Verification = field(default_factory=NOT_RUN.copy)
    sizes: list[tuple[Seconds, Count]] = []  # tokens against time
    sources: dict[str, str] = {}  # the text of each of the user's files
    # Each of the user's lines that has left a token is here as its file, line and token index.
    survivors: list[tuple[str, int, Count]] = []
    lanes: list[LaneEntry] = []
    # This says whether the failure needs a variable of [env], for each one that has been tested.
    variables: dict[str, bool] = {}
    # Each of these is None until it has been looked for.
    passing: Passing | None = None
    compiled: dict[_FileName, str] | None = None  # the text of each file of compiled/
    stack: str | None = None  # the driver's, at a crash

    @classmethod
    def load(cls, folder: Path) -> "SavedReport":
        """Reads a folder's report. Returns an empty one if the file is missing or damaged."""
        stored = document_in(folder / FILE)
        if (shaped(stored.get("format"), int) or 0) > FORMAT:
            raise InputError(f"{folder / FILE}: a newer kreduce wrote it; upgrade, or delete it")
        checked = shaped(stored, cls) if stored.keys() >= _REQUIRED else None
        if not checked or (checked.job and not shaped(checked.job["settings"], StoredSettings)):
            return cls()
        for each in stored.get("findings", ()):
            # Earlier releases stored the name of a wrong builtin only in the finding's text.
            if each["topic"] == "builtin" and (called := re.match(r"`(\w+)", each["text"])):
                each.setdefault("builtin", called[1])
        # The stored values are kept, since msgspec's copies lose unknown keys and turn 0 into 0.0.
        return cls(**{name: stored[name] for name in cls.__struct_fields__ if name in stored})

    def as_file(self) -> dict[str, bytes]:
        return {FILE: json.dumps({"format": FORMAT, **structs.asdict(self)}).encode()}

    @property
    def passing_text(self) -> str:
        return self.passing["text"] if self.passing else ""

    @property
    def entries(self) -> dict[str, object]:
        """Returns its part of result.json."""
        return {
            "findings": self.findings,
            "drivers": self.drivers,
            "versions": Versions.of(self.drivers)._asdict(),
            "passing": PASSING if self.passing_text else None,
            "compiled": [f"{COMPILED}/{name}" for name in self.compiled or ()],
            "stack": self.stack or None,
            "workarounds": self.workarounds,
            "common_cure": self.common_cure,
            "experiments_complete": self.is_complete,
            "others": self.others,
            "repro": self.repro,
        }

    @property
    def about_workarounds(self) -> str:
        """Says why the report has no workaround."""
        if self.no_workaround:
            return f"No workaround was looked for: {self.no_workaround}."
        if not self.is_complete:
            return "The search for a workaround has not run to its end."
        ran = count_failures(self.tried)
        return f"No workaround was found; changes to the original that were run: {ran}."
