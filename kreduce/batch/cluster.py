"""Runs a batch's tasks on a Dask cluster. Dask places them, and retries those whose worker dies."""

import logging
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, wait
from distributed.security import Security

from kreduce.batch import cluster_worker, file_transfer, outcomes
from kreduce.batch.cluster_worker import RESOURCE, TaskReply, TaskRequest
from kreduce.batch.records import Stage
from kreduce.batch.tasks import MOST_DEATHS, BatchListener, Step, Task
from kreduce.errors import DeviceLostError, InputError, UserError, suggest
from kreduce.inputs.settings import Settings

_CONNECT_SECONDS = 15
_POLL_SECONDS = 0.5
_FIRST_WORKER_SECONDS = 30
_NO_WORKER_SECONDS = 120  # time for a worker to restart, or its machine to reboot
_GRACE_SECONDS = 20  # past the budget, for a task that had to wait for a worker
_START_A_WORKER = f"start one with: dask worker ADDRESS --resources {RESOURCE}NAME=1"


@dataclass
class _Job:
    """A submitted task, with the number of its saves, warnings and starts seen so far."""

    task: Task
    key: str  # the name of its metadata on the scheduler
    future: Any
    saves: int = 0
    warnings: int = 0
    starts: int = 0


class ClusterBatchExecutor:
    """A `BatchExecutor` that sends each task, with its files, to a worker that has the device."""

    def __init__(
        self, address: str, settings: Settings, listener: BatchListener, deadline: float
    ) -> None:
        self._deadline = deadline + _GRACE_SECONDS
        self._address = address
        self._shared = settings
        self._listener = listener
        self._batch = f"kreduce-{uuid.uuid4().hex}"
        self.loss = ""
        self.driver_seconds = 0.0
        self._last_problem = ""
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # it would log tracebacks
        try:
            self._client: Any = Client(address, timeout=_CONNECT_SECONDS, security=Security())
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            remedy = "check the address, and the TLS files in Dask's configuration"
            raise InputError(f"--scheduler {address}: {error}; {remedy}") from None

    def close(self) -> None:
        with suppress(Exception):  # a client without its scheduler raises errors of all kinds
            self._client.set_metadata([self._batch, "ended"], True)
            self._client.run(cluster_worker.close_runners, self._batch, on_error="ignore")
        self._client.close()

    def _declared(self) -> list[tuple[str, float]]:
        """Returns the name and amount of each device that a worker declares as a resource."""
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        return [
            (name.removeprefix(RESOURCE), amount)
            for worker in workers
            for name, amount in worker["resources"].items()
            if name.startswith(RESOURCE) and amount
        ]

    @property
    def slots(self) -> int:
        return sum(name == self._shared.device for name, _ in self._declared())

    def devices(self) -> list[str]:
        deadline = time.monotonic() + _FIRST_WORKER_SECONDS
        wanted = self._shared.device
        while not (declared := self._declared()) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        if not (names := sorted({name for name, _ in declared})):
            raise InputError(f"{self._address}: no worker declares a device; {_START_A_WORKER}")
        if wanted is None and len(names) > 1:
            raise InputError(f"--device: the workers have {', '.join(names)}; name one")
        if wanted is not None and wanted not in names:
            raise InputError(f"--device {wanted}: no worker declares it; {suggest(wanted, names)}")
        self._shared = replace(self._shared, device=(name := wanted or names[0]))
        if any(each == name and amount != 1 for each, amount in declared):
            raise InputError(f"{RESOURCE}{name}: a device runs one case at a time; declare it as 1")
        future = self._submit(cluster_worker.devices, self._batch, self._shared)
        while not future.done():  # another batch may have every worker
            if not self.slots or time.monotonic() > self._deadline:
                raise DeviceLostError(f"{self._address}: no worker has become free; run it again")
            time.sleep(_POLL_SECONDS)
        try:
            found: list[str] | UserError = future.result()
        except Exception as error:  # whatever the worker's Python raises
            remedy = "install this very version of kreduce[cluster] on the scheduler and workers"
            raise InputError(f"{self._address}: a worker failed ({error!r}); {remedy}") from None
        if isinstance(found, UserError):
            raise InputError(f"on a worker: {found}")
        return found

    def _submit(self, function: Callable[..., object], *arguments: object) -> Any:
        resources = {f"{RESOURCE}{self._shared.device}": 1}
        return self._client.submit(function, *arguments, resources=resources, pure=False)

    def _begin(self, task: Task) -> _Job:
        key = f"kreduce-{uuid.uuid4().hex}"
        settings = replace(task.settings, device=self._shared.device)
        resumes = task.step != Step.CHECK and not task.is_fresh
        request = TaskRequest(
            self._batch,
            key,
            self._shared,
            replace(task, settings=settings, files=[]).with_paths(Path.absolute),
            file_transfer.pack_inputs(task.files),
            file_transfer.pack_folder(task.folder, with_journal=True) if resumes else {},
        )
        return _Job(task, key, self._submit(cluster_worker.perform, request))

    def run(self, tasks: Iterator[Task], done: Callable[[Task], None]) -> None:
        jobs: list[_Job] = []
        try:
            self._run(tasks, done, jobs)
        except Exception as error:
            # A client that has lost its scheduler raises errors of all kinds.
            if self._client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            self.loss = f"the scheduler at {self._address} no longer answers"
        finally:
            for job in jobs:
                self._abandon(job)
                done(job.task)

    def _run(self, tasks: Iterator[Task], done: Callable[[Task], None], jobs: list[_Job]) -> None:
        again = deque[Task]()
        had_workers_at = time.monotonic()
        while not self.loss and time.monotonic() < self._deadline:
            slots = self.slots
            while len(jobs) < max(slots, 1) and (
                task := again.popleft() if again else next(tasks, None)
            ):
                try:
                    jobs.append(self._begin(task))
                except InputError as error:
                    outcomes.give_up(task.record, str(error))
                    done(task)
            if not jobs:
                return
            with suppress(TimeoutError):
                wait([each.future for each in jobs], _POLL_SECONDS, "FIRST_COMPLETED")
            for job in list(jobs):
                has_ended = job.future.done()
                self._follow(job)
                if has_ended:
                    has_run = self._finish(job)
                    jobs.remove(job)
                    done(job.task) if has_run else again.append(job.task)
            if slots:
                had_workers_at = time.monotonic()
            elif time.monotonic() - had_workers_at > _NO_WORKER_SECONDS:
                self.loss = self._last_problem or "no worker is left"
                for job in jobs:  # each worker that began it has gone down
                    job.task.record.deaths += job.starts

    def _follow(self, job: _Job) -> None:
        """Passes on the progress, warnings and saved files that a job's worker has published."""
        state = self._client.get_metadata([job.key, "state"], None) or {}
        name = job.task.record.name
        if (starts := state.get("deaths", -1) + 1) > max(job.starts, 1):
            self._listener.warn(f"{name}: its worker went down, so another has it")
        job.starts = starts
        for text in (warnings := state.get("warnings", []))[job.warnings :]:
            self._listener.warn(f"{name}: {text}")
        job.warnings = len(warnings)
        self._listener.update(job.task, state.get("line", "waiting for a worker"))
        if state.get("saves", 0) > job.saves:
            job.saves = state["saves"]
            self._receive(self._client.get_metadata([job.key, "best"]), job.task)

    def _receive(self, files: file_transfer.Files, task: Task) -> None:
        if target := file_transfer.receive(files, task.folder):
            self._listener.warn(f"{task.record.name}: the earlier files are now in {target}")

    def _finish(self, job: _Job) -> bool:
        """Takes in an ended job's result. Returns False if another worker has to run the task."""
        record = job.task.record
        try:
            reply: TaskReply = job.future.result()
        except KilledWorker:
            record.deaths += max(job.starts, MOST_DEATHS)
            outcomes.set_aside(record)
        except Exception as error:  # whatever the worker's Python raises
            if job.future.cancelled():
                raise
            outcomes.give_up(record, f"On a worker: {error!r}")
        else:
            if reply.loss:
                self._last_problem = reply.loss
                self._listener.warn(f"a worker has lost its device, and gets no more: {reply.loss}")
                return False
            vars(record).update(vars(reply.record))
            self._receive(reply.folder, job.task)
            self.driver_seconds += reply.driver_seconds
        finally:
            self._client.set_metadata([job.key], {})
        return True

    def _abandon(self, job: _Job) -> None:
        """Records how far a job had got when the batch stopped waiting for it."""
        record = job.task.record
        if job.saves and record.stage == Stage.CHECKED:
            record.stage = Stage.STOPPED
            record.has_a_folder = True
        if record.deaths >= MOST_DEATHS:
            outcomes.set_aside(record)
