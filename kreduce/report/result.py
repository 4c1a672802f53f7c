"""The outcome of a reduction, and result.json."""

import json
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path

from kreduce.case.case import Case
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Device
from kreduce.oracle.flakiness import Rate
from kreduce.progress import ProgressTracker
from kreduce.report.lanes import lane_origins
from kreduce.report.saved_report import SavedReport
from kreduce.validity.checks import Fault

FORMAT = 1


class ResultStatus(StrEnum):
    REDUCED = "reduced"
    STOPPED = "stopped"
    NOT_REPRODUCED = "not-reproduced"
    SLOW = "slow"
    KERNEL_FAULT = "kernel-fault"
    DEVICE_LOST = "device-lost"


@dataclass
class CommandResult:
    folder: Path
    oracle: str
    progress: ProgressTracker
    status: ResultStatus = ResultStatus.STOPPED
    summary: str = ""
    device: Device | None = None
    case: Case | None = None  # the one in the folder
    failure: Failure | None = None
    rate: Rate | None = None  # of that case
    checks: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # for people: what is not promised, and why
    kernel_faults: list[Fault] = field(default_factory=list)
    is_finished: bool = False  # the search ran to its end
    was_stopped: bool = False  # for `kreduce report`: the reduction's search did not
    is_restricted: bool = False  # by --skip, or by code that is kept
    passes: list[str] = field(default_factory=list)
    interrupted: bool = False
    search: dict[str, float] = field(default_factory=dict)  # what it cost by itself
    caveats: list[str] = field(default_factory=list)  # what a vendor should know too
    report: SavedReport | None = None  # once a report has been written
    shared: str | None = None  # the file or folder that is meant for a vendor
    shared_amounts: str = ""  # how much of the user's source and data is in it
    kept_private: list[str] = field(default_factory=list)  # in it, since the failure needs them
    not_shared: str = ""  # why nothing is, if the command came as far as that
    own_name: str | None = None  # of the copy of kernel.cl that a script gets

    @property
    def is_settled(self) -> bool:
        """Whether nothing is left to resume."""
        is_cut_short = self.interrupted or self.status in (
            ResultStatus.STOPPED,
            ResultStatus.DEVICE_LOST,
        )
        return (self.is_finished and not is_cut_short) or self.status in (
            ResultStatus.NOT_REPRODUCED,
            ResultStatus.SLOW,
        )

    @property
    def is_minimal(self) -> bool:
        return self.is_finished and not self.is_restricted

    def as_json(self) -> str:
        progress = self.progress
        before = self.progress.tokens_before
        document = {
            "format": FORMAT,
            "status": self.status,
            "summary": self.summary,
            "oracle": self.failure.kind
            if self.failure and self.failure.kind != Kind.FAULT
            else self.oracle,
            "signature": self.failure.signature if self.failure else None,
            "device": str(self.device) if self.device else None,
            "rate": (self.rate.share if self.rate else 1.0) if self.case else None,
            "rate_measured": _rate_entry(self.rate)
            if self.case and self.rate and self.rate.launches
            else None,
            "checks": self.checks,
            "kernel_faults": [_fault_entry(fault) for fault in self.kernel_faults],
            "minimal": self.is_minimal,
            "tokens": {"before": before, "after": self.case.tokens if self.case else before},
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
            "lanes": [origin.as_entry() for origin in lane_origins(self.case)] if self.case else [],
            **(self.report or SavedReport()).entries,
        }
        return json.dumps(document, indent=2) + "\n"


def _fault_entry(fault: Fault) -> dict[str, str | int | None]:
    file, line = fault.place or (None, None)
    return {"check": fault.check, "text": str(fault), "file": file, "line": line}


def _rate_entry(rate: Rate) -> dict[str, object]:
    return {**asdict(rate), "interval": [round(end, 4) for end in rate.interval]}
