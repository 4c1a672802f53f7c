"""The commands. Each returns its exit status."""

import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, echo

from kreduce.api import reduction, reporting, survey
from kreduce.capture import importing
from kreduce.cli import options as o
from kreduce.cli.display import shown_progress
from kreduce.cli.exits import Exit, after_check, after_reduction
from kreduce.cli.screens import show_reduction, show_report
from kreduce.device import agent as remote_agent
from kreduce.device import system
from kreduce.device.catalog import INSTALL_DRIVER, INSTALL_OCLGRIND
from kreduce.errors import InputError
from kreduce.report.reporter import Wishes

app = typer.Typer(
    help="Reduce an OpenCL kernel that hangs, crashes or miscomputes to a small, valid test case."
    "\n\n`kreduce KERNEL.cl` is short for `kreduce reduce KERNEL.cl`.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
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
    settings = o.settings_from(locals())
    with shown_progress(budget, max_failures) as progress:
        wishes = Wishes(not no_experiments, anonymize, zip_, fresh)
        output = output or reduction.default_output(source)
        settings = importing.as_a_case(settings, output, progress.listener.warn)
        result = reduction.reduce(settings, output, wishes, progress)
    show_reduction(result, wishes)
    return after_reduction(result)


@app.command()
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
    settings, wishes = o.settings_from(locals()), Wishes(not no_experiments, anonymize, zip_, fresh)
    with shown_progress(budget, max_failures) as progress:
        result = reporting.report(settings, wishes, progress)
    show_report(result, wishes)
    return after_reduction(result)


@app.command()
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
    settings = o.settings_from(locals())
    with shown_progress() as progress, system.scratch_folder() as scratch:
        settings = importing.as_a_case(settings, scratch, progress.listener.warn)
        results = survey.check(settings, progress, all_devices)
    for result in results:
        row = f"{result.device.name:<36} {result.label:<8} " if result.device else ""
        echo(row + result.text)
    return max(after_check(each.state) for each in results)


@app.command()
def init(
    source: o.Source,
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
    path = survey.init(o.settings_from(locals()), kernel)
    command = ["kreduce", "check", str(source), *(["--launch", str(launch)] if launch else [])]
    echo(f"Wrote {path}. Put in the real sizes and data, then run: {shlex.join(command)}")
    return Exit.DONE


@app.command()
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
    driver, listed = survey.driver_at(address, icd), []
    rate, ways = survey.measure_listing(driver, tries) if tries else (None, Counter[str]())
    if rate:
        echo(f"Starts that failed while listing devices: {rate}")
        for text, times in ways.most_common():
            echo(f"  {times} times: {text}")
        if rate.failures == rate.launches:
            return Exit.FAILURE_FOUND
    for number, (device, problem) in enumerate(survey.try_devices(driver)):
        role = "reference" if device.is_oclgrind else device.kind
        echo(f"{number}  {device}  [{role}]  {problem or 'ok'}")
        listed.append((device, problem))
    if not any(device.is_oclgrind for device, _ in listed):
        echo(f"The reference, Oclgrind, is missing: {INSTALL_OCLGRIND}")
    tested = [problem for device, problem in listed if not device.is_oclgrind]
    if not tested:
        raise InputError(f"no OpenCL device found; {INSTALL_DRIVER}")
    if ways:
        return Exit.FAILURE_FOUND
    return Exit.DONE if None in tested else Exit.BAD_INPUT


@app.command(hidden=True)
def agent() -> int:
    """Serve a kreduce on another machine, which starts this through ssh."""
    remote_agent.main()
    return Exit.DONE
