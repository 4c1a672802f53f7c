"""Makes the folder of a new case."""

import os
from contextlib import suppress
from pathlib import Path

from kreduce.errors import InputError, writing_to
from kreduce.syntax.naming import numbered


class CaseFolder:
    """The folder of a new case. It replaces no file, and removes only what it has made."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._made: list[Path] = []  # files and folders, the oldest first

    @classmethod
    def new(cls, given: Path | None, default: Path) -> "CaseFolder":
        """Makes the given folder, which must be empty, or else the default with a free number."""
        folder = cls(given or _unused(default))
        with writing_to(folder.path):
            folder.make_folder(folder.path)
            if any(folder.path.iterdir()):
                folder.undo()
                raise InputError(f"{folder.path}: it is not empty; name another folder with -o")
        return folder

    def make_folder(self, path: Path) -> None:
        for each in (*reversed(path.parents), path):
            if not each.is_dir():
                each.mkdir(exist_ok=True)
                self._made.append(each)

    def write(self, name: str | Path, data: bytes) -> None:
        """Writes a new file. A file that is there already must hold the same bytes."""
        path = self.path / name
        self.make_folder(path.parent)
        try:
            with path.open("xb") as file:
                self._made.append(path)
                file.write(data)
        except FileExistsError:
            if not path.is_file() or path.read_bytes() != data:
                raise InputError(
                    f"{path}: another file has this name; move it, or name another folder with -o"
                ) from None

    def undo(self) -> None:
        """Removes what this object has made. A folder that has gained other files stays."""
        while self._made:
            path = self._made.pop()
            with suppress(OSError):
                if path.is_dir():
                    path.rmdir()
                else:
                    path.unlink()


def _unused(default: Path) -> Path:
    paths = map(default.with_name, numbered(default.name, "-"))
    return next(path for path in paths if not os.path.lexists(path))
