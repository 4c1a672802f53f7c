"""Runs the user's interestingness test, as C-Reduce would."""

import os
import shlex
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from kreduce.device import protocol
from kreduce.device.process import Limits, WorkerProcess
from kreduce.device.protocol import Observation
from kreduce.errors import InputError

_INTERPRETERS = ("sh", "bash", "python", "python3", "perl")


class ScriptRunner:
    def __init__(self, command: str, scratch: Path, heartbeat: Callable[[], None]) -> None:
        self._command = _anchored(command)
        self._scratch = scratch
        self._heartbeat = heartbeat
        self._worker: WorkerProcess | None = None

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.close()

    def run(self, files: Mapping[str, bytes], limits: Limits) -> Observation:
        """In a folder that holds these files and nothing else."""
        worker = self._worker or WorkerProcess.for_script(self._scratch, self._command)
        self._worker = worker
        folder = worker.folder / protocol.SCRIPT_FOLDER
        folder.mkdir()
        for name, content in files.items():
            (folder / name).write_bytes(content)
        worker.start_job()
        seen = None
        try:
            seen = worker.watch(limits, self._heartbeat)
            return seen
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            if seen is None or not worker.is_alive or folder.exists():
                self.close()


def _anchored(command: str) -> str:
    """The command with its script's path made absolute, since it runs in another folder."""
    try:
        words = [command] if os.path.isfile(command) else shlex.split(command)  # noqa: PTH113
    except ValueError:  # shell syntax that shlex does not know
        return command
    if os.path.isfile(words[0]):  # noqa: PTH113 (Path.is_file raises on a long command)
        if not os.access(words[0], os.X_OK):
            raise InputError(f"--script {words[0]}: it is not executable; run chmod +x on it")
        index = 0
    elif len(words) > 1 and words[0] in _INTERPRETERS and os.path.isfile(words[1]):  # noqa: PTH113
        index = 1
    else:
        return command
    if words == [command] or any(character.isspace() for character in words[index]):
        return shlex.join([*words[:index], str(Path(words[index]).absolute()), *words[index + 1 :]])
    parts = command.split(maxsplit=index + 1)
    parts[index] = shlex.quote(str(Path(words[index]).absolute()))
    return " ".join(parts)
