"""Decides which files of an output folder are kreduce's, and refuses to touch the user's.

kreduce removes or replaces a file only if one of its records says that it wrote that file:
.resume.json for kernel.cl and kernel.toml, and .attached.json for the rest.
"""

import os
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from kreduce.case.data_files import data_file_names
from kreduce.errors import InputError
from kreduce.storage import journal
from kreduce.storage.attachments import LIST, Attachments
from kreduce.storage.file_names import DATA_FILE, FOUND_LAUNCH, KERNEL, LAUNCH, RESULT, STATE
from kreduce.storage.saved_state import holds_case, holds_foreign_result, pair_in, state_in


@dataclass
class Ownership:
    """Tells kreduce's files in one output folder from the user's."""

    path: Path
    attachments: Attachments
    inputs: list[Path]  # the source, and then its launch file if there is one
    copy: str  # the name of the copy of kernel.cl that a script gets, if any

    def refuse_foreign_records(self) -> None:
        """Raises InputError if a file has the name of one of kreduce's records, but is none.

        One sound record shows that the folder is kreduce's, and that the others are only damaged.
        """
        if state_in(self.path) or self.attachments.has_a_list:
            return
        for name in STATE, LIST:
            if os.path.lexists(path := self.path / name):
                raise damaged_or_not_ours(path)
        if not may_hold_table(path := self.path / journal.FILE, "entries"):
            raise damaged_or_not_ours(path)

    def claim(self, case_names: list[str], reports: Iterable[str]) -> None:
        """Raises InputError if writing these files would replace an input or a user's file."""
        names = {*case_names, RESULT, FOUND_LAUNCH, *self.attachments.names}
        if len(self.inputs) > 1:  # With a launch file, no launch is searched for or written.
            names.remove(FOUND_LAUNCH)
        for name in sorted(names):
            if (path := self.path / name).exists() and any(map(path.samefile, self.inputs)):
                raise InputError(f"{path}: the output would overwrite this input; use another -o")
        ours = self._own_names(reports)
        for name in (*case_names, FOUND_LAUNCH, *reports):
            if name not in ours and os.path.lexists(path := self.path / name):
                raise not_ours(path)
        if holds_foreign_result(self.path):
            raise damaged_or_not_ours(self.path / RESULT)
        self.give_up_shared_data()

    def _own_names(self, reports: Iterable[str]) -> list[str]:
        """Returns the names of the files that kreduce may have written.

        They include what a damaged record may have listed. Such a file is not refused, but is set
        aside when it is in the way.
        """
        ours = self.attachments.names
        if (self.path / STATE).exists():
            ours.append(FOUND_LAUNCH)  # Release 0.1.0 did not list it.
            if not self.attachments.has_a_list:
                ours += reports
            state = state_in(self.path)
            if not state or state.pair:
                ours += KERNEL, LAUNCH
                if not state or state.copy == self.copy or self._is_copy_current():
                    ours.append(self.copy)
        return ours

    def is_case_unedited(self) -> bool:
        """Returns whether the folder holds a case that is exactly as kreduce wrote it."""
        return bool(pair_in(self.path).pair) and self._is_copy_current()

    def _is_copy_current(self) -> bool:
        """Returns False only if the script's copy differs from kernel.cl."""
        if not (self.copy and holds_case(self.path)):
            return True
        return fits_into(self.path, {self.copy: (self.path / KERNEL).read_bytes()})

    def data_files(self) -> set[str]:
        """Returns the names of the data files that kreduce has written."""
        return set(filter(DATA_FILE.fullmatch, self.attachments.names))

    def give_up_shared_data(self) -> None:
        """Leaves to the user each data file that one of the user's launch files names.

        Data files are named by their content, so such a launch file may name one of kreduce's.
        """
        if not (listed := self.data_files()):
            return
        beside = (
            p for p in self.path.iterdir() if p.suffix.lower() == ".toml" and p.name != LAUNCH
        )
        named = {
            os.path.realpath(file.parent / name)
            for file in (*self.inputs[1:], *beside)
            for name in data_file_names(file)
            if "\0" not in name
        }
        self.attachments.forget(n for n in listed if os.path.realpath(self.path / n) in named)


def not_ours(path: Path) -> InputError:
    return InputError(f"{path}: kreduce did not write it; move it, or use another -o")


def damaged_or_not_ours(path: Path) -> InputError:
    return InputError(
        f"{path}: it is damaged, or kreduce did not write it; move it, or use another -o"
    )


def fits_into(folder: Path, files: Mapping[str, bytes]) -> bool:
    """Returns whether each file is either missing from the folder, or there with these bytes."""
    present = (name for name in files if os.path.lexists(folder / name))
    return all(holds(folder, name, files[name]) for name in present)


def holds(folder: Path, name: str, data: bytes) -> bool:
    """Returns whether the folder has this file with exactly these bytes."""
    path = folder / name
    return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data


def may_hold_table(database: Path, table: str) -> bool:
    """Returns whether the file is missing, still empty, or a SQLite database with that table."""
    if not os.path.lexists(database):
        return True
    if not database.is_file():
        return False
    try:
        with closing(sqlite3.connect(database)) as connection:
            rows = connection.execute("SELECT name FROM sqlite_master").fetchall()
    except sqlite3.Error:
        return False
    return (table,) in rows or database.stat().st_size == 0
