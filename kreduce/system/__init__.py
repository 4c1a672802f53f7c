"""This package hides the operating system. posix.py and windows.py offer the same names."""

import contextlib
import functools
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import psutil

if sys.platform == "win32":
    from kreduce.system import windows as _this
else:
    from kreduce.system import posix as _this

CAN_CAPTURE = _this.CAN_CAPTURE
C_COMPILER = _this.C_COMPILER
CRASH_SIGNALS = _this.CRASH_SIGNALS
HAS_SYMLINKS = _this.HAS_SYMLINKS
LIBRARY_PATH_VARIABLE = _this.LIBRARY_PATH_VARIABLE
OCLGRIND_LIBRARY = _this.OCLGRIND_LIBRARY
OPENCL_FLAGS = _this.OPENCL_FLAGS
STOP_SIGNALS = _this.STOP_SIGNALS
adopt_orphans = _this.adopt_orphans
boot_id = _this.boot_id
crashes_held = _this.crashes_held
describe_exit = _this.describe_exit
die_with_controller = _this.die_with_controller
flush_c_streams = _this.flush_c_streams
forbid_core_dumps = _this.forbid_core_dumps
inherited = _this.inherited
is_mine = _this.is_mine
join_command = _this.join_command
kill_group = _this.kill_group
link_folder = _this.link_folder
lock_folder = _this.lock_folder
opencl_library = _this.opencl_library
readable = _this.readable
reap_children = _this.reap_children
run_forked = _this.run_forked
set_priority = _this.set_priority
shared_number = _this.shared_number
split_command = _this.split_command
start_process = _this.start_process
sync_file = _this.sync_file
sync_folder = _this.sync_folder
ulimit = _this.ulimit

_MOST_JOBS = 64
_BYTES_PER_JOB = 1 << 30  # for a driver's worker, a reference's, and a process that parses
_SCRATCH_PREFIX = "kreduce-scratch-"
_IN_USE = "in-use"


@functools.cache
def usable_cores() -> int:
    """Returns the number of cores that this process may use, within a container's quota."""
    from loky import cpu_count  # workers, which import this module too, do not need it

    return int(cpu_count())


@functools.cache
def jobs_that_fit() -> int:
    """Returns the number of cores that this process may use, or fewer if memory is short."""
    by_memory = psutil.virtual_memory().available // _BYTES_PER_JOB
    return max(min(usable_cores(), by_memory, _MOST_JOBS), 1)


@contextlib.contextmanager
def orphans_adopted() -> Iterator[None]:
    adopt_orphans(True)
    try:
        yield
    finally:
        adopt_orphans(False)


def is_running(pid: int) -> bool:
    """Tells whether a process is alive.

    A process whose first thread has ended counts as a zombie while the others go on.
    """
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


def kill_descendants(pid: int) -> set[psutil.Process]:
    killed: set[psutil.Process] = set()
    with contextlib.suppress(psutil.NoSuchProcess):
        # The search is repeated, since a process may start another before it is killed.
        while found := set(psutil.Process(pid).children(recursive=True)) - killed:
            killed |= found
            for process in found:
                with contextlib.suppress(psutil.Error):
                    process.kill()
    return killed


def reap(killed: set[psutil.Process], seconds: float) -> None:
    """Waits for killed processes to be gone, and collects every other child that has ended."""
    psutil.wait_procs(killed, seconds)
    reap_children()


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yields a temporary folder, after removing those that a killed kreduce left behind."""
    for marker in Path(tempfile.gettempdir()).glob(f"{_SCRATCH_PREFIX}*/{_IN_USE}"):
        with contextlib.suppress(OSError):
            if is_mine(marker) and (stale := lock_folder(marker.parent)):
                shutil.rmtree(marker.parent, ignore_errors=True)
                os.close(stale)
    with (
        tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, ignore_cleanup_errors=True) as name,
        contextlib.ExitStack() as stack,
    ):
        if lock := lock_folder(Path(name)):
            stack.callback(os.close, lock)
            (Path(name) / _IN_USE).touch()
        yield Path(name)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Puts Ctrl-C and its like off until the block is done."""
    received: list[int] = []
    # Only the main thread gets them; a handler that is not Python's could not be put back.
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [each for each in STOP_SIGNALS if is_main and signal.getsignal(each) is not None]
    before = {each: signal.signal(each, lambda got, _: received.append(got)) for each in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
