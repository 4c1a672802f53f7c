"""Tests of whose a file is, for the files that no list of digests covers."""

import os
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from kreduce.errors import InputError


def not_ours(path: Path) -> InputError:
    return InputError(f"{path}: kreduce did not write it; move it, or use another -o")


def damaged_or_not_ours(path: Path) -> InputError:
    return InputError(
        f"{path}: it is damaged, or kreduce did not write it; move it, or use another -o"
    )


def fits_into(folder: Path, files: Mapping[str, bytes]) -> bool:
    """Whether each of the files is either missing from the folder, or there with these bytes."""
    paths = {folder / name: data for name, data in files.items()}
    return all(
        path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data
        for path, data in paths.items()
        if os.path.lexists(path)
    )


def holds(folder: Path, name: str, data: bytes) -> bool:
    return (folder / name).exists() and fits_into(folder, {name: data})


def may_hold_table(database: Path, table: str) -> bool:
    """Whether it is missing, still blank, or an SQLite file with that table."""
    if not os.path.lexists(database):
        return True
    if not database.is_file():
        return False
    try:
        with closing(sqlite3.connect(database)) as connection:
            names = [name for (name,) in connection.execute("SELECT name FROM sqlite_master")]
    except sqlite3.Error:
        return False
    return table in names or database.stat().st_size == 0
