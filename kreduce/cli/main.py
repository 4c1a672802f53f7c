"""The entry point: picks the command, and turns expected errors into one line."""

import gc
import signal
import sys
from importlib.metadata import version
from typing import NoReturn

import typer

from kreduce.cli import batch_command, capture_commands
from kreduce.cli.commands import app
from kreduce.cli.exits import Exit
from kreduce.errors import DeviceLostError, InputError

_COMMANDS = ("reduce", "report", "check", "init", "devices", "capture", "import", "batch", "agent")

app.add_typer(capture_commands.app)
app.add_typer(batch_command.app)


def main() -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # nohup's wish is respected; a shell's, that background jobs ignore `kill -INT`, is not.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    # Syntax trees are many small objects: by default, collecting takes a third of a parse.
    gc.set_threshold(100_000)
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    if arguments == ["--version"]:
        typer.echo(f"kreduce {version('kreduce')}")
        return Exit.DONE
    if not arguments:
        arguments = ["--help"]
    elif arguments[0] not in (*_COMMANDS, "-h", "--help"):
        arguments = ["reduce", *arguments]
    try:
        return int(app(arguments, prog_name="kreduce", standalone_mode=False))
    except InputError as error:
        return _complain(str(error), Exit.BAD_INPUT)
    except typer.TyperException as error:
        hint = f"see kreduce {arguments[0]} --help"
        return _complain(f"{error.format_message().rstrip('.')}; {hint}", Exit.BAD_INPUT)
    except DeviceLostError as error:
        return _complain(str(error), Exit.DEVICE_LOST)
    except (KeyboardInterrupt, typer.Abort):
        return Exit.INTERRUPTED


def _complain(message: str, status: Exit) -> int:
    typer.echo(f"kreduce: {' '.join(message.splitlines())}", err=True)
    return status
