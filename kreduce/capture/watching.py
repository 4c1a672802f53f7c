"""Runs the user's command, and tells which of its builds or launches has failed."""

import os
import shlex
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from kreduce import system
from kreduce.capture.hangs import CaptureTimeouts, FailedCall, HangDetector
from kreduce.capture.recording import Entry, Recording
from kreduce.errors import InputError
from kreduce.execution.failures import Kind

_POLL_SECONDS = 0.1
_KILL_WAIT_SECONDS = 5  # a process that is stuck in a driver may never end


@dataclass(frozen=True)
class CommandRun:
    """How the user's command ended, and in which call it failed, if any."""

    failed: FailedCall | None
    status: int | None  # None if kreduce has ended it
    compile_seconds: float  # the sum over all calls
    was_interrupted: bool = False


class Companion(Protocol):
    """Work that is done while the command runs."""

    def work(self) -> bool:
        """Does some of it. Returns whether the command should be ended."""

    def close(self) -> None:
        """Ends its own processes, before all that are left are killed."""


class _EnoughError(Exception):
    """The companion needs no more of the command."""


def watch(
    command: Sequence[str],
    environment: Mapping[str, str],
    recording: Recording,
    timeouts: CaptureTimeouts,
    tell: Callable[[str], None],
    companion: Companion | None = None,
) -> CommandRun:
    """Runs a command until it ends or a call fails.

    It keeps this process's terminal and streams.
    """
    detector = HangDetector(recording, timeouts, tell)
    with system.orphans_adopted():
        try:
            process = subprocess.Popen(command, env=environment)
        except OSError as error:
            name = shlex.quote(command[0])
            is_here = Path(command[0]).name == command[0] and Path(command[0]).is_file()
            remedy = f"write ./{name}" if is_here else "check the command after --"
            raise InputError(f"{name}: {error.strerror}; {remedy}") from None
        try:
            failed = _first_failure(process, recording, detector, companion)
        except _EnoughError:
            _end(process, companion)
            return CommandRun(None, None, detector.compile_seconds)
        except KeyboardInterrupt:
            running = recording.entries(only_unfinished=True)
            _end(process, companion)
            failed = None
            if running:
                what = "was running at the interrupt"
                failed = FailedCall(running[0], what, is_in_compiler=running[0].is_compiling)
            return CommandRun(failed, None, detector.compile_seconds, was_interrupted=True)
        except BaseException:
            _end(process, companion)
            raise
        status = process.poll()
        if failed:
            _end(process, companion)
    return CommandRun(
        failed or _last_suspect(recording, status or 0), status, detector.compile_seconds
    )


def _end(process: "subprocess.Popen[bytes]", companion: Companion | None) -> None:
    """Kills the command and every process that it has started."""
    with system.uninterrupted():
        if companion:
            companion.close()
        killed = system.kill_descendants(os.getpid())
        with suppress(subprocess.TimeoutExpired):
            process.wait(_KILL_WAIT_SECONDS)
        system.reap(killed, _KILL_WAIT_SECONDS)


def _first_failure(
    process: "subprocess.Popen[bytes]",
    recording: Recording,
    detector: HangDetector,
    companion: Companion | None,
) -> FailedCall | None:
    """Polls the recording until a call fails, hangs or crashes, or the command has ended."""
    while True:
        # A launch that may be hung gets the machine to itself, and all of its time is counted.
        if companion and not detector.has_a_long_launch and companion.work():
            raise _EnoughError
        began = time.monotonic()
        time.sleep(_POLL_SECONDS if process.returncode is not None else 0)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_SECONDS)
        has_ended = process.returncode is not None
        # A sleep of the machine, or a Ctrl-Z, is not time that the launch had.
        passed = min(time.monotonic() - began, 10 * _POLL_SECONDS)
        if (kept := recording.entry(f"launch-{recording.state.kept}")) and kept.error:
            return FailedCall(kept, f"failed ({kept.error})")
        running = recording.entries(only_unfinished=True)
        if hang := detector.advance(passed, running):
            return hang
        dead = [each for each in running if not system.is_running(each.start["process"])]
        for each in reversed(dead):
            if failed := _crash_in(each, process, recording):
                return failed
        # A process that the command has left behind may still be in a launch.
        if has_ended and len(dead) == len(running):
            return None


def _crash_in(
    entry: Entry, process: "subprocess.Popen[bytes]", recording: Recording
) -> FailedCall | None:
    """Returns the failure of an unfinished call whose process has gone, if it was one."""
    if (again := recording.entry(entry.folder.name)) is None or again.end:
        return None  # it ended just before its process did
    if entry.start["process"] != process.pid:
        return FailedCall(entry, "crashed: its process died in it", Kind.CRASH)
    if not (status := process.poll()):  # another thread has ended the program, as planned
        return None
    if status < 0 and -status not in system.CRASH_SIGNALS:
        return FailedCall(entry, f"was running when the program got {system.describe_exit(status)}")
    return FailedCall(entry, f"crashed ({system.describe_exit(status)})", Kind.CRASH)


def _last_suspect(recording: Recording, status: int) -> FailedCall | None:
    """Returns the call to blame for a command that ended badly with no call unfinished.

    Programs try builds and sizes that may fail, so an error counts only in the last call.
    """
    if -status in system.CRASH_SIGNALS and (unrecorded := recording.state.unrecorded):
        return FailedCall(None, f"Launch {unrecorded:,} crashed", Kind.CRASH)
    last = next(reversed(recording.entries()), None)
    if last and status and last.error:
        return FailedCall(last, f"failed ({last.error})", None if last.is_launch else Kind.COMPILE)
    if last and -status in system.CRASH_SIGNALS and not recording.state.kept:
        return FailedCall(last, f"was the last before a crash ({system.describe_exit(status)})")
    return None
