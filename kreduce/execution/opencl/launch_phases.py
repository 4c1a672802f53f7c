"""Says when a launch goes from `queued` to `running`. It runs only inside a worker.

A CPU driver may compile the kernel for its work size after the launch is enqueued. That time must
not count toward a hang, and a crash of the compiler is another bug than a crash of the kernel.
The driver's callback for the event tells the two apart, but OpenCL lets it come late: after the
kernel has ended, or never, if the kernel crashes first. Three rules make the phases exact anyway:

- A callback that comes after its launch has ended is ignored.
- A thread that crashes during the launch is held while another thread reads the event's status.
- If the process dies with no such reading, the controller takes the kernel to have been running.
  That happens when a stack overflows, or when several threads crash at once.
"""

import ctypes
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kreduce import system
from kreduce.execution.protocol import Message, Phase

_RUNNING = 1  # This is CL_RUNNING. A lower status comes later in an event's life.
_STATUS = 0x11D3  # CL_EVENT_COMMAND_EXECUTION_STATUS
_POLL_SECONDS = 0.005
_LONGEST_POLL_SECONDS = 0.25
# Some drivers never show a running event's status, so their callback gets this long to come.
_CALLBACK_SECONDS = 0.05
_READING_SECONDS = 1
_EventCallback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)


class LaunchPhases:
    """Follows one launch at a time on a CPU driver, and tells the controller its phase."""

    def __init__(self, opencl: ctypes.CDLL, say: Callable[[Message], None]) -> None:
        self._opencl = opencl
        self._say = say
        self._lock = threading.Lock()
        self._number = 0  # the current launch's number, which its callback carries
        self._event = ctypes.c_void_p()
        self._is_enqueued = threading.Event()
        self._has_started = threading.Event()
        self._callback = _EventCallback(lambda _event, _status, number: self._start(number))

    @contextmanager
    def following(self, runs_when_enqueued: bool = False) -> Iterator[None]:
        """Follows one launch. The block enqueues it, gives it to `enqueued`, and waits for it.

        If the driver runs a kernel as it is enqueued, the phase gets a code. That says that its
        time need not be the compiler's.
        """
        with self._lock:
            self._number += 1
            self._is_enqueued.clear()
            self._has_started.clear()
        code = "runs when enqueued" * runs_when_enqueued
        self._say({"phase": Phase.QUEUED, "may_be_running": True, "code": code})
        has_ended = threading.Event()
        with system.crashes_held() as held_signal:
            watcher = threading.Thread(target=self._watch, args=(held_signal, has_ended))
            watcher.start()
            try:
                yield
            finally:
                has_ended.set()
                watcher.join()
                if self._is_enqueued.is_set():
                    self._start(self._number)

    def enqueued(self, event: int) -> None:
        self._event = ctypes.c_void_p(event)
        self._is_enqueued.set()
        number = ctypes.c_void_p(self._number)
        if self._opencl.clSetEventCallback(self._event, _RUNNING, self._callback, number) != 0:
            self._start(self._number)

    def _start(self, number: int) -> None:
        with self._lock:
            if number == self._number and not self._has_started.is_set():
                self._has_started.set()
                self._say({"phase": Phase.RUNNING})

    def _watch(self, held_signal: Callable[[], int | None], has_ended: threading.Event) -> None:
        """Waits for a crash, reports a launch that is still queued, and lets the crash go on."""
        is_last_look = False
        pause = _POLL_SECONDS
        while not is_last_look:
            is_last_look = has_ended.wait(pause)
            if self._has_started.is_set():  # A thread that wakes often would pass for a busy one.
                pause = min(2 * pause, _LONGEST_POLL_SECONDS)
            if number := held_signal():
                # The crashed thread may hold the event's lock, so the reading gets a time limit.
                threading.Timer(_READING_SECONDS, signal.raise_signal, [number]).start()
                if not self._has_started.is_set() and self._is_still_queued():
                    self._say({"phase": Phase.QUEUED})
                signal.raise_signal(number)

    def _is_still_queued(self) -> bool:
        if not self._is_enqueued.wait(_READING_SECONDS / 2):
            return True  # The call that enqueues the launch has crashed.
        status = ctypes.c_int(_RUNNING)
        size = ctypes.c_size_t(ctypes.sizeof(status))
        self._opencl.clGetEventInfo(self._event, _STATUS, size, ctypes.byref(status), None)
        return status.value > _RUNNING and not self._has_started.wait(_CALLBACK_SECONDS)
