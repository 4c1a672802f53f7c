"""From a folder to its inputs, each with what an earlier command found if that still holds."""

import hashlib
import os
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from kreduce.batch import discovery
from kreduce.batch.records import Ledger, Record, Status
from kreduce.capture import importing
from kreduce.errors import InputError
from kreduce.prepare.settings import Settings

_IMPORTED = "imported"


@dataclass(frozen=True)
class Input:
    record: Record
    settings: Settings
    files: list[Path]


def terms_of(settings: Settings, devices: list[str], search_seconds: float) -> str:
    """All but its own files that can change what an input does."""
    built = settings.icd.stat().st_mtime_ns if settings.icd and settings.icd.exists() else None
    flags = settings.timeout, settings.reference, settings.defines, settings.cpp, settings.tries
    parts = version("kreduce"), devices, built, settings.judgement, flags, search_seconds
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def take_in(
    names: list[str], shared: Settings, output: Path, terms: str, ledger: Ledger
) -> dict[str, Input]:
    inputs, parts = {}, set[Path]()
    for name in names:
        record, path = Record(name, terms=terms), shared.source / name
        settings, files = replace(shared, source=path), []
        try:
            if path.is_dir() and not os.access(path, os.R_OK | os.X_OK):
                raise InputError(f"{path}: this folder cannot be read; check its permissions")
            settings = importing.as_a_case(settings, output / _IMPORTED, record.notes.append)
            files = discovery.files_of(settings)
            record.content = discovery.digest_of(files)
        except InputError as error:
            record.status, record.text = Status.BROKEN, str(error)
        parts |= discovery.parts_of(path, files)
        old = ledger.get(name)
        # What was broken may have been mended by something that is not among its files.
        if old and (old.content, old.terms) == (record.content, terms) and old.status != "broken":
            record = old
        inputs[name] = Input(record, settings, files)
    return {
        name: each
        for name, each in inputs.items()
        if not discovery.is_only_a_part(shared.source / name, parts)
    }
