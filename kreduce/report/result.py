"""Holds the outcome of a command, and writes it as result.json."""

import json
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path

from msgspec import Struct

from kreduce.case.case import Case
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Device
from kreduce.oracle.flakiness import Rate
from kreduce.progress import ProgressTracker
from kreduce.report.lanes import lane_entries
from kreduce.report.saved_report import SavedReport
from kreduce.report.versions import driver_entry
from kreduce.validity.checks import Fault

FORMAT = 1


class ResultStatus(StrEnum):
    """The status says how a command ended, in the words of result.json."""

    REDUCED = "reduced"
    STOPPED = "stopped"
    NOT_REPRODUCED = "not-reproduced"
    SLOW = "slow"
    KERNEL_FAULT = "kernel-fault"
    UNDECIDED = "undecided"
    DEVICE_LOST = "device-lost"


class CommandResult(Struct):
    """A result gathers what `reduce` or `report` has found, while the command runs."""

    folder: Path
    oracle: str
    progress: ProgressTracker
    status: ResultStatus = ResultStatus.STOPPED
    summary: str = ""
    device: Device | None = None
    case: Case | None = None  # the case that is in the folder
    failure: Failure | None = None
    rate: Rate | None = None  # how often that case fails
    checks: list[str] = []
    unchecked: list[str] = []  # what is not promised and why, for people
    kernel_faults: list[Fault] = []
    is_finished: bool = False  # The search ran to its end.
    was_stopped: bool = False  # `kreduce report` found that the reduction had been stopped.
    is_restricted: bool = False  # The search was limited by --skip, or by code that is kept.
    passes: list[str] = []
    interrupted: bool = False
    search: dict[str, float] = {}  # what the search alone cost
    evidence: list[str] = []  # what the witnesses say, or what is missing for a verdict
    caveats: list[str] = []  # what a vendor should know too
    report: SavedReport | None = None  # It is set once a report has been written.
    shared: str | None = None  # the file or folder that is meant for a vendor
    shared_amounts: str = ""  # how much of the user's source and data is in it
    kept_private: list[str] = []  # private parts that had to stay in it
    not_shared: str = ""  # why nothing is shared, if the command came as far as that
    own_name: str | None = None  # the name of the copy of kernel.cl that a script gets

    @property
    def is_settled(self) -> bool:
        """Tells whether nothing is left to resume."""
        if self.status in (ResultStatus.NOT_REPRODUCED, ResultStatus.SLOW):
            return True
        if self.status == ResultStatus.UNDECIDED and self.case is None:
            return not self.interrupted
        is_cut_short = self.status in (ResultStatus.STOPPED, ResultStatus.DEVICE_LOST)
        return self.is_finished and not (is_cut_short or self.interrupted)

    @property
    def is_minimal(self) -> bool:
        return self.is_finished and not self.is_restricted

    @property
    def _without_a_report(self) -> SavedReport:
        """No other driver has been tried then, and the tested one only if the case fails there."""
        has_failed = self.failure and self.failure.kind != Kind.FAULT
        if not (self.case and self.device):
            return SavedReport()
        return SavedReport(
            drivers=[driver_entry(self.device, "fails" if has_failed else "not-run")]
        )

    def as_json(self) -> str:
        progress = self.progress
        case = self.case
        failure = self.failure
        rate = self.rate
        before = progress.tokens_before
        measured = None
        if case and rate and rate.launches:
            measured = asdict(rate) | {"interval": [round(end, 4) for end in rate.interval]}
        document = {
            "format": FORMAT,
            "status": self.status,
            "summary": self.summary,
            "oracle": failure.kind if failure and failure.kind != Kind.FAULT else self.oracle,
            "signature": failure and failure.signature,
            "device": self.device and str(self.device),
            "rate": (rate.share if rate else 1.0) if case else None,
            "rate_measured": measured,
            "checks": self.checks,
            "kernel_faults": [_fault_entry(fault) for fault in self.kernel_faults],
            "evidence": [*self.evidence, *(self.report.comparison if self.report else ())],
            "minimal": self.is_minimal,
            "tokens": {"before": before, "after": case.tokens if case else before},
            "runs": {
                "tested": progress.tested,
                "device": progress.device_runs,
                "failing": progress.failing_runs,
            },
            "seconds": round(progress.seconds, 1),
            "search": self.search,
            "passes": {
                name: {"tries": progress.tries[name], "wins": progress.wins[name]}
                for name in (*self.passes, *progress.tries)
            },
            "lanes": lane_entries(case) if case else [],
            **(self.report or self._without_a_report).entries,
        }
        return json.dumps(document, indent=2) + "\n"


def _fault_entry(fault: Fault) -> dict[str, str | int | None]:
    file, line = fault.place or (None, None)
    return {"check": fault.check, "text": str(fault), "file": file, "line": line}
