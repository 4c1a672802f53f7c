"""Keeps the runners of an executor. A batch keeps them warm from one input to the next."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from kreduce.execution import catalog, sharing
from kreduce.execution.catalog import Driver
from kreduce.execution.protocol import Device, Observation
from kreduce.execution.recovery import Recovery
from kreduce.execution.requests import HostProgram, Role, Target
from kreduce.execution.runner import Runner
from kreduce.execution.script import ScriptRunner


class RunnerPool:
    """Lists devices and starts a runner for each target, each when it is first needed."""

    def __init__(
        self, scratch: Path, recovery: Recovery, jobs: int = 1, awaited: str | None = None
    ) -> None:
        """`recovery` is for the tested devices. `awaited` is the model that is resumed on."""
        self._scratch = scratch
        self._recovery = recovery
        self._heartbeat: Callable[[], None] = recovery.heartbeat
        self._jobs = jobs
        self._awaited = awaited
        self._listings: dict[str, list[Device]] = {}
        self._tested: set[Device] = set()
        self._runners: dict[Target, Runner] = {}
        self._scripts: dict[str, ScriptRunner] = {}
        self._adding = threading.Lock()  # Two threads may be the first to ask for a runner.

    def close(self) -> None:
        """Ends the workers. New ones start when they are needed."""
        for runners in (self._runners, self._scripts):
            for runner in runners.copy().values():
                runner.close()

    @property
    def driver_seconds(self) -> float:
        return sum(runner.driver_seconds for runner in list(self._runners.values()))

    def devices(self, driver: Driver | None) -> list[Device]:
        """Lists a driver's devices; with None, those that are registered on this machine.

        The drivers beside it are listed at the same time, and can be asked for afterwards.
        """
        driver = driver or Driver()
        beside = {repr(each): each for each in driver.beside if repr(each) not in self._listings}
        with ExitStack() as stack:
            started = {
                key: stack.enter_context(closing(each.start_listing(self._scratch)))
                for key, each in beside.items()
            }
            if repr(driver) not in self._listings:
                terms = self._scratch, driver, self._recovery, self._awaited
                self._listings[repr(driver)] = catalog.find_devices(*terms)
            for key, each in beside.items():
                self._listings[key] = catalog.devices_beside(
                    each, started[key], self._scratch, self._recovery.warn
                )
        return self._listings[repr(driver)]

    def runner(self, target: Target) -> Runner:
        device = target.device
        if target.role == Role.TESTED:
            self._tested.add(device)
        if not device.isolates_failures:  # a GPU gets only one worker, so its roles share it
            target = target._replace(role=Role.TESTED)
        with self._adding:
            if target not in self._runners:
                is_recovered = device in self._tested and target.role != Role.SWITCHED
                recovery = self._recovery if is_recovered else None
                self._runners[target] = self._new_runner(target, self._jobs, recovery)
        return self._runners[target]

    def _new_runner(self, target: Target, jobs: int, recovery: Recovery | None) -> Runner:
        variables = dict(target.environment)
        return Runner(target.device, self._scratch, self._heartbeat, jobs, recovery, variables)

    def health_problem(self, target: Target) -> str | None:
        """Tries the known-good kernel in a worker of its own, which does not wait or recover."""
        with closing(self._new_runner(target, 1, None)) as runner:
            return runner.health_problem()

    def script_runner(self, command: str) -> ScriptRunner:
        with self._adding:
            if command not in self._scripts:
                self._scripts[command] = ScriptRunner(
                    command, self._scratch, self._heartbeat, self._jobs
                )
        return self._scripts[command]

    def run_program(self, device: Device, program: HostProgram) -> Observation:
        """Runs a host program, with no worker in its way on a GPU."""
        sharing.vacate(device)
        runner = ScriptRunner(program.command, self._scratch, self._heartbeat, 1, program.variables)
        with closing(runner):
            return runner.run({}, program.limits)
