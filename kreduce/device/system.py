"""All that depends on the operating system. Only Linux is supported."""

import contextlib
import ctypes
import fcntl
import os
import resource
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import psutil

_SCRATCH_PREFIX = "kreduce-scratch-"
_IN_USE = "in-use"
_PR_SET_CHILD_SUBREAPER = 36


def die_with_controller(lifeline: int) -> None:
    """Has the kernel kill this process group when the pipe's other end closes.

    That holds if the controller gets SIGKILL, and while a driver holds the interpreter's lock.
    """
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        os.read(lifeline, 1)
        sys.exit("the controller is already gone")


def forbid_core_dumps() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def adopt_orphans() -> None:
    """Keeps every process that this one starts among its descendants, daemons too."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


@contextlib.contextmanager
def orphans_adopted() -> Iterator[None]:
    adopt_orphans()
    try:
        yield
    finally:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def is_running(pid: int) -> bool:
    """A process whose first thread has ended counts as a zombie while the others go on."""
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


def kill_descendants(pid: int) -> set[psutil.Process]:
    killed: set[psutil.Process] = set()
    with contextlib.suppress(psutil.NoSuchProcess):
        # Again and again, since one may start another before it is killed.
        while found := set(psutil.Process(pid).children(recursive=True)) - killed:
            killed |= found
            for process in found:
                with contextlib.suppress(psutil.Error):
                    process.kill()
    return killed


def reap(killed: set[psutil.Process], seconds: float) -> None:
    """Waits for them to be gone, and collects every other child that has ended."""
    psutil.wait_procs(killed, seconds)
    reap_children()


def reap_children() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def resident_bytes(pid: int) -> int:
    """The memory of a process and of all that it started."""
    try:
        process = psutil.Process(pid)
        return sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))
    except psutil.Error:  # one of them ended meanwhile
        return 0


def describe_exit(status: int) -> str:
    """`status` as subprocess gives it."""
    with contextlib.suppress(ValueError):
        return signal.Signals(-status).name
    return f"exit status {status}"


def lock_folder(folder: Path) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if another process has it."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder. Those that a killed kreduce left behind are removed on the way."""
    for marker in Path(tempfile.gettempdir()).glob(f"{_SCRATCH_PREFIX}*/{_IN_USE}"):
        with contextlib.suppress(OSError):
            if marker.stat().st_uid == os.getuid() and (stale := lock_folder(marker.parent)):
                shutil.rmtree(marker.parent, ignore_errors=True)
                os.close(stale)
    with contextlib.ExitStack() as stack:
        name = stack.enter_context(
            tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, ignore_cleanup_errors=True)
        )
        if lock := lock_folder(Path(name)):
            stack.callback(os.close, lock)
            (Path(name) / _IN_USE).touch()
        yield Path(name)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Puts Ctrl-C and its like off until the block is done."""
    received: list[int] = []
    # Only the main thread gets them; a handler that is not Python's could not be put back.
    wanted = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [each for each in wanted if is_main and signal.getsignal(each) is not None]
    before = {each: signal.signal(each, lambda got, _: received.append(got)) for each in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])


def boot_id() -> str:
    """Differs after each start of the machine."""
    return Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()


def sync_folder(folder: Path) -> None:
    """Makes new names in it outlast a loss of power."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
