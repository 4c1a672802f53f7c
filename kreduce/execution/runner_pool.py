"""Devices and their workers. A batch keeps them warm from one case to the next."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from kreduce.errors import InputError
from kreduce.execution import catalog
from kreduce.execution.catalog import Driver
from kreduce.execution.protocol import Device
from kreduce.execution.recovery import Recovery
from kreduce.execution.runner import Runner
from kreduce.inputs.probes import Prober
from kreduce.inputs.settings import Settings
from kreduce.progress import ProgressTracker


class Fleet:
    def __init__(
        self,
        settings: Settings,
        scratch: Path,
        progress: ProgressTracker,
        awaited: str | None = None,
    ) -> None:
        """`awaited` is the device that is resumed on."""
        self.scratch = scratch
        self.progress = progress
        self._jobs = settings.jobs
        self._awaited = awaited
        self._recovery = Recovery(
            settings.recover, progress.heartbeat, progress.listener.warn, bool(awaited)
        )
        self._listings: dict[str, list[Device]] = {}
        self._runners: list[Runner] = []
        self._shared: dict[object, Runner] = {}
        self._prober: tuple[object, Prober] | None = None

    def close(self) -> None:
        """Ends the workers. New ones start when they are needed."""
        for runner in self._runners:
            runner.close()

    @property
    def driver_seconds(self) -> float:
        return sum(runner.driver_seconds for runner in self._runners)

    def devices(self, driver: Driver | None) -> list[Device]:
        """With None, this machine's, which can serve as references."""
        if (key := repr(driver)) not in self._listings:
            terms = (self._recovery, self._awaited) if driver else (None, None)
            self._listings[key] = catalog.find_devices(self.scratch, driver, *terms)
        return self._listings[key]

    def reference(
        self, driver: Driver, name: str | None, tested: Device, flag: str = "--reference"
    ) -> Device | None:
        """A name that the --icd driver does not have may be that of a registered device."""
        if driver.icd and not driver.host:
            with suppress(InputError):
                return catalog.choose_reference(self.devices(driver), name, tested, flag)
        registered = self.devices(None if driver.host or driver.icd else driver)
        return catalog.choose_reference(registered, name, tested, flag)

    def new_runner(self, device: Device, environment: Mapping[str, str | None] | None) -> Runner:
        """`environment` is None for any device but the one under test."""
        recovery = None if environment is None else self._recovery
        terms = self.progress.heartbeat, self._jobs, recovery, environment
        self._runners.append(Runner(device, self.scratch, *terms))
        return self._runners[-1]

    def runner(self, role: str, device: Device, environment: Mapping[str, str] | None) -> Runner:
        """The same one each time. A GPU has one for all roles, since it gets only one worker."""
        role = role if device.isolates_failures else ""
        if (key := (role, device, repr(environment))) not in self._shared:
            self._shared[key] = self.new_runner(device, environment)
        return self._shared[key]

    def prober(self, runner: Runner, options: tuple[str, ...]) -> Prober:
        """The last one again if it fits, since it remembers the device's macros."""
        if not self._prober or self._prober[0] != (runner, options):
            self._prober = (runner, options), Prober(runner, options)
        return self._prober[1]
