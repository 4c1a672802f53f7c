"""Files on their way to and from a machine that shares none with this one."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from kreduce.errors import InputError, writing_to
from kreduce.trials import journal
from kreduce.trials.switching import is_scaffolding, replace_file

Files = dict[str, bytes]

_TEXT = (".json", ".md", ".html", ".toml", ".patch")


def mirrored(root: Path, path: Path) -> Path:
    """Where a path of the sender's lies under `root`. Relative paths between files still hold."""
    absolute = Path(os.path.abspath(path))  # noqa: PTH100 (links are the sender's business)
    return root / absolute.relative_to(absolute.anchor)


def pack_inputs(files: Iterable[Path]) -> Files:
    try:
        return {mirrored(Path(), path).as_posix(): path.read_bytes() for path in files}
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}; run the batch again") from None


def pack_folder(folder: Path, with_journal: bool, root: Path | None = None) -> Files:
    """An output folder's present result. With `root`, its texts get the sender's paths back."""
    files = {}
    for path in filter(Path.is_file, folder.rglob("*")):
        name = path.relative_to(folder)
        is_passing = is_scaffolding(name.parts[0]) or name.parts[0].startswith("previous-")
        is_journal = name.name.startswith(journal.FILE)
        if not is_passing and (with_journal or not is_journal):
            data, is_named = path.read_bytes(), root and path.suffix in _TEXT
            files[name.as_posix()] = data.replace(bytes(root), b"") if root and is_named else data
    return files


def unpack(files: Mapping[str, bytes], folder: Path) -> None:
    with writing_to(folder):
        for name, data in files.items():
            if (path := PurePosixPath(name)).is_absolute() or ".." in path.parts:
                raise InputError(f"{name}: a worker sent a file outside its folder; check it")
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            replace_file(folder / path, data)
