"""Changes several files of a folder as one. Each version is first written to its own folder."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from kreduce import system
from kreduce.storage.staging import STAGING, Staging, write_durably

_CURRENT = f"{STAGING}/current"
# Release 0.1.0 kept its versions in the output folder itself, where a kill may have left them.
_OLD_CURRENT = ".current"
_VERSION = re.compile(r"\.version-\w{8}")  # the names that mkdtemp gives


@dataclass
class FileSwitch:
    """Replaces a set of files so that they always belong to one version.

    Where there are symbolic links, each file is a link through one pointer link, and only that
    pointer is switched. Elsewhere the pointer is a file that names the version, whose files are
    then copied. A kill between two copies leaves a mixed set, until `settle` finishes the copying.
    """

    path: Path
    staging: Staging

    def to(self, files: Mapping[str, bytes], data_files: Iterable[str]) -> None:
        """Switches to these files.

        `data_files` are those that the old and the new files name. They are in the folder already.
        """
        if not system.HAS_SYMLINKS:
            self.staging.write(_CURRENT, self._new_version(files, ()).name.encode())
            self.settle()
            return
        present = [path for name in files if (path := self.path / name).exists()]
        if not all(_leads_through(path, _CURRENT) for path in present):
            # Plain files first become links to their present contents.
            self._link_to({path.name: path.read_bytes() for path in present}, data_files)
        self._link_to(files, data_files)

    def settle(self) -> None:
        """Turns the current version into plain files, and removes all temporary ones."""
        if self.staging.exists:
            self._make_plain(_CURRENT)
            # The pointer is removed before the version that it names.
            (self.path / _CURRENT).unlink(missing_ok=True)
            self.staging.clear()

    def settle_old_layout(self, names: Iterable[str]) -> None:
        """Does what `settle` does, for a folder that release 0.1.0 left.

        A version counts as kreduce's only if `.current` names it and it holds all of `names`.
        """
        version = self._version(_OLD_CURRENT)
        if version and all((version / name).is_file() for name in names):
            self._make_plain(_OLD_CURRENT)
            (self.path / _OLD_CURRENT).unlink()
            shutil.rmtree(version)

    def _version(self, pointer: str) -> Path | None:
        """Returns the version's folder that the pointer names, if it names one."""
        path = self.path / pointer
        if path.is_symlink():
            name = str(path.readlink())
        else:
            name = path.read_text("utf-8", "replace") if path.is_file() else ""
        return path.parent / name if _VERSION.fullmatch(name) else None

    def _make_plain(self, pointer: str) -> None:
        version = self._version(pointer)
        if version and not (self.path / pointer).is_symlink():
            for file in sorted(version.glob("*")):
                self.staging.write(file.name, file.read_bytes())
        for link in [path for path in self.path.iterdir() if _leads_through(path, pointer)]:
            if link.exists():
                self.staging.write(link.name, link.read_bytes())
            else:
                link.unlink()

    def _new_version(self, files: Mapping[str, bytes], data_files: Iterable[str]) -> Path:
        version = Path(tempfile.mkdtemp(prefix=".version-", dir=self.staging.made()))
        shutil.copymode(self.path, version)
        for name, data in files.items():
            write_durably(version / name, data)
        for name in data_files:  # A reader that resolves the links looks for the data here.
            (version / name).symlink_to(f"../../{name}")
        system.sync_folder(version)
        return version

    def _link_to(self, files: Mapping[str, bytes], data_files: Iterable[str]) -> None:
        before = self._version(_CURRENT)
        version = self._new_version(files, data_files)
        for name in files:
            if not (self.path / name).exists():
                self.staging.link(name, f"{_CURRENT}/{name}")
        self.staging.link(_CURRENT, version.name)
        system.sync_folder(self.staging.path)
        for name in files:
            self.staging.link(name, f"{_CURRENT}/{name}")
        system.sync_folder(self.path)
        if before:
            shutil.rmtree(before)


def _leads_through(path: Path, pointer: str) -> bool:
    return path.is_symlink() and path.readlink() == Path(pointer, path.name)
