"""Hands jobs to a worker through the files in its folder, and collects what came of them."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from kreduce import system
from kreduce.errors import StorageError
from kreduce.execution import protocol
from kreduce.execution.dumps import DumpFiles
from kreduce.execution.printing import PRINTED
from kreduce.execution.process import Limits, WorkerProcess
from kreduce.execution.protocol import Ending, Job, Observation, Start

_MAX_LOG_CHARACTERS = 1 << 20
_LEAST_FREE_BYTES = 1 << 20


class Transport(Protocol):
    """The way to one worker, on this machine or another. It runs one job at a time."""

    @property
    def is_alive(self) -> bool: ...

    def submit(self, job: Job | None, inputs: Mapping[str, bytes], limits: Limits) -> None:
        """Starts a job without waiting for it. A worker that lists devices takes None.

        `inputs` are the job's data files that no earlier job had.
        """

    def collect(self, heartbeat: Callable[[], None]) -> Observation:
        """Waits for the job's end, and keeps calling `heartbeat` meanwhile."""

    def close(self) -> None: ...


class LocalTransport:
    """A transport to a worker on this machine."""

    def __init__(self, scratch: Path, start: Start) -> None:
        with _using(scratch):
            self._worker = WorkerProcess.for_driver(scratch, start)
        self._folder = self._worker.folder
        self._submitted: tuple[Job | None, Limits] | None = None
        self._dumps = DumpFiles(self._folder, {})

    @property
    def is_alive(self) -> bool:
        return self._worker.is_alive

    def close(self) -> None:
        self._worker.close()

    def submit(self, job: Job | None, inputs: Mapping[str, bytes], limits: Limits) -> None:
        self._submitted = job, limits
        if job is None:
            return
        self._dumps = DumpFiles(self._folder, job["dump_files"])
        files = {
            **inputs,
            protocol.JOB_FILE: json.dumps(job).encode(),
            protocol.LOG_FILE: b"",
            protocol.FINDINGS_FILE: b"",
            protocol.BINARY_FILE: b"",
        }
        with _using(self._folder):
            for name, data in files.items():
                (self._folder / Path(name).name).write_bytes(data)
            for index, folder in enumerate(job["include_dirs"]):
                link = self._folder / protocol.include_link(index)
                link.unlink(missing_ok=True)
                system.link_folder(link, Path(folder))
        self._worker.start_job()

    def collect(self, heartbeat: Callable[[], None]) -> Observation:
        assert self._submitted
        job, limits = self._submitted
        seen = self._worker.watch(limits, heartbeat)
        if seen.ending == Ending.UNWRITABLE:
            raise _unwritable(self._folder, seen.code)
        # A driver that cannot write its files fails in ways that look like its own bugs, and a
        # reference that cannot write its findings seems to have none.
        if shutil.disk_usage(self._folder).free < _LEAST_FREE_BYTES:
            raise _unwritable(self._folder, "No space left on device")
        launch = job["launch"] if job and seen.ending == Ending.DONE else None
        buffers = {
            argument["name"]: self._read(protocol.output_file(index))
            for index, argument in enumerate(launch["buffers"] if launch else [])
        }
        if launch and self._worker.printed is not None:
            buffers[PRINTED] = self._worker.printed
        return replace(
            seen,
            buffers=buffers,
            binary=self._read(protocol.BINARY_FILE),
            dumps=self._dumps.texts(self._worker.environment),
            build_log=self._read(protocol.LOG_FILE).decode(errors="replace")[:_MAX_LOG_CHARACTERS],
            stderr=self._read(protocol.FINDINGS_FILE).decode(errors="replace") + seen.stderr,
        )

    def _read(self, name: str) -> bytes:
        path = self._folder / name
        return path.read_bytes() if path.exists() else b""


def _unwritable(folder: Path, cause: str | None) -> StorageError:
    return StorageError(f"{folder}: {cause}; free some space, or set TMPDIR to another folder")


@contextmanager
def _using(folder: Path) -> Iterator[None]:
    """Turns an OSError into a StorageError that names the folder."""
    try:
        yield
    except OSError as error:
        raise _unwritable(folder, error.strerror) from None
