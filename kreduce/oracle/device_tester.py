"""Tests cases on an OpenCL device."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

from kreduce.case.case import Case
from kreduce.case.launch import Launch
from kreduce.execution.disassembly import as_text
from kreduce.execution.executor import Classifier
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Device, Ending, Observation, Phase
from kreduce.execution.requests import Policy, Request, Target
from kreduce.execution.runs import Run
from kreduce.oracle.classification import failure_in, with_its_gist
from kreduce.oracle.slow_compiles import timing_the_compiler
from kreduce.oracle.tester import Tester
from kreduce.system.load import CAN_COUNT_BUSY_THREADS
from kreduce.validity.outputs import as_arrays
from kreduce.validity.reference import Approval, Reviewed
from kreduce.validity.static import output_is_up_to_the_driver

# While it is unknown where a flaky failure comes, each of so many launches is built anew.
_LAUNCHES_PER_BUILD = 4
# These kinds can depend on what is in memory. A crash gets fewer, since each costs a new worker.
_REPEATS = {Kind.WRONG: 8, Kind.CRASH: 2}


@dataclass(frozen=True)
class DeviceTester(Tester):
    """Runs cases on one device, and knows what a failure costs there."""

    target: Target
    tolerance: float
    disassembler: str | None = None
    # The signatures of failures that have been seen to take the device down. Copies share it.
    fatal_signatures: set[str] = field(default_factory=set)
    # The runs of experiments, by their keys, since several may ask for one. Copies share it too.
    experiments: dict[str, Run] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.device.title

    @property
    def device(self) -> Device:
        return self.target.device

    def run(
        self,
        case: Case,
        approval: Approval,
        policy: Policy,
        as_written: Request | None = None,
        classify: Classifier | None = None,
    ) -> Run:
        """`classify` is for a host program, whose failure shows in another way than a worker's.

        If the device stops working after a run, that may have had an earlier cause. So such a run
        counts only once the like has happened twice.
        """
        request = as_written or Request.of(case, case.options)
        classify = classify or partial(self._failure_in, case, approval)
        run = self._run_once(case, request, policy, classify)
        if run.is_suspect and not (run.failure and run.failure.signature in self.fatal_signatures):
            if not policy.is_fresh:
                policy = replace(policy, limits=self.timeouts.checkpoint, is_fresh=True)
            run = self._run_once(case, request, policy, classify)
        if run.is_suspect:
            failure = run.failure or Failure(Kind.CRASH, Phase.READ, "the device fails after it")
            self.fatal_signatures.add(failure.signature)
            run = replace(run, failure=failure)
        if not policy.purpose:  # an experiment may run the same case in another setting
            self.garbage.note(case.digest, run.failure)
        return run

    def _run_once(self, case: Case, request: Request, policy: Policy, classify: Classifier) -> Run:
        # The limit itself is not in the key, since it is measured and may differ after a restart.
        is_long = policy.is_fresh and policy.limits.running >= self.timeouts.long.running
        purpose = filter(None, [policy.purpose])
        key = request.key(policy.is_fresh, is_long, policy.retries.identity, *purpose)
        launch = self._launch_of(case)
        launches_per_build = self._launches_per_build() if launch else 1
        request = replace(
            request,
            launch=launch,
            wants_binary=request.wants_binary
            or self.signature.reads_binaries
            or case.queries_binary,
            # A case that is asked about again is built again, since the compiler may vary.
            reuses_build=launches_per_build == math.inf and not policy.retries.after,
            launches_per_build=launches_per_build,
        )
        if not request.host_program:
            terms = self.timeouts, self.device, case.tokens, self.executor.seconds_left
            policy, classify = timing_the_compiler(policy, classify, *terms)
        policy = replace(policy, is_sought=self.signature.accepts)
        is_shared = policy.purpose and not request.host_program
        if not (run := self.experiments.get(key)):
            run = self.executor.run(self.target, request, policy, classify, key)
        if is_shared and not run.is_suspect:
            self.experiments[key] = replace(run, observation=None)
        return run

    def _launch_of(self, case: Case) -> Launch | None:
        return None if self.signature.only_builds else case.launch

    def _launches_per_build(self) -> float:
        """A failure that comes after the build needs only one. Any other needs a new one."""
        phases = {failure.phase for failure in self.signature.pinned.values()}
        if not phases:
            return _LAUNCHES_PER_BUILD
        return math.inf if phases <= {Phase.RUNNING, Phase.READ} else 1

    def _failure_in(self, case: Case, approval: Approval, seen: Observation) -> Failure | None:
        launch = self._launch_of(case)
        if self.signature.predicate and launch and seen.ending == Ending.DONE:
            return self._predicate_failure(launch, seen)
        expected = self.expected(case, approval)
        reviewed = approval.reviewed(seen.buffers) if expected else Reviewed(seen.buffers)
        terms = self.device, launch, expected, self.tolerance, approval.alternatives
        failure = failure_in(replace(seen, buffers=reviewed.output), *terms)
        failure = failure and replace(with_its_gist(failure, case), window=reviewed.window)
        if self.signature.reads_binaries and not failure:
            return self._pattern_in(seen)
        return failure

    def _predicate_failure(self, launch: Launch, seen: Observation) -> Failure | None:
        """A candidate may lack a buffer or an element, so an exception on one means no."""
        assert self.signature.predicate
        try:
            is_shown = bool(self.signature.predicate(as_arrays(launch, seen.buffers)))
        except Exception:
            if not self.signature.pinned:
                raise
            is_shown = False
        return Failure(Kind.PREDICATE, Phase.READ, detail="it is true") if is_shown else None

    def _pattern_in(self, seen: Observation) -> Failure | None:
        assert self.signature.match
        text = as_text(seen.binary, self.disassembler, must_work=not self.signature.pinned)
        found = self.signature.match.search(text)
        if not found:
            return None
        return Failure(Kind.BINARY, Phase.BUILD, detail=ascii(found[0][:100]), evidence=found[0])

    def expected(self, case: Case, approval: Approval) -> dict[str, bytes] | None:
        is_open = self.signature.only_builds or output_is_up_to_the_driver(case.expanded)
        return None if is_open else approval.expected

    @property
    def can_run_in_parallel(self) -> bool:
        is_delicate = (
            self.executor.is_reset_by_failures(self.device)
            or self.executor.has_had_an_outage(self.target)
            or self.fatal_signatures
        )
        return super().can_run_in_parallel and self.device.isolates_failures and not is_delicate

    @property
    def can_share_the_device(self) -> bool:
        is_timed_fairly = CAN_COUNT_BUSY_THREADS and not self.device.host
        return is_timed_fairly and self.can_run_in_parallel and not self.is_serial

    @property
    def are_failures_cheap(self) -> bool:
        pinned = self.signature.pinned
        if pinned.keys() <= {Kind.WRONG, Kind.PREDICATE} and not self.executor.has_max_failures:
            return True
        # A hang in any other phase has to be waited out with the long limit.
        is_quick = Kind.HANG not in pinned or pinned[Kind.HANG].phase == Phase.RUNNING
        return self.can_run_in_parallel and is_quick and not self.signature.only_builds

    @property
    def are_failures_costly(self) -> bool:
        in_a_launch = any(each.phase == Phase.RUNNING for each in self.signature.pinned.values())
        resets = in_a_launch and self.executor.is_reset_by_failures(self.device)
        return super().are_failures_costly or resets or self.takes_the_device_down

    @property
    def repeats(self) -> int:
        if not self.are_failures_cheap or self.flakiness.current.is_flaky:
            return 0
        return min((_REPEATS.get(kind, 0) for kind in self.signature.pinned), default=0)

    @property
    def takes_the_device_down(self) -> bool:
        return bool(self.fatal_signatures)
