"""Carries out `kreduce capture`: runs a command, and saves a case that fails as it did."""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from kreduce import system
from kreduce.capture import importing, layering, recorded
from kreduce.capture.case_folder import CaseFolder
from kreduce.capture.case_writer import OUTPUTS, SEQUENCE
from kreduce.capture.draft import Choice, Draft
from kreduce.capture.hangs import BUILD_SECONDS, CaptureTimeouts
from kreduce.capture.recording import Entry, LayerState, Recording
from kreduce.capture.watching import CommandRun, watch
from kreduce.errors import InputError, UserError, writing_to
from kreduce.execution.failures import Kind
from kreduce.inputs.settings import Settings
from kreduce.oracle.timeouts import Timeouts
from kreduce.storage.file_names import LAUNCH

WINDOW = 32
MOST_MEGABYTES = 2000
ALONE = "alone.toml"
_DEFAULT_FOLDER = Path("kreduce-capture")
# This is far below a replay's own limit, as a replay has no driver's cache and joins all sources.
_SLOW_COMPILE_SECONDS = 3
# These are the names that a case, its replay and its reduction may write into their folder.
_CASES_NAME = re.compile(
    r"kernel\.(cl|toml|reduced)|(sequence|alone)\.toml|source-\d+\.cl|data-\w+\.bin"
    r"|include(_\d+)?|outputs",
    re.IGNORECASE,
)

T = TypeVar("T")


@dataclass(frozen=True)
class CapturePlan:
    """The command to run, the launch to save, and the limits of the recording."""

    command: Sequence[str]
    choice: Choice
    window: int  # the number of latest launches that are kept
    most_megabytes: int
    seconds: float | None  # the time after which a launch counts as hung
    build_seconds: float | None  # the time after which a compiling driver counts as hung

    @property
    def timeouts(self) -> CaptureTimeouts:
        limits = Timeouts(self.seconds, 0).long
        build = self.build_seconds or max(BUILD_SECONDS, limits.other)
        return CaptureTimeouts(self.seconds or limits.running, build, idle=limits.other)


@dataclass(frozen=True)
class Captured:
    """The case that a capture has saved, and how the program ended."""

    settings: Settings  # the settings of the saved case
    lines: list[str]  # what happened, for the user
    kind: Kind | None  # the kind of the program's failure
    was_interrupted: bool


def capture(
    plan: CapturePlan, settings: Settings, output: Path | None, tell: Callable[[str], None]
) -> Captured:
    """Runs the command under the capture layer, and saves its failed or chosen call as a case."""
    settings.validate()
    replace(settings, device=None).driver().require_its_file()  # the program runs on this machine
    with system.scratch_folder() as scratch:
        library = layering.built(scratch)
        folder = CaseFolder.new(output, _DEFAULT_FOLDER)
        wanted = plan.choice.number or int(bool(plan.choice.kernel))
        with writing_to(folder.path):
            state = LayerState(plan.window, plan.most_megabytes * 10**6, wanted_number=wanted)
            recording = Recording.begun(folder.path / "recording", state)
        variables = layering.environment(library, recording.path, plan.choice.kernel, settings.icd)
        try:
            run = watch(plan.command, variables, recording, plan.timeouts, tell)
            entry, lines = _chosen(run, recording, plan.choice)
        except InputError:
            if not recording.entries():
                recording.remove()
                folder.undo()
            raise
    try:
        draft = recorded.up_to(entry, recording.entries())
        draft = _with_time_to_compile(draft, run, plan.timeouts)
        settings = importing.write(draft, settings, _beside_the_programs_files(folder))
    except UserError as error:
        raise type(error)(f"{lines[0]} {_write_error(recording)}{error}") from None
    recording.remove()
    kind = run.failed.kind if run.failed and run.failed.entry else None
    return Captured(settings, [*lines, *draft.notes], kind, run.was_interrupted)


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
    return f"The layer could not write to {recording.path} ({os.strerror(code)}). " * bool(code)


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
        line = f"{failed.what} outside the window; to save it, drop --kernel and --launch-number"
        if not picked:
            raise InputError(line)
        return picked, [f"{line}.", f"This is {picked}."]
    how = system.describe_exit(run.status or 0)
    ending = "was interrupted" if run.was_interrupted else f"ended with {how}"
    if not state.loads:
        raise InputError(f"the command {ending}, and {layering.NEVER_LOADED}")
    if not launches and not state.launches:
        raise InputError(f"the command {ending} and launched no kernel; give it work for OpenCL")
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


def replayed(
    settings: Settings,
    attempt: Callable[[bool], T],
    passes: Callable[[T], bool],
    tell: Callable[[str], None],
) -> T:
    """Tries the last launch alone, then with those before it. What fails stays the launch file.

    `attempt` is told whether it is the last attempt, and so worth the many tries that a flaky
    failure needs.
    """
    folder = settings.source.parent
    has_window = (folder / SEQUENCE).exists()
    if not passes(alone := attempt(not has_window)) or not has_window:
        return alone
    tell("the launch passes alone, so the launches before it are replayed too")
    (folder / LAUNCH).rename(folder / ALONE)
    (folder / SEQUENCE).rename(folder / LAUNCH)
    is_needed = False
    try:
        is_needed = not passes(whole := attempt(True))
        return whole
    except InputError as error:
        tell(f"they cannot be replayed: {error}")
        return alone
    except BaseException:
        is_needed = True  # so that the reduction can be resumed
        raise
    finally:
        if not is_needed:
            (folder / LAUNCH).rename(folder / SEQUENCE)
            (folder / ALONE).rename(folder / LAUNCH)


def comparison(settings: Settings, replayed_output: Mapping[str, bytes]) -> list[str]:
    """Returns lines that say whether a replay's buffers equal those of the program's launch."""
    paths = {name: settings.source.parent / OUTPUTS / f"{name}.bin" for name in replayed_output}
    same = {
        k: path.read_bytes() == replayed_output[k] for k, path in paths.items() if path.exists()
    }
    if others := [name for name, is_same in same.items() if not is_same]:
        return [f"The replay's output differs from the program's, in {', '.join(others)}."]
    line = f"The replay's output is the program's, byte for byte ({', '.join(same)})."
    return [line] if same else []


def hints(settings: Settings, was_replayed: bool = False) -> list[str]:
    """Returns the lines that tell the user how to go on with a saved case."""
    lines = [f"To reduce it: {command_for(settings)}"]
    window = settings.source.with_name(SEQUENCE)
    if window.exists() and not was_replayed:
        flag = shlex.join(["--launch", str(window)])
        lines.append(f"If it passes alone, add the launches before it with {flag}")
    return lines


def command_for(settings: Settings) -> str:
    """Returns the command line that reduces the case with these settings."""
    given = {
        "--oracle": settings.oracle,
        "--match": settings.match,
        "--tolerance": settings.tolerance,
        "--reference": settings.reference,
        "--allow": ",".join(settings.allow) or None,
    }
    flags = [str(word) for pair in given.items() if pair[1] is not None for word in pair]
    flags += [
        *settings.also_flags,
        *(f"-I{each}" for each in settings.include_dirs),
        *(f"-D{d}" for d in settings.defines),
    ]
    return shlex.join(["kreduce", str(settings.source), *settings.device_flags, *flags])
