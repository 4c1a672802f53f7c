"""What each command does with its flags. Imported only then, since `--help` must be quick."""

import shlex
from collections import Counter
from dataclasses import fields
from functools import partial
from pathlib import Path
from types import SimpleNamespace as Flags
from typing import Any

from typer import echo

from kreduce import system
from kreduce.api import reduction, reporting, survey
from kreduce.batch import running
from kreduce.capture import capturing, importing, listing, replaying
from kreduce.capture.case_folder import CaseFolder
from kreduce.capture.draft import Choice
from kreduce.capture.every_launch import SurveyPlan
from kreduce.cli import statuses
from kreduce.cli.batch_display import show_batch, shown_batch
from kreduce.cli.display import logged_progress, shown_progress
from kreduce.cli.exits import Exit
from kreduce.cli.screens import show_check, show_reduction, show_report
from kreduce.errors import DriverError, InputError, UserError
from kreduce.examination.results import Behaviour
from kreduce.execution import obstacles
from kreduce.execution.budget import Budget
from kreduce.execution.failures import Kind
from kreduce.execution.simulator import INSTALL_OCLGRIND
from kreduce.inputs.settings import Settings
from kreduce.progress import Listener, ProgressTracker
from kreduce.report.options import ReportOptions
from kreduce.report.result import ResultStatus
from kreduce.storage.file_names import KERNEL, LAUNCH


def _settings(flags: Flags, **changes: object) -> Settings:
    """A command's parameters are named after the settings."""
    named = vars(flags) | changes
    given = {f.name: named[f.name] for f in fields(Settings) if named.get(f.name) is not None}
    frozen: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in given.items()}
    return Settings(**{"source": Path(), **frozen})


def _report_options(flags: Flags) -> ReportOptions:
    is_fresh = getattr(flags, "fresh", False)
    return ReportOptions(not flags.no_experiments, flags.anonymize, flags.zip_, is_fresh)


def _budget(flags: Flags, progress: ProgressTracker) -> Budget:
    return Budget(progress, flags.budget, flags.max_failures)


def reduce(flags: Flags) -> Exit:
    output = flags.output or reduction.default_output(flags.source)
    options = _report_options(flags)
    with shown_progress() as progress:
        settings = importing.as_a_case(_settings(flags), output, progress.warn)
        result = reduction.reduce(settings, output, options, progress, _budget(flags, progress))
    show_reduction(result, options)
    return statuses.after_reduction(result)


def report(flags: Flags) -> Exit:
    with shown_progress() as progress:
        result = reporting.report(
            _settings(flags), _report_options(flags), progress, _budget(flags, progress)
        )
    show_report(result, _report_options(flags))
    return statuses.after_reduction(result)


def check(flags: Flags) -> Exit:
    with shown_progress() as progress, system.scratch_folder() as scratch:
        settings = importing.as_a_case(_settings(flags), scratch, progress.warn)
        results = survey.check(settings, progress, flags.all_devices, flags.budget, wants_rows=True)
    show_check(results)
    return statuses.after_check(each.behaviour for each in results)


def init(flags: Flags) -> Exit:
    path = survey.init(_settings(flags), flags.kernel)
    launch = ["--launch", str(flags.launch)] if flags.launch else []
    command = shlex.join(["kreduce", "check", str(flags.source), *launch])
    echo(f"Wrote {path}. Put in the real sizes and data, then run: {command}")
    return Exit.DONE


def devices(flags: Flags) -> Exit:
    driver = survey.driver_at(flags.address, flags.icd)
    listed = []
    ways = Counter[str]()
    if flags.tries:
        rate, ways = survey.measure_listing(driver, flags.tries)
        echo(f"Starts that failed while listing devices: {rate}")
        for text, times in ways.most_common():
            echo(f"  {times} times: {text}")
        if rate.failures == rate.launches:
            return Exit.FAILURE_FOUND
    for number, (device, problem) in enumerate(
        survey.try_devices(driver, ProgressTracker(_Warnings()))
    ):
        role = "reference" if device.is_simulator else device.kind
        echo(f"{number}  {device}  [{role}]  {problem or 'ok'}")
        listed.append((device, problem))
    if not any(device.is_simulator for device, _ in listed):
        remedy = obstacles.memory_limit(only_if_tight=True) or INSTALL_OCLGRIND
        echo(f"The reference, Oclgrind, is missing: {remedy}")
    tested = [problem for device, problem in listed if not device.is_simulator]
    if not tested:
        raise InputError(f"no OpenCL device found; {obstacles.why_no_device()}")
    if ways:
        return Exit.FAILURE_FOUND
    return Exit.DONE if None in tested else Exit.BAD_INPUT


def batch(flags: Flags) -> Exit:
    plan = running.BatchPlan(
        flags.output or running.default_output(flags.source),
        flags.budget,
        flags.case_budget or running.CASE_SECONDS,
        flags.search_budget or running.SEARCH_SECONDS,
        flags.check_only,
        not flags.no_experiments,
        flags.fresh,
        flags.baseline,
        flags.update_baseline,
        flags.scheduler,
    )
    with shown_batch() as listener:
        summary = running.run(_settings(flags), plan, listener)
    show_batch(summary)
    return statuses.after_batch(summary)


def capture(flags: Flags) -> Exit:
    if flags.reduce and flags.no_replay:
        raise InputError("--no-replay: --reduce has to replay the launch; drop one of them")
    for_the_case = _settings(flags, timeout=None, build_timeout=None)
    plan = capturing.CapturePlan(
        flags.command,
        Choice(flags.kernel, flags.launch_number),
        flags.window or capturing.WINDOW,
        flags.disk or capturing.MOST_MEGABYTES,
        flags.timeout,
        flags.build_timeout,
        _survey_plan(flags, for_the_case),
    )
    with logged_progress() as progress:
        captured = capturing.capture(plan, for_the_case, flags.output, _tell, progress)
    if flags.list_:
        echo(listing.table(captured.rows))
    settings = captured.settings
    _tell(*captured.lines, *([f"Saved as {settings.source} and {LAUNCH}."] if settings else []))
    if captured.was_interrupted:
        return Exit.INTERRUPTED
    if not settings:
        return Exit.NOT_REPRODUCED if flags.reduce or _seeks_wrong(for_the_case) else Exit.DONE
    if flags.reduce:
        if flags.budget and plan.survey:
            flags.budget = max(flags.budget - progress.seconds, flags.budget / 2)
        return _reduce_captured(settings, captured.kind, flags)
    is_replayed = not (flags.no_replay or captured.is_examined)
    if is_replayed:
        _replay(settings)
    _tell(*replaying.hints(settings, is_replayed))
    return Exit.DONE


def _seeks_wrong(settings: Settings) -> bool:
    return Kind.WRONG in (settings.signature().kinds or ())


def _survey_plan(flags: Flags, settings: Settings) -> SurveyPlan | None:
    """Returns None unless the flags ask for a look at every launch."""
    is_chosen = flags.kernel or flags.launch_number
    if is_chosen and (flags.list_ or flags.all_):
        raise InputError("--list and --all take every launch; drop --kernel and --launch-number")
    if is_chosen or not (flags.list_ or flags.all_ or _seeks_wrong(settings)):
        return None
    needs_verdicts = settings.signature().wants(Kind.WRONG) and (
        flags.list_ or flags.all_ or flags.reduce
    )
    # The reduction gets at least half of the budget.
    seconds = flags.budget and flags.budget / (2 if flags.reduce else 1)
    return SurveyPlan(_seeks_wrong(settings) or needs_verdicts, flags.list_, flags.all_, seconds)


def _tell(*lines: str) -> None:
    """Standard output is the program's."""
    for line in lines:
        echo(f"kreduce: {line}", err=True)


class _Warnings(Listener):
    def warn(self, text: str) -> None:
        _tell(text)


def _reduce_captured(settings: Settings, kind: Kind | None, flags: Flags) -> Exit:
    options = _report_options(flags)
    _tell(f"To resume: {replaying.command_for(settings)}")
    with shown_progress() as progress:
        result = replaying.replayed(
            settings,
            partial(reduction.reduce, settings, None, options, progress, _budget(flags, progress)),
            lambda result: result.status == ResultStatus.NOT_REPRODUCED,
            progress.warn,
        )
    show_reduction(result, options)
    if kind and result.failure and result.failure.kind != kind:
        echo(f"The program's own failure was of another kind ({kind}).")
    return statuses.after_reduction(result)


def _replay(settings: Settings) -> None:
    try:
        with shown_progress() as progress:
            (checked,) = replaying.replayed(
                settings,
                lambda is_last: survey.check(settings, progress),
                lambda results: results[0].behaviour == Behaviour.PASSES,
                progress.warn,
            )
    except (InputError, DriverError) as error:
        _tell(f"It cannot be replayed: {error}")
    else:
        _tell(f"Replayed: {checked.text}", *replaying.comparison(settings, checked.output_bytes))


def import_(flags: Flags) -> Exit:
    source = flags.source
    output = flags.output
    draft = importing.read(source, Choice(flags.kernel, flags.launch_number))
    folder = CaseFolder.new(output, Path(f"{source.resolve().stem}.imported"))
    try:
        settings = importing.write(draft, _settings(flags), folder)
    except UserError as error:
        folder.undo()
        said = str(error).replace(str(folder.path / KERNEL), f"{source}, its source")
        raise type(error)(said) from None
    wrote = f"Wrote {settings.source} and {LAUNCH}."
    echo("\n".join([*draft.notes, wrote, *replaying.hints(settings)]))
    return Exit.DONE
