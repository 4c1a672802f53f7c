"""What a vendor's report may say: nothing of the original source, or of the user's machine."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from kreduce.execution.failures import Kind
from kreduce.report.data import ReportData
from kreduce.report.experiments import names
from kreduce.report.experiments.finding import Experiment
from kreduce.report.experiments.privacy import Shareable
from kreduce.report.redaction import Redactor
from kreduce.report.rendering import CODE_SPAN
from kreduce.report.saved_report import SavedReport
from kreduce.report.verification import Verification
from kreduce.storage.file_names import KERNEL
from kreduce.validity.checks import PROMISES


def for_a_vendor(own: ReportData, shareable: Shareable, repro: Verification) -> ReportData:
    """The report on `shareable`'s case. Places are lines of its kernel."""
    case = shareable.experimenter.case
    failure = shareable.experimenter.failure
    is_anonymous = shareable.names is not None
    moved = _place_mover(replace(own, case=case))
    redacted = Redactor(own.device)

    def cleaned(text: str) -> str:
        text = CODE_SPAN.sub(lambda code: names.in_words(code[0], shareable.names or {}), text)
        return redacted(moved(text))

    # What was said in runs of a case that held more is left out, since it may quote that.
    keeps_details = not (is_anonymous or shareable.removed)
    caveats = [line.partition(":")[0] if is_anonymous else line for line in own.caveats]
    answer = _shared_answer(own.answer, shareable, keeps_details)
    answer.findings = _each_text(answer.findings, cleaned)
    answer.workarounds = _each_text(answer.workarounds, cleaned)
    # What stands in parentheses is the C compiler's or the driver's.
    answer.repro = repro | {"text": redacted(re.sub(r" \(.*\)", "", repro["text"]))}
    evidence = "" if is_anonymous else redacted(failure.evidence)
    return replace(
        own,
        case=case,
        failure=replace(failure, detail=redacted(failure.detail), evidence=evidence),
        failure_table=_failure_table(own.failure_table, shareable),
        device=replace(own.device, host=own.device.host and ""),
        answer=answer,
        unchecked=[*map(_without_the_reference_s_words, own.unchecked)],
        caveats=[*map(cleaned, caveats)],
        is_private=False,
    )


def _shared_answer(answer: SavedReport, shareable: Shareable, keeps_details: bool) -> SavedReport:
    """Without the original, the patch, and what concerns options that have been left out."""
    gone = [f"`{word}`" for part in shareable.removed for word in part.options]

    def shared_run(run: Experiment) -> Experiment:
        is_shown = keeps_details and run["result"] != "could not run"
        return run if is_shown else run | {"detail": ""}

    return SavedReport(
        findings=[
            {**each, "file": None, "line": None, "runs": [*map(shared_run, each["runs"])]}
            for each in answer.findings
            if not any(option in each["text"] for option in gone)
        ],
        workarounds=[
            {"kind": each["kind"], "text": each["summary"], "summary": each["summary"]}
            for each in answer.workarounds
            if not any(option in each["summary"] for option in gone)
        ],
        tried=[{**each, "change": "", "detail": ""} for each in answer.tried],
        no_workaround=answer.no_workaround,
        is_complete=answer.is_complete,
        sizes=answer.sizes,
    )


def _failure_table(table: Mapping[str, str | float], shareable: Shareable) -> dict[str, Any]:
    """`match` only picked this failure among others, unless it is what the binary holds."""
    failure = shareable.experimenter.failure
    shared = dict(table)
    if failure.kind != Kind.BINARY:
        shared.pop("match", None)
    elif re.search("[|/]", str(table["match"])):  # a path or a choice may be more than was found
        shared["match"] = re.escape(failure.evidence)
    return shared


def _without_the_reference_s_words(line: str) -> str:
    """Its reason for dropping a check is about the original, and may quote it."""
    return next((each for each in PROMISES.values() if line.startswith(f"{each} (")), line)


def _place_mover(dossier: ReportData) -> Callable[[str], str]:
    """A function that turns places in the user's files into lines of the reduced kernel."""
    answer = dossier.answer
    source = dossier.case.source
    tokens = dossier.case.program.tokens
    # An earlier command may have spelt the files' paths in another way than this one.
    now = ((*source.place(token.start), index) for index, token in enumerate(tokens))
    lines = {
        f"{file}:{line}": f"{KERNEL}:{source.text.count(chr(10), 0, tokens[index].start) + 1}"
        for file, line, index in reversed([*answer.survivors, *now])
        if index < len(tokens)
    }
    known = {*answer.sources, *(file for file, *_ in answer.survivors)}
    files = sorted(known | {each.file for each in source.places}, key=len, reverse=True)
    place = re.compile(rf"(?:{'|'.join(map(re.escape, files))}):\d+")
    return lambda text: place.sub(lambda found: lines.get(found[0], "a line that is gone"), text)


def _each_text(data: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON data with all its strings changed."""
    if isinstance(data, dict):
        return {key: _each_text(value, change) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_each_text(each, change) for each in data]
    return change(data) if isinstance(data, str) else data
