"""Tells a call that hangs from one that is only slow to compile."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from kreduce.capture.recording import Entry, Recording
from kreduce.execution.failures import Kind

# Nothing tells a long compilation from an endless one but time, and healthy ones take minutes.
BUILD_SECONDS = 600.0
_LONG_SECONDS = 0.3
_SAMPLE_SECONDS = 1  # between two looks at the program's processor time
_LEAST_BUSY_SHARE = 0.02  # the share of one processor; timers and progress bars take less


@dataclass(frozen=True)
class CaptureTimeouts:
    """The seconds after which a call of the captured program counts as hung."""

    launch: float  # from when it starts to run
    build: float  # for compiling, in a build, in the query for a binary, or before a launch
    idle: float  # for compiling during which the program uses no processor time


@dataclass
class Stopwatch:
    """The time that one unfinished call has taken."""

    compiling: float = 0
    idle: float = 0  # the last part of `compiling`
    running: float = 0

    def add(self, seconds: float, is_compiling: bool, is_busy: bool) -> None:
        if is_compiling:
            self.compiling += seconds
            self.idle = 0 if is_busy else self.idle + seconds
        else:
            self.running += seconds

    def hang(self, timeouts: CaptureTimeouts) -> str | None:
        """Returns how the call has hung, with the flag that would give it longer, or else None."""
        if self.running > timeouts.launch:
            return _advised(f"no end after {timeouts.launch:g} s", "--timeout")
        if self.compiling > timeouts.build:
            return _advised(f"still compiling after {timeouts.build:g} s", "--build-timeout")
        if self.idle > timeouts.idle:
            return _advised(f"no end and no work for {timeouts.idle:g} s", "--timeout")
        return None


def _advised(text: str, flag: str) -> str:
    return f"{text}. If it is only slow, raise {flag}"


@dataclass(frozen=True)
class FailedCall:
    """The build, launch or query in which the program failed."""

    entry: Entry | None  # None for a launch outside the window
    what: str  # what happened; it follows the entry's name in a sentence
    kind: Kind | None = None  # None where it cannot be told
    is_in_compiler: bool = False  # kreduce has ended the program while it was compiling


@dataclass
class _CpuLoad:
    """Tells whether the command's processes are working. A driver may compile in a child one."""

    _since: float = 0
    _used: float = 0
    _is_busy: bool = True

    def is_busy(self, seconds: float) -> bool:
        """Returns the latest sample's verdict. `seconds` is the time since the last call."""
        self._since += seconds
        if self._since >= _SAMPLE_SECONDS:
            used = _processor_seconds()
            # The sum falls when a process ends whose parent is not among them.
            self._is_busy = abs(used - self._used) > _LEAST_BUSY_SHARE * self._since
            self._used = used
            self._since = 0
        return self._is_busy


@dataclass
class HangDetector:
    """Keeps a stopwatch for each unfinished call of a recording."""

    _recording: Recording
    _timeouts: CaptureTimeouts
    _tell: Callable[[str], None]
    _watches: dict[tuple[str, int], Stopwatch] = field(default_factory=dict)
    _has_told: bool = False
    _load: _CpuLoad = field(default_factory=_CpuLoad)
    compile_seconds: float = 0.0  # the sum over all calls

    @property
    def has_a_long_launch(self) -> bool:
        return any(each.running > _LONG_SECONDS for each in self._watches.values())

    def advance(self, seconds: float, unfinished: list[Entry]) -> FailedCall | None:
        """Adds `seconds` to each unfinished call, and returns the first that has hung, if any."""
        state = self._recording.state
        calls: dict[tuple[str, int], Entry | None] = {(e.kind, e.number): e for e in unfinished}
        if state.unrecorded:
            calls["launch", state.unrecorded] = None
        is_busy = self._load.is_busy(seconds)
        before = self._watches
        self._watches = {key: before.get(key, Stopwatch()) for key in calls}
        for key, entry in calls.items():
            watch = self._watches[key]
            is_compiling = entry.is_compiling if entry else bool(state.unrecorded_preparing)
            if key in before:
                watch.add(seconds, is_compiling, is_busy)
                self.compile_seconds += seconds * is_compiling
            if text := watch.hang(self._timeouts):
                if entry:
                    return FailedCall(entry, f"hung: {text}", Kind.HANG, is_compiling)
                return FailedCall(None, f"Launch {state.unrecorded:,} hung or failed", Kind.HANG)
            if watch.compiling > self._timeouts.idle and not watch.idle and not self._has_told:
                self._has_told = True
                call = entry or f"launch {state.unrecorded:,}"
                self._tell(
                    f"The driver is still compiling for {call}. That may take "
                    f"{self._timeouts.build:g} s (--build-timeout); Ctrl-C saves it now."
                )
        return None


def _processor_seconds() -> float:
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total
