"""Shows a batch's progress, as a live table on a terminal or lines in a log, and its result."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text
from typer import echo

from kreduce.batch import folder
from kreduce.batch.records import InputRecord, InputStatus
from kreduce.batch.summary import BUGS, Summary
from kreduce.batch.tasks import BatchListener, Step, Task
from kreduce.cli.display import LOG_INTERVAL_SECONDS, error_console, is_a_terminal
from kreduce.cli.printing import command
from kreduce.report.rendering import printable
from kreduce.storage.file_names import KERNEL

_MOST_LISTED = 20


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


class _BatchLog(BatchListener):
    def __init__(self, console: Console) -> None:
        self._console = console
        self._logged_at = time.monotonic()

    def _say(self, text: str) -> None:
        self._console.print(_one_line(text))
        self._logged_at = time.monotonic()

    def warn(self, text: str) -> None:
        self._say(f"kreduce: {text}")

    def plan(self, records: Mapping[str, InputRecord]) -> None:
        new = sum(each.is_waiting or each.status == InputStatus.BROKEN for each in records.values())
        self._say(f"{len(records):,} inputs, {len(records) - new:,} of them checked before")

    def update(self, task: Task, line: str) -> None:
        if time.monotonic() - self._logged_at > LOG_INTERVAL_SECONDS:
            self._say(f"{task.step:<10} {task.record.name}: {line}")

    def ended(self, task: Task) -> None:
        record = task.record
        label = str(record.status)
        detail = record.text if record.status != InputStatus.PASSING else ""
        if record.is_failing and task.step != Step.CHECK:
            label = str(record.stage)
            detail = f"{record.tokens_before:,} -> {record.tokens:,} tokens"
        elif record.is_failing:
            detail = record.plain_symptom
        self._say(f"{label:<10} {record.name}{': ' * bool(detail)}{detail}")


class _LiveTable(_BatchLog):
    def __init__(self, console: Console) -> None:
        super().__init__(console)
        self._records: list[InputRecord] = []
        self._running: dict[str, tuple[str, str]] = {}

    def plan(self, records: Mapping[str, InputRecord]) -> None:
        self._records = list(records.values())

    def update(self, task: Task, line: str) -> None:
        self._running[task.record.name] = task.step, line

    def ended(self, task: Task) -> None:
        self._running.pop(task.record.name, None)
        if task.record.status != InputStatus.PASSING:
            super().ended(task)

    def __rich__(self) -> Group:
        counts = Counter(
            "waiting" if each.is_waiting else str(each.stage or each.status)
            for each in self._records
        )
        names = {"not-run": "not run", "checked": "to reduce"}
        head = " | ".join(f"{n:,} {names.get(k, k)}" for k, n in sorted(counts.items()))
        columns = (Column(title, no_wrap=True) for title in ("input", "step", "progress"))
        table = Table(*columns, box=None, pad_edge=False)
        for name, (step, line) in list(self._running.items()):
            table.add_row(Text(_one_line(name)[-30:]), step, Text(_one_line(line)))
        return Group(Text(head or "finding the inputs and the device"), table)


@contextmanager
def shown_batch() -> Iterator[BatchListener]:
    """Yields the listener that shows a batch's progress on standard error."""
    if not is_a_terminal(console := error_console()):
        yield _BatchLog(console)
        return
    with Live(table := _LiveTable(console), console=console, transient=True):
        yield table


def show_batch(summary: Summary) -> None:
    """Prints a batch's last screen."""
    lines = ["", summary.headline]
    for group in summary.groups:
        best = group.smallest
        count = len(group.members)
        has_a_case = summary.file_of(best, KERNEL)
        lines += [
            f"  {'known' if group.is_known else 'new':<6} {best.plain_symptom}",
            f"         {count:,} input{'s' * (count > 1)}, such as {best.name}; "
            f"{best.tokens:,} tokens"
            + f" in {summary.folder / BUGS / group.id / KERNEL}"
            * bool(has_a_case),
            *(f"         {each}" for each in group.about_drivers),
        ]
    for label, bugs in {"fixed": summary.fixed, "unseen": summary.unseen}.items():
        for bug in bugs:
            members = ", ".join(list(bug.members)[:3])
            lines.append(f"  {label:<6} {bug.signature} ({bug.id}: {members})")
    broken = [each for each in summary.records.values() if each.status == InputStatus.BROKEN]
    lines += [f"  broken {each.name}" for each in broken[:_MOST_LISTED]]
    lines += [
        f"  undecided {each.name}: {each.symptom}{' (known)' * summary.baseline.has(each)}"
        for each in summary.undecided[:_MOST_LISTED]
    ]
    notes = summary.notes
    lines += notes[:_MOST_LISTED]
    if len(notes) > _MOST_LISTED:
        lines.append(f"And {len(notes) - _MOST_LISTED:,} more such notes, in {folder.HTML}.")
    lines += filter(None, [summary.caveat])
    new = (each.smallest for each in summary.groups if not each.is_known)
    if first := next((each for each in new if summary.file_of(each)), None):
        pack = command("kreduce", "report", summary.folder / first.folder, "--zip")
        lines.append(f"Next: to pack a new bug for the vendor, run: {pack}")
    others = f"{folder.JUNIT}, {folder.JSON} and {folder.MARKDOWN}"
    lines.append(f"Report: {summary.folder / folder.HTML}, beside {others}")
    echo("\n".join(map(_one_line, lines)))
