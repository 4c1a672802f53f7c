"""This module implements `kreduce.system` for Windows. posix.py says what each name is for."""

import _winapi
import contextlib
import ctypes
import hashlib
import msvcrt
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import winreg
from collections.abc import Callable, Collection, Mapping, Sequence
from ctypes import wintypes
from pathlib import Path
from typing import Any

import psutil

assert sys.platform == "win32"

CAN_CAPTURE = False
HAS_SYMLINKS = False  # they need a privilege
STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGBREAK
CRASH_SIGNALS = signal.SIGSEGV, signal.SIGABRT, signal.SIGILL, signal.SIGFPE
LIBRARY_PATH_VARIABLE = "PATH"
OCLGRIND_LIBRARY = "oclgrind-rt-icd*.dll"
C_COMPILER = "gcc"
OPENCL_FLAGS = ("-lOpenCL",)

_EXCEPTIONS = {
    0xC0000005: "an access violation",
    0xC000001D: "an illegal instruction",
    0xC0000094: "a division by zero",
    0xC00000FD: "a stack overflow",
    0xC0000374: "a corrupt heap",
    0xC0000409: "an abort",
}
_BOOT_KEY = r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters"
_EXTENDED_LIMITS = 9
_KILL_ON_JOB_CLOSE = 0x2000
_CREATE_SUSPENDED = 0x4
_NO_ERROR_DIALOGS = 0x8003
_PEEK_SECONDS = 0.002

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateJobObjectW.restype = wintypes.HANDLE
_jobs: dict[int, int] = {}  # by the first process in each


class _JobLimits(ctypes.Structure):
    """This is Windows' JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


def _checked(result: int) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def split_command(command: str) -> list[str]:
    return shlex.split(command.replace("\\", "\\\\"))  # a backslash is part of a path


def join_command(words: Sequence[str]) -> str:
    """Quotes each word for cmd.exe. No path holds a quote, so none is escaped."""
    return " ".join(f'"{word}"' for word in words)


def start_process(
    command: Sequence[str], shared: Sequence[int], **terms: Any
) -> "subprocess.Popen[bytes]":
    """Starts a process in a job, which Windows ends however our handle to it is closed."""
    job = _checked(_kernel32.CreateJobObjectW(None, None))
    limits = _JobLimits()
    limits.flags = _KILL_ON_JOB_CLOSE
    handle = wintypes.HANDLE(job)
    described = _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits)
    _checked(_kernel32.SetInformationJobObject(handle, *described))
    handles = [shared_number(descriptor) for descriptor in shared]
    for each in handles:
        os.set_handle_inheritable(each, True)
    process = subprocess.Popen(
        command,
        startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles}),
        # It begins suspended, so that it starts nothing outside the job.
        creationflags=subprocess.CREATE_NEW_PROCESS_GROUP | _CREATE_SUSPENDED,
        **terms,
    )
    _jobs[process.pid] = job
    opened = _winapi.OpenProcess(_winapi.PROCESS_ALL_ACCESS, False, process.pid)
    _checked(_kernel32.AssignProcessToJobObject(handle, wintypes.HANDLE(opened)))
    ctypes.WinDLL("ntdll").NtResumeProcess(wintypes.HANDLE(opened))
    _winapi.CloseHandle(opened)
    return process


def kill_group(leader: int) -> None:
    if job := _jobs.pop(leader, None):
        _kernel32.TerminateJobObject(wintypes.HANDLE(job), 1)
        _winapi.CloseHandle(job)


def set_priority(leader: int, is_low: bool) -> None:
    """Does nothing, since a lower class of priority would get no time at all on a busy machine."""


def shared_number(descriptor: int) -> int:
    return msvcrt.get_osfhandle(descriptor)


def inherited(number: int) -> int:
    return msvcrt.open_osfhandle(number, 0)


def readable(descriptors: Collection[int], seconds: float) -> list[int]:
    """Polls the pipes, since Windows cannot wait for one."""
    deadline = time.monotonic() + seconds
    while not (ready := list(filter(_is_readable, descriptors))) and time.monotonic() < deadline:
        time.sleep(_PEEK_SECONDS)
    return ready


def _is_readable(descriptor: int) -> bool:
    try:
        return bool(_winapi.PeekNamedPipe(shared_number(descriptor))[0])
    except OSError:  # it is closed
        return True


def run_forked(
    work: Callable[[], None], environment: Mapping[str, str], is_enough: Callable[[], bool]
) -> int | None:
    return None


def die_with_controller(lifeline: int) -> None:
    """Does nothing, since the process's job ends with the controller."""


def ulimit(flag: str) -> int | None:
    """Windows has no such limits."""
    return None


def adopt_orphans(adopts: bool) -> None:
    """Does nothing, since orphans stay in their job."""


def reap_children() -> None:
    """Does nothing, since Windows has no zombies."""


def forbid_core_dumps() -> None:
    """Turns off error dialogs, with which a crash would wait for a click like a hang."""
    _kernel32.SetErrorMode(_NO_ERROR_DIALOGS)


def describe_exit(status: int) -> str:
    if status >= 0xC0000000:
        return _EXCEPTIONS.get(status, f"exception {status:#x}")
    return f"exit status {status}"


def lock_folder(folder: Path) -> int | None:
    """Locks a file that is named after the folder, since a folder cannot be locked."""
    name = hashlib.sha256(os.fsencode(os.path.normcase(folder.resolve()))).hexdigest()[:32]
    path = Path(tempfile.gettempdir(), f"kreduce-lock-{name}")
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_TEMPORARY)
    try:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    except PermissionError:
        os.close(descriptor)
        return None
    return descriptor


def is_mine(path: Path) -> bool:
    return True  # each user has a temporary folder of their own


def link_folder(link: Path, target: Path) -> None:
    """Makes a junction, which needs no privilege. None can be made to a network drive."""
    with contextlib.suppress(OSError):
        _winapi.CreateJunction(str(target), str(link))


def boot_id() -> str:
    """Returns Windows' count of its starts, or else the start's time to a minute or so."""
    with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _BOOT_KEY) as key:
        return str(winreg.QueryValueEx(key, "BootId")[0])
    return str(round(psutil.boot_time(), -2))


def sync_file(descriptor: int) -> None:
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """Does nothing, since NTFS journals names and a folder cannot be opened for this."""


def opencl_library(client: str) -> ctypes.CDLL:
    """Opens the loader that pyopencl's wheel brings, or else the system's."""
    bundled = Path(client).parent.parent.glob("pyopencl.libs/opencl*.dll")
    return ctypes.WinDLL(str(next(bundled, "OpenCL")))


def flush_c_streams() -> None:
    ctypes.CDLL("ucrtbase").fflush(None)


def crashes_held() -> contextlib.AbstractContextManager[Callable[[], int | None]]:
    """Holds no crash, since Windows ends a process that crashes at once."""
    return contextlib.nullcontext(lambda: None)
