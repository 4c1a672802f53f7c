"""Runs the user's interestingness test, as C-Reduce would."""

import os
import re
import shutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from kreduce import system
from kreduce.errors import InputError
from kreduce.execution import protocol
from kreduce.execution.pool import Pool
from kreduce.execution.process import Limits, WorkerProcess
from kreduce.execution.protocol import Observation

_SCRIPT = re.compile(
    r"\s*(?P<interpreter>(?:\S*/)?(?:(?:ba|da|z)?sh|python[\d.]*|perl)\s+(?:-\S+\s+)*)?"
    r"""(?P<path>'[^']*'|"[^"]*"|[^\s;&|<>()]+)"""
)


class ScriptRunner:
    """Runs one shell command, in up to `jobs` workers at once. Only the executor uses it."""

    def __init__(
        self,
        command: str,
        scratch: Path,
        heartbeat: Callable[[], None],
        jobs: int = 1,
        environment: Mapping[str, str] = os.environ,
    ) -> None:
        start = partial(WorkerProcess.for_script, scratch, _anchored(command), environment)
        self._pool = Pool([_ScriptWorker(start, heartbeat) for _ in range(jobs)], heartbeat)

    def close(self) -> None:
        self._pool.close()

    def run(self, files: Mapping[str, bytes], limits: Limits) -> Observation:
        """Runs the command in a folder that holds these files and nothing else."""
        with self._pool.borrowed(lambda each: (each.is_cold,)) as worker:
            return worker.run(files, limits)


class _ScriptWorker:
    def __init__(self, start: Callable[[], WorkerProcess], heartbeat: Callable[[], None]) -> None:
        self._start = start
        self._heartbeat = heartbeat
        self._worker: WorkerProcess | None = None

    @property
    def is_cold(self) -> bool:
        return self._worker is None

    def close(self) -> None:
        worker = self._worker
        self._worker = None
        if worker:
            worker.close()

    def run(self, files: Mapping[str, bytes], limits: Limits) -> Observation:
        worker = self._worker or self._start()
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
    """Returns the command with its script's path made absolute, as it runs in another folder."""
    # os.path, since Path.is_file raises on a long command.
    if os.path.isfile(command):  # noqa: PTH113
        command = system.join_command([command])
    found = _SCRIPT.match(command)
    if not found or not os.path.isfile(name := found["path"].strip("'\"")):  # noqa: PTH113
        return command
    if not found["interpreter"] and not os.access(name, os.X_OK):
        raise InputError(f"--script {name}: it is not executable; run chmod +x on it")
    absolute = system.join_command([str(Path(name).absolute())])
    return command[: found.start("path")] + absolute + command[found.end() :]
