"""Declares the commands and their flags. actions.py has a function for each."""

from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import typer
from typer import Argument, Option

from kreduce.cli import options as o
from kreduce.cli.helping import Command, CommandGroup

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


def _do(action: str, flags: dict[str, object]) -> int:
    """Calls a function of actions.py, which is imported only now so that `--help` stays quick."""
    return int(getattr(import_module("kreduce.cli.actions"), action)(SimpleNamespace(**flags)))


def _show_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"kreduce {import_module('importlib.metadata').version('kreduce')}")
        raise typer.Exit


@app.callback()
def _before_any(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command(cls=Command)
def reduce(
    source: o.Source,
    oracle: o.Oracle = None,
    launch: o.Launch = None,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="DIR", help="Where to write. Default: KERNEL.reduced."),
    ] = None,
    fresh: o.Fresh = False,
    device: o.Device = None,
    icd: o.Icd = None,
    reference: o.Reference = None,
    match: o.Match = None,
    timeout: o.Timeout = None,
    tolerance: o.Tolerance = None,
    budget: o.Budget = None,
    include_dirs: o.Includes = None,
    defines: o.Defines = None,
    script: o.Script = None,
    cpp: o.Cpp = None,
    allow: o.Allow = None,
    keep: o.Keep = None,
    skip: o.Skip = None,
    jobs: o.Jobs = 1,
    tries: o.Tries = None,
    max_failures: o.MaxFailures = None,
    recover: o.Recover = None,
    resets_per_minute: o.ResetsPerMinute = None,
    disassemble: o.Disassemble = None,
    anonymize: o.Anonymize = False,
    zip_: o.Zip = False,
    no_experiments: o.NoExperiments = False,
) -> int:
    """Shrink a failing kernel until no edit keeps the failure."""
    return _do("reduce", locals())


@app.command(cls=Command)
def check(
    source: o.Source,
    oracle: o.Oracle = None,
    launch: o.Launch = None,
    all_devices: Annotated[bool, Option("--all-devices", help="Run it on every device.")] = False,
    device: o.Device = None,
    icd: o.Icd = None,
    reference: o.Reference = None,
    match: o.Match = None,
    timeout: o.Timeout = None,
    tolerance: o.Tolerance = None,
    include_dirs: o.Includes = None,
    defines: o.Defines = None,
    script: o.Script = None,
    cpp: o.Cpp = None,
    allow: o.Allow = None,
    tries: o.Tries = None,
    recover: o.Recover = None,
    disassemble: o.Disassemble = None,
) -> int:
    """Run a kernel once and say what happens."""
    return _do("check", locals())


@app.command(cls=Command)
def init(
    source: Annotated[Path, Argument(metavar="KERNEL.cl", help="OpenCL C.")],
    kernel: Annotated[
        str | None, Option("--kernel", metavar="NAME", help="Which, if there are several.")
    ] = None,
    launch: o.Launch = None,
    device: o.Device = None,
    icd: o.Icd = None,
    include_dirs: o.Includes = None,
    defines: o.Defines = None,
    cpp: o.Cpp = None,
) -> int:
    """Write a launch file from the kernel's signature."""
    return _do("init", locals())


@app.command(cls=Command)
def devices(
    address: Annotated[
        str | None, Argument(metavar="[ssh://HOST]", help="Another machine.")
    ] = None,
    icd: o.Icd = None,
    tries: Annotated[
        int | None,
        Option("--tries", metavar="N", min=1, help="Measure how often listing them fails."),
    ] = None,
) -> int:
    """List the devices, and try a known-good kernel on each."""
    return _do("devices", locals())


@app.command(cls=Command, context_settings={"allow_interspersed_args": False})
def capture(
    command: Annotated[list[str], Argument(metavar="-- COMMAND", help="Any OpenCL program.")],
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="DIR", help="Where to write. Default: kreduce-capture."),
    ] = None,
    reduce: Annotated[bool, Option("--reduce", help="Go on to reduce the case.")] = False,
    kernel: o.Kernel = None,
    launch_number: o.LaunchNumber = None,
    window: Annotated[
        int | None,
        Option(
            "--window", metavar="N", min=1, max=300, help="The launches that are kept. Default: 32."
        ),
    ] = None,
    disk: Annotated[
        int | None,
        Option(
            "--disk", metavar="MB", min=1, max=10**9, help="The data that is kept. Default: 2000."
        ),
    ] = None,
    no_replay: Annotated[bool, Option("--no-replay", help="Only save the case.")] = False,
    timeout: Annotated[
        float | None,
        Option(
            "--timeout",
            parser=o.duration,
            metavar="SECONDS",
            help="When the program's launch counts as hung. Default: 20.",
        ),
    ] = None,
    build_timeout: Annotated[
        float | None,
        Option(
            "--build-timeout",
            parser=o.duration,
            metavar="SECONDS",
            help="When a busy compiler counts as hung. Default: 600.",
        ),
    ] = None,
    oracle: o.Oracle = None,
    device: o.Device = None,
    icd: o.Icd = None,
    reference: o.Reference = None,
    match: o.Match = None,
    tolerance: o.Tolerance = None,
    allow: o.Allow = None,
    tries: o.Tries = None,
    recover: o.Recover = None,
    budget: o.Budget = None,
    max_failures: o.MaxFailures = None,
    resets_per_minute: o.ResetsPerMinute = None,
    jobs: o.Jobs = 1,
    anonymize: o.Anonymize = False,
    zip_: o.Zip = False,
    no_experiments: o.NoExperiments = False,
) -> int:
    """Save a program's hanging or crashing launch as a case."""
    return _do("capture", locals())


@app.command("import", cls=Command)
def import_(
    source: Annotated[
        Path,
        Argument(
            metavar="PATH",
            help="An Intercept Layer capture, an Oclgrind .sim file, a piglit test or a recording.",
        ),
    ],
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="DIR", help="Where to write. Default: NAME.imported."),
    ] = None,
    kernel: o.Kernel = None,
    launch_number: o.LaunchNumber = None,
    device: o.Device = None,
    icd: o.Icd = None,
    include_dirs: o.Includes = None,
    defines: o.Defines = None,
) -> int:
    """Turn another tool's files into a case."""
    return _do("import_", locals())


@app.command(cls=Command)
def batch(
    source: Annotated[Path, Argument(metavar="DIR", help="A folder of kernels, at any depth.")],
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="DIR", help="Where to write. Default: DIR.reduced."),
    ] = None,
    budget: o.Budget = None,
    case_budget: Annotated[
        float | None,
        Option(
            "--case-budget", parser=o.duration, metavar="TIME", help="For each case. Default: 10m."
        ),
    ] = None,
    search_budget: Annotated[
        float | None,
        Option(
            "--search-budget",
            parser=o.duration,
            metavar="TIME",
            help="For finding a launch, where there is no launch file. Default: 15s.",
        ),
    ] = None,
    baseline: Annotated[
        Path | None, Option("--baseline", metavar="FILE", help="The known bugs.")
    ] = None,
    update_baseline: Annotated[
        bool, Option("--update-baseline", help="Write this run's bugs to it.")
    ] = False,
    check_only: Annotated[bool, Option("--check-only", help="Reduce nothing.")] = False,
    scheduler: Annotated[
        str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    fresh: o.Fresh = False,
    oracle: o.Oracle = None,
    device: o.Device = None,
    icd: o.Icd = None,
    reference: o.Reference = None,
    match: o.Match = None,
    timeout: o.Timeout = None,
    tolerance: o.Tolerance = None,
    include_dirs: o.Includes = None,
    defines: o.Defines = None,
    cpp: o.Cpp = None,
    allow: o.Allow = None,
    jobs: o.Jobs = 1,
    tries: o.Tries = None,
    recover: o.Recover = None,
    resets_per_minute: o.ResetsPerMinute = None,
    disassemble: o.Disassemble = None,
    no_experiments: o.NoExperiments = False,
) -> int:
    """Check, reduce and group a folder of kernels into bugs."""
    return _do("batch", locals())


@app.command(cls=Command)
def report(
    source: Annotated[Path, Argument(metavar="DIR", help="A reduction's output folder.")],
    anonymize: o.Anonymize = False,
    zip_: o.Zip = False,
    fresh: Annotated[bool, Option("--fresh", help="Run finished experiments again.")] = False,
    no_experiments: o.NoExperiments = False,
    device: o.Device = None,
    icd: o.Icd = None,
    reference: o.Reference = None,
    timeout: o.Timeout = None,
    tolerance: o.Tolerance = None,
    budget: o.Budget = None,
    max_failures: o.MaxFailures = None,
    tries: o.Tries = None,
    recover: o.Recover = None,
    resets_per_minute: o.ResetsPerMinute = None,
    cpp: o.Cpp = None,
    disassemble: o.Disassemble = None,
) -> int:
    """Write a folder's findings, workarounds, repro.c and report again."""
    return _do("report", locals())


@app.command(hidden=True)
def agent() -> int:
    """Serve a kreduce on another machine, which starts this through ssh."""
    import_module("kreduce.execution.agent").main()
    return 0
