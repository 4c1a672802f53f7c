"""Puts the verdicts on a program's launches into a table and a summary."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kreduce.capture.launch_check import LaunchVerdict, Outcome
from kreduce.capture.recording import Entry
from kreduce.report.wording import COMPARE_MORE, percent

_MOST_NAMES = 4  # of kernels in one sentence
_LONGEST_FILE_NAME = 100
_NOT_COMPARED = (Outcome.NOT_COMPARED, Outcome.FAILED)


@dataclass(frozen=True)
class Row:
    """One launch, without its data."""

    number: int
    kernel: str
    global_size: str
    local_size: str
    seconds: float | None
    verdict: LaunchVerdict

    @classmethod
    def of(cls, entry: Entry, verdict: LaunchVerdict) -> "Row":
        sizes = ("x".join(map(str, entry.start.get(key, ()))) or "-" for key in ("global", "local"))
        microseconds = (entry.end or {}).get("microseconds")
        seconds = None if microseconds is None else microseconds / 1e6
        return cls(entry.number, entry.text("kernel"), next(sizes), next(sizes), seconds, verdict)

    def __str__(self) -> str:
        return f"Launch {self.number:,}, of {self.kernel},"

    @property
    def file_name(self) -> str:
        return re.sub(r"\W", "_", self.kernel, flags=re.ASCII)[:_LONGEST_FILE_NAME]


def table(rows: Sequence[Row]) -> str:
    cells = [("launch", "kernel", "global", "local", "ms", "verdict")]
    for row in rows:
        verdict = row.verdict
        part = f" ({percent(verdict.share)} compared)" * (verdict.share < 1)
        part += f" ({verdict.passed_over:,} values passed over)" * (verdict.passed_over > 0)
        time = "-" if row.seconds is None else f"{1000 * row.seconds:.2f}"
        sizes = row.global_size, row.local_size
        cells.append((str(row.number), row.kernel, *sizes, time, f"{verdict.outcome}{part}"))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(map(format, line, map("{}{}".format, "><<<><", widths))).rstrip()
        for line in cells
    )


def summary(rows: Sequence[Row], launches: int) -> Iterator[str]:
    """Says what was compared, and what was not. `launches` counts those without a row too."""
    compared = [each for each in rows if each.verdict.outcome not in _NOT_COMPARED]
    references = " and ".join(dict.fromkeys(each.verdict.reference for each in compared))
    against = f" with {references}" * bool(compared)
    yield f"Compared {len(compared):,} of {_launches(launches)}{against}."
    if partial := [each for each in compared if each.verdict.share < 1]:
        least = percent(min(each.verdict.share for each in partial))
        yield f"Compared only in part, down to {least}: {_counted(partial)}. {COMPARE_MORE}"
    if inexact := [each for each in compared if each.verdict.passed_over]:
        count = sum(each.verdict.passed_over for each in inexact)
        yield (
            f"Passed over: {count:,} values in {_counted(inexact)}, which differ no more than "
            "others that OpenCL allows. To look closer at one launch, give --launch-number."
        )
    by_reason = defaultdict(list)
    for row in rows:
        if row.verdict.outcome in _NOT_COMPARED:
            by_reason[row.verdict.text].append(row)
    for reason, left in by_reason.items():
        yield f"Not compared: {_counted(left)} ({reason})."
    if lost := launches - len(rows):
        yield f"Not compared: {_launches(lost)}, which could not be recorded."
    if differing := [each for each in rows if each.verdict.outcome == Outcome.DIFFERS]:
        yield f"Also different from the reference, but not examined: {_counted(differing)}."


def _launches(count: int) -> str:
    return f"{count:,} launch{'es' * (count != 1)}"


def _counted(rows: Sequence[Row]) -> str:
    names = list(dict.fromkeys(each.kernel for each in rows))
    more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
    return f"{_launches(len(rows))} of {', '.join(names[:_MOST_NAMES])}{more}"
