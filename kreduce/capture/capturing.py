"""Carries out `kreduce capture`: runs a command, and saves a case that fails as it did."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from kreduce import system
from kreduce.capture import importing, layering, recorded
from kreduce.capture.case_folder import CaseFolder
from kreduce.capture.draft import Choice, Draft
from kreduce.capture.every_launch import LaunchSurvey, SurveyPlan
from kreduce.capture.hangs import BUILD_SECONDS, CaptureTimeouts
from kreduce.capture.listing import Row
from kreduce.capture.recording import Entry, LayerState, Recording
from kreduce.capture.watching import CommandRun, watch
from kreduce.errors import InputError, UserError, writing_to
from kreduce.execution.failures import Kind
from kreduce.inputs.settings import Settings
from kreduce.oracle.timeouts import Timeouts
from kreduce.progress import ProgressTracker
from kreduce.storage.file_names import KERNEL

WINDOW = 32
MOST_MEGABYTES = 2000
_DEFAULT_FOLDER = Path("kreduce-capture")
# This is far below a replay's own limit, as a replay has no driver's cache and joins all sources.
_SLOW_COMPILE_SECONDS = 3
# These are the names that a case, its replay and its reduction may write into their folder.
_CASES_NAME = re.compile(
    r"kernel\.(cl|toml|reduced)|(sequence|alone)\.toml|source-\d+\.cl|data-\w+\.bin"
    r"|include(_\d+)?|outputs",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class CapturePlan:
    """The command to run, the launch to save, and the limits of the recording."""

    command: Sequence[str]
    choice: Choice
    window: int  # the number of latest launches that are kept
    most_megabytes: int
    seconds: float | None  # the time after which a launch counts as hung
    build_seconds: float | None  # the time after which a compiling driver counts as hung
    survey: SurveyPlan | None = None  # if every launch is looked at

    @property
    def timeouts(self) -> CaptureTimeouts:
        limits = Timeouts(self.seconds, 0).long
        build = self.build_seconds or max(BUILD_SECONDS, limits.other)
        return CaptureTimeouts(self.seconds or limits.running, build, idle=limits.other)


@dataclass(frozen=True)
class Captured:
    """The case that a capture has saved, and how the program ended."""

    settings: Settings | None  # of the saved case; None if a survey has found nothing to reduce
    lines: list[str]  # what happened, for the user
    kind: Kind | None  # the kind of the program's failure
    was_interrupted: bool
    rows: Sequence[Row] = ()  # of a survey
    is_examined: bool = False  # the case has been replayed already


def capture(
    plan: CapturePlan,
    settings: Settings,
    output: Path | None,
    tell: Callable[[str], None],
    progress: ProgressTracker | None = None,
) -> Captured:
    """Runs the command under the capture layer, and saves its failed or chosen call as a case."""
    settings.validate()
    replace(settings, device=None).driver().require_its_file()  # the program runs on this machine
    with system.scratch_folder() as scratch, ExitStack() as stack:
        library = layering.built(scratch)
        folder = CaseFolder.new(output, _DEFAULT_FOLDER)
        recording = _begun(plan, folder)
        variables = layering.environment(library, recording.path, plan.choice.kernel, settings.icd)
        survey = None
        try:
            if plan.survey:
                terms = settings, recording, scratch, progress or ProgressTracker(), tell
                survey = stack.enter_context(closing(LaunchSurvey(plan.survey, *terms)))
                survey.require_a_reference()
            run = watch(plan.command, variables, recording, plan.timeouts, tell, survey)
            entry, lines = _chosen(run, recording, plan.choice)
        except UserError:
            if not recording.entries():
                recording.remove()
                folder.undo()
            raise
        kind = run.failed.kind if run.failed and run.failed.entry else None
        rows: list[Row] = []
        said: list[str] = []
        if survey:
            is_sought = kind is not None and settings.signature().wants(kind)
            run = _finished(survey, run, checks_the_rest=not (is_sought or run.was_interrupted))
            rows = survey.all_rows()
            said = list(survey.findings(rows))
            if not run.failed or (survey.found and not is_sought):
                captured = _after_a_survey(survey, run, plan, settings, folder)
                recording.remove()
                if not captured.settings:
                    folder.undo()
                return replace(captured, lines=[*said, *captured.lines], rows=rows)
    try:
        draft = recorded.up_to(entry, recording.entries())
        settings = _saved(draft, run, plan, settings, folder)
    except UserError as error:
        raise type(error)(f"{lines[0]} {_write_error(recording)}{error}") from None
    recording.remove()
    return Captured(settings, [*said, *lines, *draft.notes], kind, run.was_interrupted, rows)


def _begun(plan: CapturePlan, folder: CaseFolder) -> Recording:
    state = LayerState(
        plan.window,
        plan.most_megabytes * 10**6,
        wanted_number=plan.choice.number or int(bool(plan.choice.kernel)),
        checker=os.getpid() if plan.survey else 0,
    )
    with writing_to(folder.path):
        return Recording.begun(folder.path / "recording", state)


def _saved(
    draft: Draft, run: CommandRun, plan: CapturePlan, settings: Settings, folder: CaseFolder
) -> Settings:
    draft = _with_time_to_compile(draft, run, plan.timeouts)
    return importing.write(draft, settings, _beside_the_programs_files(folder))


def _finished(survey: LaunchSurvey, run: CommandRun, checks_the_rest: bool) -> CommandRun:
    try:
        survey.finish(checks_the_rest)
    except KeyboardInterrupt:
        return replace(run, was_interrupted=True)
    return run


def _after_a_survey(
    survey: LaunchSurvey, run: CommandRun, plan: CapturePlan, settings: Settings, folder: CaseFolder
) -> Captured:
    """Saves the launch that is wrong, if there is one."""
    assert plan.survey
    ending = []
    if run.was_interrupted:
        ending = ["The search was interrupted."]
    elif run.status:
        ending = [f"The command ended with {system.describe_exit(run.status)}."]
    elif run.status is None and survey.is_out_of_time:
        ending = ["The budget ran out, so the command was ended."]
    if not (found := survey.found):
        nothing = ["No launch is shown to be wrong."] * plan.survey.compares
        return Captured(None, [*ending, *nothing], None, run.was_interrupted)
    row = found.row
    lines = [*ending, f"{row} is {row.verdict.outcome}.\n{row.verdict.text}", *found.draft.notes]
    if own := next((f for each, f in survey.saved.values() if each.number == row.number), None):
        settings = replace(settings, source=own.path / KERNEL)
    else:
        settings = _saved(found.draft, run, plan, settings, folder)
    return Captured(settings, lines, Kind.WRONG, run.was_interrupted, is_examined=True)


def _beside_the_programs_files(folder: CaseFolder) -> CaseFolder:
    """Returns the case's folder, or a new one below it if the program took a name that it needs."""
    if any(_CASES_NAME.fullmatch(path.name) for path in folder.path.glob("*")):
        return CaseFolder.new(None, folder.path / _DEFAULT_FOLDER)
    return folder


def _with_time_to_compile(draft: Draft, run: CommandRun, timeouts: CaptureTimeouts) -> Draft:
    """Raises the case's build timeout if the program compiled slowly.

    A replay must not call a slow compilation hung, unless that is the program's failure.
    """
    is_unfinished = run.failed and run.failed.is_in_compiler
    if run.compile_seconds < _SLOW_COMPILE_SECONDS or is_unfinished:
        return draft
    return replace(draft, failure={**draft.failure, "build_timeout": timeouts.build})


def _write_error(recording: Recording) -> str:
    code = recording.state.write_error
    return f"The capture could not write to {recording.path} ({os.strerror(code)}). " * bool(code)


def _chosen(run: CommandRun, recording: Recording, choice: Choice) -> tuple[Entry, list[str]]:
    """Returns the call to save, and the lines that tell the user why it is that one."""
    state = recording.state
    launches = [each for each in recording.entries() if each.is_launch]
    picked = next((each for each in launches if each.number == state.kept), None)
    if (failed := run.failed) and failed.entry:
        return failed.entry, [
            f"{_titled(failed.entry)}{',' * failed.entry.is_launch} {failed.what}."
        ]
    if failed:
        line = f"{failed.what} and was not recorded; to save it, drop --kernel and --launch-number"
        if not picked:
            raise InputError(line)
        return picked, [f"{line}.", f"This is {picked}."]
    how = system.describe_exit(run.status or 0)
    ending = "was interrupted" if run.was_interrupted else f"ended with {how}"
    if not state.loads:
        ending += " (see its own messages above)" * bool(run.status)
        raise InputError(f"the command {ending}, and {layering.NEVER_LOADED}")
    if not launches and not state.launches:
        raise InputError(f"the command {ending} and launched no kernel; check that it uses OpenCL")
    summary = f"The command {ending} after {state.launches:,} launch{'es' * (state.launches > 1)}"
    if picked:
        return picked, [f"{summary}. This is {picked}."]
    if state.wanted_number or not launches:
        raise InputError(
            f"{summary}. {_write_error(recording)}{_why_none_was_saved(state, choice, launches)}"
        )
    hint = "To pick another, give --kernel NAME or --launch-number N."
    return launches[-1], [f"{summary}, and none hung or crashed. This is {launches[-1]}.", hint]


def _titled(entry: Entry) -> str:
    return str(entry)[0].upper() + str(entry)[1:]


def _why_none_was_saved(state: LayerState, choice: Choice, launches: list[Entry]) -> str:
    if state.kept or not state.wanted_number:
        return "None was saved; choose a writable folder with free space with -o"
    if state.matches:
        of = f" of {choice.kernel}" * bool(choice.kernel)
        return f"There were only {state.matches:,}{of}; lower --launch-number"
    names = dict.fromkeys(each.text("kernel") for each in launches)
    return f"None was of {choice.kernel}; the last were of {', '.join(names)}"
