"""This module preprocesses with the user's own command (--cpp)."""

import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kreduce.errors import InputError
from kreduce.syntax.assembly import assemble
from kreduce.syntax.files import read_text
from kreduce.syntax.lexer import code_tokens
from kreduce.syntax.preprocessor import Unit, file_macro
from kreduce.syntax.source import Place, Source

_SECONDS = 60
_LINE_MARKER = re.compile(r'#\s*(?:line\s+)?(\d+)\s+"(.*)"(.*)')


def preprocess_with(words: list[str], unit: Unit) -> Source:
    """Runs a command that takes -I and -D flags and a path, and prints the preprocessed text."""
    flags = [f"-I{folder}" for folder in unit.include_dirs] + [f"-D{d}" for d in unit.defines]
    path = f"./{unit.path}" if str(unit.path).startswith("-") else str(unit.path)
    command = shlex.join(words)
    with (
        tempfile.TemporaryDirectory(prefix="kreduce-cpp-") as folder,
        Path(folder, "output").open("wb") as output,
    ):
        try:
            done = subprocess.run(
                [*words, *flags, path],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                errors="replace",
                timeout=_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise InputError(f"--cpp {command}: {error}; give one such as 'cpp -undef'") from None
        if done.returncode:
            lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
            cause = next((line for line in lines if "error" in line), lines[0])
            raise InputError(f"--cpp {command}: {cause}; correct the source or the command")
        return assemble(_placed_tokens(read_text(Path(output.name)), str(unit.path)), unit.path)


def _placed_tokens(text: str, file: str) -> Iterator[tuple[str, Place]]:
    line = 1
    position = 0
    is_users = True
    for token in code_tokens(text):
        line += text.count("\n", position, token.start)
        position = token.start
        if marker := _LINE_MARKER.match(token.text):
            line = int(marker[1]) - 1
            file = marker[2]
            # The compiler's own header declares what the driver will declare again.
            is_users = "3" not in marker[3] and not Path(file).name.startswith("opencl-c")
        elif is_users and token.kind != "directive":
            is_file_macro = token.text == f'"{file}"'
            yield file_macro(file) if is_file_macro else token.text, Place(file, line)
        elif is_users and token.text.startswith("#pragma"):
            yield f"\n{token.text}\n", Place(file, line)
