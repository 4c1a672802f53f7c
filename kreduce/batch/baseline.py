"""Reads and updates the baseline, which is the user's file of known bugs and undecided inputs."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct, ValidationError, convert, field, to_builtins

from kreduce.batch.records import InputRecord, InputStatus
from kreduce.batch.triage import BugGroup
from kreduce.errors import InputError, suggest
from kreduce.storage.file_names import KERNEL
from kreduce.syntax.files import read_text

FORMAT = 1
_ID = re.compile(r"\w[\w .-]{0,99}")
_MOST_BYTES = 100 * 10**6


class Bug(Struct):
    """A known bug, as the baseline stores it."""

    id: str
    signature: str
    kernel: str = ""  # the reduced source, only for people to read
    dedup_keys: list[str] = field(default_factory=list, name="clues")
    members: dict[str, str] = {}  # the key of each input, by its name

    def inputs_among(self, records: Mapping[str, InputRecord]) -> list[InputRecord]:
        """Returns the bug's members, and its smallest case if the copy in bugs/ is an input."""
        return [
            record
            for name, record in records.items()
            if name in self.members or f"/{name}".endswith(f"/{self.id}/{KERNEL}")
        ]

    def is_shown_by(self, group: BugGroup) -> bool:
        """Tells whether a group shares an input or a dedup key with this bug."""
        same_inputs = not set(self.members.values()).isdisjoint(map(_key_of, group.members))
        return same_inputs or not group.dedup_keys.isdisjoint(self.dedup_keys)


def _bug_from(stored: dict[str, Any], path: Path) -> Bug:
    """Checks and converts one stored bug.

    People edit the file, and must hear of a mistake at once, not after a night's run.
    """
    where = f"{path}: bug {stored['id']!r}"
    keys = Bug.__struct_encode_fields__
    for key in stored.keys() - keys:
        raise InputError(f"{where}: unknown key {key!r}; {suggest(key, keys)}")
    if not (isinstance(stored["id"], str) and _ID.fullmatch(stored["id"])):
        raise InputError(
            f"{where}: an id names a folder; write up to 100 letters, digits, spaces, dots, "
            "- or _ in quotes, with a letter or digit first"
        )
    return convert(stored, Bug)


def _key_of(record: InputRecord) -> str:
    """Identifies an input by its files and signature, so that it is known without a reduction."""
    return f"{record.content} {record.signature}"


class Baseline(Struct):
    """The known bugs, which tell a batch's new bugs from its old and its fixed ones."""

    bugs: list[Bug] = []
    undecided: dict[str, str] = {}  # the key of each input that is known to be so, by its name

    @classmethod
    def load(cls, path: Path) -> "Baseline":
        remedy = "restore it, or delete it and write it with --update-baseline"
        if not path.exists():
            raise InputError(f"{path}: no such file; write it with --update-baseline")
        try:
            stored = json.loads(read_text(path, _MOST_BYTES))
            if stored["format"] > FORMAT:
                raise InputError(f"{path}: a newer kreduce wrote it; upgrade kreduce")
            bugs = [_bug_from(each, path) for each in stored["bugs"]]
            return cls(bugs, convert(stored.get("undecided", {}), dict[str, str]))
        except json.JSONDecodeError as error:
            raise InputError(f"{path}:{error.lineno}: not JSON ({error.msg}); {remedy}") from None
        except (KeyError, TypeError, AttributeError, RecursionError, ValidationError):
            raise InputError(f"{path}: not a baseline of kreduce; {remedy}") from None

    def has(self, record: InputRecord) -> bool:
        """Tells whether an input with these files and this signature is recorded, as a bug or not.

        A bug's member is undecided at its check if it took a reduction to decide it.
        """
        recorded = self.undecided, *(bug.members for bug in self.bugs)
        return any(_key_of(record) in each.values() for each in recorded)

    def mark(self, groups: list[BugGroup]) -> None:
        """Marks the groups that show a known bug. The first, and so largest, takes the bug's id."""
        taken = set()
        for group in groups:
            if bug := next((each for each in self.bugs if each.is_shown_by(group)), None):
                group.is_known = True
                group.id = group.id if bug.id in taken else bug.id
                taken.add(bug.id)

    def fixed(self, groups: list[BugGroup], records: Mapping[str, InputRecord]) -> list[Bug]:
        """Returns the bugs that no group shows and whose inputs all ran without their signature."""

        def is_fixed(bug: Bug) -> bool:
            inputs = bug.inputs_among(records)
            is_gone = all(
                each.status in (InputStatus.PASSING, InputStatus.SLOW)
                or (each.is_failing and each.signature != bug.signature)
                for each in inputs
            )
            return bool(inputs) and is_gone and not any(map(bug.is_shown_by, groups))

        return list(filter(is_fixed, self.bugs))

    def updated(self, groups: list[BugGroup], records: Mapping[str, InputRecord]) -> "Baseline":
        """Returns a baseline with the groups' bugs and the undecided inputs added.

        The fixed bugs are dropped, as are the inputs that have been decided since.
        """
        fixed = self.fixed(groups, records)
        bugs = [bug for bug in self.bugs if bug not in fixed]
        for group in groups:
            bug = next((each for each in bugs if each.is_shown_by(group)), None)
            if bug is None:
                bugs.append(bug := Bug(group.id, group.smallest.signature))
            bug.kernel = bug.kernel or group.smallest.kernel
            bug.dedup_keys = sorted({*bug.dedup_keys, *group.dedup_keys})
            bug.members |= {member.name: _key_of(member) for member in group.members}
        undecided = dict(self.undecided)
        for name, record in records.items():
            if record.status == InputStatus.UNDECIDED:
                undecided[name] = _key_of(record)
            elif record.status not in (InputStatus.NOT_RUN, InputStatus.BROKEN):
                undecided.pop(name, None)
        return Baseline(sorted(bugs, key=lambda bug: bug.id), undecided)

    def as_json(self) -> str:
        document = {"format": FORMAT, "bugs": to_builtins(self.bugs)}
        if self.undecided:
            document["undecided"] = self.undecided
        return json.dumps(document, indent=2, sort_keys=True) + "\n"
