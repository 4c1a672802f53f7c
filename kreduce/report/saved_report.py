"""All that a report says besides the case, and .report.json, from which it is made again."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from kreduce.errors import InputError
from kreduce.inputs.saved_command import StoredSettings
from kreduce.report.experiments.finding import Experiment, Finding, upgrade
from kreduce.report.experiments.workarounds import Workaround
from kreduce.report.verification import Verification, unverified
from kreduce.storage.documents import Count, Seconds, document_in, shaped

FILE = ".report.json"
FORMAT = 1


class OtherFailure(TypedDict):
    """Another bug that the search met."""

    folder: str  # within the output folder
    signature: str
    tokens: int
    confirmed: bool
    text: str


class SavedCommand(TypedDict):
    """What the reducing command was given. It holds no command to run."""

    settings: dict[str, Any]
    original: str  # its digest
    keeps_macros: bool
    tokens: NotRequired[int]  # of the original


class _StoredJob(TypedDict):
    settings: StoredSettings


class _StoredLanes(TypedDict):
    name: str
    file: str
    line: int
    lanes: list[int]


class _Details(TypedDict):
    """What a sound file has in the parts of which `Answer` does not say enough."""

    job: _StoredJob | None
    lanes: list[_StoredLanes]
    sizes: list[tuple[Seconds, Count]]
    survivors: list[tuple[str, int, Count]]


@dataclass
class SavedReport:
    job: SavedCommand | None = None
    subject: str = ""  # the case and device that all below is about
    findings: list[Finding] = field(default_factory=list)
    workarounds: list[Workaround] = field(default_factory=list)
    tried: list[Experiment] = field(default_factory=list)  # as workarounds
    no_workaround: str = ""  # why none was looked for
    is_complete: bool = False  # all experiments have run
    others: list[OtherFailure] = field(default_factory=list)
    repro: Verification = field(default_factory=lambda: unverified("it has not been run"))
    sizes: list[tuple[float, int]] = field(default_factory=list)  # seconds and tokens
    sources: dict[str, str] = field(default_factory=dict)  # the user's files
    # For each of the user's lines that has left a token: its file, line, and that token's index.
    survivors: list[tuple[str, int, int]] = field(default_factory=list)
    lanes: list[dict[str, Any]] = field(default_factory=list)  # as in result.json
    # For each variable of [env] that runs have been made for, whether the failure needs it.
    variables: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> "SavedReport":
        """An empty one if the file is missing or damaged."""
        stored = document_in(folder / FILE)
        if (shaped(stored.get("format"), int) or 0) > FORMAT:
            raise InputError(f"{folder / FILE}: a newer kreduce wrote it; upgrade, or delete it")
        if not (shaped(stored, cls) and shaped(stored, _Details)):
            return cls()
        for each in stored.get("findings", ()):
            upgrade(each)
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})

    def as_file(self) -> dict[str, bytes]:
        return {FILE: json.dumps({"format": FORMAT, **asdict(self)}).encode()}

    @property
    def entries(self) -> dict[str, object]:
        """Its part of result.json."""
        return {
            "findings": self.findings,
            "workarounds": self.workarounds,
            "experiments_complete": self.is_complete,
            "others": self.others,
            "repro": self.repro,
        }

    @property
    def about_workarounds(self) -> str:
        """What to say when there is none."""
        if self.no_workaround:
            return f"No workaround was looked for: {self.no_workaround}."
        if not self.is_complete:
            return "The search for a workaround has not run to its end."
        ran = sum(each["result"].startswith("fails") for each in self.tried)
        return f"No workaround was found; valid changes to the original that were run: {ran}."
