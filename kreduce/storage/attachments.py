"""The files that kreduce adds to a folder, told from the user's own by their digests."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from kreduce.case.data_files import data_file_names
from kreduce.storage.documents import document_in, shaped

LIST = ".attached.json"
_FORMAT = 1
PREVIOUS = "previous-"

Write = Callable[[str, bytes], None]


@dataclass
class _List:
    format: int
    # Each name with the digests that it may have, since a kill can come between two writes.
    files: dict[str, list[str]]
    owner: str = ""


class Attachments:
    def __init__(self, path: Path, write: Write, list_name: str = LIST, owner: str = "") -> None:
        """A list that was written for another `owner` came here with a copy, and lists nothing."""
        self._path = path
        self._write = write
        self._list_name = list_name
        self._owner = owner

    def _stored(self) -> _List | None:
        stored = shaped(document_in(self._path / self._list_name), _List)
        return stored if stored and stored.owner in ("", self._owner) else None

    @property
    def has_a_list(self) -> bool:
        return self._stored() is not None

    def _listed(self) -> dict[str, list[str]]:
        stored = self._stored()
        files = stored.files if stored else {}
        return {name: digests for name, digests in files.items() if self._is_inside(name)}

    def _is_inside(self, name: str) -> bool:
        inside = self._path.resolve()
        with suppress(ValueError, OSError, RuntimeError):  # no file can have such a name
            return inside in (inside / name).resolve().parents and (inside / name).is_file()
        return False

    @property
    def names(self) -> list[str]:
        """Those that kreduce has written and that are still there, changed or not."""
        return list(self._listed())

    def foreign(self, names: Iterable[str]) -> list[str]:
        """Those that exist, and that the user has written or changed."""
        listed = self._listed()
        return [
            name
            for name in names
            if os.path.lexists(self._path / name)
            and not (name in listed and _digest_of_file(self._path / name) in listed[name])
        ]

    def unchanged(self, names: Iterable[str]) -> list[str]:
        """Those that are just as kreduce has written them."""
        listed = sorted(self._listed().keys() & set(names))
        return sorted(set(listed).difference(self.foreign(listed)))

    def add(self, files: Mapping[str, bytes]) -> None:
        """The list is written first, so that no kill leaves a file that it does not know."""
        listed = self._listed()
        for name, data in files.items():
            present = [_digest_of_file(self._path / name)] if name in listed else []
            listed[name] = [*present, hashlib.sha256(data).hexdigest()]
        self._store(listed)
        for name, data in files.items():
            self._write(name, data)

    def forget(self, names: Iterable[str]) -> None:
        """They are the user's from now on."""
        stored = self._stored()
        gone = set(names)
        if stored and gone & stored.files.keys():
            self._store({name: each for name, each in stored.files.items() if name not in gone})

    def _store(self, files: dict[str, list[str]]) -> None:
        document = {"format": _FORMAT, "files": files} | (
            {"owner": self._owner} if self._owner else {}
        )
        self._write(self._list_name, json.dumps(document).encode())

    def remove(self, names: Iterable[str], to: Path | None = None) -> None:
        """With `to`, they are moved there."""
        names = list(names)
        for name in names:
            if to:
                (to / name).parent.mkdir(parents=True, exist_ok=True)
                (self._path / name).replace(to / name)
            else:
                (self._path / name).unlink()
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):  # it holds something else
                    (self._path / parent).rmdir()
        self.forget(names)

    def set_aside(self, names: Iterable[str]) -> Path:
        """Moves them to a new folder, which it returns. A launch file gets a copy of its data."""
        names = list(names)
        target = new_previous(self._path)
        for launch_file in (name for name in names if name.endswith(".toml")):
            for name in data_beside(self._path / launch_file):
                source = Path(launch_file).with_name(name)
                self._write(f"{target.name}/{source}", (self._path / source).read_bytes())
        self.remove(names, to=target)
        return target


def new_previous(path: Path) -> Path:
    """Makes the next folder for what is set aside."""
    names = (path / f"{PREVIOUS}{number}" for number in count(1))
    target = next(each for each in names if not os.path.lexists(each))
    target.mkdir()
    return target


def data_beside(launch_file: Path) -> set[str]:
    """The data files that it names in its own folder."""
    names = (name for name in data_file_names(launch_file) if name == Path(name).name)
    return {name for name in names if os.path.isfile(launch_file.parent / name)}  # noqa: PTH113


def _digest_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
