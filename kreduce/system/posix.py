"""This module implements `kreduce.system` for Linux and macOS."""

import contextlib
import ctypes
import fcntl
import os
import resource
import selectors
import shlex
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

assert sys.platform != "win32"

_WATCH_SECONDS = 0.05
_NICENESS = 4  # A thread then gets 30% of a core that it shares with an ordinary one.
_IS_MACOS = sys.platform == "darwin"
_PR_SET_CHILD_SUBREAPER = 36
# SIGFPE is left alone, since CPU drivers handle it to survive a division by zero.
_HELD_SIGNALS = signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL
_ULIMITS = {
    "-v": (resource.RLIMIT_AS, 1024),
    "-d": (resource.RLIMIT_DATA, 1024),
    "-f": (resource.RLIMIT_FSIZE, 1024),
    "-n": (resource.RLIMIT_NOFILE, 1),
    "-t": (resource.RLIMIT_CPU, 1),
}

CAN_CAPTURE = not _IS_MACOS  # Apple's OpenCL has no loader, and so no layers
HAS_SYMLINKS = True
STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
CRASH_SIGNALS = *_HELD_SIGNALS, signal.SIGFPE
LIBRARY_PATH_VARIABLE = "DYLD_LIBRARY_PATH" if _IS_MACOS else "LD_LIBRARY_PATH"
OCLGRIND_LIBRARY = f"liboclgrind-rt-icd*.{'dylib' if _IS_MACOS else 'so'}"
C_COMPILER = "cc"
OPENCL_FLAGS = ("-framework", "OpenCL") if _IS_MACOS else ("-lOpenCL",)

split_command = shlex.split
join_command = shlex.join


def start_process(
    command: Sequence[str], shared: Sequence[int], **terms: Any
) -> "subprocess.Popen[bytes]":
    """Starts a process in a group of its own, for `kill_group`, with `shared` descriptors."""
    return subprocess.Popen(command, pass_fds=shared, start_new_session=True, **terms)


def shared_number(descriptor: int) -> int:
    """Returns the number from which a new process gets a shared descriptor by `inherited`."""
    return descriptor


def inherited(number: int) -> int:
    return number


def readable(descriptors: Collection[int], seconds: float) -> list[int]:
    """Waits up to `seconds` for pipes that hold data or are closed, and returns them."""
    with selectors.PollSelector() as selector:
        for descriptor in descriptors:
            selector.register(descriptor, selectors.EVENT_READ)
        return [key.fd for key, _ in selector.select(seconds)]


def run_forked(
    work: Callable[[], None], environment: Mapping[str, str], is_enough: Callable[[], bool]
) -> int | None:
    """Runs `work` in a forked process and returns its exit status. `is_enough` can end it early.

    The result is None on systems where a process that has loaded a driver cannot be forked.
    """
    if _IS_MACOS:
        return None
    if (child := os.fork()) == 0:
        try:
            os.environ.update(environment)
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    has_ended = threading.Event()

    def watch() -> None:
        while not has_ended.wait(_WATCH_SECONDS):
            if is_enough():
                os.kill(child, signal.SIGKILL)

    watcher = threading.Thread(target=watch)
    watcher.start()
    if sys.platform != "darwin":  # this keeps the child's id its own until it is reaped
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    has_ended.set()
    watcher.join()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def die_with_controller(lifeline: int) -> None:
    """Has this process group killed when the pipe's other end closes.

    That holds if the controller gets SIGKILL, and while a driver holds the interpreter's lock.
    """
    if sys.platform != "linux":
        exit_with_controller(lifeline)
    else:
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
        with contextlib.suppress(BlockingIOError):
            os.read(lifeline, 1)
            sys.exit("the controller is already gone")


def exit_with_controller(lifeline: int) -> None:
    """Forks a process that kills the group when the pipe closes.

    This is for systems on which a pipe cannot send SIGKILL.
    """
    if os.fork() == 0:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)


def forbid_core_dumps() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def ulimit(flag: str) -> int | None:
    """Returns the limit that bash's ulimit shows with this flag, or None if there is none."""
    kind, unit = _ULIMITS[flag]
    limit, _ = resource.getrlimit(kind)
    return None if limit == resource.RLIM_INFINITY else limit // unit


def adopt_orphans(adopts: bool) -> None:
    """On Linux, keeps every process that this one starts among its descendants, daemons too."""
    if not _IS_MACOS:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, int(adopts), 0, 0, 0)


def reap_children() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS, if all are zombies
        os.killpg(leader, signal.SIGKILL)


def set_priority(leader: int, is_low: bool) -> None:
    """Lowers the priority of a process group's threads, or raises it again if that is allowed."""
    niceness = _NICENESS * is_low
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PGRP, leader, os.getpriority(os.PRIO_PROCESS, 0) + niceness)
    # Linux may share the cores among sessions first, and each has a priority of its own.
    with contextlib.suppress(OSError):
        Path(f"/proc/{leader}/autogroup").write_text(str(niceness), encoding="ascii")


def describe_exit(status: int) -> str:
    """Puts an exit status, as subprocess gives it, into words."""
    with contextlib.suppress(ValueError):
        return signal.Signals(-status).name
    return f"exit status {status}"


def lock_folder(folder: Path) -> int | None:
    """Returns a descriptor that locks a folder until closed, or None if another holds it."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def is_mine(path: Path) -> bool:
    return path.stat().st_uid == os.getuid()


def link_folder(link: Path, target: Path) -> None:
    link.symlink_to(target)


def boot_id() -> str:
    """Returns a text that differs after each start of the machine."""
    if _IS_MACOS:
        command = ["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"]
        return subprocess.check_output(command, text=True).strip()
    return Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()


def sync_file(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # whose fsync leaves the data in the drive's cache
        with contextlib.suppress(OSError):  # not every file system can
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def sync_folder(folder: Path) -> None:
    """Makes new names in a folder outlast a loss of power."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        sync_file(descriptor)
    finally:
        os.close(descriptor)


def opencl_library(client: str) -> ctypes.CDLL:
    """Opens the OpenCL loader that the extension module `client` is linked with."""
    return ctypes.CDLL(client)


def flush_c_streams() -> None:
    ctypes.CDLL(None).fflush(None)


@contextlib.contextmanager
def crashes_held() -> Iterator[Callable[[], int | None]]:
    """Makes the first thread to crash in the block sleep some seconds before it ends the process.

    Yields a function that gives the signal of such a crash, or None.

    The handler is the C library's own `sleep`, since no Python code can safely run there. It
    serves once, so a handler that is gone is the sign of a crash. This needs the GNU C library.
    """
    libc = ctypes.CDLL(None)
    numbers = _HELD_SIGNALS if hasattr(libc, "sysv_signal") else ()

    def action_for(number: int) -> "ctypes.Array[ctypes.c_void_p]":
        action = (ctypes.c_void_p * 32)()  # room for a struct sigaction, whose handler comes first
        libc.sigaction(number, None, action)
        return action

    before = {number: action_for(number) for number in numbers}
    for number in numbers:
        libc.sysv_signal(number, libc.sleep)
    try:
        yield lambda: next((number for number in numbers if not action_for(number)[0]), None)
    finally:
        for number, action in before.items():
            libc.sigaction(number, action, None)
