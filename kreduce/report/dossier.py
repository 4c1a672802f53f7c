"""What a report is written from, and its forms for a stranger's eyes."""

import platform
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from kreduce.case.case import Case
from kreduce.device.protocol import Device
from kreduce.experiments import names
from kreduce.experiments.finding import lane_names
from kreduce.oracle.checks import PROMISES, SAMPLED
from kreduce.oracle.failures import Failure, Kind
from kreduce.report.answer import Answer
from kreduce.report.lanes import lane_origins
from kreduce.report.rendering import CODE_SPAN
from kreduce.trials.folder import KERNEL
from kreduce.trials.odds import Rate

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
class Dossier:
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
    answer: Answer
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

    def for_a_vendor(self) -> "Dossier":
        """Without the original or a patch. Places are lines of the reduced kernel."""
        answer, text, tokens = self.answer, self.case.source.text, self.case.program.tokens
        # An earlier command may have spelt the files' paths in another way than this one.
        now = ((*self.case.source.place(t.start), index) for index, t in enumerate(tokens))
        lines = {
            f"{file}:{line}": f"{KERNEL}:{text.count(chr(10), 0, tokens[index].start) + 1}"
            for file, line, index in reversed([*answer.survivors, *now])
            if index < len(tokens)
        }
        known = {*answer.sources, *(file for file, *_ in answer.survivors)}
        files = sorted(known | {each.file for each in self.case.source.places}, key=len)
        place = re.compile(rf"(?:{'|'.join(map(re.escape, reversed(files)))}):\d+")

        def moved(text: str) -> str:
            return (
                place.sub(lambda found: lines.get(found[0], "a line that is gone"), text)
                if files
                else text
            )

        shared = Answer(
            findings=_each_text(
                [{**f, "file": None, "line": None} for f in answer.findings], moved
            ),
            workarounds=[
                {"kind": each["kind"], "text": each["summary"], "summary": each["summary"]}
                for each in answer.workarounds
            ],
            tried=[{**each, "change": "", "detail": ""} for each in answer.tried],
            no_workaround=answer.no_workaround,
            is_complete=answer.is_complete,
            repro=answer.repro,
            sizes=answer.sizes,
        )
        return replace(
            self,
            device=replace(self.device, host=self.device.host and ""),
            answer=shared,
            unchecked=[*map(moved, self.unchecked)],
            caveats=[*map(moved, self.caveats)],
            is_private=False,
        )

    def anonymized(self, case: Case, failure: Failure, renames: Mapping[str, str]) -> "Dossier":
        """What drivers and the reference said of the named case is left out, not rewritten."""
        shared = replace(self, case=case, failure=replace(failure, evidence="")).for_a_vendor()

        def renamed(text: str) -> str:
            return CODE_SPAN.sub(lambda code: names.in_words(code[0], renames), text)

        answer = shared.answer
        for run in (run for each in answer.findings for run in each["runs"]):
            run["detail"] = ""
        answer.findings = _each_text(answer.findings, renamed)
        answer.workarounds = _each_text(answer.workarounds, renamed)
        table = dict(self.failure_table)
        if failure.kind != Kind.BINARY:
            table.pop("match", None)
        return replace(
            shared,
            failure_table=table,
            unchecked=[line.partition(" (")[0] for line in shared.unchecked],
            caveats=[line.partition(":")[0] for line in shared.caveats],
        )


def _each_text(data: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON data with all its strings changed."""
    if isinstance(data, dict):
        return {key: _each_text(value, change) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_each_text(each, change) for each in data]
    return change(data) if isinstance(data, str) else data
