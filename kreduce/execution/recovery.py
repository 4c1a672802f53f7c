"""Brings a failing device back, by waiting and by running the user's --recover command."""

import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from kreduce import system
from kreduce.errors import DeviceLostError, DriverError, OutOfTimeError, last_line
from kreduce.execution import sharing

# Some drivers crash at one start in twenty, which does not count as an outage.
_TRIES_AT_ONCE = 3
_PAUSES = (1, 2, 4, 8, 15)
_PAUSES_BEFORE_THE_COMMAND = (1, 2, 4)
_PAUSES_AFTER_THE_COMMAND = (0, 1, 2, 4, 8, 15, 30)
_PAUSES_FOR_A_REBOOT = (1, 2, 4, 8, *[15] * 60)
_COMMAND_SECONDS = 600


@dataclass(frozen=True)
class HealthProblem:
    """Says why a device cannot be used now."""

    cause: str
    remedy: str  # what the user can do if the device has never worked
    is_quick: bool = True  # A process ended, and no time limit had to be waited out.
    is_unreachable: bool = False  # Another machine gives no answer.

    @property
    def text(self) -> str:
        return f"{self.cause}; {self.remedy}"


Check = Callable[[], HealthProblem | None]
# Shows a reason during a block, and counts down from so many seconds.
Countdown = Callable[[str, float], AbstractContextManager[None]]


@dataclass
class Recovery:
    """Checks a device's health for all its workers, and restores the device after an outage."""

    command: str | None = None
    heartbeat: Callable[[], None] = lambda: None
    warn: Callable[[str], None] = lambda text: None
    # Until the device has worked, in this command or the one it resumes, the set-up is to blame.
    has_worked: bool = False
    waiting: Countdown = lambda reason, seconds: nullcontext()
    clock: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep
    outages: int = 0  # A run during which this count rises is not to be trusted.
    _does_waiting_help: bool = True
    _recovering: threading.Lock = field(default_factory=threading.Lock)

    def ensure(self, check: Check) -> None:
        """Returns once the check passes.

        If recovery fails, it raises DeviceLostError, or DriverError for a device that never worked.
        """
        problem: HealthProblem | None = None

        def recorded_check() -> HealthProblem | None:
            nonlocal problem
            problem = check()
            return problem

        try:
            self._check_and_recover(recorded_check)
        except OutOfTimeError:
            # A device that failed its last check must not end in a quiet exit 0.
            if not problem:
                raise
        if problem:
            raise (DeviceLostError if self.has_worked else DriverError)(problem.text)

    def pause(self, seconds: float) -> None:
        """Waits, and keeps calling the heartbeat meanwhile."""
        end = self.clock() + seconds
        while (left := end - self.clock()) > 0:
            self.heartbeat()
            self.sleep(min(left, 0.2))

    def _check_and_recover(self, check: Check) -> None:
        """Repeats the check until it passes, or until no means of recovery is left."""
        outages = self.outages
        if not (problem := _try_at_once(check)):
            return
        # A host that has never answered is more likely mistyped than in need of the command.
        if not self.has_worked and (problem.is_unreachable or not self.command):
            return
        with self._recovering:
            # Another thread may have recovered the device meanwhile.
            is_first = self.outages == outages
            self.outages += 1
            if is_first or check():
                self._recover(check)

    def _recover(self, check: Check) -> None:
        if not self.command:
            self.warn("the device fails a known-good kernel; waiting for it")
            self._retry(check, _PAUSES, is_last_resort=True)
            return
        if self._does_waiting_help:
            self.warn(
                "the device fails a known-good kernel; waiting for it, and then running --recover"
            )
            if not self._retry(check, _PAUSES_BEFORE_THE_COMMAND):
                return
            self._does_waiting_help = False
        with sharing.all_stopped(), self.waiting("--recover's time limit", _COMMAND_SECONDS):
            self._run_command(self.command)
        self._retry(check, _PAUSES_AFTER_THE_COMMAND, is_last_resort=True)

    def _retry(
        self, check: Check, pauses: Sequence[float], is_last_resort: bool = False
    ) -> HealthProblem | None:
        """Checks after each pause, and returns the problem that remains.

        As the last resort, a host that gives no answer is also given the time for a reboot.
        """
        problem = None
        with self.waiting("waiting for the device to come back", sum(pauses)):
            for seconds in pauses:
                self.pause(seconds)
                if not (problem := check()):
                    return None
        if is_last_resort and problem and problem.is_unreachable:
            return self._retry(check, _PAUSES_FOR_A_REBOOT)
        return problem

    def _run_command(self, command: str) -> None:
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            process = subprocess.Popen(
                command, shell=True, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
            try:  # The budget is ignored here, since half a reset is worse than none.
                status = process.wait(_COMMAND_SECONDS)
            except subprocess.TimeoutExpired:
                self.warn(f"--recover has not ended after {_COMMAND_SECONDS} s; going on beside it")
                return
            if status:
                output.seek(0)
                last_words = last_line(output.read())
                self.warn(f"--recover failed with {system.describe_exit(status)}: {last_words}")


def _try_at_once(check: Check) -> HealthProblem | None:
    """Runs the check, and repeats it without a pause while it fails quickly."""
    problem = None
    for _ in range(_TRIES_AT_ONCE):
        problem = check()
        if not problem or not problem.is_quick or problem.is_unreachable:
            break
    return problem
