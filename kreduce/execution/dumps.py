"""Collects the compiled code that a driver has left in a worker's folder, and turns it into text.

It runs on the device's machine, since only that one has the tools for the driver's formats.
"""

import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_BITCODE = b"BC\xc0\xde"
_ELF = b"\x7fELF"
_SECONDS = 10  # A controller on another machine takes a silence of 20 s for a lost host.
_OBJECT_HEADER = re.compile(r"\A\s*.*: +file format .*\n+")  # It holds the file's path.


class DumpFiles:
    """The files that a job adds to a worker's folder. Those of earlier jobs are passed over."""

    def __init__(self, folder: Path, patterns: Mapping[str, str]) -> None:
        """`patterns` has a glob for each kind of dump. It is made before the job starts."""
        self._folder = folder
        self._patterns = patterns
        self._earlier = {file for each in patterns.values() for file in self._files(each)}

    def _files(self, pattern: str) -> set[tuple[int, Path]]:
        """Returns each file with the time of its writing, since a driver may use a name again."""
        files = filter(Path.is_file, self._folder.glob(pattern))
        return {(each.stat().st_mtime_ns, each) for each in files}

    def texts(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Returns each kind of dump that can be read. `environment` is the worker's."""
        texts = {}
        for kind, pattern in self._patterns.items():
            # Drivers put random names into paths, so the files go by the order of their writing.
            new = sorted(self._files(pattern) - self._earlier)
            texts[kind] = "\n".join(filter(None, (_as_text(path, environment) for _, path in new)))
        return {kind: text for kind, text in texts.items() if text}


def _as_text(path: Path, environment: Mapping[str, str]) -> str:
    """Returns nothing if the file is binary, and no tool here can read it."""
    data = path.read_bytes()
    file = str(path)
    if data.startswith(_BITCODE):
        own_llvm = [sys.executable, "-m", "kreduce.execution.bitcode", file]
        return _first_output([own_llvm, ["llvm-dis", file, "-o", "-"]], environment)
    if data.startswith(_ELF):
        tools = [[each, "-dr", "--no-show-raw-insn", file] for each in ("objdump", "llvm-objdump")]
        return _OBJECT_HEADER.sub("", _first_output(tools, None))
    return "" if b"\0" in data.rstrip(b"\0") else data.rstrip(b"\0").decode(errors="replace")


def _first_output(commands: list[list[str]], environment: Mapping[str, str] | None) -> str:
    """Returns what the first of the commands that works has printed."""
    for command in commands:
        with suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run(
                command, capture_output=True, env=environment, timeout=_SECONDS, check=True
            )
            return done.stdout.decode(errors="replace")
    return ""
