"""Prepares a batch's inputs, each with what an earlier command found if that still holds."""

import hashlib
import os
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from kreduce.batch import discovery, outcomes, triage
from kreduce.batch.records import InputRecord, InputStatus, Ledger, Stage
from kreduce.capture import importing
from kreduce.errors import InputError
from kreduce.inputs.pairing import launch_file_beside
from kreduce.inputs.settings import Settings

_IMPORTED = "imported"


@dataclass(frozen=True)
class BatchInput:
    """One input of a batch, with its record, its settings and all the files that it may read."""

    record: InputRecord
    settings: Settings
    files: list[Path]


def terms_of(settings: Settings, devices: list[str], search_seconds: float) -> str:
    """Hashes everything besides an input's own files that can change what the input does."""
    flags = settings.timeout, settings.reference, settings.defines, settings.cpp, settings.tries
    terms = settings.judgement, flags, settings.disassemble, search_seconds, *settings.include_dirs
    parts = version("kreduce"), devices, terms
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def take_in(
    names: list[str], shared: Settings, output: Path, terms: str, ledger: Ledger
) -> dict[str, BatchInput]:
    """Imports and hashes each input, and takes its record from the ledger if nothing has changed.

    A source without a launch file is dropped if it is only a part of another input.
    """
    inputs = {}
    parts = set[str]()
    launchless = set()
    for name in names:
        record = InputRecord(name, terms=terms)
        path = shared.source / name
        settings = replace(shared, source=path)
        files = []
        try:
            if not launch_file_beside(path):
                launchless.add(name)
            if path.is_dir() and not os.access(path, os.R_OK | os.X_OK):
                raise InputError(f"{path}: this folder cannot be read; check its permissions")
            settings = importing.as_a_case(settings, output / _IMPORTED, record.notes.append)
            files = discovery.files_of(settings)
            record.content = discovery.digest_of(files)
            parts |= discovery.parts_of(path, settings, files)
        except InputError as error:
            outcomes.give_up(record, str(error))
        except OSError as error:
            outcomes.give_up(record, f"{path}: {error.strerror}; rename it, or mend it")
        except Exception:
            outcomes.note_own_bug(record)
        old = ledger.get(name)
        if old and (old.content, old.terms) == (record.content, terms) and _still_holds(old):
            record = old
        inputs[name] = BatchInput(record, settings, files)
    for name in launchless:
        if os.path.realpath(shared.source / name) in parts:
            del inputs[name]
    _requeue_duplicates([each.record for each in inputs.values()])
    return inputs


def _still_holds(record: InputRecord) -> bool:
    """Tells whether a record can be reused.

    An error cannot, since it may have been mended by something that is not among the input's files.
    """
    return record.status != InputStatus.BROKEN and record.stage != Stage.GIVEN_UP


def _requeue_duplicates(records: list[InputRecord]) -> None:
    """Queues duplicates for reduction again if the input that they matched has gone or changed."""
    for group in triage.groups_of(records):
        for member in group.members:
            if member.stage == Stage.DUPLICATE and not group.smallest.is_reduced:
                member.stage = Stage.CHECKED
