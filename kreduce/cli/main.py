"""Starts the program, and turns signals into Ctrl-C and expected errors into one line."""

import signal
import sys
from itertools import takewhile
from typing import NoReturn

import typer

from kreduce.cli.commands import app
from kreduce.cli.exits import Exit
from kreduce.cli.helping import HELP_ALL
from kreduce.cli.streams import guard_standard_streams
from kreduce.errors import DeviceLostError, DriverError, UserError
from kreduce.execution import obstacles
from kreduce.syntax.limits import collect_garbage_seldom

# These commands write no files: all that they give is on standard output.
_PRINTING_COMMANDS = {"check", "devices", "--version", "--show-completion"}


def main() -> NoReturn:
    arguments = sys.argv[1:] or ["--help"]
    _take_signals_as_interrupts()
    collect_garbage_seldom()
    if arguments[0] == "agent":  # it has to notice when the other machine stops reading
        sys.exit(run(arguments))
    output = guard_standard_streams()
    status = run(arguments)
    sys.stdout.flush()
    if output.loss:
        message = f"standard output: {output.loss}; send it to a writable file with free space"
        _complain(message, Exit.BAD_INPUT)
        if status == Exit.DONE and _only_prints(arguments):
            status = Exit.BAD_INPUT
    sys.exit(status)


def _take_signals_as_interrupts() -> None:
    """Makes the signals that end a program act like Ctrl-C.

    SIGINT does so even in a background job, for which a shell turns it off. SIGHUP stays ignored
    under nohup.
    """
    for name in signal.Signals.__members__.keys() & {"SIGINT", "SIGTERM", "SIGBREAK"}:
        signal.signal(signal.Signals[name], signal.default_int_handler)
    hangup = signal.Signals.__members__.get("SIGHUP")
    if hangup and signal.getsignal(hangup) != signal.SIG_IGN:
        signal.signal(hangup, _on_hangup)


def _on_hangup(number: int, frame: object) -> NoReturn:
    """Interrupts once. A closed terminal sends two hangups, which must not count as two Ctrl-Cs."""
    signal.signal(number, lambda number, frame: None)
    raise KeyboardInterrupt


def _only_prints(arguments: list[str]) -> bool:
    own_words = set(takewhile(lambda word: word != "--", arguments))
    return arguments[0] in _PRINTING_COMMANDS or bool(own_words & {"-h", "--help", HELP_ALL})


def run(arguments: list[str]) -> int:
    """Runs a command line, and returns its exit status."""
    try:
        return int(app(arguments or ["--help"], prog_name="kreduce", standalone_mode=False))
    except UserError as error:
        return _complain(_with_its_limit(error), Exit.BAD_INPUT)
    except MemoryError:
        remedy = obstacles.memory_limit() or "close other programs, or lower -j or the counts"
        return _complain(f"out of memory; {remedy}", Exit.BAD_INPUT)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        hint = f"see {context.command_path if context else 'kreduce'} --help"
        return _complain(f"{error.format_message().rstrip('.')}; {hint}", Exit.BAD_INPUT)
    except OSError as error:
        if limit := obstacles.limit_behind(str(error)):
            return _complain(f"{error.strerror}; {limit}", Exit.BAD_INPUT)
        if error.filename is None:
            raise
        # Even asking whether a file exists fails below a folder that may not be entered.
        remedy = "check the path and its permissions"
        return _complain(f"{error.filename}: {error.strerror}; {remedy}", Exit.BAD_INPUT)
    except DeviceLostError as error:
        return _complain(str(error), Exit.DEVICE_LOST)
    except (KeyboardInterrupt, typer.Abort):
        return Exit.INTERRUPTED


def _with_its_limit(error: UserError) -> str:
    """Puts a limit of this shell or job in the place of the remedy, if that is the cause."""
    text = str(error)
    if limit := obstacles.limit_behind(text):
        return f"{text.rsplit('; ', 1)[0]}; {limit}"
    if isinstance(error, DriverError) and (limit := obstacles.memory_limit()):
        return f"{text}. Note that {limit}"
    return text


def _complain(message: str, status: Exit) -> int:
    typer.echo(f"kreduce: {' '.join(message.splitlines())}", err=True)
    return status
