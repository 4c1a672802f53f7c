"""Writes files under a temporary name first, so that none is ever seen half written."""

import os
import secrets
import shutil
from pathlib import Path

from kreduce import system
from kreduce.storage.ownership import not_ours

STAGING = ".kreduce-staging"
_MARKER = "written-by-kreduce"
_SPARE = "partial"


class Staging:
    """A hidden folder that holds all of kreduce's temporary files, and nothing else.

    Its marker is written first and removed last. So whenever kreduce is killed, the folder is
    either marked or empty, and the next command knows that it may clear it.
    """

    def __init__(self, home: Path) -> None:
        self._home = home
        self.path = home / STAGING

    @property
    def exists(self) -> bool:
        """Says whether the folder is there. Raises InputError if something else has its name."""
        if not os.path.lexists(self.path):
            return False
        is_a_folder = self.path.is_dir() and not self.path.is_symlink()
        if is_a_folder and ((self.path / _MARKER).exists() or not any(self.path.iterdir())):
            return True
        raise not_ours(self.path)

    def made(self) -> Path:
        """Makes and marks the folder if need be, and returns its path."""
        if not (self.exists and (self.path / _MARKER).exists()):
            self.path.mkdir(exist_ok=True)
            (self.path / _MARKER).touch()
            system.sync_folder(self.path)
        return self.path

    def write(self, name: str, data: bytes) -> None:
        """Replaces a file of the home folder atomically, in a way that outlasts a loss of power."""
        target = self._home / name
        target.parent.mkdir(parents=True, exist_ok=True)
        write_durably(self._spare(), data).replace(target)
        system.sync_folder(target.parent)

    def link(self, name: str, target: str) -> None:
        """Replaces a file of the home folder with a symbolic link, atomically."""
        spare = self._spare()
        spare.symlink_to(target)
        spare.replace(self._home / name)

    def _spare(self) -> Path:
        spare = self.made() / _SPARE
        spare.unlink(missing_ok=True)
        return spare

    def clear(self) -> None:
        if not self.exists:
            return
        for path in list(self.path.iterdir()):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            elif path.name != _MARKER:
                path.unlink()
        (self.path / _MARKER).unlink(missing_ok=True)
        self.path.rmdir()


def replace_file(path: Path, data: bytes) -> None:
    """Replaces a file atomically, in a folder that is not kreduce's. A link to it stays a link."""
    path = path.resolve()
    spare = path.with_name(f".kreduce-{secrets.token_hex(8)}")
    try:
        write_durably(spare, data).replace(path)
    finally:
        spare.unlink(missing_ok=True)
    system.sync_folder(path.parent)


def write_durably(path: Path, data: bytes) -> Path:
    """Writes a file that does not exist yet, flushes it to the disk, and returns its path."""
    with path.open("xb") as file:
        file.write(data)
        file.flush()
        system.sync_file(file.fileno())
    return path
