"""Runs kernels in one worker, and replaces it whenever it can no longer be trusted."""

import json
import struct
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path

from kreduce.case.launch import Argument, Image, Launch, Sampler, SeparateBuild, Step, Write
from kreduce.case.sequences import as_a_call
from kreduce.errors import AbandonedError
from kreduce.execution import printing, protocol, sharing
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Device, Ending, Job, Observation, Phase, Start
from kreduce.execution.recovery import HealthProblem, Recovery
from kreduce.execution.remote import transport_to
from kreduce.execution.requests import Request
from kreduce.execution.transport import Transport
from kreduce.syntax.types import INT

_BUILDS_PER_WORKER = 300  # Drivers leak memory and fill their caches.
_STAGED_BYTES_PER_WORKER = 1 << 30  # the limit on staged data, besides the last job's
# A run that is abandoned may last this long, since that costs less than a new worker.
_GRACE_SECONDS = 0.5
_FIRST_HEALTH_LIMITS = Limits(running=20, other=60, memory=4 << 30)
_HEALTH_LIMITS = Limits(running=5, other=20, memory=4 << 30)


_KNOWN_GOOD = Request(
    "__kernel void good(__global int *out) { out[get_global_id(0)] = 3 * get_global_id(0) + 1; }",
    "good",
    Launch((4,), (1,), (Argument("out", "buffer", bytes(16), INT, INT),)),
    reuses_build=True,
)
_KNOWN_GOOD_OUTPUT = {"out": struct.pack("4i", 1, 4, 7, 10)}


class Supervisor:
    """A supervisor starts one worker process, checks its health, and gives it jobs."""

    def __init__(
        self,
        device: Device,
        scratch: Path,
        heartbeat: Callable[[], None],
        recovery: Recovery,
        environment: Mapping[str, str | None],
    ) -> None:
        self.device = device
        self.lock = sharing.lock_for(device)
        self._scratch = scratch
        self._heartbeat = heartbeat
        self._recovery = recovery
        self._environment = environment
        self._transport: Transport | None = None
        self._staged: dict[str, int] = {}  # the size of each data file that the worker has
        self._builds = 0
        self._last_source = ""
        self.is_fresh = True  # Its worker has run nothing but the known-good kernel.
        self.is_starting = False  # That kernel's first answer has not been read.
        self.started_at = 0.0
        self._outages = 0  # the device's count of outages when the worker was started
        sharing.register(self)

    def close(self) -> None:
        """Stops the worker. The next run starts another."""
        with self.lock:
            transport = self._transport
            self._transport = None
            self._staged = {}
            self._builds = 0
            self.is_fresh = True
            self.is_starting = False
            if transport:
                transport.close()

    @property
    def is_cold(self) -> bool:
        """Tells whether it has no worker."""
        return self._transport is None

    @property
    def is_spare(self) -> bool:
        """Tells whether it has a worker that has run no case."""
        return self.is_fresh and not self.is_cold

    def worker(self) -> Transport:
        """Returns its worker. If there is none, it starts one on the known-good kernel."""
        with self.lock:
            if self._transport is None:
                device = self.device
                sharing.vacate(device)
                # Oclgrind reads its checks from the environment once, and forks safely.
                arguments = ["fork" if device.is_simulator else "warm", json.dumps(device.identity)]
                variables = dict(self._environment)
                start = Start(icd=device.icd, environment=variables, arguments=arguments)
                self._transport = transport_to(device.host, self._scratch, start)
                self._outages = self._recovery.outages
                self._submit(_KNOWN_GOOD, self._health_limits)
                self.is_starting = True
                self.started_at = time.monotonic()
            return self._transport

    @property
    def _health_limits(self) -> Limits:
        return _HEALTH_LIMITS if self._recovery.has_worked else _FIRST_HEALTH_LIMITS

    def health_problem(self, anew: bool = False) -> HealthProblem | None:
        """Returns why the known-good kernel fails, or None if it passes.

        With `anew`, only a run that begins now counts.
        """
        with self.lock:
            if self._outages != self._recovery.outages:
                self.close()
            is_older = anew and not self.is_cold
            self.worker()
            problem = self._known_good_problem() if self.is_starting else None
            if is_older and not problem:
                self._submit(_KNOWN_GOOD, self._health_limits)
                problem = self._known_good_problem()
            return problem

    def _known_good_problem(self) -> HealthProblem | None:
        seen = self._collect(_KNOWN_GOOD)
        self.is_starting = False
        if seen.buffers == _KNOWN_GOOD_OUTPUT:
            self._recovery.has_worked = True
            return None
        self.close()
        cause, remedy = _explain_bad_health(seen)
        is_quick = seen.ending != Ending.TIMEOUT
        return HealthProblem(
            f"{self.device}: {cause}", remedy, is_quick, seen.ending == Ending.LOST
        )

    def run(self, request: Request, limits: Limits, fresh: bool) -> Observation:
        """Runs a request once, in a healthy worker. `fresh` asks for one that has run no case."""
        room = _STAGED_BYTES_PER_WORKER + (request.launch.data_bytes if request.launch else 0)
        is_worn = self._builds > _BUILDS_PER_WORKER or sum(self._staged.values()) > room
        if is_worn or (fresh and not self.is_fresh):
            self.close()
        while True:
            self._recovery.ensure(self.health_problem)
            with self.lock:
                if not self.is_cold:  # Another thread may have stopped the worker meanwhile.
                    return self._run(request, limits)

    def _run(self, request: Request, limits: Limits) -> Observation:
        self._submit(request, limits)
        seen = self._collect(request)
        self.is_fresh = False
        self._builds += not (request.reuses_build and request.source == self._last_source)
        self._last_source = request.source
        is_simulator = self.device.is_simulator
        is_clean = seen.ending == Ending.DONE or seen.phase == Phase.BUILD or is_simulator
        if not (self.worker().is_alive and is_clean):
            self.close()
        elif seen.ending == Ending.DONE and request.launch and not is_simulator:
            # A broken device may report success and do nothing.
            seen = replace(seen, is_suspect=bool(self.health_problem(anew=True)))
        if limits.gives_way:  # Its priority may still be low.
            self.close()
        return seen

    def _collect(self, request: Request) -> Observation:
        grace_ends = time.monotonic() + _GRACE_SECONDS

        def heartbeat() -> None:
            try:
                self._heartbeat()
            except AbandonedError:
                if time.monotonic() > grace_ends:
                    raise

        try:
            seen = self.worker().collect(heartbeat)
        except BaseException as error:
            # A worker's first answer can just as well be read by the next run.
            if not (self.is_starting and isinstance(error, AbandonedError)):
                self.close()
            raise
        buffers = printing.with_its_header(seen.buffers, request)
        # A buffer that has not changed shares its memory with the input.
        given = request.launch.passed if request.launch else ()
        buffers |= {each.name: each.data for each in given if buffers.get(each.name) == each.data}
        return replace(seen, buffers=buffers)

    def _submit(self, request: Request, limits: Limits) -> None:
        """Sends a job to the worker, with the data files that it does not have yet."""
        launch = request.launch
        files = {
            protocol.input_file(argument.digest): argument.data
            for argument in (launch.all_data if launch else ())
            if argument.kind != "local"
        }
        new = {name: data for name, data in files.items() if name not in self._staged}
        # Oclgrind gets the validator's options only, so it runs all steps from one program.
        calls = launch.calls if launch and not self.device.is_simulator else []
        others = list(dict.fromkeys(call.program for call in calls if call.program))
        job = Job(
            source=request.source,
            options=[" ".join(each) for each in (request.options, *(o.options for o in others))],
            include_dirs=[str(folder.absolute()) for folder in request.include_dirs],
            kernel=request.kernel,
            launch=_job_launch(launch, request.kernel, others) if launch else None,
            environment=dict(request.environment),
            wants_binary=request.wants_binary,
            dump_files=dict(request.dump_files),
            reuses_build=request.reuses_build,
            stops_at=request.stops_at,
        )
        self.worker().submit(job, new, replace(limits, is_on_a_cpu=self.device.isolates_failures))
        self._staged |= {name: len(data) for name, data in new.items()}


def _job_launch(launch: Launch, kernel: str, others: list[SeparateBuild]) -> protocol.JobLaunch:
    return protocol.JobLaunch(
        buffers=[_job_argument(each) for each in launch.passed if each.is_stored],
        steps=[_job_step(step, others) for step in (*launch.steps, as_a_call(launch, kernel))],
    )


def _job_step(step: Step, others: list[SeparateBuild]) -> protocol.JobCall | protocol.JobWrite:
    if isinstance(step, Write):
        return protocol.JobWrite(content=_job_argument(step.content), start=step.start)
    return protocol.JobCall(
        kernel=step.kernel,
        program=others.index(step.program) + 1 if step.program in others else 0,
        global_size=step.launch.global_size,
        local_size=step.launch.local_size,
        offset=step.launch.offset,
        repeat=step.launch.repeat,
        arguments=[_job_argument(each) for each in step.launch.arguments],
    )


def _job_argument(argument: Argument) -> protocol.JobArgument:
    detail = argument.detail
    return protocol.JobArgument(
        kind=argument.kind,
        size=len(argument.data),
        file=protocol.input_file(argument.digest),
        name=argument.name,
        detail=asdict(detail) if isinstance(detail, Image | Sampler) else detail,
    )


def _explain_bad_health(seen: Observation) -> tuple[str, str]:
    """Returns the cause and the remedy for a failure of the known-good kernel."""
    if seen.ending == Ending.ABSENT:
        reason = f" ({seen.code})" if seen.code else ""
        return f"its driver no longer lists it{reason}", "bring it back, or choose another device"
    said = f"{seen.build_log}\n{seen.stderr}".strip()
    if "link" in said.lower() or '"ld"' in said or "-lgcc" in said:
        remedy = "the driver cannot link kernels: install a linker (apt-get install binutils gcc)"
    elif seen.ending == Ending.ERROR and seen.phase == Phase.INIT:
        remedy = "end any program that has it open in exclusive mode, or else reset it"
    else:
        remedy = "reset it or repair its driver, or choose another with --device"
    what = "wrong output" if seen.ending == Ending.DONE else f"{seen.code or seen.ending}"
    last_words = f", '{said.splitlines()[-1][:160]}'" if said else ""
    return f"cannot run a known-good kernel ({what} in phase {seen.phase}{last_words})", remedy
