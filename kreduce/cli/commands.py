"""Declares the commands and their flags. actions.py has a function for each."""

from importlib import import_module
from inspect import Parameter, Signature
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import typer

from kreduce.cli.helping import Command, CommandGroup
from kreduce.cli.options import (
    ALLOW,
    ALSO,
    ANONYMIZE,
    BUDGET,
    CPP,
    DEFINES,
    DEVICE,
    DISASSEMBLE,
    FRESH,
    ICD,
    INCLUDES,
    JOBS,
    JUDGING,
    KEEP,
    KERNEL,
    LAUNCH,
    LAUNCH_NUMBER,
    MATCH,
    MAX_FAILURES,
    NO_EXPERIMENTS,
    ORACLE,
    RECOVER,
    REFERENCE,
    REPORTING,
    RESETS_PER_MINUTE,
    SCRIPT,
    SKIP,
    SOURCE,
    TIMEOUT,
    TOLERANCE,
    TRIES,
    ZIP,
    argument,
    option,
    output,
    switch,
    time_limit,
)

app = typer.Typer(
    cls=CommandGroup,
    help="""Reduce an OpenCL kernel that hangs, crashes or miscomputes to a small test.

    \b
    kreduce KERNEL.cl --oracle hang    reduce it; or crash, wrong, compile
    kreduce capture --reduce -- APP    take the kernel from a program first""",
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"kreduce {import_module('importlib.metadata').version('kreduce')}")
        raise typer.Exit


@app.callback()
def _before_any(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def _do(action: str, flags: dict[str, object]) -> int:
    """Calls a function of actions.py, which is imported only now so that `--help` stays quick."""
    return int(getattr(import_module("kreduce.cli.actions"), action)(SimpleNamespace(**flags)))


def _command(action: str, summary: str, *parameters: Parameter, **context: bool) -> None:
    """Adds the command for a function of actions.py. Its help lists the flags in this order."""

    def run(**flags: object) -> int:
        return _do(action, flags)

    vars(run)["__signature__"] = Signature(parameters)  # typer reads the flags from it
    app.command(action.rstrip("_"), cls=Command, help=summary, context_settings=context)(run)


_command(
    "reduce",
    "Shrink a failing kernel until no edit keeps the failure.",
    SOURCE,
    ORACLE,
    LAUNCH,
    output("KERNEL.reduced"),
    FRESH,
    *JUDGING,
    BUDGET,
    INCLUDES,
    DEFINES,
    SCRIPT,
    CPP,
    ALLOW,
    KEEP,
    SKIP,
    JOBS,
    TRIES,
    MAX_FAILURES,
    RECOVER,
    RESETS_PER_MINUTE,
    DISASSEMBLE,
    *REPORTING,
)

_command(
    "check",
    "Run a kernel once and say what happens.",
    SOURCE,
    ORACLE,
    LAUNCH,
    switch("--all-devices", "Run it on every device."),
    *JUDGING,
    time_limit("--budget", "TIME", "Compare as much of a large launch as fits into this."),
    INCLUDES,
    DEFINES,
    SCRIPT,
    CPP,
    ALLOW,
    TRIES,
    RECOVER,
    DISASSEMBLE,
)

_command(
    "init",
    "Write a launch file from the kernel's signature.",
    argument(Path, "source", "KERNEL.cl", "OpenCL C."),
    option(str, "--kernel", "NAME", "Which, if there are several."),
    LAUNCH,
    DEVICE,
    ICD,
    INCLUDES,
    DEFINES,
    CPP,
)

_command(
    "devices",
    "List the devices, and try a known-good kernel on each.",
    argument(str, "address", "[ssh://HOST]", "Another machine.", default=None),
    ICD,
    option(int, "--tries", "N", "Measure how often listing them fails.", min=1),
)

_command(
    "capture",
    "Save a program's hanging, crashing or wrong launch as a case.",
    argument(list[str], "command", "-- COMMAND", "Any OpenCL program."),
    output("kreduce-capture"),
    switch("--reduce", "Go on to reduce the case."),
    switch("--list", "Print every launch, with its verdict.", name="list_"),
    switch("--all", "Save one case for each distinct kernel.", name="all_"),
    KERNEL,
    LAUNCH_NUMBER,
    option(int, "--window", "N", "The launches that are kept. Default: 32.", min=1, max=300),
    option(int, "--disk", "MB", "The data that is kept. Default: 2000.", min=1, max=10**9),
    switch("--no-replay", "Only save the case."),
    time_limit("--timeout", "SECONDS", "When the program's launch counts as hung. Default: 20."),
    time_limit("--build-timeout", "SECONDS", "When a busy compiler counts as hung. Default: 600."),
    ORACLE,
    DEVICE,
    ICD,
    ALSO,
    REFERENCE,
    MATCH,
    TOLERANCE,
    ALLOW,
    TRIES,
    RECOVER,
    BUDGET,
    MAX_FAILURES,
    RESETS_PER_MINUTE,
    JOBS,
    *REPORTING,
    allow_interspersed_args=False,
)

_command(
    "import_",
    "Turn another tool's files into a case.",
    argument(
        Path,
        "source",
        "PATH",
        "An Intercept Layer capture, a .sim file, a piglit test, a CLSmith kernel or a recording.",
    ),
    output("NAME.imported"),
    KERNEL,
    LAUNCH_NUMBER,
    DEVICE,
    ICD,
    INCLUDES,
    DEFINES,
)

_command(
    "batch",
    "Check, reduce and group a folder of kernels into bugs.",
    argument(Path, "source", "DIR", "A folder of kernels, at any depth."),
    output("DIR.reduced"),
    BUDGET,
    time_limit("--case-budget", "TIME", "For each case. Default: 10m."),
    time_limit(
        "--search-budget",
        "TIME",
        "For finding a launch, where there is no launch file. Default: 15s.",
    ),
    option(Path, "--baseline", "FILE", "The known bugs and undecided inputs."),
    switch("--update-baseline", "Write what this run finds to it."),
    switch("--check-only", "Reduce nothing."),
    option(str, "--scheduler", "ADDRESS", "Run on this Dask cluster."),
    FRESH,
    ORACLE,
    *JUDGING,
    INCLUDES,
    DEFINES,
    CPP,
    ALLOW,
    JOBS,
    TRIES,
    RECOVER,
    RESETS_PER_MINUTE,
    DISASSEMBLE,
    NO_EXPERIMENTS,
)

_command(
    "report",
    "Write a folder's findings, workarounds, repro.c and report again.",
    argument(Path, "source", "DIR", "A reduction's output folder."),
    ANONYMIZE,
    ZIP,
    switch("--fresh", "Run finished experiments again."),
    NO_EXPERIMENTS,
    DEVICE,
    ICD,
    ALSO,
    REFERENCE,
    TIMEOUT,
    TOLERANCE,
    BUDGET,
    MAX_FAILURES,
    TRIES,
    RECOVER,
    RESETS_PER_MINUTE,
    CPP,
    DISASSEMBLE,
)


@app.command(hidden=True)
def agent() -> int:
    """Serve a kreduce on another machine, which starts this through ssh."""
    import_module("kreduce.execution.agent").main()
    return 0
