"""The command for many cases."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from kreduce.api.reduction import default_output
from kreduce.batch import running
from kreduce.cli import options as o
from kreduce.cli.batch_display import show_batch, shown_batch
from kreduce.cli.exits import after_batch

app = Typer()


@app.command()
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
    """Check a folder of kernels, reduce the failing ones, and group them into bugs."""
    settings = o.settings_from(locals())
    plan = running.Plan(
        output or default_output(source),
        budget,
        case_budget or running.CASE_SECONDS,
        search_budget or running.SEARCH_SECONDS,
        check_only,
        not no_experiments,
        fresh,
        baseline,
        update_baseline,
        scheduler,
    )
    with shown_batch() as watcher:
        summary = running.run(settings, plan, watcher)
    show_batch(summary)
    return after_batch(summary)
