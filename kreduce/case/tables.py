"""TOML tables are read by type, with errors that name the file and the key."""

import os
import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from kreduce.errors import InputError, suggest
from kreduce.syntax import lookalikes
from kreduce.syntax.files import read_text

MAX_TOML_BYTES = 16_000_000


@dataclass(frozen=True)
class Table:
    """This is a TOML table that knows its file and key, and refuses values of the wrong type."""

    path: Path
    entries: dict[str, Any]
    prefix: str = ""  # the dotted keys that lead to it

    @classmethod
    def load(cls, path: Path) -> "Table":
        text = read_text(path, MAX_TOML_BYTES)
        try:
            return cls(path, tomllib.loads(text))
        except ValueError as error:
            line = re.search(r"at line (\d+)", str(error))
            place = f"{path}:{line[1]}" if line else path
            wrong = text.split("\n")[int(line[1]) - 1 if line else -1].partition("#")[0]
            if complaint := lookalikes.in_plain_text(wrong):
                raise InputError(f"{place}: this line {complaint}") from None
            raise InputError(f"{place}: not valid TOML: {error}; correct the syntax") from None
        except RecursionError:
            raise InputError(f"{path}: lists or tables nest too deeply; flatten them") from None

    def refuse(self, key: str, message: str) -> NoReturn:
        raise InputError(f"{self.path}: {(self.prefix + key).rstrip('.')}: {message}") from None

    def refuse_lookalikes(self) -> None:
        """Refuses a key or a text, here or in an inner table, that is not what it looks like."""
        for key, value in self.entries.items():
            if complaint := lookalikes.in_plain_text(key):
                self.refuse(lookalikes.shown(key), complaint)
            if isinstance(value, str) and (complaint := self._lookalike_in(key, value)):
                self.refuse(key, complaint)
            elif isinstance(value, dict):
                self.nested(key, value).refuse_lookalikes()
            elif isinstance(value, list) and all(isinstance(each, dict) for each in value):
                for table in self.tables(key):
                    table.refuse_lookalikes()

    def _lookalike_in(self, key: str, text: str) -> str | None:
        if text.isascii() or key == "options":  # Options are looked at once they are split.
            return None
        if key in ("file", "source"):
            return (
                None if os.path.lexists(self.path.parent / text) else lookalikes.in_free_text(text)
            )
        is_free = key == "match" or self.prefix == "env."
        return lookalikes.in_free_text(text) if is_free else lookalikes.in_plain_text(text)

    def allow_only(self, keys: Collection[str], unknown: str = "unknown key") -> None:
        for key in self.entries:
            if key not in keys:
                self.refuse(key, f"{unknown}; {suggest(key, keys)}")

    def table(self, key: str) -> "Table":
        value = self.entries.get(key, {})
        if not isinstance(value, dict):
            self.refuse(key, f"must be a table; write [{key}] on a line of its own")
        return self.nested(key, value)

    def tables(self, key: str) -> list["Table"]:
        value = self.entries.get(key, [])
        if not (isinstance(value, list) and all(isinstance(each, dict) for each in value)):
            self.refuse(key, f"must be a list of tables; write [[{key}]] above each")
        return [self.nested(f"{key} {number}", each) for number, each in enumerate(value, 1)]

    def nested(self, key: str, entries: dict[str, Any]) -> "Table":
        return Table(self.path, entries, f"{self.prefix}{key}.")

    def text(self, key: str) -> str | None:
        value = self.entries.get(key)
        if value is not None and (not isinstance(value, str) or "\0" in value):
            self.refuse(key, "must be text; put it in quotes")
        return value

    def flag(self, key: str) -> bool:
        value = self.entries.get(key, False)
        if not isinstance(value, bool):
            self.refuse(key, "must be true or false; write one of them, without quotes")
        return value

    def number(self, key: str) -> float | None:
        value = self.entries.get(key)
        if value is not None and (type(value) not in (int, float) or not 0 <= value < 1e9):
            self.refuse(key, "must be a number that is not negative; write one such as 0.5")
        return value

    def whole(self, key: str, least: int = 1) -> int | None:
        value = self.entries.get(key)
        if value is not None and not _is_whole(value, least):
            self.refuse(key, f"must be a whole number; write one from {least} to 2^32 - 1")
        return value

    def sizes(self, key: str, least: int = 1) -> tuple[int, ...] | None:
        if (value := self.entries.get(key)) is None:
            return None
        sizes = value if isinstance(value, list) else [value]
        if not 1 <= len(sizes) <= 3 or not all(_is_whole(size, least) for size in sizes):
            self.refuse(
                key, f"must be 1 to 3 whole numbers from {least} to 2^32 - 1, as in [16, 4]"
            )
        return tuple(sizes)


def _is_whole(value: object, least: int) -> bool:
    return type(value) is int and least <= value < 2**32
