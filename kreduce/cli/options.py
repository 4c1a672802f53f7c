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

Source = argument(Path, "source", "KERNEL.cl", "OpenCL C, or what `import` takes.")
Launch = option(Path, "--launch", "FILE", "The launch file. Default: KERNEL.toml.")
Oracle = option(
    str,
    "--oracle",
    "NAME",
    "hang, crash, wrong, compile, binary, a list of them, or auto (the default).",
)
Match = option(str, "--match", "REGEX", "Count a failure only if its messages match.")
Timeout = time_limit(
    "--timeout", "SECONDS", "When the search calls a launch hung. Default: calibrated."
)
Tolerance = option(
    float,
    "--tolerance",
    "X",
    "Relative plus absolute error allowed in floats. Default: 1e-3.",
    callback=_tolerance,
)
Budget = time_limit("--budget", "TIME", "End with the best case after this long: 90s, 10m, 2h.")
Device = option(
    str,
    "--device",
    "NAME",
    "A number or part of a name from `kreduce devices`, or ssh://HOST/NAME. "
    "Default: the first GPU, else CPU.",
)
Icd = option(Path, "--icd", "PATH", "Load only this driver: a library, .icd file or prefix.")
Reference = option(
    str,
    "--reference",
    "NAME",
    "The device that says what is valid and right, or none. Default: oclgrind.",
)
Includes = option(list[Path], "-I", "DIR", "An include folder.", name="include_dirs")
Defines = option(list[str], "-D", "NAME=VALUE", "A macro.", name="defines")
Script = option(str, "--script", "CMD", "Keep whatever makes this command exit with 0.")
Cpp = option(str, "--cpp", "COMMAND", "Preprocess with this, as in 'cpp -undef'.")
Allow = option(
    list[str],
    "--allow",
    "CHECK",
    "Tolerate the original's own race, uninitialized, bounds or barrier finding.",
)
Keep = option(list[str], "--keep", "PATTERN", "Leave the code on lines that match this regex.")
Skip = option(list[str], "--skip", "PASS", "Turn a pass off.")
Jobs = option(
    int, "--jobs", "N", "Candidates to test at once.", short="-j", default=1, min=1, max=64
)
Tries = option(int, "--tries", "N", "Launches before a pass is believed. Default: measured.", min=1)
MaxFailures = option(
    int, "--max-failures", "N", "End with the best case after N failing runs.", min=1
)
Recover = option(str, "--recover", "COMMAND", "Run this to revive a dead device.")
ResetsPerMinute = option(
    int, "--resets-per-minute", "N", "The most on a GPU; 0 for no limit. Default: 5.", min=0
)
Disassemble = option(str, "--disassemble", "COMMAND", "Match --oracle binary against its output.")
Anonymize = switch("--anonymize", "Also write the case and report without your names and paths.")
Zip = switch("--zip", "Pack what a vendor needs, and nothing else.", name="zip_")
NoExperiments = switch("--no-experiments", "Write the report without further runs on the device.")
Fresh = switch("--fresh", "Start anew; do not resume.")
Kernel = option(str, "--kernel", "NAME", "Take this kernel's launch.")
LaunchNumber = option(
    int,
    "--launch-number",
    "N",
    "Take the Nth launch; with --kernel, the Nth of that kernel.",
    min=1,
    max=2**62,
)

# Several commands take these flags together, in this order.
Judging = Device, Icd, Reference, Match, Timeout, Tolerance
Reporting = Anonymize, Zip, NoExperiments
