"""What a report is written from."""

import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from kreduce.case.case import Case
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Device
from kreduce.oracle.flakiness import Rate
from kreduce.report.experiments.finding import lane_names
from kreduce.report.lanes import lane_origins
from kreduce.report.rendering import CODE_SPAN
from kreduce.report.saved_report import SavedReport
from kreduce.validity.checks import PROMISES, SAMPLED

_OTHER_CHECKS = {
    "long-wait": "hung, and not just slow: it was given the long limit",
    "watchdog": "ended by the device's watchdog",
}
_TITLES = {
    Kind.HANG: "hangs",
    Kind.CRASH: "crashes the driver",
    Kind.WRONG: "gives a wrong result",
    Kind.COMPILE: "fails to build",
    Kind.BINARY: "compiles to a bad pattern",
}
_EXPECTED = {
    Kind.HANG: "The kernel ends",
    Kind.CRASH: "The kernel builds and runs to its end",
    Kind.WRONG: "The output agrees with the reference's",
    Kind.COMPILE: "The program builds",
    Kind.BINARY: "The compiled program does not hold the pattern",
}


@dataclass(frozen=True)
class ReportData:
    case: Case
    failure: Failure
    failure_table: Mapping[str, str | float]  # for the launch file
    device: Device
    reference: Device | None
    rate: Rate | None
    checks: list[str]
    unchecked: list[str]
    caveats: list[str]
    tokens_before: int
    is_minimal: bool
    answer: SavedReport
    is_private: bool = True  # it may show the original

    @property
    def title(self) -> str:
        calls = (f["text"] for f in self.answer.findings if f["topic"] in ("builtin", "call"))
        call = CODE_SPAN.match(next(calls, ""))
        has_barrier = any(each["topic"] == "barrier" for each in self.answer.findings)
        cause = " with a barrier" if has_barrier else f" with {call[0]}" if call else ""
        size = f"{self.case.tokens:,} tokens"
        return f"A kernel of {size}{cause} {_TITLES[self.failure.kind]} on {self.device.name}"

    @property
    def system(self) -> str:
        if self.device.host is not None:
            return "not known: the device is on another machine"
        name = ""
        with suppress(OSError):
            name = platform.freedesktop_os_release().get("PRETTY_NAME", "") + ", "
        return f"{name}{platform.system()} {platform.release()}, {platform.machine()}"

    @property
    def expected(self) -> str:
        where = f", as on {self.reference.name}" if self.reference else ""
        is_seen = self.failure.kind not in (Kind.WRONG, Kind.BINARY)
        return f"{_EXPECTED[self.failure.kind]}{where * is_seen}."

    @property
    def actual(self) -> str:
        text = str(self.failure).replace("`", "'")
        return f"{text[0].upper()}{text[1:]}"

    @property
    def frequency(self) -> str | None:
        if not (rate := self.rate):
            return None
        if rate.is_flaky:
            return f"Not every launch fails: {rate}."
        return f"Every run failed ({rate.failures:,} of {rate.launches:,})."

    @property
    def lane_notes(self) -> list[str]:
        return [
            f"Here `{each.name}` holds only the original's {lane_names(each.lanes)}, as "
            f"{lane_names(range(len(each.lanes)))}."
            for each in lane_origins(self.case)
            if each.name.endswith("()")
        ]

    @property
    def held(self) -> list[str]:
        known = PROMISES | _OTHER_CHECKS
        sampled = " (in the first and last work-group)"
        return [
            known.get(check.removesuffix(SAMPLED), check) + sampled * check.endswith(SAMPLED)
            for check in self.checks
        ]
