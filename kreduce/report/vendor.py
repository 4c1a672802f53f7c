"""Makes a report for a vendor, which says nothing of the original source or the user's machine."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from kreduce.case.case import Case
from kreduce.execution.failures import Failure, Kind
from kreduce.report.experiments import names
from kreduce.report.experiments.finding import Experiment
from kreduce.report.experiments.privacy import SanitizedCase
from kreduce.report.pages import ReportData
from kreduce.report.redaction import Redactor
from kreduce.report.rendering import CODE_SPAN
from kreduce.report.saved_report import SavedReport
from kreduce.report.verification import Verification
from kreduce.storage.file_names import KERNEL
from kreduce.validity.checks import PROMISES


def for_a_vendor(own: ReportData, sanitized: SanitizedCase, repro: Verification) -> ReportData:
    """Turns the user's report into one on the sanitized case, whose places are its own lines."""
    case = sanitized.experimenter.case
    failure = sanitized.experimenter.failure
    is_anonymous = sanitized.names is not None
    moved = _place_mover(own.saved, case)
    redacted = Redactor(own.device)

    def cleaned(text: str) -> str:
        text = CODE_SPAN.sub(lambda code: names.in_words(code[0], sanitized.names or {}), text)
        return redacted(moved(text))

    def shared(line: str) -> str:
        """What follows a sentence's colon may quote the user's names."""
        return cleaned(re.split(r":(?!\d)", line)[0] if is_anonymous else line)

    saved = _shared_report(own.saved, sanitized)
    saved.findings = _each_text(saved.findings, cleaned)
    saved.workarounds = _each_text(saved.workarounds, cleaned)
    # What stands in parentheses is the C compiler's or the driver's.
    saved.repro = repro | {"text": redacted(re.sub(r" \(.*\)", "", repro["text"]))}
    evidence = "" if is_anonymous else redacted(failure.evidence)
    return replace(
        own,
        case=case,
        failure=replace(failure, detail=redacted(failure.detail), evidence=evidence),
        failure_table=_failure_table(own.failure_table, failure) | failure.launch_settings,
        device=replace(own.device, host=own.device.host and ""),
        saved=saved,
        unchecked=[*map(_without_its_reason, own.unchecked)],
        caveats=[*map(shared, own.caveats)],
        evidence=[*map(shared, own.evidence)],
        is_rewritten=(case.digest, case.environment) != (own.case.digest, own.case.environment),
        is_private=False,
    )


def _shared_report(saved: SavedReport, sanitized: SanitizedCase) -> SavedReport:
    """Copies a report without the original, the patch, and any mention of a removed option."""
    # What was said in runs of a case that held more is left out, since it may quote that.
    keeps_details = sanitized.names is None and not sanitized.removed
    gone = [f"`{word}`" for part in sanitized.removed for word in part.options]

    def shared_run(run: Experiment) -> Experiment:
        is_shown = keeps_details and run["result"] != "could not run"
        return run if is_shown else run | {"detail": ""}

    return SavedReport(
        drivers=[each | {"given_as": ""} for each in saved.drivers],
        findings=[
            {**each, "file": None, "line": None, "runs": [*map(shared_run, each["runs"])]}
            for each in saved.findings
            if not any(option in each["text"] for option in gone)
        ],
        workarounds=[
            {"kind": each["kind"], "text": each["summary"], "summary": each["summary"]}
            for each in saved.workarounds
            if not any(option in each["summary"] for option in gone)
        ],
        tried=[{**each, "change": "", "detail": ""} for each in saved.tried],
        no_workaround=saved.no_workaround,
        is_complete=saved.is_complete,
        sizes=saved.sizes,
    )


def _failure_table(table: Mapping[str, str | float], failure: Failure) -> dict[str, Any]:
    """Returns the [failure] table for a vendor.

    `match` only picked this failure among others, so it goes, unless it is what the binary holds.
    """
    shared = dict(table)
    if failure.kind != Kind.BINARY:
        shared.pop("match", None)
    elif re.search("[|/]", str(table["match"])):  # A path or a choice may say more than was found.
        shared["match"] = re.escape(failure.evidence)
    return shared


def _without_its_reason(line: str) -> str:
    """Cuts off the reference's reason for dropping a check, since it may quote the original."""
    return next((each for each in PROMISES.values() if line.startswith(f"{each} (")), line)


def _place_mover(saved: SavedReport, case: Case) -> Callable[[str], str]:
    """Returns a function that turns places in the user's files into lines of the case."""
    source = case.source
    tokens = case.program.tokens
    # An earlier command may have spelt the files' paths in another way than this one.
    now = ((*source.place(token.start), index) for index, token in enumerate(tokens))
    lines = {
        f"{file}:{line}": f"{KERNEL}:{source.text.count(chr(10), 0, tokens[index].start) + 1}"
        for file, line, index in reversed([*saved.survivors, *now])
        if index < len(tokens)
    }
    files = {
        *saved.sources,
        *(each[0] for each in saved.survivors),
        *(each.file for each in source.places),
    }
    longest_first = sorted(files, key=len, reverse=True)
    place = re.compile(rf"(?:{'|'.join(map(re.escape, longest_first))}):\d+")
    return lambda text: place.sub(lambda found: lines.get(found[0], "a line that is gone"), text)


def _each_text(data: Any, change: Callable[[str], str]) -> Any:
    """Returns a copy of JSON data with all its strings changed."""
    if isinstance(data, dict):
        return {key: _each_text(value, change) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_each_text(each, change) for each in data]
    return change(data) if isinstance(data, str) else data
