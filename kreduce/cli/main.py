"""The entry point: turns signals into Ctrl-C, and expected errors into one line."""

import gc
import io
import signal
import sys
from typing import NoReturn

import typer

from kreduce.cli.commands import app
from kreduce.cli.exits import Exit
from kreduce.errors import DeviceLostError, UserError


def main() -> NoReturn:
    for name in signal.Signals.__members__.keys() & {"SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"}:
        # nohup's wish is respected; a shell's, that background jobs ignore `kill -INT`, is not.
        if name != "SIGHUP" or signal.getsignal(signal.Signals[name]) != signal.SIG_IGN:
            signal.signal(signal.Signals[name], signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit its encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    # Syntax trees are many small objects: by default, collecting takes a third of a parse.
    gc.set_threshold(100_000)
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    try:
        return int(app(arguments or ["--help"], prog_name="kreduce", standalone_mode=False))
    except UserError as error:
        return _complain(str(error), Exit.BAD_INPUT)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        hint = f"see {context.command_path if context else 'kreduce'} --help"
        return _complain(f"{error.format_message().rstrip('.')}; {hint}", Exit.BAD_INPUT)
    except OSError as error:
        if error.filename is None:
            raise
        # Even asking whether a file exists fails below a folder that may not be entered.
        remedy = "check the path and its permissions"
        return _complain(f"{error.filename}: {error.strerror}; {remedy}", Exit.BAD_INPUT)
    except DeviceLostError as error:
        return _complain(str(error), Exit.DEVICE_LOST)
    except (KeyboardInterrupt, typer.Abort):
        return Exit.INTERRUPTED


def _complain(message: str, status: Exit) -> int:
    typer.echo(f"kreduce: {' '.join(message.splitlines())}", err=True)
    return status
