"""Declares the flags that several commands share."""

import math
import re
from pathlib import Path
from typing import Annotated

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


Source = Annotated[Path, Argument(metavar="KERNEL.cl", help="OpenCL C, or what `import` takes.")]
Launch = Annotated[
    Path | None, Option("--launch", metavar="FILE", help="The launch file. Default: KERNEL.toml.")
]
Oracle = Annotated[
    str | None,
    Option(
        "--oracle",
        metavar="NAME",
        help="hang, crash, wrong, compile, binary, a list of them, or auto (the default).",
    ),
]
Match = Annotated[
    str | None,
    Option("--match", metavar="REGEX", help="Count a failure only if its messages match."),
]
Timeout = Annotated[
    float | None,
    Option(
        "--timeout",
        parser=duration,
        metavar="SECONDS",
        help="When the search calls a launch hung. Default: calibrated.",
    ),
]
Tolerance = Annotated[
    float | None,
    Option(
        "--tolerance",
        callback=_tolerance,
        metavar="X",
        help="Relative plus absolute error allowed in floats. Default: 1e-3.",
    ),
]
Budget = Annotated[
    float | None,
    Option(
        "--budget",
        parser=duration,
        metavar="TIME",
        help="End with the best case after this long: 90s, 10m, 2h.",
    ),
]
Device = Annotated[
    str | None,
    Option(
        "--device",
        metavar="NAME",
        help="A number or part of a name from `kreduce devices`, or ssh://HOST/NAME. "
        "Default: the first GPU, else CPU.",
    ),
]
Icd = Annotated[
    Path | None,
    Option("--icd", metavar="PATH", help="Load only this driver: a library, .icd file or prefix."),
]
Reference = Annotated[
    str | None,
    Option(
        "--reference",
        metavar="NAME",
        help="The device that says what is valid and right, or none. Default: oclgrind.",
    ),
]
Includes = Annotated[list[Path] | None, Option("-I", metavar="DIR", help="An include folder.")]
Defines = Annotated[list[str] | None, Option("-D", metavar="NAME=VALUE", help="A macro.")]
Script = Annotated[
    str | None,
    Option("--script", metavar="CMD", help="Keep whatever makes this command exit with 0."),
]
Cpp = Annotated[
    str | None, Option("--cpp", metavar="COMMAND", help="Preprocess with this, as in 'cpp -undef'.")
]
Allow = Annotated[
    list[str] | None,
    Option(
        "--allow",
        metavar="CHECK",
        help="Tolerate the original's own race, uninitialized, bounds or barrier finding.",
    ),
]
Keep = Annotated[
    list[str] | None,
    Option("--keep", metavar="PATTERN", help="Leave the code on lines that match this regex."),
]
Skip = Annotated[list[str] | None, Option("--skip", metavar="PASS", help="Turn a pass off.")]
Jobs = Annotated[
    int,
    Option("-j", "--jobs", metavar="N", min=1, max=64, help="Candidates to test at once."),
]
Tries = Annotated[
    int | None,
    Option(
        "--tries", metavar="N", min=1, help="Launches before a pass is believed. Default: measured."
    ),
]
MaxFailures = Annotated[
    int | None,
    Option(
        "--max-failures", metavar="N", min=1, help="End with the best case after N failing runs."
    ),
]
Recover = Annotated[
    str | None, Option("--recover", metavar="COMMAND", help="Run this to revive a dead device.")
]
ResetsPerMinute = Annotated[
    int | None,
    Option(
        "--resets-per-minute",
        metavar="N",
        min=0,
        help="The most on a GPU; 0 for no limit. Default: 5.",
    ),
]
Disassemble = Annotated[
    str | None,
    Option("--disassemble", metavar="COMMAND", help="Match --oracle binary against its output."),
]
Anonymize = Annotated[
    bool, Option("--anonymize", help="Also write the case and report without your names and paths.")
]
Zip = Annotated[bool, Option("--zip", help="Pack what a vendor needs, and nothing else.")]
NoExperiments = Annotated[
    bool, Option("--no-experiments", help="Write the report without further runs on the device.")
]
Fresh = Annotated[bool, Option("--fresh", help="Start anew; do not resume.")]
Kernel = Annotated[
    str | None, Option("--kernel", metavar="NAME", help="Take this kernel's launch.")
]
LaunchNumber = Annotated[
    int | None,
    Option(
        "--launch-number",
        metavar="N",
        min=1,
        max=2**62,
        help="Take the Nth launch; with --kernel, the Nth of that kernel.",
    ),
]
