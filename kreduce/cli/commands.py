"""Declares the commands and their flags. actions.py has a function for each."""

from importlib import import_module
from inspect import Parameter, Signature
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import typer

from kreduce.cli.helping import Command, CommandGroup
from kreduce.cli.options import (
    Allow,
    Anonymize,
    Budget,
    Cpp,
    Defines,
    Device,
    Disassemble,
    Fresh,
    Icd,
    Includes,
    Jobs,
    Judging,
    Keep,
    Kernel,
    Launch,
    LaunchNumber,
    Match,
    MaxFailures,
    NoExperiments,
    Oracle,
    Recover,
    Reference,
    Reporting,
    ResetsPerMinute,
    Script,
    Skip,
    Source,
    Timeout,
    Tolerance,
    Tries,
    Zip,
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
    Source,
    Oracle,
    Launch,
    output("KERNEL.reduced"),
    Fresh,
    *Judging,
    Budget,
    Includes,
    Defines,
    Script,
    Cpp,
    Allow,
    Keep,
    Skip,
    Jobs,
    Tries,
    MaxFailures,
    Recover,
    ResetsPerMinute,
    Disassemble,
    *Reporting,
)

_command(
    "check",
    "Run a kernel once and say what happens.",
    Source,
    Oracle,
    Launch,
    switch("--all-devices", "Run it on every device."),
    *Judging,
    Includes,
    Defines,
    Script,
    Cpp,
    Allow,
    Tries,
    Recover,
    Disassemble,
)

_command(
    "init",
    "Write a launch file from the kernel's signature.",
    argument(Path, "source", "KERNEL.cl", "OpenCL C."),
    option(str, "--kernel", "NAME", "Which, if there are several."),
    Launch,
    Device,
    Icd,
    Includes,
    Defines,
    Cpp,
)

_command(
    "devices",
    "List the devices, and try a known-good kernel on each.",
    argument(str, "address", "[ssh://HOST]", "Another machine.", default=None),
    Icd,
    option(int, "--tries", "N", "Measure how often listing them fails.", min=1),
)

_command(
    "capture",
    "Save a program's hanging or crashing launch as a case.",
    argument(list[str], "command", "-- COMMAND", "Any OpenCL program."),
    output("kreduce-capture"),
    switch("--reduce", "Go on to reduce the case."),
    Kernel,
    LaunchNumber,
    option(int, "--window", "N", "The launches that are kept. Default: 32.", min=1, max=300),
    option(int, "--disk", "MB", "The data that is kept. Default: 2000.", min=1, max=10**9),
    switch("--no-replay", "Only save the case."),
    time_limit("--timeout", "SECONDS", "When the program's launch counts as hung. Default: 20."),
    time_limit("--build-timeout", "SECONDS", "When a busy compiler counts as hung. Default: 600."),
    Oracle,
    Device,
    Icd,
    Reference,
    Match,
    Tolerance,
    Allow,
    Tries,
    Recover,
    Budget,
    MaxFailures,
    ResetsPerMinute,
    Jobs,
    *Reporting,
    allow_interspersed_args=False,
)

_command(
    "import_",
    "Turn another tool's files into a case.",
    argument(
        Path,
        "source",
        "PATH",
        "An Intercept Layer capture, an Oclgrind .sim file, a piglit test or a recording.",
    ),
    output("NAME.imported"),
    Kernel,
    LaunchNumber,
    Device,
    Icd,
    Includes,
    Defines,
)

_command(
    "batch",
    "Check, reduce and group a folder of kernels into bugs.",
    argument(Path, "source", "DIR", "A folder of kernels, at any depth."),
    output("DIR.reduced"),
    Budget,
    time_limit("--case-budget", "TIME", "For each case. Default: 10m."),
    time_limit(
        "--search-budget",
        "TIME",
        "For finding a launch, where there is no launch file. Default: 15s.",
    ),
    option(Path, "--baseline", "FILE", "The known bugs."),
    switch("--update-baseline", "Write this run's bugs to it."),
    switch("--check-only", "Reduce nothing."),
    option(str, "--scheduler", "ADDRESS", "Run on this Dask cluster."),
    Fresh,
    Oracle,
    *Judging,
    Includes,
    Defines,
    Cpp,
    Allow,
    Jobs,
    Tries,
    Recover,
    ResetsPerMinute,
    Disassemble,
    NoExperiments,
)

_command(
    "report",
    "Write a folder's findings, workarounds, repro.c and report again.",
    argument(Path, "source", "DIR", "A reduction's output folder."),
    Anonymize,
    Zip,
    switch("--fresh", "Run finished experiments again."),
    NoExperiments,
    Device,
    Icd,
    Reference,
    Timeout,
    Tolerance,
    Budget,
    MaxFailures,
    Tries,
    Recover,
    ResetsPerMinute,
    Cpp,
    Disassemble,
)


@app.command(hidden=True)
def agent() -> int:
    """Serve a kreduce on another machine, which starts this through ssh."""
    import_module("kreduce.execution.agent").main()
    return 0
