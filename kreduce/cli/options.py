"""Declares the flags that several commands share, as the parameters that typer reads."""

import math
import re
from functools import partial
from inspect import Parameter
from pathlib import Path
from typing import Any

from typer import Argument, BadParameter, Option

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}


def duration(text: str) -> float:
    """Parses a time such as 90s, 10m or 2h into seconds."""
    found = re.fullmatch(r"(\d{1,9}\.?\d*|\.\d+) ?([smh]?)", text.strip().lower())
    if not found or float(found[1]) == 0:
        raise BadParameter(f"'{text}' is not a time above zero; write one such as 90s, 10m or 2h")
    return float(found[1]) * _UNITS[found[2]]


def _tolerance(value: float | None) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise BadParameter(f"{value} is not zero or above; write one such as 1e-3")
    return value


def argument(type_: object, name: str, metavar: str, text: str, default: object = ...) -> Parameter:
    """Declares a positional argument, which is required unless it has a default."""
    declared = Argument(default, metavar=metavar, help=text)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=declared, annotation=type_)


def option(
    type_: object,
    flag: str,
    metavar: str | None,
    text: str,
    *,
    short: str = "",
    name: str = "",
    default: object = None,
    **settings: Any,
) -> Parameter:
    """Declares a flag. An action gets its value under `name`, or else under the flag's own."""
    name = name or flag.lstrip("-").replace("-", "_")
    declared = Option(default, *filter(None, (short, flag)), metavar=metavar, help=text, **settings)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=declared, annotation=type_)


def switch(flag: str, text: str, name: str = "") -> Parameter:
    return option(bool, flag, None, text, name=name, default=False)


def output(default: str) -> Parameter:
    return option(Path, "--output", "DIR", f"Where to write. Default: {default}.", short="-o")


time_limit = partial(option, float, parser=duration)

SOURCE = argument(Path, "source", "KERNEL.cl", "OpenCL C, or what `import` takes.")
LAUNCH = option(Path, "--launch", "FILE", "The launch file. Default: KERNEL.toml.")
ORACLE = option(
    str,
    "--oracle",
    "NAME",
    "hang, crash, wrong, compile, binary, a list of them, or auto (the default).",
)
MATCH = option(str, "--match", "REGEX", "Count a failure only if its messages match.")
TIMEOUT = time_limit(
    "--timeout", "SECONDS", "When the search calls a launch hung. Default: calibrated."
)
TOLERANCE = option(
    float,
    "--tolerance",
    "X",
    "Relative plus absolute error allowed in floats. Default: 1e-3.",
    callback=_tolerance,
)
BUDGET = time_limit("--budget", "TIME", "End with the best case after this long: 90s, 10m, 2h.")
DEVICE = option(
    str,
    "--device",
    "NAME",
    "A number or part of a name from `kreduce devices`, or ssh://HOST/NAME. "
    "Default: the first GPU, else CPU.",
)
ICD = option(Path, "--icd", "PATH", "Load only this driver: a library, .icd file or prefix.")
ALSO = option(
    list[Path],
    "--also",
    "PATH",
    "Run it on this driver too: an older or newer release, or another vendor's. Repeatable.",
)
REFERENCE = option(
    str,
    "--reference",
    "NAME|PATH",
    "The device or driver that says what is valid and right, or none. Default: oclgrind.",
)
INCLUDES = option(list[Path], "-I", "DIR", "An include folder.", name="include_dirs")
DEFINES = option(list[str], "-D", "NAME=VALUE", "A macro.", name="defines")
SCRIPT = option(str, "--script", "CMD", "Keep whatever makes this command exit with 0.")
CPP = option(str, "--cpp", "COMMAND", "Preprocess with this, as in 'cpp -undef'.")
ALLOW = option(
    list[str],
    "--allow",
    "CHECK",
    "Tolerate the original's own race, uninitialized, bounds or barrier finding.",
)
KEEP = option(list[str], "--keep", "PATTERN", "Leave the code on lines that match this regex.")
SKIP = option(list[str], "--skip", "PASS", "Turn a pass off.")
JOBS = option(
    int,
    "--jobs",
    "N",
    "Candidates at once. Default: one a core.",
    short="-j",
    min=1,
    max=64,
)
TRIES = option(int, "--tries", "N", "Launches before a pass is believed. Default: measured.", min=1)
MAX_FAILURES = option(
    int, "--max-failures", "N", "End with the best case after N failing runs.", min=1
)
RECOVER = option(str, "--recover", "COMMAND", "Run this to revive a dead device.")
RESETS_PER_MINUTE = option(
    int, "--resets-per-minute", "N", "The most on a GPU; 0 for no limit. Default: 5.", min=0
)
DISASSEMBLE = option(str, "--disassemble", "COMMAND", "Match --oracle binary against its output.")
ANONYMIZE = switch("--anonymize", "Also write the case and report without your names and paths.")
ZIP = switch("--zip", "Pack what a vendor needs, and nothing else.", name="zip_")
NO_EXPERIMENTS = switch("--no-experiments", "Write the report without further runs on the device.")
FRESH = switch("--fresh", "Start anew; do not resume.")
KERNEL = option(str, "--kernel", "NAME", "Take this kernel's launch.")
LAUNCH_NUMBER = option(
    int,
    "--launch-number",
    "N",
    "Take the Nth launch; with --kernel, the Nth of that kernel.",
    min=1,
    max=2**62,
)

# Several commands take these flags together, in this order.
JUDGING = DEVICE, ICD, ALSO, REFERENCE, MATCH, TIMEOUT, TOLERANCE
REPORTING = ANONYMIZE, ZIP, NO_EXPERIMENTS
