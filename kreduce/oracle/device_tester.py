"""Tests a case on a device: on record, at a safe pace, and with the device's health in view."""

import time
from dataclasses import dataclass, field, replace

from kreduce.case.case import Case
from kreduce.execution import sharing
from kreduce.execution.disassembly import as_text
from kreduce.execution.pacing import Pacer
from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.execution.runner import Runner
from kreduce.execution.runs import RUN, Run, question_for
from kreduce.oracle.failures import Failure, Kind, failure_in
from kreduce.oracle.tester import Bench, Order
from kreduce.reducer.answers import is_sound
from kreduce.storage.journal import Journal
from kreduce.validity.static import output_is_up_to_the_driver
from kreduce.validity.validator import Approval

# While it is unknown where a flaky failure comes, each of so many launches is built anew.
_LAUNCHES_PER_BUILD = 4
# These kinds can depend on what is in memory. A crash gets fewer, since each costs a new worker.
_REPEATS = {Kind.WRONG: 8, Kind.CRASH: 2}


@dataclass
class DeviceBench(Bench):
    runner: Runner
    tolerance: float
    pacer: Pacer = field(default_factory=Pacer)
    disassembler: str | None = None
    # The signatures of failures that have been seen to take the device down.
    _disabling: set[str] = field(default_factory=set)
    last_output: dict[str, bytes] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.pacer.applies |= self.runner.device.kind == "GPU"

    def on_another_device(self, runner: Runner) -> "DeviceBench":
        """A bench like this one, without what is known of this device's resets."""
        return replace(self, runner=runner, pacer=Pacer(self.pacer.most), _disabling=set())

    def resume_from(self, journal: Journal, last_ending: float = 0) -> None:
        """The failures since the last command that ended by itself count toward the limit."""
        self.journal = journal
        if damaged := journal.drop_damaged(is_sound):
            text = f"damaged entries in the journal: {damaged:,}; their runs are made again"
            self.progress.listener.warn(text)
        for at, answer in journal.answers(RUN):
            if (run := Run.from_answer(answer)).failure:
                self._note_reset(run, at)  # a batch may count it twice, which is safe
                self.progress.failures_before += at > last_ending

    @property
    def takes_the_device_down(self) -> bool:
        return bool(self._disabling)

    @property
    def runs_side_by_side(self) -> bool:
        is_delicate = self.pacer.applies or self.runner.recovery.outages or self._disabling
        return (
            super().runs_side_by_side and self.runner.device.isolates_failures and not is_delicate
        )

    @property
    def are_failures_cheap(self) -> bool:
        is_harmless = (
            self.oracle.pinned.keys() <= {Kind.WRONG, Kind.PREDICATE}
            and self.progress.max_failures is None
        )
        is_quick = all(
            each.phase == Phase.RUNNING
            for each in self.oracle.pinned.values()
            if each.kind == Kind.HANG
        )
        return is_harmless or (self.runs_side_by_side and is_quick and not self.oracle.only_builds)

    @property
    def repeats(self) -> int:
        if not self.are_failures_cheap or self.odds.current.is_flaky:
            return 0
        return min((_REPEATS.get(kind, 0) for kind in self.oracle.pinned), default=0)

    @property
    def are_failures_dear(self) -> bool:
        resets = any(each.phase == Phase.RUNNING for each in self.oracle.pinned.values())
        return super().are_failures_dear or (resets and self.pacer.applies) or bool(self._disabling)

    def expected(self, case: Case, approval: Approval) -> dict[str, bytes] | None:
        is_open = self.oracle.only_builds or output_is_up_to_the_driver(case.expanded)
        return None if is_open else approval.expected

    def observe(self, order: Order) -> Run:
        """A run after which the device was unwell counts only once the like has happened twice."""
        run = self._on_record(order)
        if run.is_suspect and not (run.failure and run.failure.signature in self._disabling):
            limits = order.limits if order.fresh else self.patience.checkpoint
            run = self._on_record(replace(order, limits=limits, fresh=True))
        if run.is_suspect:
            failure = run.failure or Failure(Kind.CRASH, Phase.READ, "the device fails after it")
            self._disabling.add(failure.signature)
            run = replace(run, failure=failure)
        if not order.purpose:  # an experiment may run the same case in another setting
            self.garbage.note(order.case.digest, run.failure)
        return run

    def _on_record(self, order: Order) -> Run:
        # Not the limit itself, which is measured, and so differs after a restart.
        is_long = order.limits.running >= self.patience.long.running
        terms = order.fresh, order.fresh and is_long, order.effort, *filter(None, [order.purpose])
        question = question_for(order.request, *terms)
        keeps_output = order.fresh or bool(order.purpose)
        if answer := self.journal.recall(question):
            run = Run.from_answer(answer, self._launches(order))
            self.pacer.applies |= bool(run.failure and run.failure.is_by_a_watchdog)
            return run
        recovery = self.runner.recovery
        if delay := self.pacer.delay(time.time()):
            self.progress.begin(f"pausing for {delay:.0f} s, to space out the GPU's resets")
            recovery.pause(delay)
        # First, so that a sickness that is already there is not put down to this run.
        self.runner.make_ready(order.fresh)
        outages = recovery.outages
        with self.journal.in_flight(question) as flight:
            run = super().observe(replace(order, before_another_launch=flight.begin_launch))
            self._note_reset(run, time.time())
            if run.is_suspect or (
                run.failure and run.failure.kind not in (Kind.BINARY, Kind.PREDICATE)
            ):
                flight.answer(replace(run, is_suspect=True).as_answer(keeps_output))
                self.runner.check_health()
                run = replace(run, is_suspect=run.is_suspect or recovery.outages != outages)
            flight.answer(run.as_answer(keeps_output))
        return run

    def _note_reset(self, run: Run, at: float) -> None:
        if run.failure and run.failure.phase == Phase.RUNNING:
            self.pacer.resets.append(at)
            self.pacer.applies |= run.failure.is_by_a_watchdog

    def _launches(self, order: Order) -> bool:
        return bool(order.case.launch) and not self.oracle.only_builds

    def _launch(self, order: Order, number: int) -> Run:
        if order.program:
            sharing.vacate(self.runner.device)
            return order.program()
        launch = order.case.launch if self._launches(order) else None
        wants_binary = self.oracle.reads_binaries or order.case.queries_binary
        request = replace(
            order.request,
            launch=launch,
            wants_binary=wants_binary,
            reuses_build=bool(launch) and self._may_reuse_the_build(order, number),
        )
        seen = self.runner.run(request, order.limits, order.fresh and number == 0)
        self.progress.driver_seconds += seen.driver_seconds
        self.last_output = seen.buffers
        if seen.ending == Ending.LOST:
            return Run.frozen("the host stopped answering", bool(launch))
        expected = self.expected(order.case, order.approval)
        failure = failure_in(
            seen, self.runner.device, launch, expected, self.tolerance, order.approval.jittered
        )
        if self.oracle.predicate and launch and seen.ending == Ending.DONE:
            failure = self.oracle.satisfied_by(launch, seen.buffers)
        if self.oracle.reads_binaries and not failure:
            failure = self._pattern_in(seen)
        return Run(failure, seen.seconds.get(Phase.RUNNING, 0), is_suspect=seen.is_doubtful)

    def _may_reuse_the_build(self, order: Order, number: int) -> bool:
        """Drivers' caches are off, so a launch that does not reuse a program really builds it."""
        phases = {failure.phase for failure in self.oracle.pinned.values()}
        if not phases:
            return number % _LAUNCHES_PER_BUILD > 0
        # A case that is asked about again is built again, since the compiler may be what varies.
        is_asked_again = number == 0 and order.effort.after > 0
        return phases <= {Phase.RUNNING, Phase.READ} and not is_asked_again

    def _pattern_in(self, seen: Observation) -> Failure | None:
        assert self.oracle.match
        text = as_text(seen.binary, self.disassembler, must_work=not self.oracle.pinned)
        found = self.oracle.match.search(text)
        if not found:
            return None
        return Failure(Kind.BINARY, Phase.BUILD, detail=ascii(found[0][:100]), evidence=found[0])
