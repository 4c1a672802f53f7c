"""Changes several files of a folder as one. Each version is first written to its own folder."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from kreduce.device import system

DATA_FILES = f"data-{'[0-9a-f]' * 12}.bin"  # as the writer names them, and no file of the user's
_CURRENT, _VERSION_PREFIX, _SPARE = ".current", ".version-", ".partial"


def is_scaffolding(name: str) -> bool:
    return name.startswith((_CURRENT, _VERSION_PREFIX, _SPARE))


def replace_file(path: Path, data: bytes, spare: Path | None = None) -> None:
    """At once, and so that it outlasts a loss of power."""
    spare = spare or path.with_name(f"{_SPARE}-{path.name}")
    spare.unlink(missing_ok=True)
    _write_durably(spare, data).replace(path)
    system.sync_folder(path.parent)


class Switch:
    """With links, the files are links through one link that is switched.

    Without, a file names the version, which is then copied. A kill between two copies leaves a
    mixed set, until `settle` finishes them.
    """

    def __init__(self, path: Path, names: Sequence[str], uses_links: bool) -> None:
        self._path, self._names, self._uses_links = path, names, uses_links

    def write(self, name: str, data: bytes) -> None:
        replace_file(self._path / name, data, self._path / _SPARE)

    def to(self, files: Mapping[str, bytes]) -> None:
        plain = [
            path
            for path in (self._path / name for name in self._names)
            if path.exists() and not _is_our_link(path)
        ]
        if plain and self._uses_links:  # they become links first, with what they hold
            self._link_to({path.name: path.read_bytes() for path in plain})
        if self._uses_links:
            self._link_to(files)
        else:
            self.write(_CURRENT, self._new_version(files).name.encode())
            self.settle()

    def settle(self) -> None:
        """Leaves plain files."""
        current = self._path / _CURRENT
        if current.is_file():
            version = self._path / Path(current.read_text(encoding="utf-8")).name
            for file in version.glob("*") if is_scaffolding(version.name) else ():
                self.write(file.name, file.read_bytes())
        for link in filter(_is_our_link, (self._path / name for name in self._names)):
            if link.exists():
                self.write(link.name, link.read_bytes())
            else:
                link.unlink()
        current.unlink(missing_ok=True)
        (self._path / _SPARE).unlink(missing_ok=True)
        self._remove_versions()

    def _new_version(self, files: Mapping[str, bytes]) -> Path:
        version = Path(tempfile.mkdtemp(prefix=_VERSION_PREFIX, dir=self._path))
        shutil.copymode(self._path, version)
        for name, data in files.items():
            _write_durably(version / name, data)
        # For readers that resolve the links.
        for data_file in self._path.glob(DATA_FILES) if self._uses_links else ():
            (version / data_file.name).symlink_to(f"../{data_file.name}")
        system.sync_folder(version)
        return version

    def _link_to(self, files: Mapping[str, bytes]) -> None:
        version = self._new_version(files)
        for name in files:
            if not (self._path / name).exists():
                self._link(name, f"{_CURRENT}/{name}")
        self._link(_CURRENT, version.name)
        for name in files:
            self._link(name, f"{_CURRENT}/{name}")
        system.sync_folder(self._path)
        self._remove_versions(but=version)

    def _link(self, name: str, target: str) -> None:
        (spare := self._path / _SPARE).unlink(missing_ok=True)
        spare.symlink_to(target)
        spare.replace(self._path / name)

    def _remove_versions(self, but: Path | None = None) -> None:
        for version in self._path.glob(_VERSION_PREFIX + "?" * 8):  # as mkdtemp names them
            if but is None or version.name != but.name:
                shutil.rmtree(version)


def _is_our_link(path: Path) -> bool:
    return path.is_symlink() and path.readlink().parent.name == _CURRENT


def _write_durably(path: Path, data: bytes) -> Path:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        system.sync_file(file.fileno())
    return path
