"""Changes several files of a folder as one. Each version is first written to its own folder."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from kreduce import system
from kreduce.storage.staging import STAGING, Staging, write_durably

_CURRENT = f"{STAGING}/current"
# Release 0.1.0 kept its versions in the output folder itself, where a kill may have left them.
_OLD_CURRENT = ".current"
_VERSION = re.compile(r"\.version-\w{8}")  # as mkdtemp names them


class FileSwitch:
    """With links, the files are links through one link that is switched.

    Without, a file names the version, which is then copied. A kill between two copies leaves a
    mixed set, until `settle` finishes them.
    """

    def __init__(self, path: Path, staging: Staging) -> None:
        self._path = path
        self._staging = staging
        self._uses_links = system.HAS_SYMLINKS

    def to(self, files: Mapping[str, bytes], data_files: Iterable[str]) -> None:
        """`data_files` are in the folder already: those that the old and the new files name."""
        if not self._uses_links:
            self._staging.write(_CURRENT, self._new_version(files, ()).name.encode())
            self.settle()
            return
        paths = (self._path / name for name in files)
        plain = [path for path in paths if path.exists() and not _leads_through(path, _CURRENT)]
        if plain:  # they become links first, with what they hold
            present = (name for name in files if (self._path / name).exists())
            self._link_to({name: (self._path / name).read_bytes() for name in present}, data_files)
        self._link_to(files, data_files)

    def settle(self) -> None:
        """Leaves plain files, and no temporary ones."""
        if self._staging.exists:
            self._make_plain(_CURRENT)
            (self._path / _CURRENT).unlink(missing_ok=True)  # before the version that it names
            self._staging.clear()

    def settle_old_layout(self, names: Iterable[str]) -> None:
        """Only a version that holds all of `names`, and that `.current` names, is kreduce's."""
        version = self._version(_OLD_CURRENT)
        if version and all((version / name).is_file() for name in names):
            self._make_plain(_OLD_CURRENT)
            (self._path / _OLD_CURRENT).unlink()
            shutil.rmtree(version)

    def _version(self, pointer: str) -> Path | None:
        path = self._path / pointer
        if path.is_symlink():
            name = str(path.readlink())
        else:
            name = path.read_text("utf-8", "replace") if path.is_file() else ""
        return path.parent / name if _VERSION.fullmatch(name) else None

    def _make_plain(self, pointer: str) -> None:
        version = self._version(pointer)
        if version and not (self._path / pointer).is_symlink():
            for file in sorted(version.glob("*")):
                self._staging.write(file.name, file.read_bytes())
        for link in [path for path in self._path.iterdir() if _leads_through(path, pointer)]:
            if link.exists():
                self._staging.write(link.name, link.read_bytes())
            else:
                link.unlink()

    def _new_version(self, files: Mapping[str, bytes], data_files: Iterable[str]) -> Path:
        version = Path(tempfile.mkdtemp(prefix=".version-", dir=self._staging.made()))
        shutil.copymode(self._path, version)
        for name, data in files.items():
            write_durably(version / name, data)
        for name in data_files:  # for readers that resolve the links
            (version / name).symlink_to(f"../../{name}")
        system.sync_folder(version)
        return version

    def _link_to(self, files: Mapping[str, bytes], data_files: Iterable[str]) -> None:
        before = self._version(_CURRENT)
        version = self._new_version(files, data_files)
        for name in files:
            if not (self._path / name).exists():
                self._staging.link(name, f"{_CURRENT}/{name}")
        self._staging.link(_CURRENT, version.name)
        system.sync_folder(self._staging.path)
        for name in files:
            self._staging.link(name, f"{_CURRENT}/{name}")
        system.sync_folder(self._path)
        if before:
            shutil.rmtree(before)


def _leads_through(path: Path, pointer: str) -> bool:
    return path.is_symlink() and path.readlink() == Path(pointer, path.name)
