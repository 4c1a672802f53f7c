"""Turns a compiled program into text that can be searched."""

import subprocess
import tempfile
from pathlib import Path

from kreduce import system
from kreduce.errors import InputError, last_line

_SECONDS = 120


def as_text(binary: bytes, command: str | None, must_work: bool) -> str:
    """Returns what the command prints for the binary. With no command, each byte is a character.

    The command gets a file, and the same bytes on its standard input. If it fails, that is an
    InputError when it `must_work`, and otherwise the text is empty.
    """
    if command is None:
        return binary.decode("latin-1")
    with tempfile.TemporaryDirectory(prefix="kreduce-") as folder:
        (file := Path(folder, "program.bin")).write_bytes(binary)
        path = system.join_command([str(file)])
        line = command.replace("{}", path) if "{}" in command else f"{command} {path}"
        try:
            done = subprocess.run(
                line, shell=True, input=binary, capture_output=True, timeout=_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise InputError(
                f"--disassemble: no end after {_SECONDS} s; use a faster command"
            ) from None
    if done.returncode and must_work:
        last_words = last_line(done.stderr.decode(errors="replace"))
        raise InputError(
            f"--disassemble: {system.describe_exit(done.returncode)} ({last_words}); it gets the "
            "program's file as its last argument, or in the place of {}"
        )
    return "" if done.returncode else done.stdout.decode(errors="replace")
