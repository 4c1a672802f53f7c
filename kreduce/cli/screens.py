"""Prints the last screen of a check, a reduction and a report. Each leads with its verdict."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from typer import echo, secho

from kreduce.api.survey import Checked
from kreduce.examination.results import Behaviour
from kreduce.execution.failures import Kind
from kreduce.report import bundle, pages, repro
from kreduce.report.cause import cause_of, telling
from kreduce.report.difference import Difference
from kreduce.report.experiments.finding import joined
from kreduce.report.lanes import lane_origins
from kreduce.report.options import ReportOptions
from kreduce.report.other_drivers import DriverRow
from kreduce.report.rendering import printable
from kreduce.report.result import CommandResult, ResultStatus
from kreduce.report.saved_report import SavedReport
from kreduce.report.versions import (
    OUTCOME_WORDS,
    DriverEntry,
    about_versions,
    in_order,
    title_of,
)
from kreduce.storage.file_names import COMPILED, KERNEL, LAUNCH, PASSING
from kreduce.syntax.files import encoded

_MAX_SHOWN_LINES = 120


def show_check(results: Sequence[Checked]) -> None:
    for result in results:
        row = f"{result.device.title:<44} {result.label:<12} " if result.device else ""
        _say(row + result.text)
        if result.rows:
            _section("Drivers", _checked_drivers(result.rows))
        if result.behaviour != Behaviour.UNDECIDED:
            _say(*about_versions([each.entry for each in result.rows]))


def show_reduction(result: CommandResult, options: ReportOptions) -> None:
    _show_result(result, options)
    if result.case:
        progress = result.progress
        runs = "runs of the script" if result.own_name else "runs on the device"
        _say(
            f"{progress.tokens_before:,} -> {result.case.tokens:,} tokens "
            f"in {progress.seconds:.0f} s, "
            f"with {progress.device_runs:,} {runs}, {progress.failing_runs:,} of them failing."
        )
        names = [result.own_name] if result.own_name else [KERNEL, LAUNCH]
        _say(f"Written to {' and '.join(str(result.folder / name) for name in names)}")
    _show_files(result, options)


def show_report(result: CommandResult, options: ReportOptions) -> None:
    _show_result(result, options)
    _show_files(result, options)


def _say(*lines: str) -> None:
    for line in lines:
        echo(printable(_shortened(line)))


def _shortened(text: str) -> str:
    """Makes each path below the current folder relative to it."""
    with suppress(OSError):  # That folder has been removed.
        here = Path.cwd()
        if here != here.parent:
            return re.sub(rf"(?<![\w./\\-]){re.escape(f'{here}{os.sep}')}(?=[\w.])", "", text)
    return text


def _section(title: str, lines: Iterable[str]) -> None:
    if indented := [f"  {line}".rstrip() for line in lines]:
        _say("", f"{title}:", *indented)


def _plain(text: str) -> str:
    return text.replace("`", "")


def _command(*words: object) -> str:
    return shlex.join(_shortened(str(word)) for word in words)


def _show_result(result: CommandResult, options: ReportOptions) -> None:
    report = result.report
    case = result.case
    verdict, *rest = result.summary.split("\n")
    # A pattern in the compiled code is the user's own test, and need not be a fault.
    is_blamed = bool(report and result.failure and result.failure.kind != Kind.BINARY)
    verdict = "This is a driver bug. " * is_blamed + verdict
    echo()
    secho(printable(_shortened(verdict)), bold=None if os.environ.get("NO_COLOR") else True)
    _say(*rest)
    cause = (
        report and case and result.failure and cause_of(result.failure, case.source.text, report)
    )
    if cause:
        _say(f"Cause: {_plain(cause)}")
    if report:
        _say(*about_versions(report.drivers))
    if step := _next_step(result, options):
        _say(f"Next: {step}")
    if case:
        lines = encoded(case.source.text).decode(errors="replace").splitlines()
        more = [f"... {len(lines) - _MAX_SHOWN_LINES} more lines"] * (len(lines) > _MAX_SHOWN_LINES)
        _say("", *lines[:_MAX_SHOWN_LINES], *more)
    if notes := list(_notes(result, cause or "")):
        _say("", *notes)
    if report:
        _show_findings(result, report, cause or "")
    elif case:
        echo()


def _notes(result: CommandResult, cause: str) -> Iterator[str]:
    """Yields the lines that stand under the kernel."""
    if case := result.case:
        if result.report and (passing := result.report.passing_text):
            change = Difference(case.source.text, passing).in_words
            yield from [f"It passes {_plain(change)}."] * (change not in cause)
        yield from (f"Lanes: {origin}" for origin in lane_origins(case))
    yield from (f"Not guaranteed: {line}" for line in result.unchecked)


def _next_step(result: CommandResult, options: ReportOptions) -> str | None:
    """Returns None where the verdict itself says what to do."""
    report = result.report
    if result.case and not result.is_finished:
        return "it was stopped early, so run the same command again to go on."
    if result.shared:
        return f"send {result.folder / result.shared} to the vendor."
    if not report or report.is_another_bug or options.is_for_a_vendor:
        return None
    if not report.is_complete:
        return (
            f"for all findings and workarounds, run: {_command('kreduce', 'report', result.folder)}"
        )
    return (
        f"to pack it for the vendor, run: {_command('kreduce', 'report', result.folder, '--zip')}"
    )


def _show_findings(result: CommandResult, report: SavedReport, cause: str) -> None:
    findings = (each["text"] for each in telling(report.findings) if each["text"] != cause)
    _section("Findings", map(_plain, findings))
    _section("Workarounds, each verified on the original", _workarounds(result.folder, report))
    if any(each["outcome"] != "not-run" for each in report.drivers[1:]):
        _section("Drivers", _columns(map(_reported_driver, in_order(report.drivers))))
    _section("Against the original", map(_plain, report.comparison))
    others = (
        f"{result.folder / each['folder'] / KERNEL}: {each['text']}" for each in report.others
    )
    _section("Other failures met on the way", others)
    echo()
    if report.is_complete and not report.workarounds:
        _say(report.about_workarounds)


def _workarounds(folder: Path, report: SavedReport) -> Iterator[str]:
    for each in report.workarounds:
        yield _plain(each["text"])
        if "patch" in each:
            directory = Path(each["directory"])
            is_here = os.path.realpath(directory) == os.path.realpath(os.curdir)
            words = ("patch", "-p1", "--binary", *(() if is_here else ("-d", directory)))
            yield f"  {_command(*words)} < {_command(folder / bundle.PATCH)}"


def _reported_driver(entry: DriverEntry) -> tuple[str, ...]:
    original = entry.get("original", "not-run")
    note = f"the original {OUTCOME_WORDS[original]}" * (original != "not-run")
    return title_of(entry), OUTCOME_WORDS[entry["outcome"]], note


def _checked_drivers(rows: Sequence[DriverRow]) -> Iterator[str]:
    details = {id(each.entry): f" ({each.detail})" * bool(each.detail) for each in rows[1:]}
    return _columns(
        (title_of(each), OUTCOME_WORDS[each["outcome"]] + details.get(id(each), " (tested above)"))
        for each in in_order(row.entry for row in rows)
    )


def _columns(rows: Iterable[Sequence[str]]) -> Iterator[str]:
    listed = list(rows)
    widths = [max(map(len, column)) for column in zip(*listed, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)) for row in listed)


def _show_files(result: CommandResult, options: ReportOptions) -> None:
    if report := result.report:
        beside = [pages.MARKDOWN, repro.FILE, *[PASSING] * bool(report.passing_text)]
        beside += [f"{COMPILED}/"] * bool(report.compiled)
        _say(report.repro["text"])
        _say(f"Report: {result.folder / pages.HTML}, beside {joined(beside)}")
    if result.shared:
        _show_the_bundle(result)
    elif result.case and options.is_for_a_vendor:
        _show_why_there_is_no_bundle(result, options)


def _show_the_bundle(result: CommandResult) -> None:
    _say(f"For the vendor: {result.folder / str(result.shared)}")
    _say(f"It holds {result.shared_amounts}.")
    if result.was_stopped:
        _say("The reduction was stopped early, so the failure may need much less of both.")
    if result.kept_private:
        _say(f"It also holds, since the failure needs it: {', '.join(result.kept_private)}")


def _show_why_there_is_no_bundle(result: CommandResult, options: ReportOptions) -> None:
    if result.status == ResultStatus.KERNEL_FAULT:
        _say("Nothing was written for a vendor, since the fault is the kernel's own.")
        return
    if result.status == ResultStatus.UNDECIDED:
        _say("Nothing was written for a vendor, since the fault is not shown to be the driver's.")
        return
    if result.report and result.report.is_another_bug:
        command = _command("kreduce", result.folder / KERNEL)
        _say("Nothing was written for a vendor, since this is not the original's bug.")
        _say("Run the reduction again, with the same drivers: it goes back to the original's.")
        _say(f"To report this one as a bug of its own, run: {command}")
        return
    why = result.not_shared or "the command was stopped early"
    if not result.is_finished:
        why = "the reduction was stopped early, so the case may hold much of your source and data"
    flags = ["--anonymize"] * options.anonymize + ["--zip"] * options.zip
    command = _command("kreduce", "report", result.folder, *flags)
    _say(f"Nothing was written for a vendor: {why}.")
    _say(f"To pack the case as it stands, and see how much that is, run: {command}")
