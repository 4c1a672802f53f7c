"""Reads what .resume.json and result.json say about the case in an output folder."""

import hashlib
import os
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from kreduce.storage.documents import Count, document_in, shaped
from kreduce.storage.file_names import KERNEL, LAUNCH, RESULT, STATE

_FORMAT = 1

_Mark = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Pair(Struct):
    """One version of kernel.cl and kernel.toml, with the origins of the kernel's text."""

    pair: str = ""  # the digest of the two files
    marks: list[tuple[_Mark, Count]] = []  # the origins, as `Source.runs` gives them


class ResumeState(Pair, tag_field="format", tag=_FORMAT):
    """The contents of .resume.json: the pair that kreduce wrote last, and for which job."""

    fingerprint: str = ""  # the job's digest
    before: Pair = field(default_factory=Pair)  # A kill may leave the files at this older version.
    copy: str = ""  # the name of the copy of kernel.cl that a script gets


def state_in(folder: Path) -> ResumeState | None:
    """Returns the folder's state, or None if its file is missing or damaged."""
    document = document_in(folder / STATE)
    return shaped(document, ResumeState) if document.keys() >= {"format", "fingerprint"} else None


def holds_case(folder: Path) -> bool:
    return (folder / KERNEL).is_file() and (folder / LAUNCH).is_file()


def pair_digest(kernel: bytes, launch: bytes) -> str:
    return hashlib.sha256(kernel + b"\0" + launch).hexdigest()


def pair_in(folder: Path) -> Pair:
    """Returns the state's record of the files on disk, or a blank one if they were edited."""
    if holds_case(folder) and (state := state_in(folder)):
        digest = pair_digest((folder / KERNEL).read_bytes(), (folder / LAUNCH).read_bytes())
        for each in (state, state.before):
            if each.pair == digest:
                return Pair(digest, each.marks)
    return Pair()


class _Tokens(Struct):
    before: Count


class _Rate(Struct):
    failures: Count
    launches: Count

    def __post_init__(self) -> None:
        if self.failures > self.launches:
            raise ValueError("more failures than launches")


def result_in(folder: Path) -> dict[str, Any]:
    """Returns the contents of result.json, or an empty dict if the reduction was killed.

    The values that later commands compute with are left out if they are damaged.
    """
    document = document_in(folder / RESULT)
    for key, shape in ("tokens", _Tokens), ("rate_measured", _Rate):
        if not shaped(document.get(key), shape):
            document.pop(key, None)
    return document


def holds_our_result(folder: Path) -> bool:
    return result_in(folder).keys() >= {"format", "status", "signature"}


def holds_foreign_result(folder: Path) -> bool:
    """Returns whether there is a result.json that is damaged or that kreduce did not write."""
    return os.path.lexists(folder / RESULT) and not holds_our_result(folder)
