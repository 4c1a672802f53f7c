"""Does `kreduce report`: writes the report of a case that is already in an output folder."""

import json
import os
from contextlib import closing
from dataclasses import fields, replace
from typing import Any

from kreduce import system
from kreduce.api.conclusion import Concluder, noting_a_stop
from kreduce.api.resume import report_journal
from kreduce.api.session import Session, new_executor
from kreduce.case.case import Case, Form
from kreduce.errors import InputError
from kreduce.examination.results import Behaviour
from kreduce.execution.budget import Budget
from kreduce.inputs import saved_command
from kreduce.inputs.files import Inputs
from kreduce.inputs.settings import Settings
from kreduce.oracle.flakiness import Rate
from kreduce.oracle.measuring import measured_anew
from kreduce.progress import ProgressTracker
from kreduce.reducer.store import load_case
from kreduce.report import conclusions, repro
from kreduce.report.experiments.original import Original
from kreduce.report.options import ReportOptions
from kreduce.report.pages import HTML, MARKDOWN
from kreduce.report.result import CommandResult, ResultStatus
from kreduce.report.saved_report import SavedCommand, SavedReport
from kreduce.report.verification import Verifier
from kreduce.storage.file_names import FOUND_LAUNCH, KERNEL, LAUNCH, RESULT, STATE
from kreduce.storage.folder import OutputFolder
from kreduce.storage.saved_state import result_in
from kreduce.validity.reference import Approval

# A folder's kernel stands alone, and needs only these of the first command's flags.
_INHERITED = ("icd", "also", "device", "reference", "tries", "resets_per_minute")
# What result.json keeps even if the case has been edited, or the device is another.
_OF_THE_SEARCH = ("tokens", "runs", "seconds", "search", "passes")


def report(
    given: Settings, options: ReportOptions, progress: ProgressTracker, budget: Budget
) -> CommandResult:
    """`given.source` is the folder. The case in it is never changed."""
    path = given.source
    if path.is_file():
        folders = (
            each
            for each in (path.with_suffix(".reduced"), path.parent)
            if (each / RESULT).is_file()
        )
        remedy = next((f"give the folder {each}" for each in folders), "reduce it first")
        raise InputError(f"{path}: this is a file, and report takes an output folder; {remedy}")
    if not ((path / KERNEL).is_file() and (path / LAUNCH).is_file()):
        raise InputError(
            f"{path}: no {KERNEL} and {LAUNCH} in it; give a reduction's output folder"
        )
    command = SavedReport.load(path).job
    earlier = result_in(path)
    if (path / RESULT).exists() and not ("signature" in earlier or (path / STATE).exists()):
        raise InputError(f"{path / RESULT}: kreduce did not write it; move it")
    first = saved_command.from_stored(command["settings"]) if command else given
    if first.launch and first.launch.name == FOUND_LAUNCH and (path / FOUND_LAUNCH).is_file():
        first = replace(first, launch=path / FOUND_LAUNCH)  # the folder may have been moved
    if not given.also:
        first = _without_missing_witnesses(first, progress)
    defaults = {each.name: each.default for each in fields(Settings)}
    unset = {
        name: getattr(first, name) for name in _INHERITED if getattr(given, name) == defaults[name]
    }
    if given.device or given.icd:  # which go together
        unset = {name: value for name, value in unset.items() if name not in ("device", "icd")}
    if (judge := earlier.get("oracle")) in ("script", "predicate"):
        raise InputError(f"{path}: a {judge} reduced it, so there is no device to report on")
    inputs = Inputs.read(replace(given, source=path / KERNEL, cpp=None, **unset))
    result = CommandResult(path, inputs.settings.oracle or "auto", progress)
    with (
        OutputFolder.opened_as_it_is(
            path, lambda to: progress.warn(f"files that cannot be made again are now in {to}")
        ) as folder,
        system.scratch_folder() as scratch,
        closing(new_executor(inputs.settings, scratch, progress, budget)) as executor,
    ):
        session = Session(inputs, executor, progress, budget)
        assert session.prober
        again = command and saved_command.original_again(
            replace(first, cpp=given.cpp),
            session.prober,
            command["original"],
            command["keeps_macros"],
        )
        original = Original(*again) if again else None
        is_same = folder.saved_marks() and earlier.get("device") == str(session.device)
        known = {key: value for key, value in earlier.items() if is_same or key in _OF_THE_SEARCH}
        if earlier.get("status") in (ResultStatus.UNDECIDED, ResultStatus.KERNEL_FAULT):
            known = {
                key: value for key, value in known.items() if key in (*_OF_THE_SEARCH, "minimal")
            }
        known |= _of_the_reduction(earlier, command, original, session.cases[0])
        options = replace(options, packs_if_stopped=True)
        concluder = Concluder(session, folder, result, options, Verifier(scratch))
        try:
            with (
                noting_a_stop(result, "the case was confirmed"),
                report_journal(folder, session, options.fresh),
            ):
                _confirm_and_conclude(concluder, original, known)
        finally:
            if result.status in (ResultStatus.UNDECIDED, ResultStatus.KERNEL_FAULT):
                _withdraw_the_report(folder, result, earlier)
            elif result.report:
                if options.is_for_a_vendor and not result.shared:
                    folder.withdraw_vendors_files()
                new = json.loads(result.as_json())
                renewed = {key: new[key] for key in ("tokens", "evidence")}
                document = new | known | result.report.entries | renewed
                folder.write(RESULT, (json.dumps(document, indent=2) + "\n").encode())
    return result


def _withdraw_the_report(
    folder: OutputFolder, result: CommandResult, earlier: dict[str, Any]
) -> None:
    """Sets aside what blames the driver for a case that is no longer shown to be its bug."""
    folder.withdraw_vendors_files()
    for name in (MARKDOWN, HTML, repro.FILE):
        folder.set_attachment_aside(name)
    if earlier:
        new = json.loads(result.as_json())
        verdict = {key: new[key] for key in ("status", "summary", "evidence", "kernel_faults")}
        folder.write(RESULT, (json.dumps(earlier | verdict, indent=2) + "\n").encode())


def _without_missing_witnesses(first: Settings, progress: ProgressTracker) -> Settings:
    """Drops the first command's --also drivers that are gone, since no flag could do so."""
    present = tuple(path for path in first.also if os.path.exists(path))  # noqa: PTH110
    for path in (path for path in first.also if path not in present):
        progress.warn(f"the reduction had --also {path}, which is gone and so is left out")
    return replace(first, also=present)


def _of_the_reduction(
    earlier: dict[str, Any], command: SavedCommand | None, original: Original | None, case: Case
) -> dict[str, Any]:
    """Returns entries for result.json that hold even if the reduction never wrote one."""
    tokens = command and command.get("tokens")
    before = tokens or (original.case if original else case).tokens
    entries: dict[str, Any] = {"tokens": earlier.get("tokens") or {"before": before}}
    if not (earlier.get("status") == ResultStatus.REDUCED or earlier.get("minimal")):
        entries["status"] = ResultStatus.STOPPED
    return entries


def _confirm_and_conclude(
    concluder: Concluder, original: Original | None, earlier: dict[str, Any]
) -> None:
    """Does for the folder's case what a search has done for its result."""
    session = concluder.session
    result = concluder.result
    found = replace(session.examiner(), retries_a_pass=True, zooms=False).examine()
    if not (found.failure and found.behaviour == Behaviour.FAILS):
        conclusions.give_up(result, found, session.settings)
        return
    tester = found.tester
    if case := original and load_case(concluder.folder, original.case):
        # From here on, the validator names the original's lines.
        assert session.references
        validator, outcome = session.references.calibrated(case.expanded, found.is_compared, True)
        if isinstance(outcome, Approval):
            tester = tester.with_validator(
                validator.after_failure(found.failure, case.expanded, outcome)
            )
    else:  # the user has edited it, so its lines are no longer the original's
        original = None
        case = _with_its_own_lines(session, found.case)
    rate = Rate(1, found.launches)
    if stored := earlier.get("rate_measured"):
        rate += Rate(stored["failures"], stored["launches"])
    elif rate.is_flaky:
        rate = measured_anew(tester, session.progress, case, rate)
    result.case = case
    result.failure = found.failure
    result.rate = rate
    result.device = session.device
    result.is_finished = True
    result.is_restricted = not earlier.get("minimal")
    result.was_stopped = earlier.get("status") == ResultStatus.STOPPED and result.is_restricted
    result.kernel_faults = list(found.faults)
    session.progress.tokens_before = earlier["tokens"]["before"]
    waited = tester.timeouts.long.running
    concluder.conclude(tester.failing_at(rate), found, waited, original, {})


def _with_its_own_lines(session: Session, case: Case) -> Case:
    """Gives the case the file's own text, in place of the formatted one."""
    whole = session.inputs.with_macros(case, session.prober)
    if whole.expanded.code != replace(whole, form=Form.PREPROCESSED).code:
        return whole
    return replace(case, source=whole.source)
