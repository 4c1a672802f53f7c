"""Packs and unpacks files for a worker whose machine shares no file system with this one."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from kreduce.errors import InputError, writing_to
from kreduce.storage import journal
from kreduce.storage.attachments import PREVIOUS, Attachments
from kreduce.storage.file_names import RESULT
from kreduce.storage.ownership import holds
from kreduce.storage.staging import STAGING, Staging
from kreduce.storage.switching import FileSwitch

Files = dict[str, bytes]

_TEXT = (".json", ".md", ".html", ".toml", ".patch")
_RECEIVED = ".received.json"  # the digests of what workers have sent to an output folder


def mirrored(root: Path, path: Path) -> Path:
    """Returns the place of a sender's path under `root`.

    Relative paths between files still hold.
    """
    absolute = Path(os.path.abspath(path))  # noqa: PTH100 (links are the sender's business)
    return root / absolute.relative_to(absolute.anchor)


def pack_inputs(files: Iterable[Path]) -> Files:
    try:
        return {mirrored(Path(), path).as_posix(): path.read_bytes() for path in files}
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}; run the batch again") from None


def pack_folder(folder: Path, with_journal: bool, root: Path | None = None) -> Files:
    """Reads the current result in an output folder, without staged or earlier files.

    If the folder is mirrored under `root`, the paths in its text files become the sender's again.
    """
    files = {}
    for path in filter(Path.is_file, folder.rglob("*")):
        name = path.relative_to(folder)
        is_bookkeeping = name.parts[0].startswith((STAGING, PREVIOUS, _RECEIVED))
        is_journal = name.name.startswith(journal.FILE)
        if not is_bookkeeping and (with_journal or not is_journal):
            data = path.read_bytes()
            if root and path.suffix in _TEXT:
                data = data.replace(bytes(root), b"")
            files[name.as_posix()] = data
    return files


def unpack(files: Mapping[str, bytes], folder: Path) -> None:
    """Writes the files into a worker's scratch folder."""
    _refuse_escapes(files)
    with writing_to(folder):
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)


def receive(files: Mapping[str, bytes], folder: Path) -> Path | None:
    """Makes an output folder like the worker's, though the user may have changed files in it.

    A file that no worker has sent is set aside rather than lost. Returns the folder that such files
    went to, if there were any.
    """
    _refuse_escapes(files)
    if not files:
        return None
    staging = Staging(folder)
    received = Attachments(folder, staging.write, _RECEIVED)
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        FileSwitch(folder, staging).settle()  # a reduction on this machine may have been killed
        new = {name: data for name, data in files.items() if not holds(folder, name, data)}
        reports = Attachments(folder, staging.write).names
        known = {RESULT, *received.names, *reports} - {journal.FILE}
        outdated = sorted(known - files.keys())
        changed = received.foreign([*outdated, *(name for name in new if name[0] != ".")])
        target = received.set_aside(changed) if changed else None
        received.remove(received.unchanged(outdated))
        received.add(new)
        staging.clear()
    return target


def _refuse_escapes(names: Iterable[str]) -> None:
    for name in names:
        if (path := PurePosixPath(name)).is_absolute() or ".." in path.parts:
            raise InputError(f"{name}: a worker sent a file outside its folder; check it")
