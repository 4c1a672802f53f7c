"""Turns recordings and other tools' files into cases."""

import hashlib
import shlex
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

from kreduce import keys
from kreduce.api.survey import any_prober
from kreduce.capture import case_writer, clsmith, intercept, oclgrind_sim, piglit, recorded
from kreduce.capture.case_folder import CaseFolder
from kreduce.capture.draft import Choice, Draft, DraftLaunch
from kreduce.errors import InputError, writing_to
from kreduce.inputs.pairing import launch_file_beside
from kreduce.inputs.settings import Settings
from kreduce.storage.file_names import KERNEL, LAUNCH, RESULT

Reader = Callable[[Path, Choice], Draft]


def reader_for(path: Path) -> Reader | None:
    formats = (recorded, intercept, oclgrind_sim, piglit)
    return next((each.read for each in formats if each.recognizes(path)), None)


def read(path: Path, choice: Choice) -> Draft:
    if reader := reader_for(path):
        return reader(path, choice)
    # Only `import` copies a CLSmith kernel. The other commands run it where it is.
    if path.is_file() and (draft := clsmith.read(path, choice)):
        return draft
    cause = "not a format that kreduce imports" if path.exists() else "no such file or folder"
    raise InputError(
        f"{path}: {cause}; give an Intercept Layer capture, an Oclgrind .sim file, "
        "a piglit test, a CLSmith kernel, or a recording of kreduce capture"
    )


def write(draft: Draft, settings: Settings, folder: CaseFolder) -> Settings:
    """Writes a draft into a folder, and returns the settings for the new case."""
    settings = replace(settings, source=folder.path / KERNEL, launch=None)
    with ExitStack() as stack, writing_to(folder.path):
        prober = cache(lambda: stack.enter_context(any_prober(settings)))
        case_writer.write_case(draft, settings, folder, prober)
    return settings


def as_a_case(settings: Settings, home: Path, tell: Callable[[str], None]) -> Settings:
    """Returns settings whose source is a kernel, importing the given path first if need be.

    An imported case goes into a folder under `home` that is named by its content.
    """
    path = settings.source
    has_its_own = settings.launch or launch_file_beside(path)
    if settings.script or (has_its_own and path.suffix.lower() == ".cl"):
        return settings
    if not (reader := reader_for(path)):
        if (path / RESULT).is_file():
            again = shlex.join(["kreduce", "report", str(path)])
            raise InputError(f"{path}: this is a result; for its report or --zip, run: {again}")
        if (path / KERNEL).is_file():
            raise InputError(f"{path}: this is a folder; give {path / KERNEL}")
        if path.is_dir():
            raise InputError(f"{path}: this is a folder; give one kernel, or use kreduce batch")
        return settings
    draft = reader(path, Choice())
    for note in draft.notes:
        tell(note)
    contents = [_key_of(each) for each in draft.launches]
    folder = home / f"input-{hashlib.sha256(repr(contents).encode()).hexdigest()[:8]}"
    if not (folder / LAUNCH).exists():
        write(draft, settings, CaseFolder(folder))
    return replace(settings, source=folder / KERNEL)


def _key_of(launch: DraftLaunch) -> object:
    """Spells a launch out for the name of its case's folder, by which a reduction resumes.

    The spelling is stored, so it must never change. It leaves out the path of the imported file,
    but has the absolute folders that the case will name, so that a copy gets its own headers.
    """
    units = (
        keys.record(
            "DraftUnit",
            text=unit.text,
            options=unit.options,
            headers=unit.headers,
            folder=unit.folder and unit.folder.absolute(),
        )
        for unit in launch.units
    )
    arguments = (
        keys.record(
            "Given",
            raw=argument.raw,
            size=argument.size,
            contents=argument.contents,
            detail=argument.detail and argument.detail.identity,
            identity=argument.identity,
            digests=argument.digests,
            problem=argument.problem,
        )
        for argument in launch.arguments
    )
    return keys.record(
        "DraftLaunch",
        origin=Path(),
        units=tuple(units),
        kernel=launch.kernel,
        global_size=launch.global_size,
        local_size=launch.local_size,
        offset=launch.offset,
        arguments=tuple(arguments),
        outputs=launch.outputs,
    )
