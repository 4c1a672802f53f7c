"""report.md and report.html."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from kreduce.case.writer import write_launch
from kreduce.report.data import ReportData
from kreduce.report.rendering import render
from kreduce.report.saved_report import SavedReport
from kreduce.syntax.files import encoded

MARKDOWN = "report.md"
HTML = "report.html"
_CONTEXT_LINES = 3
_LEAST_FOLDED_LINES = 6
_MOST_DRIVER_LINES = 20
_PLOT_WIDTH = 640
_PLOT_HEIGHT = 180


class _Line(NamedTuple):
    number: int
    text: str
    survives: bool
    lanes: list[str]


class _Plot(NamedTuple):
    path: str
    sizes: list[tuple[float, int]]  # ticks: where, and what
    times: list[tuple[float, str]]


def page_files(dossier: ReportData) -> dict[str, bytes]:
    answer = dossier.answer
    values = {
        "d": dossier,
        "answer": answer,
        "launch": _launch_text(dossier),
        "driver_words": "\n".join(dossier.failure.driver_words.splitlines()[:_MOST_DRIVER_LINES]),
        "listings": {file: list(_listing(answer, file)) for file in answer.sources},
        "plot": _plot(answer.sizes) if len(answer.sizes) > 1 else None,
    }
    # A patch keeps the bytes of the user's file, which need not be UTF-8.
    texts = {name: encoded(render(name, **values)) for name in (MARKDOWN, HTML)}
    return {name: text.decode(errors="replace").encode() for name, text in texts.items()}


def _launch_text(dossier: ReportData) -> str:
    """The user's own pages get pasted into trackers, so they do not show a variable's value."""
    case = dossier.case
    if dossier.is_private:
        hidden = tuple((name, "(see kernel.toml)") for name, _ in case.environment)
        case = replace(case, environment=hidden)
    return write_launch(case, dossier.failure_table).text


def _listing(answer: SavedReport, file: str) -> Iterator[tuple[bool, list[_Line]]]:
    """Runs of lines, each with whether it is folded away."""
    left = {line for name, line, _ in answer.survivors if name == file}
    near = {line + step for line in left for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
    notes = [(e["line"], e["name"], e["lanes"]) for e in answer.lanes if e["file"] == file]
    notes += [
        (each["line"], "needed:", each["lanes"])
        for each in answer.findings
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
        for number, text in enumerate(answer.sources[file].removesuffix("\n").split("\n"), 1)
    ]
    for is_near, group in groupby(lines, lambda line: line.number in near):
        run = list(group)
        yield not is_near and len(run) >= _LEAST_FOLDED_LINES, run


def _plot(points: Sequence[tuple[float, int]]) -> _Plot:
    """Steps, with the size on a logarithmic scale."""
    end = max(points[-1][0], 1)
    counts = [max(tokens, 1) for _, tokens in points]
    low = math.floor(math.log10(min(counts)))
    high = math.floor(math.log10(max(counts))) + 1

    def height(tokens: int) -> float:
        return round(_PLOT_HEIGHT * (high - math.log10(tokens)) / (high - low), 1)

    steps = (
        f"H{_PLOT_WIDTH * seconds / end:.1f}V{height(tokens)}"
        for (seconds, _), tokens in zip(points, counts, strict=True)
    )
    units = (factor * 10**power for power in range(7) for factor in (1, 2, 5))
    unit = next((each for each in units if end / each < 7), math.ceil(end))
    return _Plot(
        f"M0 {height(counts[0])}{''.join(steps)}",
        [(height(10**power), 10**power) for power in range(low, high + 1)],
        [(round(_PLOT_WIDTH * at / end, 1), f"{at:,} s") for at in range(0, int(end) + 1, unit)],
    )
