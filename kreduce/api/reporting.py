"""`kreduce report`: the report of a case that is already in an output folder."""

import json
from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from kreduce import system
from kreduce.api.resume import journalled, saved_case
from kreduce.api.session import Rig, rigged
from kreduce.case.case import Case, Form
from kreduce.errors import InputError, OutOfTimeError
from kreduce.examination.original import Behaviour, Examination, examine
from kreduce.inputs import saved_command
from kreduce.inputs.files import Inputs
from kreduce.inputs.settings import Settings
from kreduce.oracle.device_tester import DeviceBench
from kreduce.oracle.flakiness import Rate
from kreduce.oracle.measuring import measured_anew
from kreduce.progress import ProgressTracker
from kreduce.report import bundle, conclusions
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.reporter import Original, Reporter, ReportOptions
from kreduce.report.result import CommandResult, ResultStatus
from kreduce.report.saved_report import SavedCommand, SavedReport
from kreduce.storage.file_names import FOUND_LAUNCH, KERNEL, LAUNCH, RESULT, STATE
from kreduce.storage.folder import OutputFolder
from kreduce.storage.saved_state import result_in

# A folder's kernel stands alone, and needs only these of the first command's flags.
_INHERITED = ("icd", "device", "reference", "tries", "resets_per_minute")
# What result.json keeps even if the case has been edited, or the device is another.
_OF_THE_SEARCH = ("tokens", "runs", "seconds", "search", "passes")


def report(given: Settings, options: ReportOptions, progress: ProgressTracker) -> CommandResult:
    """`given.source` is the folder. The case in it is never changed."""
    path = given.source
    if not ((path / KERNEL).is_file() and (path / LAUNCH).is_file()):
        raise InputError(
            f"{path}: no {KERNEL} and {LAUNCH} in it; give a reduction's output folder"
        )
    job = SavedReport.load(path).job
    earlier = result_in(path)
    if (path / RESULT).exists() and not ("signature" in earlier or (path / STATE).exists()):
        raise InputError(f"{path / RESULT}: kreduce did not write it; move it")
    first = saved_command.from_stored(job["settings"]) if job else given
    if first.launch and first.launch.name == FOUND_LAUNCH and (path / FOUND_LAUNCH).is_file():
        first = replace(first, launch=path / FOUND_LAUNCH)  # the folder may have been moved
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
    with ExitStack() as stack:
        folder = stack.enter_context(
            OutputFolder.opened_as_it_is(
                path,
                lambda to: progress.listener.warn(
                    f"files that cannot be made again are now in {to}"
                ),
            )
        )
        scratch = stack.enter_context(system.scratch_folder())
        rig = replace(stack.enter_context(rigged(inputs, scratch, progress)), is_persistent=True)
        again = job and saved_command.original_again(
            replace(first, cpp=given.cpp), rig, job["original"], job["keeps_macros"]
        )
        original = Original(*again, has_failed=False) if again else None
        assert isinstance(rig.bench, DeviceBench)
        is_same = folder.saved_marks() and earlier.get("device") == str(rig.bench.runner.device)
        known = {key: value for key, value in earlier.items() if is_same or key in _OF_THE_SEARCH}
        known |= _of_the_reduction(earlier, job, original, rig.cases[0])
        try:
            with journalled(folder, rig.bench, rig.cases[0], options.fresh):
                _report(rig, folder, result, original, known, scratch, options)
        except OutOfTimeError:
            result.status = ResultStatus.STOPPED
            result.summary = result.summary or "The budget ran out before the case was confirmed."
        except KeyboardInterrupt:
            result.summary = result.summary or "Interrupted."
            result.interrupted = True
        finally:
            if result.answer:
                if options.is_for_a_vendor and not result.shared:
                    bundle.withdraw(folder)
                new = json.loads(result.as_json())
                document = new | known | result.answer.entries | {"tokens": new["tokens"]}
                folder.write(RESULT, (json.dumps(document, indent=2) + "\n").encode())
    return result


def _of_the_reduction(
    earlier: dict[str, Any], job: SavedCommand | None, original: Original | None, case: Case
) -> dict[str, Any]:
    """Entries for result.json that hold even if the reduction was killed before it wrote one."""
    tokens = job and job.get("tokens")
    before = tokens or (original.case if original else case).tokens
    entries: dict[str, Any] = {"tokens": earlier.get("tokens") or {"before": before}}
    if not (earlier.get("status") == ResultStatus.REDUCED or earlier.get("minimal")):
        entries["status"] = ResultStatus.STOPPED
    return entries


def _report(
    rig: Rig,
    folder: OutputFolder,
    result: CommandResult,
    original: Original | None,
    earlier: dict[str, Any],
    scratch: Path,
    options: ReportOptions,
) -> None:
    bench = rig.bench
    assert isinstance(bench, DeviceBench)
    saved = original and saved_case(folder, original.case)
    if not saved:  # the user has edited it, so its lines are no longer the original's
        original = None
    found = examine(rig)
    if not (found.failure and found.state == Behaviour.FAILS):
        conclusions.give_up(result, rig, found)
        result.status = (
            ResultStatus.KERNEL_FAULT if found.state == Behaviour.INVALID else result.status
        )
        return
    case = saved or _as_it_stands(rig, found)
    if saved:  # the guard knows the original's places from here on
        assert rig.references
        bench.guard, _ = rig.references.calibrated(case.expanded, bool(found.compared))
    rate = Rate(1, found.launches)
    if stored := earlier.get("rate_measured"):
        rate += Rate(stored["failures"], stored["launches"])
    elif rate.is_flaky:
        rate = measured_anew(bench, case, rate)
    bench.odds.original = bench.odds.current = result.rate = rate
    result.case = case
    result.failure = found.failure
    result.device = bench.runner.device
    result.is_finished = True
    result.is_restricted = not earlier.get("minimal")
    result.kernel_faults = list(found.faults)
    result.progress.tokens_before = earlier["tokens"]["before"]
    if conclusions.conclude(result, rig, bench.patience.long.running, found.failure):
        return
    result.was_stopped = earlier.get("status") == ResultStatus.STOPPED and not earlier.get(
        "minimal"
    )
    reporter = Reporter(
        Experimenter(rig, bench, case, found.failure), folder, result, original, scratch
    )
    reporter.report(options, {}, is_explicit=True)


def _as_it_stands(rig: Rig, found: Examination) -> Case:
    """With the file's own text and lines."""
    whole = rig.inputs.with_macros(found.case, rig.prober)
    if whole.expanded.code != replace(whole, form=Form.PREPROCESSED).code:
        return whole
    return replace(found.case, source=whole.source)
