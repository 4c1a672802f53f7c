"""What .resume.json and result.json say of the case in an output folder."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from kreduce.storage.documents import Count, document_in, shaped

STATE = ".resume.json"
_FORMAT = 1
RESULT = "result.json"

_Mark = Annotated[int, Meta(ge=0, le=2**63 - 1)]


@dataclass
class Pair:
    pair: str = ""  # the digest of kernel.cl and kernel.toml
    marks: list[tuple[_Mark, Count]] = field(default_factory=list)  # as `Source.runs` gives them


@dataclass
class ResumeState(Pair):
    fingerprint: str = ""  # of the job
    before: Pair = field(default_factory=Pair)  # a kill may leave the pair one step behind
    copy: str = ""  # the name of the copy of kernel.cl that a script gets

    @classmethod
    def load(cls, folder: Path) -> "ResumeState | None":
        """None if the file is missing or damaged."""
        document = document_in(folder / STATE)
        is_ours = document.get("format") == _FORMAT and "fingerprint" in document
        return shaped(document, cls) if is_ours else None

    def as_bytes(self) -> bytes:
        return json.dumps({"format": _FORMAT, **asdict(self)}).encode()


@dataclass
class _Tokens:
    before: Count


@dataclass
class _Rate:
    failures: Count
    launches: Count

    def __post_init__(self) -> None:
        if self.failures > self.launches:
            raise ValueError("more failures than launches")


def result_in(folder: Path) -> dict[str, Any]:
    """Nothing if the reduction was killed. Of the values that are read again, no damaged one."""
    document = document_in(folder / RESULT)
    shapes: dict[str, type] = {"tokens": _Tokens, "rate_measured": _Rate}
    for key, shape in shapes.items():
        if not shaped(document.get(key), shape):
            document.pop(key, None)
    return document


def holds_our_result(folder: Path) -> bool:
    return result_in(folder).keys() >= {"format", "status", "signature"}
