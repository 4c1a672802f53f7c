"""Wires the parts together. No other module decides which executor, tester or reference is used."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from kreduce.case.case import Case
from kreduce.errors import InputError
from kreduce.examination.launch_search import LaunchSearch
from kreduce.examination.original import Examiner
from kreduce.examination.results import Examination
from kreduce.execution import catalog
from kreduce.execution.budget import Budget
from kreduce.execution.executor import Executor, Resets
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.other_devices import (
    choose_reference,
    choose_stand_in,
    named_devices,
    other_devices,
    target_beside,
    witnesses,
)
from kreduce.execution.protocol import Device
from kreduce.execution.recovery import Recovery
from kreduce.execution.remote import split_address
from kreduce.execution.requests import Role, Target
from kreduce.execution.runner_pool import RunnerPool
from kreduce.inputs.files import Inputs
from kreduce.inputs.probes import Prober
from kreduce.inputs.settings import Settings
from kreduce.oracle.device_tester import DeviceTester
from kreduce.oracle.flakiness import Flakiness
from kreduce.oracle.script_tester import ScriptTester
from kreduce.oracle.tester import Tester
from kreduce.oracle.timeouts import ScriptTimeouts, Timeouts
from kreduce.progress import ProgressTracker
from kreduce.reducer.best_case import BestCase, EndCheck
from kreduce.reducer.cache import VerdictCache
from kreduce.reducer.prefetch import Prefetcher
from kreduce.reducer.problem import IsEnough, ReductionProblem
from kreduce.reducer.store import Store
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.other_drivers import DriverRow, driver_rows
from kreduce.storage.journal import Journal
from kreduce.validity.references import References

# A worker's memory is a fixed part, and a multiple of the arguments' size.
_DEVICE_MEMORY = 4 << 30
_DEVICE_COPIES = 4
_SCRIPT_MEMORY = 16 << 30  # compilers are greedy


def new_executor(
    settings: Settings,
    scratch: Path,
    progress: ProgressTracker,
    budget: Budget,
    awaited: str | None = None,
    resets: Resets | None = None,
) -> Executor:
    """Makes the executor of a command. `awaited` is the model of device that is resumed on."""
    recovery = Recovery(
        settings.recover, budget.heartbeat, progress.warn, bool(awaited), progress.waiting
    )
    runners = RunnerPool(scratch, recovery, settings.job_count, awaited)
    return Executor(
        runners, progress, budget, settings.resets_per_minute, resets, settings.job_count
    )


class Session:
    """All that it takes to test the user's files: their cases, a tester and the references."""

    def __init__(
        self,
        inputs: Inputs,
        executor: Executor,
        progress: ProgressTracker,
        budget: Budget,
        device: Device | None = None,
        new_prober: Callable[[Executor, Target, tuple[str, ...]], Prober] = Prober,
    ) -> None:
        """`device` overrides the settings' choice. A batch's `new_prober` reuses the last one."""
        self.inputs = inputs
        self.settings = settings = inputs.settings
        self.executor = executor
        self.progress = progress
        self.budget = budget
        self.references: References | None = None
        self.prober: Prober | None = None
        self.device_tester: DeviceTester | None = None  # None under a script
        flakiness = Flakiness(settings.tries)
        if settings.script and not (inputs.launch_file or settings.reference):
            self.cases = [inputs.as_text()]
        else:
            target = Target(device or self._choose_device(), Role.TESTED, inputs.environment)
            first, stand_in = self._choose_references(target)
            for each in filter(None, (target, first)):
                executor.warm_up(each)
            self.prober = new_prober(executor, target, inputs.options)
            self.cases = inputs.cases(self.prober)
            memory = _DEVICE_MEMORY + _DEVICE_COPIES * self.cases[0].data_bytes
            timeouts = Timeouts(settings.timeout, memory, settings.build_timeout)
            others = other_devices(executor, inputs.driver, target.device)
            independent = witnesses(executor, inputs.driver, target.device)
            self.references = References(
                executor,
                first,
                stand_in,
                timeouts.long,
                settings.float_tolerance,
                settings.allowed_checks,
                cache(progress.warn),
                witnesses=tuple(Target(each, Role.REFERENCE) for each in independent),
                releases=tuple(
                    target_beside(target, each) for each in others if each not in independent
                ),
                named=tuple(named_devices(executor, inputs.driver)),
                tested=target.device,
                is_launched=not settings.signature().only_builds,
                is_named=settings.reference is not None,
                environment=target.environment,
            )
            if settings.script:
                executor.release(target)  # the script may need the device to itself
            else:
                self.device_tester = DeviceTester(
                    executor,
                    settings.signature(),
                    timeouts,
                    target,
                    settings.float_tolerance,
                    settings.disassemble,
                    flakiness=flakiness,
                    is_serial=settings.runs_one_at_a_time,
                )
        self._tester = self.device_tester or ScriptTester(
            executor,
            settings.signature(),
            ScriptTimeouts(settings.timeout, _SCRIPT_MEMORY),
            settings.script or "",
            settings.source.name,
            flakiness=flakiness,
            is_serial=settings.runs_one_at_a_time,
        )

    @property
    def device(self) -> Device | None:
        """The one under test; None under a script."""
        return self.device_tester.device if self.device_tester else None

    def driver_rows(self, found: Examination) -> list[DriverRow]:
        """Runs an examined case on each driver that --also names. Without one, there is no row."""
        if not (tested := self.device):
            return []
        named = named_devices(self.executor, self.inputs.driver)
        others = other_devices(self.executor, self.inputs.driver, tested)
        return driver_rows(found, [each for each in others if each in named])

    def _choose_device(self) -> Device:
        offered = self.executor.devices(self.inputs.driver)
        name = split_address(self.settings.device)[1]
        if self.settings.script and all(each.is_simulator for each in offered):
            name = name or "oclgrind"  # a script needs a device only for its macros
        return catalog.choose_device(offered, name, self.inputs.origin_of("device"))

    def _choose_references(self, tested: Target) -> tuple[Target | None, Target | None]:
        """Returns the reference, and the device that stands in where Oclgrind cannot serve."""
        driver = self.inputs.driver
        name = self.settings.reference
        origin = self.inputs.origin_of("reference")
        first = choose_reference(self.executor, driver, name, tested.device, origin)
        if first is None and Kind.WRONG in (self.settings.signature().kinds or ()):
            raise InputError(f"{origin} none: the wrong oracle needs a reference; name one")
        stand_in = None if name else choose_stand_in(self.executor, driver, tested.device)

        def target(device: Device | None) -> Target | None:
            variables = tested.environment if device == tested.device else ()
            return Target(device, Role.REFERENCE, variables) if device else None

        return target(first), target(stand_in)

    def examiner(
        self, journal: Journal | None = None, search_seconds: float | None = None
    ) -> Examiner:
        search = None
        if self.references and self.prober:
            search = LaunchSearch(
                self.inputs,
                self._tester,
                self.references,
                self.prober,
                journal or Journal(),
                self.progress,
                self.budget,
                search_seconds,
            )
        return Examiner(
            self.inputs,
            self.cases,
            self._tester,
            self.progress,
            self.references,
            self.prober,
            launch_search=search,
        )

    @contextmanager
    def problem(
        self,
        tester: Tester,
        original: Case,
        failure: Failure,
        store: Store,
        journal: Journal,
        end_checks: Sequence[EndCheck],
        is_enough: IsEnough,
    ) -> Iterator[tuple[ReductionProblem, BestCase]]:
        """Sets up the search for a case that has been seen to fail."""
        cache = VerdictCache(journal)
        limits = self.progress, self.budget
        with closing(Prefetcher(self.settings.job_count, self.budget, self.executor)) as prefetcher:
            best = BestCase(
                tester,
                original,
                failure,
                store,
                cache,
                prefetcher,
                journal,
                *limits,
                end_checks,
            )
            yield ReductionProblem(best, cache, prefetcher, *limits, is_enough), best

    def experimenter(self, learnt: Tester, case: Case, failure: Failure) -> Experimenter | None:
        """Returns one for a confirmed case, with what the search's tester has learnt.

        Returns None if the failure is not a driver's, or if no vendor could test for it.
        """
        is_reported = failure.kind != Kind.FAULT and not self.settings.predicate
        if not (is_reported and self.device_tester and self.references and self.prober):
            return None
        tester = replace(
            self.device_tester.with_validator(learnt.validator),
            signature=learnt.signature,
            timeouts=learnt.timeouts,
            flakiness=learnt.flakiness,
        )
        parts = self.inputs, self.references, self.prober, self.progress, self.budget
        return Experimenter(case, failure, tester, self.executor, *parts)
