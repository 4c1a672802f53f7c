"""Writes report.md and report.html."""

import math
import platform
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple

from kreduce.case.case import Case
from kreduce.case.writer import write_launch
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.process import COMPILING
from kreduce.execution.protocol import Device, Phase
from kreduce.oracle.flakiness import Rate
from kreduce.report.cause import cause_of, minor, telling
from kreduce.report.difference import Difference
from kreduce.report.experiments.compiled import FAILING
from kreduce.report.experiments.finding import joined, lane_names
from kreduce.report.lanes import lane_origins
from kreduce.report.rendering import CODE_SPAN, render
from kreduce.report.saved_report import SavedReport
from kreduce.report.stack import has_a_debugger, has_a_stack
from kreduce.report.versions import Versions, about_versions, driver_table
from kreduce.storage.file_names import COMPILED, KERNEL
from kreduce.syntax.files import encoded
from kreduce.validity.checks import PROMISES, SAMPLED

MARKDOWN = "report.md"
HTML = "report.html"
_CONTEXT_LINES = 3
_LEAST_FOLDED_LINES = 6
_MOST_DRIVER_LINES = 20
_PLOT_WIDTH = 640
_PLOT_HEIGHT = 180
_SEEN_ON_THE_DEVICE = {
    "long-wait": "hung, and not just slow: it was given the long limit",
    "watchdog": "ended by the device's watchdog",
}
_READ_FROM_THE_SOURCE = ("pointer-cast",)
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
    Kind.WRONG: "The output is right",
    Kind.COMPILE: "The program builds",
    Kind.BINARY: "The compiled program does not hold the pattern",
}


@dataclass(frozen=True)
class ReportData:
    """This is all that the templates know about a case, its failure and its experiments."""

    case: Case
    failure: Failure
    failure_table: Mapping[str, str | float]  # for the launch file
    device: Device
    reference: Device | None  # the device whose run of the case the checks rest on
    rate: Rate | None
    checks: list[str]
    unchecked: list[str]
    caveats: list[str]
    tokens_before: int
    is_minimal: bool
    saved: SavedReport
    is_private: bool = True  # whether it is for the user, and so may show the original
    expected_from: Device | None = None  # the device whose run of the case did what is expected
    evidence: list[str] = field(default_factory=list)  # on witnesses, and that it is the same bug
    is_rewritten: bool = False  # whether it has lost private parts since its rate was measured

    @property
    def title(self) -> str:
        findings = self.saved.findings
        # A stored finding names its call only in its text, as the code span that begins it.
        calls = (each["text"] for each in findings if each["topic"] in ("builtin", "call"))
        call = CODE_SPAN.match(next(calls, ""))
        has_barrier = any(each["topic"] == "barrier" for each in findings)
        cause = " with a barrier" if has_barrier else f" with {call[0]}" if call else ""
        is_slow = self.failure.is_a_slow_compile
        symptom = "is slow to compile" if is_slow else _TITLES[self.failure.kind]
        return f"A kernel of {self.case.tokens:,} tokens{cause} {symptom} on {self.driver}"

    @property
    def driver(self) -> str:
        """Names the device and its driver, without the name of another machine."""
        return replace(self.device, host=None).title

    @property
    def cause(self) -> str | None:
        return cause_of(self.failure, self.case.source.text, self.saved)

    @property
    def about_passing(self) -> str:
        """Says how the nearest passing kernel differs, if there is one."""
        if not (passing := self.saved.passing) or not passing["text"]:
            return ""
        change = Difference(self.case.source.text, passing["text"]).in_words
        is_run = passing["is_alike"] and self.case.launch and self.reference
        same = " That changes nothing in what the kernel should do on this launch." * bool(is_run)
        return f"It passes {change}.{same}"

    @property
    def machine(self) -> dict[str, str]:
        """Returns what the vendors' issue forms ask about the machine, and about versions."""
        device = self.device
        versions = Versions.of(self.saved.drivers)
        facts = {
            "Device": device.name + f", PCI id {device.pci_id}" * bool(device.pci_id),
            "Driver": f"{device.platform} {device.driver_version}",
            "Platform version": device.platform_version,
            "System": self.system,
            "Last good version": versions.last_good or "not known",
            "First bad version": versions.first_bad,
            "Fixed in": versions.fixed_in,
        }
        return {name: text for name, text in facts.items() if text}

    @property
    def about_the_code(self) -> str:
        """Says what compiled/ holds, if anything."""
        if not (files := list(self.saved.compiled or ())):
            return ""
        text = f"`{COMPILED}/` has the driver's code: {joined([f'`{each}`' for each in files])}."
        is_missing = not any(each.startswith(f"{FAILING}.") for each in files)
        return text + f" The driver gave none for `{KERNEL}`." * is_missing

    @property
    def about_the_stack(self) -> str:
        """Says why a crash has no stack in the report."""
        if self.saved.stack == "":
            return "No stack could be taken: repro.c did not crash under the debugger."
        is_wanted = has_a_stack(self.failure) and self.is_private and not self.device.host
        if is_wanted and not (self.saved.stack or has_a_debugger()):
            return "For the driver's stack, install gdb, and run kreduce report on this folder."
        return ""

    @property
    def system(self) -> str:
        if self.device.host is not None:
            return "not known: the device is on another machine"
        name = ""
        with suppress(OSError):
            name = platform.freedesktop_os_release().get("PRETTY_NAME", "") + ", "
        return f"{name}{platform.system()} {platform.release()}, {platform.machine()}"

    def _named(self, device: Device) -> str:
        """Names a device that has run the case in the place of a reference."""
        if device.is_simulator:
            return device.title
        is_kin = device.family == self.device.family
        return (
            "the same driver's unoptimised build"
            if device == self.device
            else (
                f"{replace(device, host=None).title}, {'of the same family, ' * is_kin}unoptimised"
            )
        )

    @property
    def expected(self) -> str:
        failure = self.failure
        text = _EXPECTED[failure.kind]
        source = self.expected_from if self.case.launch and failure.kind != Kind.BINARY else None
        if failure.kind == Kind.WRONG and source:
            return f"The output agrees with that of {self._named(source)}."
        if failure.is_a_slow_compile:
            return f"The kernel compiles in under {failure.compile_limit:g} s."
        if failure.phase in COMPILING and failure.kind in (Kind.COMPILE, Kind.CRASH):
            text = (
                _EXPECTED[Kind.COMPILE] if failure.phase == Phase.BUILD else "The kernel compiles"
            )
            source = self.reference if "build" in self.checks else None
        return f"{text}, as on {self._named(source)}." if source else f"{text}."

    @property
    def actual(self) -> str:
        text = str(self.failure).replace("`", "'")
        return f"{text[0].upper()}{text[1:]}"

    @property
    def frequency(self) -> str | None:
        if not ((rate := self.rate) and rate.launches):
            return None
        text = f"Every run failed ({rate.failures:,} of {rate.launches:,})."
        if rate.is_flaky:
            text = f"Not every launch fails: {rate}."
        elif rate.launches == 1:
            text = "It failed in the one run that was counted."
        return (
            text
            + " That was measured before the case was prepared for sending." * self.is_rewritten
        )

    @property
    def lane_notes(self) -> list[str]:
        """Says which of the original's lanes each narrowed call still holds."""
        return [
            f"Here `{each.name}` holds only the original's {lane_names(each.lanes)}, as "
            f"{lane_names(range(len(each.lanes)))}."
            for each in lane_origins(self.case)
            if each.name.endswith("()")
        ]

    @property
    def guarantees(self) -> dict[str, list[str]]:
        """Says in words each check that holds for the case, under a sentence on what showed it."""
        shown = defaultdict(list)
        for entry in self.checks:
            check = entry.removesuffix(SAMPLED)
            text = PROMISES.get(check, check)
            if check in _SEEN_ON_THE_DEVICE:
                shown[f"This was seen on {self.driver}"].append(_SEEN_ON_THE_DEVICE[check])
            elif check in _READ_FROM_THE_SOURCE:
                shown["These hold for the kernel above, by its source alone"].append(text)
            elif self.reference:
                text = text.replace("on the reference", "there")
                text += " (in the first and last work-group)" * (entry != check)
                source = self._named(self.reference)
                shown[f"These hold for the kernel above, by {source}"].append(text)
        return shown


class _Line(NamedTuple):
    number: int
    text: str
    survives: bool
    lanes: list[str]


class _Plot(NamedTuple):
    path: str
    sizes: list[tuple[float, int]]  # the position and the value of each tick
    times: list[tuple[float, str]]


def page_files(data: ReportData) -> dict[str, bytes]:
    saved = data.saved
    text = data.case.source.text
    words = data.failure.driver_words
    values = {
        "data": data,
        "saved": saved,
        "launch": _launch_text(data),
        "driver_words": "\n".join(words.splitlines()[:_MOST_DRIVER_LINES])
        * (words not in data.actual),
        "difference": Difference(text, saved.passing_text or text),
        "findings": telling(saved.findings),
        "minor_findings": minor(saved.findings),
        "drivers": driver_table(saved.drivers) if len(saved.drivers) > 1 else [],
        "about_versions": " ".join(about_versions(saved.drivers)),
        "compiled": saved.compiled or {},
        "listings": {file: list(_listing(saved, file)) for file in saved.sources},
        "plot": _plot(saved.sizes) if len(saved.sizes) > 1 else None,
    }
    # A patch keeps the bytes of the user's file, which need not be UTF-8.
    return {
        name: encoded(render(name, **values)).decode(errors="replace").encode()
        for name in (MARKDOWN, HTML)
    }


def _launch_text(data: ReportData) -> str:
    """Returns the launch file.

    The user's own pages hide the values of its variables, since those pages get pasted into
    trackers.
    """
    case = data.case
    if data.is_private:
        hidden = tuple((name, "(see kernel.toml)") for name, _ in case.environment)
        case = replace(case, environment=hidden)
    return write_launch(case, data.failure_table).text


def _listing(saved: SavedReport, file: str) -> Iterator[tuple[bool, list[_Line]]]:
    """Yields a file's lines in runs, each with whether it is folded away."""
    left = {line for name, line, _ in saved.survivors if name == file}
    near = {line + step for line in left for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
    notes: list[Any] = [
        (e["line"], e["name"], e["lanes"]) for e in saved.lanes if e["file"] == file
    ]
    notes += [
        (each["line"], "needed:", each["lanes"])
        for each in saved.findings
        if each["file"] == file and each["topic"] == "lanes" and each["lanes"]
        if not any(line == each["line"] for line, *_ in notes)
    ]
    lines = [
        _Line(
            number,
            text,
            number in left,
            [
                f"{name} {' '.join(f'.s{n:x}' for n in lanes)}"
                for at, name, lanes in notes
                if at == number
            ],
        )
        for number, text in enumerate(saved.sources[file].removesuffix("\n").split("\n"), 1)
    ]
    for is_near, group in groupby(lines, lambda line: line.number in near):
        run = list(group)
        yield not is_near and len(run) >= _LEAST_FOLDED_LINES, run


def _plot(points: Sequence[tuple[float, int]]) -> _Plot:
    """Plots the size against time as steps, with the size on a logarithmic scale."""
    end = max(points[-1][0], 1)
    counts = [max(tokens, 1) for _, tokens in points]
    low = math.floor(math.log10(min(counts)))
    high = math.floor(math.log10(max(counts))) + 1

    def height(tokens: int) -> float:
        return round(_PLOT_HEIGHT * (high - math.log10(max(tokens, 1))) / (high - low), 1)

    steps = (f"H{_PLOT_WIDTH * seconds / end:.1f}V{height(tokens)}" for seconds, tokens in points)
    units = (factor * 10**power for power in range(7) for factor in (1, 2, 5))
    unit = next((each for each in units if end / each < 7), math.ceil(end))
    return _Plot(
        f"M0 {height(counts[0])}{''.join(steps)}",
        [(height(10**power), 10**power) for power in range(low, high + 1)],
        [(round(_PLOT_WIDTH * at / end, 1), f"{at:,} s") for at in range(0, int(end) + 1, unit)],
    )
