"""Brings a sick device back: by waiting, and by the user's own command."""

import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from kreduce import system
from kreduce.errors import DeviceLostError, DriverError, OutOfTimeError, last_line
from kreduce.execution import sharing

# Some drivers crash at one start in twenty; that is no sickness.
_TRIES_AT_ONCE = 3
_PAUSES = (1, 2, 4, 8, 15)
_PAUSES_BEFORE_THE_COMMAND = (1, 2, 4)
_PAUSES_AFTER_THE_COMMAND = (0, 1, 2, 4, 8, 15, 30)
_PAUSES_FOR_A_REBOOT = (1, 2, 4, 8, *[15] * 60)
_COMMAND_SECONDS = 600


@dataclass(frozen=True)
class HealthProblem:
    text: str  # with the remedy for a device that has never worked
    is_quick: bool = True  # a process ended, and nothing had to be waited out
    is_unreachable: bool = False  # another machine gives no answer


Check = Callable[[], HealthProblem | None]


@dataclass
class Recovery:
    command: str | None = None
    heartbeat: Callable[[], None] = lambda: None
    warn: Callable[[str], None] = lambda text: None
    # Until the device has worked, in this command or the one it resumes, the set-up is to blame.
    has_worked: bool = False
    clock: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep
    sicknesses: int = 0  # so far; a run during which this rises is not to be trusted
    _does_waiting_help: bool = True
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def ensure(self, check: Check) -> None:
        """Returns once the check passes."""
        answers: list[HealthProblem | None] = [None]

        def noted_check() -> HealthProblem | None:
            answers.append(check())
            return answers[-1]

        try:
            left = self._lasting_problem(noted_check)
        except OutOfTimeError:
            # A device that was last seen unwell must not end in a quiet exit 0.
            if not (left := answers[-1]):
                raise
        if left:
            raise (DeviceLostError if self.has_worked else DriverError)(left.text)

    def pause(self, seconds: float) -> None:
        end = self.clock() + seconds
        while (left := end - self.clock()) > 0:
            self.heartbeat()
            self.sleep(min(left, 0.2))

    def _lasting_problem(self, check: Check) -> HealthProblem | None:
        sicknesses = self.sicknesses
        if not (problem := _try_at_once(check)):
            return None
        # A host that has never answered is more likely mistyped than in need of the command.
        if not self.has_worked and (problem.is_unreachable or not self.command):
            return problem
        with self._turn:
            # Another thread may have cured it meanwhile.
            is_news = self.sicknesses == sicknesses
            self.sicknesses = self.sicknesses + 1
            return self._cure(check) if is_news or check() else None

    def _cure(self, check: Check) -> HealthProblem | None:
        if not self.command:
            self.warn("the device is unwell; waiting for it")
            return self._retry(check, _PAUSES, is_last_resort=True)
        if self._does_waiting_help:
            self.warn("the device is unwell; waiting for it, and then running --recover")
            if not self._retry(check, _PAUSES_BEFORE_THE_COMMAND):
                return None
            self._does_waiting_help = False
        with sharing.all_stopped():
            self._run_command(self.command)
        return self._retry(check, _PAUSES_AFTER_THE_COMMAND, is_last_resort=True)

    def _retry(
        self, check: Check, pauses: Iterable[float], is_last_resort: bool = False
    ) -> HealthProblem | None:
        """As the last resort, a host that gives no answer is given the time for a reboot."""
        problem = None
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
            try:  # whatever the budget says: half a reset is worse than none
                status = process.wait(_COMMAND_SECONDS)
            except subprocess.TimeoutExpired:
                self.warn(f"--recover has not ended after {_COMMAND_SECONDS} s; going on beside it")
                return
            if status:
                output.seek(0)
                last_words = last_line(output.read())
                self.warn(f"--recover failed with {system.describe_exit(status)}: {last_words}")


def _try_at_once(check: Check) -> HealthProblem | None:
    problem = None
    for _ in range(_TRIES_AT_ONCE):
        problem = check()
        if not problem or not problem.is_quick or problem.is_unreachable:
            break
    return problem
