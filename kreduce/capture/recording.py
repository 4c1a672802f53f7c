"""Reads the folder that the capture layer writes, with its shared counters and its entries."""

import json
import os
import re
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from kreduce import system
from kreduce.case.launch import MAX_DATA_BYTES
from kreduce.errors import InputError

FORMAT = 1
_STATE = "state"
_START = "start.json"
_END = "end.json"
_PREPARING = "preparing"
_CHECKED = "checked"
_ENTRY = re.compile(r"(launch|build|query)-(\d+)")
_LAYERS_FILE = re.compile(rf"[0-9a-f]{{32}}|partial|{_PREPARING}|{_CHECKED}|{_START}|{_END}")


class LayerState(NamedTuple):
    """The settings and counters that kreduce shares with the layer, laid out as in layer.h."""

    window: int
    most_bytes: int
    most_launch_bytes: int = MAX_DATA_BYTES
    wanted_number: int = 0
    loads: int = 0
    launches: int = 0
    matches: int = 0
    builds: int = 0
    oldest: int = 0
    bytes: int = 0
    kept: int = 0
    failed_build: int = 0
    write_error: int = 0
    unrecorded: int = 0
    unrecorded_preparing: int = 0
    queries: int = 0
    checker: int = 0
    checked: int = 0
    has_a_backlog: int = 0


_STATE_LAYOUT = struct.Struct(f"{len(LayerState._fields)}Q")


@dataclass(frozen=True)
class Entry:
    """One recorded launch, build, or query for a program's binary."""

    folder: Path
    kind: str  # "launch", "build" or "query"
    number: int
    start: dict[str, Any]
    end: dict[str, Any] | None  # None while it runs

    @property
    def start_file(self) -> Path:
        return self.folder / _START

    @property
    def is_launch(self) -> bool:
        return self.kind == "launch"

    @property
    def is_query(self) -> bool:
        return self.kind == "query"

    @property
    def is_compiling(self) -> bool:
        """Whether the driver may be compiling for this call, as it may until a launch starts."""
        return not self.is_launch or (self.folder / _PREPARING).exists()

    @property
    def order(self) -> tuple[int, ...]:
        """The key that sorts entries by the launches, builds and queries that had begun."""
        if self.is_launch:
            return (self.number,)
        launches = self.start.get("launches_before", 0)
        if self.is_query:
            return launches, self.start.get("builds_so_far", 0), self.number
        return launches, self.number

    @property
    def error(self) -> str:
        if self.end and self.end.get("status"):
            return f"{self.end.get('call')}: error {self.end['status']}"
        return ""

    def text(self, key: str) -> str:
        return text_of(self.start.get(key, ""))

    def __str__(self) -> str:
        if self.is_launch:
            return f"launch {self.number:,}, of {self.text('kernel')}"
        if self.is_query:
            build = self.start.get("of_build")
            return f"the query for the binary of {f'build {build:,}' if build else 'a program'}"
        return f"build {self.number:,}"


def text_of(written: str) -> str:
    """Decodes a string from the layer, which writes one character for each byte."""
    return os.fsdecode(written.encode("latin-1"))


@dataclass(frozen=True)
class Recording:
    """The folder to which the capture layer records a program's calls."""

    path: Path

    @classmethod
    def begun(cls, path: Path, state: LayerState) -> "Recording":
        """Makes an empty recording, and syncs it so that it outlives a crash of the machine."""
        (path / "data").mkdir(parents=True)
        (path / _STATE).write_bytes(_STATE_LAYOUT.pack(*state))
        for folder in (path, path.parent, path.absolute().parent.parent):
            system.sync_folder(folder)
        return cls(path)

    @classmethod
    def at(cls, path: Path) -> "Recording | None":
        """Returns the recording that is at `path` or directly below it, if there is one."""
        found = (each for each in (path, path / "recording") if (each / _STATE).is_file())
        return next((cls(each) for each in found if (each / "data").is_dir()), None)

    @property
    def state(self) -> LayerState:
        """The layer's counters. They are zeros if the machine went down before it wrote them."""
        data = (self.path / _STATE).read_bytes().ljust(_STATE_LAYOUT.size, b"\0")
        return LayerState(*_STATE_LAYOUT.unpack_from(data))

    def note_progress(self, checked: int, has_a_backlog: bool) -> None:
        """Tells the layer up to which launch all have been checked, and whether more are known."""
        self._set("checked", checked)
        self._set("has_a_backlog", has_a_backlog)

    def release(self, entry: Entry) -> None:
        """Lets the layer forget a launch that has been checked, even one that it has gone past."""
        with suppress(FileNotFoundError):
            (entry.folder / _CHECKED).touch()
        if entry.number < self.state.oldest:
            self._set("oldest", entry.number)

    def _set(self, counter: str, value: int) -> None:
        with (self.path / _STATE).open("r+b") as file:
            file.seek(8 * LayerState._fields.index(counter))
            file.write(struct.pack("Q", value))

    def launch_numbers(self) -> list[int]:
        found = (_ENTRY.fullmatch(folder.name) for folder in self.path.iterdir())
        return sorted(int(each[2]) for each in found if each and each[1] == "launch")

    def remove(self) -> None:
        """Removes the layer's files. Any that the program has put among them stay."""
        for folder in self.path.glob("*"):
            if folder.name == "data" or _ENTRY.fullmatch(folder.name):
                with suppress(OSError):
                    for file in folder.iterdir():
                        if _LAYERS_FILE.fullmatch(file.name):
                            file.unlink()
                    folder.rmdir()
        with suppress(OSError):
            (self.path / _STATE).unlink()
            self.path.rmdir()

    def entries(self, only_unfinished: bool = False) -> list[Entry]:
        """Returns the entries, the oldest first. The layer may be removing some meanwhile."""
        found = (
            self.entry(folder.name)
            for folder in self.path.iterdir()
            if not (only_unfinished and (folder / _END).exists())
        )
        return sorted(filter(None, found), key=lambda entry: entry.order)

    def entry(self, name: str) -> Entry | None:
        folder = self.path / name
        end = None
        if not (parts := _ENTRY.fullmatch(name)):
            return None
        # The end is read first: the layer removes it last, and does not sync it to the disk.
        with suppress(InputError):
            end = _record(folder / _END)
        if not (start := _record(folder / _START)):
            return None
        if start.get("format") != FORMAT:
            raise InputError(
                f"{folder / _START}: not a format that this kreduce reads; upgrade kreduce"
            )
        return Entry(folder, parts[1], int(parts[2]), start, end)


def _record(path: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path}: it is damaged ({error}); capture the program again") from None
