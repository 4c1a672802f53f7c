"""Gets the driver's stack at a crash, by running repro.c under gdb."""

import re
import shutil
from itertools import chain

from kreduce.execution.failures import Failure, Kind
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.redaction import Redactor
from kreduce.report.verification import Verifier

_DEBUGGER = "gdb"
_MOST_FRAMES = 30
_SIGNAL = re.compile(r"received signal (SIG\w+, .*)")
_FRAME = re.compile(r"(?m)^(#\d+ +)(?:0x[\da-f]+ in )?(.*)")
_SOURCE = re.compile(r"(?<=\))( at | from )")
_ARGUMENTS = re.compile(r"(?<=\w)<[^<>]*>|\([^()]*\)")


def has_a_stack(failure: Failure) -> bool:
    """Whether a signal has ended the driver's process. An error code leaves no stack."""
    return failure.kind == Kind.CRASH and failure.code.startswith("SIG")


def has_a_debugger() -> bool:
    return shutil.which(_DEBUGGER) is not None


def _debugger(signal: str) -> list[str]:
    """Returns the words before a program, with which gdb prints its stack at that signal."""
    # The first would send the libraries' ids to a server.
    early = "set debuginfod enabled off", "set auto-load off"
    commands = (
        "set disable-randomization off",
        "set print frame-arguments none",
        "handle all nostop noprint pass",
        f"handle {signal} stop print",
        # Only repro.c's own fork is followed, and not that of a linker which the driver starts.
        "set follow-fork-mode child",
        "tbreak clGetPlatformIDs",
        "run",
        "set follow-fork-mode parent",
        "continue",
        f"backtrace {_MOST_FRAMES}",
    )
    flags = (*(("-iex", each) for each in early), *(("-ex", each) for each in commands))
    return [_DEBUGGER, "-nx", "-batch", *chain.from_iterable(flags), "--args"]


def _shortened(frame: str) -> str:
    """Drops the arguments of templates and functions, which can fill a page for one frame."""
    name, *source = _SOURCE.split(frame, maxsplit=1)
    count = 1
    while count:
        name, count = _ARGUMENTS.subn("", name)
    return " ".join("".join([name, *source]).split())


def stack_at_the_crash(experimenter: Experimenter, verifier: Verifier) -> str | None:
    """Returns None if no debugger could be run, and an empty text if nothing crashed under it."""
    if not has_a_debugger():
        return None
    experimenter.progress.begin("getting the driver's stack")
    debugger = _debugger(experimenter.failure.code.split()[0])
    if (printed := verifier.output_under(experimenter, debugger, _SIGNAL)) is None:
        return None
    if not (signal := _SIGNAL.search(printed)):
        return ""
    frames = (number + _shortened(place) for number, place in _FRAME.findall(printed, signal.end()))
    return Redactor(experimenter.device)("\n".join([signal[1], *frames]))
