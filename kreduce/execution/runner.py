"""Runs kernels on one device, in as many workers as may use it at once."""

import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from kreduce import system
from kreduce.errors import DeviceLostError, DriverError
from kreduce.execution.pool import Pool
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Device, Observation
from kreduce.execution.recovery import Recovery
from kreduce.execution.requests import Request
from kreduce.execution.supervisor import Supervisor
from kreduce.execution.transport import Transport

# A new worker takes about as long to start as three runs that each cost one.
_MOST_SPARES = 3
_LONG_WAITS = 2  # the original's and the result's, which may run beside the search


class Runner:
    """Lends each run one of a device's workers. Only the executor uses it."""

    def __init__(
        self,
        device: Device,
        scratch: Path,
        heartbeat: Callable[[], None] = lambda: None,
        jobs: int = 1,
        recovery: Recovery | None = None,
        environment: Mapping[str, str | None] | None = None,
    ) -> None:
        """`heartbeat` is called often during a run, and may raise to abandon it."""
        self.device = device
        self.driver_seconds = 0.0  # spent building, launching and reading
        self._recovery = recovery or Recovery(heartbeat=heartbeat)
        self._cores = jobs if device.host else system.usable_cores()
        self._spares = 0  # fresh workers to keep ready
        self._losses = 0
        self._counting = threading.Lock()
        count = min(jobs, self._cores + 1)  # More would only wait for a core.
        if not device.isolates_failures:
            count = 1  # sharing.py says why.
        elif not device.is_simulator:
            count += _LONG_WAITS + _MOST_SPARES
        # A supervisor starts its worker only when it is first used.
        terms = device, scratch, heartbeat, self._recovery, environment or {}
        self._pool = Pool([Supervisor(*terms) for _ in range(count)], heartbeat)

    def close(self) -> None:
        self._pool.close()

    @property
    def started_workers(self) -> int:
        return sum(not each.is_cold for each in self._pool.members)

    @property
    def outages(self) -> int:
        """How often the device has stopped working so far."""
        return self._recovery.outages

    def pause(self, seconds: float) -> None:
        self._recovery.pause(seconds)

    def warm_up(self) -> Transport:
        """Starts the worker for the next run, and does not wait for it."""
        with self._pool.borrowed(_unreadiness) as supervisor:
            return supervisor.worker()

    def health_problem(self) -> str | None:
        """Says why the device cannot run a known-good kernel, with the remedy, if it cannot."""
        try:
            self.make_ready(fresh=False)
        except (DriverError, DeviceLostError) as error:
            return str(error).removeprefix(f"{self.device}: ")
        return None

    def make_ready(self, fresh: bool) -> None:
        """Returns once the worker for the next run has run the known-good kernel."""
        with self._pool.borrowed(_staleness if fresh else _unreadiness) as supervisor:
            self._recovery.ensure(supervisor.health_problem)

    def keep_a_spare(self) -> None:
        """Starts a worker for the next run that needs a fresh one, and another after that run."""
        self._spares = max(self._spares, 1)
        self._start_spares()

    def run(self, request: Request, limits: Limits, fresh: bool = False) -> Observation:
        """Runs a kernel once. `fresh` asks for a worker that no candidate can have corrupted."""
        with self._pool.borrowed(_staleness if fresh else _unreadiness) as supervisor:
            self._start_spares()
            seen = supervisor.run(request, limits, fresh)
            is_lost = supervisor.is_cold
            with self._counting:
                self.driver_seconds += seen.driver_seconds
                self._losses += is_lost
                self._spares = max(self._spares, min(self._losses, self._cores, _MOST_SPARES))
            if is_lost and self.device.is_simulator:
                supervisor.worker()
            if fresh and not is_lost:  # It takes the place of one that has run more cases.
                self._close_a_used_worker()
        self._start_spares()
        return seen

    def _start_spares(self) -> None:
        """A spare vouches for the device after a failure, and takes over from the lost worker."""
        if self.device.isolates_failures and not self.device.is_simulator:
            with self._pool.all_idle() as idle:
                missing = max(self._spares - sum(each.is_spare for each in idle), 0)
                for supervisor in [each for each in idle if each.is_cold][:missing]:
                    supervisor.worker()

    def _close_a_used_worker(self) -> None:
        with self._pool.all_idle() as idle:
            if used := next((each for each in idle if not each.is_fresh), None):
                used.close()

    def check_health(self) -> None:
        """Returns once the known-good kernel has run again; see Recovery.ensure."""
        with self._pool.borrowed(_delay) as supervisor:
            self._recovery.ensure(lambda: supervisor.health_problem(anew=True))


def _delay(supervisor: Supervisor) -> tuple[float, ...]:
    """Orders workers by how soon they can answer."""
    return supervisor.is_cold, supervisor.is_starting, supervisor.started_at


def _unreadiness(supervisor: Supervisor) -> tuple[float, ...]:
    """Orders workers for an ordinary run: a used one first, so that the spares stay fresh."""
    return supervisor.is_fresh, *_delay(supervisor)


def _staleness(supervisor: Supervisor) -> tuple[float, ...]:
    """Orders workers for a run that needs a fresh one."""
    return not supervisor.is_fresh, *_delay(supervisor)
