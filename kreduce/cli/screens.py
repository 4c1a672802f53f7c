"""Prints the last screen of a check, a reduction and a report. Each leads with its verdict."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from typer import echo

from kreduce.api.survey import Checked
from kreduce.cli.printing import Unbroken, command, show
from kreduce.examination.results import Behaviour
from kreduce.execution.failures import Kind
from kreduce.report import bundle, pages, repro
from kreduce.report.cause import cause_of, telling
from kreduce.report.difference import Difference
from kreduce.report.experiments.finding import joined, lane_names
from kreduce.report.lanes import lane_origins
from kreduce.report.options import ReportOptions
from kreduce.report.other_drivers import DriverRow
from kreduce.report.result import CommandResult, ResultStatus
from kreduce.report.saved_report import SavedReport
from kreduce.report.versions import (
    OUTCOME_WORDS,
    about_versions,
    driver_table,
    in_order,
    title_of,
)
from kreduce.storage.file_names import (
    ANONYMIZED_ARCHIVE,
    ARCHIVE,
    COMPILED,
    KERNEL,
    LAUNCH,
    PASSING,
)
from kreduce.syntax.files import encoded

_MAX_SHOWN_LINES = 120


def show_check(results: Sequence[Checked]) -> None:
    for result in results:
        row = f"{result.device.title:<44} {result.label:<12} " if result.device else ""
        rest = list(_section("Drivers", _checked_drivers(result.rows)))
        if result.behaviour != Behaviour.UNDECIDED:
            rest += about_versions([each.entry for each in result.rows])
        show([Unbroken(row + result.text)] if row else result.text.split("\n"), rest)


def show_reduction(result: CommandResult, options: ReportOptions) -> None:
    echo()
    show(_lead(result, options), [*_body(result), *_totals(result), *_files(result, options)])


def show_report(result: CommandResult, options: ReportOptions) -> None:
    echo()
    show(_lead(result, options), [*_body(result), *_files(result, options)])


def _section(title: str, lines: Iterable[str]) -> list[str]:
    indented = [type(line)(f"  {line}".rstrip()) for line in lines]
    return ["", f"{title}:", *indented] if indented else []


def _plain(text: str) -> str:
    return text.replace("`", "")


def _cause(result: CommandResult) -> str:
    if not (result.report and result.case and result.failure):
        return ""
    return cause_of(result.failure, result.case.source.text, result.report) or ""


def _lead(result: CommandResult, options: ReportOptions) -> list[str]:
    """Returns the verdict, the cause and the next step."""
    report = result.report
    verdict, *rest = result.summary.split("\n")
    # A pattern in the compiled code is the user's own test, and need not be a fault.
    is_blamed = bool(report and result.failure and result.failure.kind != Kind.BINARY)
    lines = ["This is a driver bug. " * is_blamed + verdict, *rest]
    if cause := _cause(result):
        lines.append(f"Cause: {_plain(cause)}")
    if report:
        lines += about_versions(report.drivers)
    if step := _next_step(result, options):
        lines.append(f"Next: {step}")
    return lines


def _body(result: CommandResult) -> Iterator[str]:
    if case := result.case:
        lines = encoded(case.source.text).decode(errors="replace").splitlines()
        yield from map(Unbroken, ["", *lines[:_MAX_SHOWN_LINES]])
        if len(lines) > _MAX_SHOWN_LINES:
            yield f"... {len(lines) - _MAX_SHOWN_LINES} more lines"
    if notes := list(_notes(result)):
        yield from ("", *notes)
    if result.report:
        yield from _findings(result, result.report)
    elif case:
        yield ""


def _notes(result: CommandResult) -> Iterator[str]:
    """Yields the lines that stand under the kernel."""
    if case := result.case:
        for name, place, lanes in lane_origins(case):
            yield f"{name} here has only your {lane_names(lanes)}, from {place}."
        if result.report and (passing := result.report.passing_text):
            change = Difference(case.source.text, passing).in_words
            yield from [f"It passes {_plain(change)}."] * (change not in _cause(result))
    yield from (f"Not guaranteed: {line}" for line in result.unchecked)


def _totals(result: CommandResult) -> Iterator[str]:
    if result.case:
        progress = result.progress
        runs = "runs of the script" if result.own_name else "runs on the device"
        yield (
            f"{progress.tokens_before:,} -> {result.case.tokens:,} tokens "
            f"in {progress.seconds:.0f} s, "
            f"with {progress.device_runs:,} {runs}, {progress.failing_runs:,} of them failing."
        )
        names = [result.own_name] if result.own_name else [KERNEL, LAUNCH]
        yield f"Written to {' and '.join(str(result.folder / name) for name in names)}"


def _next_step(result: CommandResult, options: ReportOptions) -> str | None:
    """Returns None where the verdict itself says what to do."""
    report = result.report
    if result.case and not result.is_finished:
        return "it was stopped early, so run the same command again to go on."
    if result.shared:
        return f"send {result.folder / result.shared} to the vendor."
    if not report or report.is_another_bug or options.is_for_a_vendor:
        return None
    again = command("kreduce", "report", result.folder)
    if not report.is_complete:
        return f"for all findings and workarounds, run: {again}"
    for name, flags in ((ANONYMIZED_ARCHIVE, "--zip --anonymize"), (ARCHIVE, "--zip")):
        if (result.folder / name).exists():
            return f"{name} is from an earlier command; to pack it anew, run: {again} {flags}"
    return f"to pack it for the vendor, run: {again} --zip"


def _findings(result: CommandResult, report: SavedReport) -> Iterator[str]:
    cause = _cause(result)
    findings = (each["text"] for each in telling(report.findings) if each["text"] != cause)
    yield from _section("Findings", map(_plain, findings))
    workarounds = _workarounds(result.folder, report)
    yield from _section("Workarounds, each verified on the original", workarounds)
    if any(each["outcome"] != "not-run" for each in report.drivers[1:]):
        rows = driver_table(report.drivers)
        yield from _section("Drivers", _columns([("", "reduced", "original"), *rows]))
    yield from _section("Against the original", map(_plain, report.comparison))
    others = (f"{result.folder / e['folder'] / KERNEL}: {e['text']}" for e in report.others)
    yield from _section("Other failures met on the way", others)
    yield ""
    if report.is_complete and not report.workarounds:
        yield report.about_workarounds


def _workarounds(folder: Path, report: SavedReport) -> Iterator[str]:
    for each in report.workarounds:
        yield _plain(each["text"])
        if "patch" in each:
            directory = Path(each["directory"])
            is_here = os.path.realpath(directory) == os.path.realpath(os.curdir)
            words = ("patch", "-p1", "--binary", *(() if is_here else ("-d", directory)))
            yield Unbroken(f"  {command(*words)} < {command(folder / bundle.PATCH)}")


def _checked_drivers(rows: Sequence[DriverRow]) -> Iterator[str]:
    details = {id(each.entry): f" ({each.detail})" * bool(each.detail) for each in rows[1:]}
    return _columns(
        (title_of(each), OUTCOME_WORDS[each["outcome"]] + details.get(id(each), " (tested above)"))
        for each in in_order(row.entry for row in rows)
    )


def _columns(rows: Iterable[Sequence[str]]) -> Iterator[str]:
    listed = list(rows)
    widths = [max(map(len, column)) for column in zip(*listed, strict=True)]
    return (Unbroken("  ".join(map(str.ljust, row, widths))) for row in listed)


def _files(result: CommandResult, options: ReportOptions) -> Iterator[str]:
    if report := result.report:
        beside = [pages.MARKDOWN, repro.FILE, *[PASSING] * bool(report.passing_text)]
        beside += [f"{COMPILED}/"] * bool(report.compiled)
        yield report.repro["text"]
        yield f"Report: {result.folder / pages.HTML}, beside {joined(beside)}"
    if result.shared:
        yield from _about_the_bundle(result)
    elif result.case and options.is_for_a_vendor:
        yield from _why_there_is_no_bundle(result, options)


def _about_the_bundle(result: CommandResult) -> Iterator[str]:
    yield f"For the vendor: {result.folder / str(result.shared)}"
    yield f"It holds {result.shared_amounts}."
    if result.was_stopped:
        yield "The reduction was stopped early, so the failure may need much less of both."
    if result.kept_private:
        yield f"It also holds, since the failure needs it: {', '.join(result.kept_private)}"


def _why_there_is_no_bundle(result: CommandResult, options: ReportOptions) -> Iterator[str]:
    if result.status == ResultStatus.KERNEL_FAULT:
        yield "Nothing was written for a vendor, since the fault is the kernel's own."
        return
    if result.status == ResultStatus.UNDECIDED:
        yield "Nothing was written for a vendor, since the fault is not shown to be the driver's."
        return
    if result.report and result.report.is_another_bug:
        again = command("kreduce", result.folder / KERNEL)
        yield "Nothing was written for a vendor, since this is not the original's bug."
        yield "Run the reduction again, with the same drivers: it goes back to the original's."
        yield f"To report this one as a bug of its own, run: {again}"
        return
    why = result.not_shared or "the command was stopped early"
    if not result.is_finished:
        why = "the reduction was stopped early, so the case may hold much of your source and data"
    flags = ["--anonymize"] * options.anonymize + ["--zip"] * options.zip
    again = command("kreduce", "report", result.folder, *flags)
    yield f"Nothing was written for a vendor: {why}."
    yield f"To pack the case as it stands, and see how much that is, run: {again}"
