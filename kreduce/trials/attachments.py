"""The files that kreduce adds to an output folder, told from the user's own by their digests."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

LIST, _FORMAT = ".attached.json", 1


class Attachments:
    def __init__(self, path: Path, write: Callable[[str, bytes], None]) -> None:
        self._path, self._write = path, write

    def _listed(self) -> dict[str, list[str]]:
        """Each name with the digests that it may have, since a kill can come between two writes."""
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            stored = json.loads((self._path / LIST).read_text(encoding="utf-8"))
            inside = self._path.resolve()
            return {
                name: digests
                for name, digests in stored["files"].items()
                if inside in (inside / name).resolve().parents
            }
        return {}

    @property
    def names(self) -> list[str]:
        return [name for name in self._listed() if (self._path / name).is_file()]

    def foreign(self, names: Iterable[str]) -> list[str]:
        """Those that exist, and that the user has written or changed."""
        listed, paths = self._listed(), ((name, self._path / name) for name in names)
        return [
            name
            for name, path in paths
            if path.exists()
            and not (path.is_file() and _digest(path.read_bytes()) in listed.get(name, ()))
        ]

    def add(self, files: Mapping[str, bytes]) -> None:
        listed = self._listed()
        listed = {name: listed[name] for name in self.names}
        listed |= {
            name: [*listed.get(name, [])[-1:], _digest(data)] for name, data in files.items()
        }
        self._write(LIST, json.dumps({"format": _FORMAT, "files": listed}).encode())
        for name, data in files.items():
            (self._path / name).parent.mkdir(parents=True, exist_ok=True)
            self._write(name, data)

    def remove(self, names: Iterable[str], to: Path | None = None) -> None:
        """With `to`, they are moved there."""
        for name in names:
            if to:
                (to / name).parent.mkdir(parents=True, exist_ok=True)
                (self._path / name).rename(to / name)
            else:
                (self._path / name).unlink()
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):  # it holds something else
                    (self._path / parent).rmdir()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
