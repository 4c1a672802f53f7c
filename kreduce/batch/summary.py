"""Sums up a batch for its reports, and writes summary.json."""

import json
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from kreduce.batch.baseline import Baseline, Bug
from kreduce.batch.records import InputRecord, InputStatus, Stage
from kreduce.batch.triage import BugGroup, groups_of
from kreduce.report.pages import HTML
from kreduce.report.versions import Versions
from kreduce.storage.file_names import KERNEL

FORMAT = 1
BUGS = "bugs"


@dataclass
class Summary:
    """The state of a batch, from which its reports and its exit status are made."""

    records: dict[str, InputRecord]
    baseline: Baseline
    folder: Path
    device: str = ""
    started: float = field(default_factory=time.monotonic)
    check_seconds: float = 0
    driver_seconds: float = 0
    was_interrupted: bool = False
    is_out_of_time: bool = False
    has_ended: bool = False
    is_taken_in: bool = False  # until then, the records are blank
    error: str = ""
    loss: str = ""  # why no device is left
    forgotten: list[Bug] = field(default_factory=list)  # fixed bugs that --update-baseline dropped
    unused_launch_files: list[str] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    @property
    def groups(self) -> list[BugGroup]:
        """The failing inputs grouped into bugs, with the new bugs first."""
        groups = groups_of(self.records.values())
        self.baseline.mark(groups)
        return sorted(groups, key=lambda group: group.is_known)

    @property
    def fixed(self) -> list[Bug]:
        return self.forgotten + self.baseline.fixed(self.groups, self.records)

    @property
    def unseen(self) -> list[Bug]:
        """The known bugs of which this batch has no input."""
        groups = self.groups
        return [
            bug
            for bug in self.baseline.bugs
            if not any(map(bug.is_shown_by, groups)) and not bug.inputs_among(self.records)
        ]

    @property
    def undecided(self) -> list[InputRecord]:
        """The undecided inputs, with those that the baseline lacks first."""
        found = (each for each in self.records.values() if each.status == InputStatus.UNDECIDED)
        return sorted(found, key=self.baseline.has)

    @property
    def counts(self) -> dict[InputStatus, int]:
        counted = Counter(record.status for record in self.records.values())
        return {status: counted[status] for status in InputStatus}

    @property
    def status(self) -> str:
        stages = {record.stage for record in self.records.values()}
        is_unfinished = Stage.STOPPED in stages or (self.is_out_of_time and Stage.CHECKED in stages)
        if self.error:
            return "error"
        if self.was_interrupted:
            return "interrupted"
        if self.loss:
            return "device-lost"
        if not self.has_ended:
            return "running"
        is_unfinished |= any(record.is_waiting for record in self.records.values())
        return "stopped" if is_unfinished else "finished"

    @property
    def headline(self) -> str:
        groups = self.groups
        counted = ", ".join(f"{n:,} {s.replace('-', ' ')}" for s, n in self.counts.items() if n)
        new = sum(not group.is_known for group in groups)
        bugs = f"{len(groups):,} bug{'s' * (len(groups) != 1)}, {new:,} new" if groups else "No bug"
        bugs += " so far" * bool(self.counts[InputStatus.NOT_RUN])
        return f"{bugs}. Of {len(self.records):,} input{'s' * (len(self.records) != 1)}: {counted}."

    @property
    def caveat(self) -> str:
        """The sentence that says why the batch is incomplete, or an empty one."""
        return {
            "error": f"The batch could not go on: {self.error}",
            "interrupted": "The batch was interrupted; the same command resumes.",
            "device-lost": f"The device is lost: {self.loss}. The same command resumes.",
            "running": "The batch had not ended when this was written.",
            "stopped": "Time ran out, so bugs may be missed or split; the same command resumes.",
        }.get(self.status, "")

    @property
    def notes(self) -> list[str]:
        """What the user has to mend before every input is run as they meant it."""
        return [
            f"{record.name} was not run: no guessed launch is valid. Give it a launch file."
            for record in self.records.values()
            if record.lacks_a_launch
        ] + [
            f"No input uses the launch file {name}. Give it the name of its .cl file."
            for name in self.unused_launch_files
        ]

    def file_of(self, record: InputRecord, name: str = HTML) -> str | None:
        """Returns the path from the output folder to a file of an input's reduction, if any."""
        is_current = record.is_failing and record.has_a_folder
        path = f"{record.folder}/{name}"
        return path if is_current and (self.folder / path).exists() else None

    def as_json(self) -> str:
        groups = self.groups
        group_of = {member.name: group.id for group in groups for member in group.members}
        document = {
            "format": FORMAT,
            "status": self.status,
            "device": self.device,
            "seconds": round(self.seconds, 1),
            "checks": {
                "seconds": round(self.check_seconds, 1),
                "driver_seconds": round(self.driver_seconds, 1),
            },
            "counts": self.counts,
            "groups": [self._group_entry(group) for group in groups],
            "fixed": [*map(_bug_entry, self.fixed)],
            "unseen": [*map(_bug_entry, self.unseen)],
            "undecided": [
                {"path": each.name, "new": not self.baseline.has(each)} for each in self.undecided
            ],
            "unused_launch_files": self.unused_launch_files,
            "inputs": [
                self._input_entry(record) | {"group": group_of.get(record.name)}
                for record in self.records.values()
            ],
        }
        return json.dumps(document, indent=2) + "\n"

    def _group_entry(self, group: BugGroup) -> dict[str, object]:
        smallest = group.smallest
        return {
            "id": group.id,
            "new": not group.is_known,
            "signature": smallest.signature,
            "members": sorted(member.name for member in group.members),
            "smallest": smallest.name,
            "tokens": smallest.tokens,
            "case": self.file_of(smallest, KERNEL) and f"{BUGS}/{group.id}/{KERNEL}",
            "findings": smallest.findings,
            "reasons": group.reasons,
            "drivers": group.drivers,
            "versions": Versions.of(group.drivers)._asdict(),
        }

    def _input_entry(self, record: InputRecord) -> dict[str, object]:
        return {
            "path": record.name,
            "status": record.status,
            "stage": record.stage,
            "text": record.whole_text,
            "signature": record.signature or None,
            "tokens": {"before": record.tokens_before, "after": record.tokens or None},
            "seconds": round(record.seconds, 1),
            "report": self.file_of(record),
            "drivers": record.drivers,
        }


def _bug_entry(bug: Bug) -> dict[str, object]:
    return {"id": bug.id, "signature": bug.signature, "members": sorted(bug.members)}
