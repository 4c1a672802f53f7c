"""Prints the last screen of a reduction, and of a report."""

import shlex

from typer import echo

from kreduce.report import bundle, pages, repro
from kreduce.report.lanes import lane_origins
from kreduce.report.options import ReportOptions
from kreduce.report.result import CommandResult, ResultStatus
from kreduce.report.saved_report import SavedReport
from kreduce.storage.file_names import KERNEL, LAUNCH
from kreduce.syntax.files import encoded

_MAX_SHOWN_LINES = 120


def show_reduction(result: CommandResult, options: ReportOptions) -> None:
    progress = result.progress
    _show_case(result)
    if result.case:
        runs = "runs of the script" if result.own_name else "runs on the device"
        ending = "" if result.is_finished else " Stopped early: the same command resumes."
        echo(
            f"{progress.tokens_before:,} -> {result.case.tokens:,} tokens "
            f"in {progress.seconds:.0f} s, "
            f"with {progress.device_runs:,} {runs}, {progress.failing_runs:,} of them "
            f"failing.{ending}"
        )
        names = [result.own_name] if result.own_name else [KERNEL, LAUNCH]
        echo(f"Written to {' and '.join(str(result.folder / name) for name in names)}")
    _show_files(result, options)


def show_report(result: CommandResult, options: ReportOptions) -> None:
    _show_case(result)
    _show_files(result, options)


def _show_case(result: CommandResult) -> None:
    if result.case:
        lines = encoded(result.case.source.text).decode(errors="replace").splitlines()
        more = [f"... {len(lines) - _MAX_SHOWN_LINES} more lines"] * (len(lines) > _MAX_SHOWN_LINES)
        echo("\n".join(["", *lines[:_MAX_SHOWN_LINES], *more, ""]))
    echo(result.summary)
    for origin in lane_origins(result.case) if result.case else ():
        echo(f"Lanes: {origin}")
    for line in result.unchecked:
        echo(f"Not guaranteed: {line}")
    if result.report:
        _show_findings(result, result.report)


def _show_findings(result: CommandResult, report: SavedReport) -> None:
    patch = str((result.folder / bundle.PATCH).absolute())
    workarounds = []
    for each in report.workarounds:
        command = shlex.join(
            ["patch", "-p1", "--binary", "-d", each.get("directory", ""), "-i", patch]
        )
        workarounds.append(each["text"] + f"\n    {command}" * ("patch" in each))
    sections = {
        "Against the original": report.comparison,
        "Findings": [each["text"] for each in report.findings],
        "Workarounds, each verified on the original": workarounds,
        "Other failures met on the way": [
            f"{result.folder / each['folder'] / KERNEL}: {each['text']}" for each in report.others
        ],
    }
    for title, lines in sections.items():
        if lines:
            echo("".join([f"\n{title}:", *(f"\n  {line.replace('`', '')}" for line in lines)]))
    echo()
    if not report.is_complete:
        command = shlex.join(["kreduce", "report", str(result.folder)])
        echo(f"For all findings and workarounds, run: {command}")
    elif not report.workarounds:
        echo(report.about_workarounds)


def _show_files(result: CommandResult, options: ReportOptions) -> None:
    if result.report:
        echo(result.report.repro["text"])
        echo(f"Report: {result.folder / pages.HTML}, beside {pages.MARKDOWN} and {repro.FILE}")
    if result.shared:
        _show_the_bundle(result)
    elif result.case and options.is_for_a_vendor:
        _show_why_there_is_no_bundle(result, options)


def _show_the_bundle(result: CommandResult) -> None:
    echo(f"For the vendor: {result.folder / str(result.shared)}")
    echo(f"It holds {result.shared_amounts}.")
    if result.was_stopped:
        echo("The reduction was stopped early, so the failure may need much less of both.")
    if result.kept_private:
        echo(f"It also holds, since the failure needs it: {', '.join(result.kept_private)}")


def _show_why_there_is_no_bundle(result: CommandResult, options: ReportOptions) -> None:
    if result.status == ResultStatus.KERNEL_FAULT:
        echo("Nothing was written for a vendor, since the fault is the kernel's own.")
        return
    if result.status == ResultStatus.UNDECIDED:
        echo("Nothing was written for a vendor, since the fault is not shown to be the driver's.")
        return
    if result.report and result.report.is_another_bug:
        command = shlex.join(["kreduce", str(result.folder / KERNEL)])
        echo("Nothing was written for a vendor, since this is not the original's bug.")
        echo("Run the reduction again, with the same drivers: it goes back to the original's.")
        echo(f"To report this one as a bug of its own, run: {command}")
        return
    why = result.not_shared or "the command was stopped early"
    if not result.is_finished:
        why = "the reduction was stopped early, so the case may hold much of your source and data"
    flags = ["--anonymize"] * options.anonymize + ["--zip"] * options.zip
    command = shlex.join(["kreduce", "report", str(result.folder), *flags])
    echo(f"Nothing was written for a vendor: {why}.")
    echo(f"To pack the case as it stands, and see how much that is, run: {command}")
