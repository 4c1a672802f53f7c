"""The commands that make a case: from a live program, or from another tool's files."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

from kreduce.api import reduction, survey
from kreduce.capture import capturing, importing
from kreduce.capture.draft import Choice
from kreduce.cli import options as o
from kreduce.cli.display import shown_progress
from kreduce.cli.exits import Exit, after_reduction
from kreduce.cli.screens import show_reduction
from kreduce.errors import InputError
from kreduce.prepare.original import State
from kreduce.prepare.settings import Settings
from kreduce.report.reporter import Wishes
from kreduce.report.result import Result, Status
from kreduce.trials.folder import KERNEL, LAUNCH

app = Typer()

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


@app.command(context_settings={"allow_interspersed_args": False})
def capture(
    command: Annotated[list[str], Argument(metavar="-- COMMAND", help="Any OpenCL program.")],
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="DIR", help="Where to write. Default: kreduce-capture."),
    ] = None,
    reduce: Annotated[bool, Option("--reduce", help="Go on to reduce the case.")] = False,
    kernel: Kernel = None,
    launch_number: LaunchNumber = None,
    window: Annotated[
        int, Option("--window", metavar="N", min=1, max=300, help="The launches that are kept.")
    ] = capturing.WINDOW,
    disk: Annotated[
        int, Option("--disk", metavar="MB", min=1, max=10**9, help="The data that is kept.")
    ] = capturing.MOST_MEGABYTES,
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
    """Run a program, and save the launch that hangs or crashes as a case."""
    if reduce and no_replay:
        raise InputError("--no-replay: --reduce has to replay the launch; drop one of them")
    settings = o.settings_from(locals() | {"timeout": None})
    plan = capturing.Plan(command, Choice(kernel, launch_number), window, disk, timeout)
    captured = capturing.capture(plan, settings, output)
    settings = captured.settings
    _tell(*captured.lines, f"Saved as {settings.source} and {LAUNCH}.")
    if captured.was_interrupted:
        return Exit.INTERRUPTED
    if reduce:
        _tell(f"To resume: {capturing.command_for(settings)}")
        wishes = Wishes(not no_experiments, anonymize, zip_)
        result = _reduced(settings, wishes, budget, max_failures)
        show_reduction(result, wishes)
        if captured.kind and result.failure and result.failure.kind != captured.kind:
            echo(f"The program's own failure was of another kind ({captured.kind}).")
        return after_reduction(result)
    if not no_replay:
        _replay(settings)
    _tell(*capturing.hints(settings, was_replayed=not no_replay))
    return Exit.DONE


def _tell(*lines: str) -> None:
    """Standard output is the program's."""
    echo("\n".join(f"kreduce: {line}" for line in lines), err=True)


def _reduced(
    settings: Settings, wishes: Wishes, budget: float | None, max_failures: int | None
) -> Result:
    with shown_progress(budget, max_failures) as progress:
        return capturing.replayed(
            settings,
            partial(reduction.reduce, settings, None, wishes, progress),
            lambda result: result.status == Status.NOT_REPRODUCED,
            progress.listener.warn,
        )


def _replay(settings: Settings) -> None:
    try:
        with shown_progress() as progress:
            (checked,) = capturing.replayed(
                settings,
                lambda is_last: survey.check(settings, progress),
                lambda results: results[0].state == State.PASSES,
                progress.listener.warn,
            )
    except InputError as error:
        _tell(f"It cannot be replayed: {error}")
    else:
        _tell(f"Replayed: {checked.text}", *capturing.comparison(settings, checked.output_bytes))


@app.command("import")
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
    kernel: Kernel = None,
    launch_number: LaunchNumber = None,
    device: o.Device = None,
    icd: o.Icd = None,
    include_dirs: o.Includes = None,
    defines: o.Defines = None,
) -> int:
    """Turn another tool's files into a case."""
    settings = o.settings_from(locals())
    draft = importing.read(source, Choice(kernel, launch_number))
    was_there = bool(output and output.exists())
    folder = importing.new_folder(output, Path(f"{source.resolve().stem}.imported"))
    try:
        settings = importing.write(draft, settings, folder)
    except InputError as error:
        importing.empty(folder, removes=not was_there)
        raise InputError(
            str(error).replace(str(folder / KERNEL), f"{source}, its source")
        ) from None
    echo(
        "\n".join(
            [*draft.notes, f"Wrote {settings.source} and {LAUNCH}.", *capturing.hints(settings)]
        )
    )
    return Exit.DONE
