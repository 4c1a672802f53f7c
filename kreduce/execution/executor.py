"""Runs every kernel, and sees to the journal, the budget, pacing and the device's health.

There are two kinds of run. `run` is for a case under test, and its result is journalled, so that
a resumed command does not make it again. `observe` is for a reference or a probe, whose output is
too large to keep. Only its timing is journalled, so that a resumed command draws the same
conclusions from it on a machine that has become faster or slower.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

import msgspec

from kreduce.execution.background import Task, side_by_side
from kreduce.execution.budget import Budget
from kreduce.execution.catalog import Driver
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.pacing import RESETS_PER_MINUTE, Pacer
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Device, Ending, Observation, Phase
from kreduce.execution.requests import Policy, Request, RetryLimit, Target
from kreduce.execution.runner_pool import RunnerPool
from kreduce.execution.runs import Run
from kreduce.progress import ProgressTracker
from kreduce.storage.journal import RUN, TIMING, WENT_DOWN, Entry, Flight, Journal

# Says which failure a launch shows, if any. The oracle knows that, and the executor does not.
Classifier = Callable[[Observation], Failure | None]
# When each device was reset. A batch hands this from one executor to the next.
Resets = defaultdict[Device, list[float]]

# A reference's run that has ended in time before gets this many times as long on a replay.
_REPLAY_SLACK = 10
_MOST_KEPT_CHARACTERS = 1 << 16  # of its findings, which can come to 20 MB for each run
_LEAST_COUNTDOWN_SECONDS = 5  # A launch with a shorter limit is over before the user wonders.


class _LaunchName(threading.local):
    """What a countdown calls the case that the calling thread runs."""

    text = "a kernel"


class Executor:
    """The one way to a device, a reference or the user's script."""

    def __init__(
        self,
        runners: RunnerPool,
        progress: ProgressTracker,
        budget: Budget,
        resets_per_minute: int = RESETS_PER_MINUTE,
        resets: Resets | None = None,
        jobs: int = 1,
    ) -> None:
        self._jobs = jobs
        self._runners = runners
        self._progress = progress
        self._budget = budget
        self._resets_per_minute = resets_per_minute
        self._resets = defaultdict(list) if resets is None else resets
        self._pacers: dict[Device, Pacer] = {}
        self._journal = Journal()
        self._counting = threading.Lock()
        self._launch_name = _LaunchName()

    def close(self) -> None:
        """Ends all workers. New ones start when they are needed."""
        self._runners.close()

    def resume_from(self, journal: Journal, device: Device, last_ending: float = 0) -> None:
        """Records runs in this journal from now on, and takes over its resets of the device.

        The failures since `last_ending`, when a command last ended by itself, count as spent.
        """
        self._journal = journal
        for at, entry in journal.entries(RUN):
            run = Run.from_entry(entry)
            if run.failure and not run.is_harmless:
                self._note_reset(device, run, at)  # a batch may count it twice, which is safe
                self._budget.add_earlier_failures(at > last_ending)

    def run(
        self, target: Target, request: Request, policy: Policy, classify: Classifier, key: str
    ) -> Run:
        """Launches a case under test until it fails or the policy's retries are spent.

        If the journal has a run under `key`, that is returned, and nothing is launched.
        """
        self._budget.heartbeat()
        key = f"{RUN} {key}"
        if entry := self._journal.recall(key):
            run = Run.from_entry(entry, bool(request.launch))
            self._pacer(target.device).applies |= bool(run.failure and run.failure.is_by_a_watchdog)
            return run
        runner = self._runners.runner(target)
        self._pace(target)
        # This comes first, so that an outage that has already begun is not put down to this run.
        runner.make_ready(policy.is_fresh)
        outages = runner.outages
        keeps_output = policy.is_fresh or bool(policy.purpose)
        with self._in_flight(key, target) as flight:

            def launch(number: int) -> Run:
                each = request
                if number:
                    flight.begin_launch(number + 1)
                    each = replace(request, reuses_build=number % request.launches_per_build > 0)
                is_fresh = policy.is_fresh and not number
                with self._countdown(request, policy.limits):
                    seen = self._launch(target, each, policy.limits, is_fresh)
                with self._counting:
                    self._progress.driver_seconds += seen.driver_seconds
                if seen.ending == Ending.LOST:
                    return Run.machine_down("the host stopped answering", bool(request.launch))
                return _as_run(seen, classify)

            run = self._repeat(launch, policy.retries)
            is_a_reset = self._note_reset(target.device, run, time.time())
            if run.is_suspect or (
                run.failure and run.failure.kind not in (Kind.BINARY, Kind.PREDICATE)
            ):
                # The machine may go down during the health check, so the run is written first.
                flight.finish(replace(run, is_suspect=True).as_entry(keeps_output))
                with self._budget.abandoning_on(None):  # since it has been counted
                    runner.check_health()
                run = replace(run, is_suspect=run.is_suspect or runner.outages != outages)
                if not is_a_reset:
                    self._note_reset(target.device, run, time.time())
            if _is_harmless(run, target.device, policy):
                run = replace(run, is_harmless=True)
                with self._counting:
                    self._budget.excuse_a_failure()
            flight.finish(run.as_entry(keeps_output))
        return run

    def run_script(
        self, command: str, files: Mapping[str, bytes], policy: Policy, classify: Classifier
    ) -> Run:
        """Is like `run`, for the user's script. A script may change, so it is not journalled."""
        self._budget.heartbeat()
        runner = self._runners.script_runner(command)

        def launch(number: int) -> Run:
            # A script may well be slow, so the search's many runs do not get a countdown.
            countdown = self._progress.waiting("the script's time limit", policy.limits.running)
            with countdown if policy.is_fresh else nullcontext():
                return _as_run(runner.run(files, policy.limits), classify)

        return self._repeat(launch, policy.retries)

    def observe(self, target: Target, request: Request, limits: Limits) -> Observation:
        """Runs a kernel once, for a reference or a probe."""
        self._budget.heartbeat()
        device = target.device
        terms = str(device), sorted(request.environment.items()), limits.running
        key = f"{TIMING} {request.key(*terms)}"
        earlier = timing_in(entry) if (entry := self._journal.peek(key)) else None
        if earlier and _is_final(earlier, device):
            self._journal.recall(key)
            return earlier

        def launch() -> Observation:
            if not earlier:
                return self._launch(target, request, limits)
            slack = Limits(
                _REPLAY_SLACK * limits.running, _REPLAY_SLACK * limits.other, limits.memory
            )
            return replace(self._launch(target, request, slack), seconds=earlier.seconds)

        if device.isolates_failures:
            seen = launch()
            self._journal.record_later(key, _timing_of(seen, device))
            return seen
        # On a GPU, a reference's run can reset the device or take the machine down, like any other.
        self._budget.raise_if_no_failure_left()
        self._pace(target)
        with self._in_flight(key, target) as flight:
            seen = launch()
            flight.finish(_timing_of(seen, device))
        if _has_failed_in_a_launch(seen):
            reset = Run(Failure(Kind.CRASH, Phase.RUNNING))
            self._journal.record(f"{RUN} of a reference", reset.as_entry(False))
            self._note_reset(device, reset, time.time())
            self._count(reset)
        return seen

    def _in_flight(self, key: str, target: Target) -> AbstractContextManager[Flight]:
        """A run that may take the machine down must find all that came before it on the disk."""
        if not target.device.isolates_failures or self._has_shown_a_risk(target):
            self._journal.sync_each_change()
        return self._journal.in_flight(key)

    def _has_shown_a_risk(self, target: Target) -> bool:
        return self.is_reset_by_failures(target.device) or self.has_had_an_outage(target)

    def _count(self, run: Run) -> None:
        with self._counting:
            self._progress.device_runs += 1
            self._progress.failing_runs += run.failure is not None

    def show(self, activity: str) -> None:
        """Tells the user what the coming runs are for."""
        self._progress.begin(activity)

    @contextmanager
    def naming_launches(self, name: str) -> Iterator[None]:
        """Gives this name, in their countdowns, to the calling thread's launches in the block."""
        outer = self._launch_name.text
        self._launch_name.text = name
        try:
            yield
        finally:
            self._launch_name.text = outer

    def _countdown(self, request: Request, limits: Limits) -> AbstractContextManager[None]:
        is_long = limits.running >= _LEAST_COUNTDOWN_SECONDS
        if not (is_long and request.launch) or request.host_program:
            return nullcontext()
        reason = f"waiting to see if {self._launch_name.text} hangs"
        return self._progress.waiting(reason, limits.running)

    def work_ahead(self, target: Target, tasks: Sequence[Task], are_slow: bool) -> None:
        """Makes tasks that `observe` a simulator side by side, or else leaves them undone.

        Only slow ones are worth the start of more workers.
        """
        if self._jobs > 1 and len(tasks) > 1 and target.device.is_simulator:
            jobs = self._jobs if are_slow else self._runners.runner(target).started_workers
            if jobs > 1:
                side_by_side(tasks, jobs, self._budget)

    def _launch(
        self, target: Target, request: Request, limits: Limits, is_fresh: bool = False
    ) -> Observation:
        if request.host_program:
            return self._runners.run_program(target.device, request.host_program)
        return self._runners.runner(target).run(request, limits, is_fresh)

    def _repeat(self, launch: Callable[[int], Run], retries: RetryLimit) -> Run:
        """Calls `launch` with 0, 1, 2 and so on, until one fails or the retries are spent."""
        progress = self._progress
        end = progress.seconds + retries.seconds
        self._budget.raise_if_no_failure_left()
        launches = 0
        while True:
            run = launch(launches)
            launches += 1
            self._count(run)
            self._budget.raise_if_abandoned()
            is_spent = launches >= retries.launches or progress.seconds >= end
            if run.failure or run.is_suspect or is_spent:
                return replace(run, launches=launches)
            self._budget.heartbeat()

    def _pacer(self, device: Device) -> Pacer:
        if device in self._pacers:
            return self._pacers[device]
        is_a_gpu = device.kind == "GPU"
        # Each release of a driver lists the GPU as a device of its own, but the resets add up.
        kin = (e for e in list(self._resets) if (e.kind, e.family) == ("GPU", device.family))
        first = next((each for each in kin if is_a_gpu and each.host == device.host), device)
        pacer = Pacer(self._resets_per_minute, is_a_gpu, self._resets[first])
        return self._pacers.setdefault(device, pacer)

    def _pace(self, target: Target) -> None:
        if delay := self._pacer(target.device).delay(time.time()):
            activity = self._progress.activity
            self._progress.begin(f"pausing for {delay:.0f} s")
            with self._progress.waiting("spacing out the GPU's resets", delay):
                self._runners.runner(target).pause(delay)
            self._progress.begin(activity)

    def _note_reset(self, device: Device, run: Run, at: float) -> bool:
        """Tells the pacer of a run that may have reset the device. Returns whether it may have."""
        if not (run.failure and (run.failure.phase == Phase.RUNNING or run.is_suspect)):
            return False
        pacer = self._pacer(device)
        pacer.resets.append(at)
        if run.failure.is_by_a_watchdog:
            pacer.applies = True
        return True

    @property
    def seconds_left(self) -> float:
        """Of the budget."""
        return self._budget.remaining

    @property
    def budget_seconds(self) -> float:
        return self._budget.seconds

    @property
    def has_max_failures(self) -> bool:
        """Whether --max-failures is given."""
        return self._budget.max_failures is not None

    def is_reset_by_failures(self, device: Device) -> bool:
        """Whether it is a GPU, or has been seen to have a watchdog."""
        return self._pacer(device).applies

    def has_had_an_outage(self, target: Target) -> bool:
        return self._runners.runner(target).outages > 0

    def devices(self, driver: Driver | None) -> list[Device]:
        """Lists a driver's devices; with None, those that are registered on this machine."""
        return self._runners.devices(driver)

    def warm_up(self, target: Target) -> None:
        """Starts a worker for the target, and does not wait for it."""
        self._runners.runner(target).warm_up()

    def expect_failures(self, target: Target) -> None:
        """Keeps a fresh worker ready from now on, if the device can have several."""
        self._runners.runner(target).keep_a_spare()

    def release(self, target: Target) -> None:
        """Ends the target's workers."""
        self._runners.runner(target).close()

    def check_health(self, target: Target) -> None:
        """Returns once the target has run the known-good kernel, if need be after a recovery."""
        self._runners.runner(target).check_health()

    def health_problem(self, target: Target) -> str | None:
        """Says why the target cannot run the known-good kernel just now, with the remedy."""
        return self._runners.health_problem(target)

    @property
    def driver_seconds(self) -> float:
        """The time that all devices and references have spent on this executor's runs."""
        return self._runners.driver_seconds


def _as_run(seen: Observation, classify: Classifier) -> Run:
    return Run(classify(seen), seen.seconds.get(Phase.RUNNING, 0), 1, seen.is_suspect, seen)


def _is_harmless(run: Run, device: Device, policy: Policy) -> bool:
    """Whether it has met another bug before any kernel could start, and the device is well."""
    failure = run.failure
    if not failure or run.is_suspect or policy.is_sought(failure):
        return False
    if run.observation is None or Phase.RUNNING in run.observation.seconds:
        return False
    # Only a CPU's driver says when a launch leaves the queue, and a hang there may be the kernel's.
    has_only_compiled = failure.kind != Kind.HANG or failure.is_a_slow_compile
    is_queued = failure.phase == Phase.QUEUED and device.isolates_failures and has_only_compiled
    return failure.phase == Phase.BUILD or is_queued


def _has_failed_in_a_launch(seen: Observation) -> bool:
    return seen.ending != Ending.DONE and seen.phase in (Phase.RUNNING, Phase.READ)


def _is_final(seen: Observation, device: Device) -> bool:
    """Whether a replay must not make this run again: it was stopped, or has reset a GPU."""
    is_reset = _has_failed_in_a_launch(seen)
    return seen.ending in (Ending.TIMEOUT, Ending.LOST) or (
        is_reset and not device.isolates_failures
    )


def _timing_of(seen: Observation, device: Device) -> Entry:
    """Keeps only the times of a run, unless a replay will not make it again."""
    if not _is_final(seen, device):
        seen = Observation(seen.ending, seen.phase, seconds=seen.seconds)
    entry: Entry = msgspec.to_builtins(replace(seen, stderr=seen.stderr[:_MOST_KEPT_CHARACTERS]))
    return entry


def timing_in(entry: Entry) -> Observation:
    """Reads what `observe` has journalled. Raises an error if the entry is damaged."""
    if WENT_DOWN in entry:
        return Observation(Ending.LOST, Phase.RUNNING, "the machine went down")
    return msgspec.convert(entry, Observation)
