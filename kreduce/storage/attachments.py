"""Lists the files that kreduce adds to a folder, with digests that tell them from the user's."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from msgspec import Struct

from kreduce.case.data_files import data_file_names
from kreduce.storage.documents import document_in, serialized, shaped

LIST = ".attached.json"
_FORMAT = 1
PREVIOUS = "previous-"


class _List(Struct, omit_defaults=True):
    format: int
    # A name may have either of two digests, since a kill can come between the list and the file.
    files: dict[str, list[str]]
    owner: str = ""


@dataclass
class Attachments:
    """The files that kreduce has added to one folder, and the stored list of them."""

    path: Path
    write: Callable[[str, bytes], None]
    list_name: str = LIST
    owner: str = ""  # A list with another owner was copied here, and is ignored.

    def _stored(self) -> _List | None:
        stored = shaped(document_in(self.path / self.list_name), _List)
        return stored if stored and stored.owner in ("", self.owner) else None

    @property
    def has_a_list(self) -> bool:
        return self._stored() is not None

    def _listed(self) -> dict[str, list[str]]:
        stored = self._stored()
        files = stored.files if stored else {}
        return {name: digests for name, digests in files.items() if self._is_inside(name)}

    def _is_inside(self, name: str) -> bool:
        inside = self.path.resolve()
        with suppress(ValueError, OSError, RuntimeError):  # No file can have such a name.
            return inside in (inside / name).resolve().parents and (inside / name).is_file()
        return False

    @property
    def names(self) -> list[str]:
        """These files were written by kreduce and are still there, whether changed or not."""
        return list(self._listed())

    def foreign(self, names: Collection[str]) -> list[str]:
        """Returns those of the files that exist, and that the user has written or changed."""
        ours = self.unchanged(names)
        return [name for name in names if name not in ours and os.path.lexists(self.path / name)]

    def unchanged(self, names: Iterable[str]) -> list[str]:
        """Returns those of the files that are exactly as kreduce wrote them."""
        listed = self._listed()
        return sorted(name for name in listed.keys() & names if self._digest(name) in listed[name])

    def _digest(self, name: str) -> str:
        with (self.path / name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def add(self, files: Mapping[str, bytes]) -> None:
        """Writes the files. The list comes first, so that no kill leaves an unlisted file."""
        listed = self._listed()
        for name, data in files.items():
            present = [self._digest(name)] if name in listed else []
            listed[name] = [*present, hashlib.sha256(data).hexdigest()]
        self._store(listed)
        for name, data in files.items():
            self.write(name, data)

    def forget(self, names: Iterable[str]) -> None:
        """Takes the files off the list, so that they count as the user's from now on."""
        stored = self._stored()
        gone = set(names)
        if stored and gone & stored.files.keys():
            self._store({name: each for name, each in stored.files.items() if name not in gone})

    def _store(self, files: dict[str, list[str]]) -> None:
        self.write(self.list_name, serialized(_List(_FORMAT, files, self.owner)))

    def remove(self, names: Iterable[str], to: Path | None = None) -> None:
        """Deletes the files, or moves them to the folder `to`, and removes emptied subfolders."""
        names = list(names)
        for name in names:
            if to:
                (to / name).parent.mkdir(parents=True, exist_ok=True)
                (self.path / name).replace(to / name)
            else:
                (self.path / name).unlink()
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):  # It still holds something else.
                    (self.path / parent).rmdir()
        self.forget(names)

    def set_aside(self, names: Iterable[str]) -> Path:
        """Moves the files to a new folder and returns it. A launch file gets a copy of its data."""
        names = list(names)
        target = new_previous(self.path)
        for launch_file in (name for name in names if name.endswith(".toml")):
            for name in data_beside(self.path / launch_file):
                source = Path(launch_file).with_name(name)
                self.write(f"{target.name}/{source}", (self.path / source).read_bytes())
        self.remove(names, to=target)
        return target


def new_previous(path: Path) -> Path:
    """Makes and returns the next `previous-N` folder, for files that are set aside."""
    names = (path / f"{PREVIOUS}{number}" for number in count(1))
    target = next(each for each in names if not os.path.lexists(each))
    target.mkdir()
    return target


def data_beside(launch_file: Path) -> set[str]:
    """Returns the data files that the launch file names and that lie in its own folder."""
    names = (name for name in data_file_names(launch_file) if name == Path(name).name)
    return {name for name in names if os.path.isfile(launch_file.parent / name)}  # noqa: PTH113
