"""Other tools' files, and recordings, as cases."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

from kreduce.api.survey import any_prober
from kreduce.capture import case_writer, intercept, oclgrind_sim, piglit, recorded
from kreduce.capture.case_folder import CaseFolder
from kreduce.capture.draft import Choice, Draft, DraftLaunch
from kreduce.errors import InputError, writing_to
from kreduce.inputs.files import launch_file_beside
from kreduce.inputs.settings import Settings
from kreduce.storage.file_names import KERNEL, LAUNCH

Reader = Callable[[Path, Choice], Draft]


def reader_for(path: Path) -> Reader | None:
    formats = (recorded, intercept, oclgrind_sim, piglit)
    return next((each.read for each in formats if each.recognizes(path)), None)


def read(path: Path, choice: Choice) -> Draft:
    if not (reader := reader_for(path)):
        cause = "not a format that kreduce imports" if path.exists() else "no such file or folder"
        raise InputError(
            f"{path}: {cause}; give an Intercept Layer capture, an Oclgrind .sim file, "
            "a piglit test, or a recording of kreduce capture"
        )
    return reader(path, choice)


def write(draft: Draft, settings: Settings, folder: CaseFolder) -> Settings:
    """Returns the settings for the case that it has written."""
    settings = replace(settings, source=folder.path / KERNEL, launch=None)
    with ExitStack() as stack, writing_to(folder.path):
        prober = cache(lambda: stack.enter_context(any_prober(settings)))
        case_writer.write_case(draft, settings, folder, prober)
    return settings


def as_a_case(settings: Settings, home: Path, tell: Callable[[str], None]) -> Settings:
    """For a command that was given such a path: its case goes into a folder under `home`."""
    path = settings.source
    has_its_own = settings.launch or launch_file_beside(path)
    if settings.script or (has_its_own and path.suffix.lower() == ".cl"):
        return settings
    if not (reader := reader_for(path)):
        if (path / KERNEL).is_file():
            raise InputError(f"{path}: this is a folder; give {path / KERNEL}")
        if path.is_dir():
            raise InputError(f"{path}: this is a folder; give one kernel, or use kreduce batch")
        return settings
    draft = reader(path, Choice())
    for note in draft.notes:
        tell(note)
    contents = [_wherever_it_is_read_from(each) for each in draft.launches]
    folder = home / f"input-{hashlib.sha256(repr(contents).encode()).hexdigest()[:8]}"
    if not (folder / LAUNCH).exists():
        write(draft, settings, CaseFolder(folder))
    return replace(settings, source=folder / KERNEL)


def _wherever_it_is_read_from(launch: DraftLaunch) -> DraftLaunch:
    """With the folders that the case will name, so that a copy gets its own headers."""
    units = (replace(each, folder=each.folder and each.folder.absolute()) for each in launch.units)
    return replace(launch, origin=Path(), units=tuple(units))
