"""Starts a worker process, watches it against its limits, and kills it."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kreduce import system
from kreduce.execution.clocks import Clock, LaunchClock, WorkClock
from kreduce.execution.driver_messages import LAUNCH_MARK
from kreduce.execution.icd import load_only
from kreduce.execution.protocol import Ending, Message, Observation, Phase, Start
from kreduce.execution.simulator import CAPACITY_VARIABLES
from kreduce.syntax.grammar import DRIVER_CACHES
from kreduce.system.load import ProcessTree

COMPILING = Phase.BUILD, Phase.QUEUED  # the phases in which a driver may compile
BLOCKED = "blocked"  # the code if time ran out in such a phase with no compiler seen to work

_POLL_SECONDS = 0.05
_EXIT_POLL_SECONDS = 0.003
# After this many times its limit a launch stops giving way, or a busy machine would hold it up.
_LIMITS_AT_A_LOW_PRIORITY = 2
_KEPT_OUTPUT_BYTES = 32_768  # at each end of each stream
_WHOLE_OUTPUT_BYTES = 4 << 20  # room for a kernel's text, with Oclgrind's counts of instructions
_KILL_WAIT_SECONDS = 5  # A process that is stuck in a driver may never end.
_WORKER_VARIABLES = {
    "OPENBLAS_NUM_THREADS": "1",
    "PYOPENCL_NO_CACHE": "1",
    # This unbuffers C's streams too. Otherwise an abort would lose what the driver printed.
    "PYTHONUNBUFFERED": "1",
}


@dataclass(frozen=True)
class Limits:
    """The time and the memory that a worker may use for one job."""

    running: float  # seconds for each launch, once it has started
    other: float  # seconds for each other phase
    memory: int  # bytes
    # Seconds in the place of `other`, for a worker that is busy compiling in one of these phases.
    compiling: Mapping[Phase, float] = field(default_factory=dict, hash=False)
    is_on_a_cpu: bool = False  # so the time in which a launch waits for a core does not count
    gives_way: bool = False  # The launch runs at a lower priority, beside other work.

    def are_exceeded(self, phase: Phase, seconds: float, idle_seconds: float) -> bool:
        usual = self.running if phase == Phase.RUNNING else self.other
        return seconds > self.compiling.get(phase, usual) or idle_seconds > usual


def without_caches(folder: Path) -> dict[str, str]:
    """Returns variables that make a driver compile each time, and keep its files in `folder`."""
    switches: dict[str, str] = DRIVER_CACHES["switches"]
    return dict.fromkeys(DRIVER_CACHES["folders"]["names"], str(folder)) | switches


class _Capture:
    """Keeps the start and the end of a stream, however much is written to it."""

    def __init__(self) -> None:
        self._kept = bytearray()

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        del self._kept[_WHOLE_OUTPUT_BYTES:-_KEPT_OUTPUT_BYTES]

    def since_the_launch(self) -> bytes | None:
        """Returns None if there was no launch, or if a part has not been kept."""
        _, mark, text = self._kept.partition(LAUNCH_MARK)
        return bytes(text) if mark and len(self._kept) <= _WHOLE_OUTPUT_BYTES else None

    def take(self) -> str:
        self._kept = self._kept.replace(LAUNCH_MARK, b"", 1)
        del self._kept[_KEPT_OUTPUT_BYTES:-_KEPT_OUTPUT_BYTES]
        text = self._kept.decode(errors="replace")
        self._kept.clear()
        return text


class WorkerProcess:
    """The controller's handle on one worker process, which has a temporary folder of its own."""

    @classmethod
    def for_driver(cls, scratch: Path, start: Start) -> "WorkerProcess":
        folder = Path(tempfile.mkdtemp(dir=scratch))
        own = start["environment"]
        inherited = {name: value for name, value in os.environ.items() if name not in own}
        environment = CAPACITY_VARIABLES | inherited | without_caches(folder) | _WORKER_VARIABLES
        environment |= {name: value for name, value in own.items() if value is not None}
        if icd := start["icd"]:
            load_only(Path(icd), environment, folder)
        return cls(folder, environment, "kreduce.execution.opencl.worker", *start["arguments"])

    @classmethod
    def for_script(
        cls, scratch: Path, command: str, variables: Mapping[str, str]
    ) -> "WorkerProcess":
        folder = Path(tempfile.mkdtemp(dir=scratch))
        environment = {**variables, "TMPDIR": str(folder)}
        return cls(folder, environment, "kreduce.execution.script_worker", command)

    def __init__(
        self, folder: Path, environment: dict[str, str], main: str, *arguments: str
    ) -> None:
        self.folder = folder
        self.environment = environment
        self.is_alive = True
        self.printed: bytes | None = None  # the standard output of the last job's launches
        self._is_closed = False
        self._gives_way = False
        lifeline, self._lifeline = os.pipe()
        self._messages, messages = os.pipe()
        module = ["-m", main, *(str(system.shared_number(each)) for each in (lifeline, messages))]
        self._process = system.start_process(
            [sys.executable, *module, *arguments],
            (lifeline, messages),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            cwd=self.folder,
            env=environment,
        )
        os.close(lifeline)
        os.close(messages)
        self._tree = ProcessTree(self._process.pid)
        self._stdout = _Capture()
        self._stderr = _Capture()
        self._unread = bytearray()
        assert self._process.stdout and self._process.stderr
        self._sinks: dict[int, Callable[[bytes], None]] = {
            self._process.stdout.fileno(): self._stdout.add,
            self._process.stderr.fileno(): self._stderr.add,
            self._messages: self._unread.extend,
        }

    def start_job(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError):  # If the worker has died, `watch` reports that.
            self._process.stdin.write(b"\n")

    def watch(self, limits: Limits, heartbeat: Callable[[], None]) -> Observation:
        """Waits for the job's end. The worker is dead afterwards if it broke a limit."""
        phase = Phase.INIT
        clock = Clock()
        seconds: dict[Phase, float] = {}
        began = time.monotonic()
        next_check = began + _POLL_SECONDS
        last_launch = 0.0
        may_be_running = False
        while True:
            message = self._next_message()
            now = time.monotonic()
            spent = clock.seconds
            seconds[phase] = max(seconds.get(phase, 0), spent)
            last_launch = spent if phase == Phase.RUNNING else last_launch
            if "phase" in message:
                phase = Phase(message["phase"])
                clock = self._clock_for(message, limits)
                may_be_running = message.get("may_be_running", False)
            elif not message and now >= next_check:
                heartbeat()
                clock.update()
                if limits.gives_way and phase == Phase.RUNNING:
                    self._give_way(now - began < _LIMITS_AT_A_LOW_PRIORITY * limits.running)
                spent = clock.seconds
                idle = min(clock.idle_seconds, spent)
                is_late = limits.are_exceeded(phase, spent, idle)
                # On a busy machine, the phase may have ended since the pipes were read.
                if is_late and self._read(0) and self._unread:
                    continue
                message = self._broken_limit(limits, is_late, phase in COMPILING and idle > 0)
                seconds[phase] = max(seconds[phase], spent)
                last_launch = spent if phase == Phase.RUNNING else last_launch
                next_check = now + _POLL_SECONDS
            if "ending" in message:
                self._drain()
                if may_be_running and self._has_crashed(message):  # launch_phases.py says why.
                    phase = Phase.RUNNING
                    seconds.setdefault(phase, 0)
                    last_launch = 0
                self.printed = self._stdout.since_the_launch()
                return Observation(
                    Ending(message["ending"]),
                    phase,
                    message.get("code", ""),
                    stdout=self._stdout.take(),
                    stderr=self._stderr.take(),
                    seconds=seconds,
                    last_launch_seconds=last_launch,
                    status=message.get("status"),
                )

    def _give_way(self, gives_way: bool) -> None:
        if gives_way != self._gives_way:
            self._gives_way = gives_way
            system.set_priority(self._process.pid, is_low=gives_way)

    def _clock_for(self, message: Message, limits: Limits) -> Clock:
        """Returns a clock for the phase that has just begun."""
        tree = self._tree
        if message["phase"] == Phase.RUNNING and limits.is_on_a_cpu:
            return LaunchClock(tree.cpu_seconds, tree.busy_threads, system.usable_cores())
        is_compiling = message["phase"] in COMPILING and not message.get("code")
        return WorkClock(tree.cpu_seconds) if is_compiling else Clock()

    def _has_crashed(self, ending: Message) -> bool:
        """Returns whether a signal ended the worker. A kernel can cause that, but not an exit()."""
        return ending["ending"] == Ending.DIED and self._process.poll() not in range(256)

    def _next_message(self) -> Message:
        """Returns the next message, or an empty one after a short wait."""
        if b"\n" not in self._unread:
            has_ended = self._process.poll() is not None
            # A worker's pipes close a moment before its exit status is there.
            wait = _POLL_SECONDS if self._messages in self._sinks else _EXIT_POLL_SECONDS
            if not self._read(0 if has_ended else wait) and has_ended:
                self._kill()
                return {"ending": Ending.DIED, "code": system.describe_exit(self._process.wait())}
        line, newline, _ = self._unread.partition(b"\n")
        if not newline:
            return {}
        del self._unread[: len(line) + 1]
        message: Message = json.loads(line)
        return message

    def _broken_limit(self, limits: Limits, is_late: bool, is_idle: bool) -> Message:
        """Kills a worker that has broken a limit and returns its ending, or else an empty one."""
        if not is_late and self._tree.resident_bytes() <= limits.memory:
            return {}
        self._kill()
        if not is_late:
            return {"ending": Ending.MEMORY}
        return {"ending": Ending.TIMEOUT, "code": BLOCKED if is_idle else ""}

    def _read(self, timeout: float) -> bool:
        """Reads once from each pipe that is ready, and returns whether any was."""
        ready = system.readable(self._sinks, timeout)
        for pipe in ready:
            if chunk := os.read(pipe, 1 << 16):
                self._sinks[pipe](chunk)
            else:
                del self._sinks[pipe]
        return bool(ready)

    def _drain(self) -> None:
        # A few reads empty the pipes. They are limited, since a stray thread could write for ever.
        for _ in range(16):
            if not self._read(0):
                break

    def _kill(self) -> None:
        if self.is_alive:
            self.is_alive = False
            if self._process.poll() is None:
                system.kill_descendants(self._process.pid)
            system.kill_group(self._process.pid)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_KILL_WAIT_SECONDS)

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        self._kill()
        for stream in (self._process.stdin, self._process.stdout, self._process.stderr):
            if stream:
                stream.close()
        os.close(self._messages)
        os.close(self._lifeline)
        shutil.rmtree(self.folder, ignore_errors=True)
