"""Runs kernels on one device, in as many workers as may use it at once."""

from collections.abc import Callable, Mapping
from pathlib import Path

from kreduce.errors import DeviceLostError, DriverError
from kreduce.execution.pool import Pool
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Device, Observation
from kreduce.execution.recovery import Recovery
from kreduce.execution.requests import Request
from kreduce.execution.supervisor import Supervisor
from kreduce.execution.transport import Transport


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
        # A spare vouches for the device after a failure, and takes over while a successor starts.
        # A GPU has none; sharing.py says why.
        count = jobs + (not device.is_simulator) if device.isolates_failures else 1
        terms = device, scratch, heartbeat, self._recovery, environment or {}
        self._pool = Pool([Supervisor(*terms) for _ in range(count)])

    def close(self) -> None:
        self._pool.close()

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

    def run(self, request: Request, limits: Limits, fresh: bool = False) -> Observation:
        """Runs a kernel once. `fresh` asks for a worker that no candidate can have corrupted."""
        with self._pool.borrowed(_staleness if fresh else _unreadiness) as supervisor:
            seen = supervisor.run(request, limits, fresh)
            self.driver_seconds += seen.driver_seconds
            if supervisor.is_cold and self.device.isolates_failures:
                supervisor.worker()
            return seen

    def check_health(self) -> None:
        """Returns once the known-good kernel has run again; see Recovery.ensure.

        It runs in a fresh worker, unless a GPU's only worker has outlived the last run.
        """
        with self._pool.borrowed(_staleness) as supervisor:
            if not supervisor.is_fresh and self.device.isolates_failures:
                supervisor.close()
            self._recovery.ensure(lambda: supervisor.health_problem(anew=True))


def _unreadiness(supervisor: Supervisor) -> tuple[bool, ...]:
    """Orders workers for an ordinary run: a used one first, so that the spare stays fresh."""
    return supervisor.is_fresh, supervisor.is_cold, supervisor.is_starting


def _staleness(supervisor: Supervisor) -> tuple[bool, ...]:
    """Orders workers for a run that needs a fresh one."""
    return not supervisor.is_fresh, supervisor.is_cold, supervisor.is_starting
