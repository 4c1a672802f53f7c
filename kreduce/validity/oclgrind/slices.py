"""Runs a large launch on Oclgrind without its checks, one slice of work-groups after another."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kreduce import system
from kreduce.case.case import Case
from kreduce.case.launch import Write
from kreduce.case.sequences import Memory, all_steps, filled
from kreduce.case.windows import Window, windowed
from kreduce.execution.protocol import Ending
from kreduce.progress import bar
from kreduce.syntax.source import Splice
from kreduce.validity.checks import TOO_BIG, UNSUPPORTED, Fault
from kreduce.validity.large.independence import are_groups_independent, can_run_in_windows
from kreduce.validity.oclgrind.inspection import Checklist
from kreduce.validity.oclgrind.reference import Findings, OclgrindReference
from kreduce.validity.reference import Approval, Reference

MOST_SECONDS = 300.0  # for one launch, unless there is a budget
_SHARE_OF_THE_BUDGET = 0.6
_FIRST_WORK_ITEMS = 4096
_SLICE_SECONDS = 2
_MOST_GROWTH = 8  # from one slice to the next, since work-groups may differ in cost
# A slice should run this many times as long as its build and its copies take.
_RUNNING_OVER_REST = 8
_MOST_SECONDS_FOR_VARIANTS = 2  # of the plain run; a dozen variants each take several times as long
_TOO_BIG = Fault(TOO_BIG, "the launch is too big for Oclgrind")


@dataclass(frozen=True)
class SlicedReference(Reference):
    """Each slice begins with what the last one left, which is an order that OpenCL allows."""

    is_optimized: bool = False  # which is three times as fast, and now and then wrong
    most_seconds: float | None = None  # by default, a share of the budget
    has_variants: bool = True

    def outputs(self, case: Case) -> Approval | Fault:
        """If time runs out, the approval has the output of the first work-groups."""
        assert case.launch
        if not can_run_in_windows(case):
            findings = self.run_slice(case, self._allowed_seconds, threads=1)
            return _failure_of(findings) or _approval_of(findings)
        memory = Memory.of(case.launch)
        total = sum(each.work_items * each.repeat for _, each in case.launches)
        slicing = _Slicing(self, total, time.monotonic(), self._allowed_seconds)
        for step in all_steps(case.launch, case.kernel):
            if isinstance(step, Write):
                memory = memory.after_a_write(step)
                continue
            for _ in range(step.launch.repeat):
                alone = memory.case_of(case, replace(step, launch=replace(step.launch, repeat=1)))
                for buffers in slicing.run(alone):
                    memory = memory.after_a_call(step, buffers)
                if slicing.stop:
                    is_of_use = slicing.done and are_groups_independent(case)
                    return slicing.approval(memory) if is_of_use else slicing.stop
        return slicing.approval(memory)

    def variant(self, case: Case, splices: Sequence[Splice]) -> Approval | Fault:
        if not self.has_variants:
            return _TOO_BIG
        findings = self._simulator.inspect(case, Checklist(frozenset(), 0), splices)
        return next(iter(findings.faults), findings.approval)

    def fitted_to(self, approval: Approval) -> Reference:
        is_quick = approval.share == 1 and (approval.seconds or 0) < _MOST_SECONDS_FOR_VARIANTS
        return replace(self, has_variants=is_quick)

    @property
    def needs_a_review(self) -> bool:
        return self.is_optimized

    def may_be_to_blame_for(self, fault: Fault) -> bool:
        return fault.check != TOO_BIG

    @property
    def _simulator(self) -> OclgrindReference:
        return OclgrindReference(self.executor, self.target, self.limits)

    @property
    def _allowed_seconds(self) -> float:
        left = _SHARE_OF_THE_BUDGET * self.executor.seconds_left
        return min(self.most_seconds or (MOST_SECONDS if left == math.inf else left), left)

    def run_slice(self, case: Case, seconds: float, threads: int) -> Findings:
        """Oclgrind misreports some optimised code, so only a run without that can find a fault."""
        simulator = self._simulator.waiting(seconds)
        findings = simulator.run_unchecked(case, self.is_optimized, threads)
        if self.is_optimized and findings.faults and _failure_of(findings) is not _TOO_BIG:
            return simulator.run_unchecked(case, False, threads)
        return findings


@dataclass
class _Slicing:
    """The state of one launch's slices, which are sized by how long the last one took."""

    reference: SlicedReference
    total: int  # work-items
    began: float
    allowed_seconds: float
    done: int = 0
    seconds: float = 0  # that the slices have run, on all threads together
    faults: tuple[Fault, ...] = ()
    stop: Fault | None = None  # why it has not run to the end

    def approval(self, memory: Memory) -> Approval:
        share = self.done / self.total
        return Approval(memory.contents, self.seconds, share=share, faults=self.faults)

    def run(self, case: Case) -> Iterator[dict[str, bytes]]:
        """Yields the buffers after each slice of a single launch."""
        launch = case.launch
        assert launch
        threads = system.usable_cores() if are_groups_independent(case) else 1
        groups = max(_FIRST_WORK_ITEMS * launch.groups // launch.work_items, threads)
        pending = [Window.of(launch)]
        while pending and not self.stop:
            window, *rest = pending[0].split(launch, groups)
            began = time.monotonic()
            left = self.allowed_seconds - (began - self.began)
            limit = min(self.reference.limits.running, max(left, _SLICE_SECONDS))
            findings = self.reference.run_slice(windowed(case, window), limit, threads)
            fault = _failure_of(findings)
            if fault and fault.check == TOO_BIG and window.groups(launch) > 1 and left > limit:
                groups = max(window.groups(launch) // _MOST_GROWTH**2, 1)
            elif fault:
                self.stop = fault
            else:
                pending[:1] = rest
                self._count(window, findings, threads)
                yield findings.seen.buffers
                case = replace(case, launch=filled(launch, findings.seen.buffers))
                launch = case.launch
                assert launch
                growth = _growth(findings.seconds, time.monotonic() - began)
                groups = max(int(growth * window.groups(launch)), groups if growth >= 1 else 1)

    def _count(self, window: Window, findings: Findings, threads: int) -> None:
        self.done += window.work_items
        self.seconds += findings.seconds * threads
        self.faults = tuple(dict.fromkeys((*self.faults, *findings.faults)))
        spent = time.monotonic() - self.began
        if self.done == self.total:
            return
        if spent > self.allowed_seconds:
            self.stop = _TOO_BIG
        left = min(spent * (self.total / self.done - 1), max(self.allowed_seconds - spent, 0))
        share = bar(self.done / self.total)
        self.reference.executor.show(
            f"computing the expected output on Oclgrind {share}, {left:.0f} s left"
        )


def _growth(running_seconds: float, all_seconds: float) -> float:
    wanted = max(_SLICE_SECONDS, _RUNNING_OVER_REST * (all_seconds - running_seconds))
    return min(min(wanted, 4 * _SLICE_SECONDS) / max(running_seconds, 1e-3), _MOST_GROWTH)


def _failure_of(findings: Findings) -> Fault | None:
    """Returns why a run has no output. After a stray access or a divergent barrier it has one."""
    if findings.seen.ending in (Ending.TIMEOUT, Ending.MEMORY):
        return _TOO_BIG
    stops = (each for each in findings.faults if each.check in ("build", UNSUPPORTED))
    if (fault := next(stops, None)) or findings.seen.ending != Ending.DONE:
        return Fault(UNSUPPORTED, fault.text if fault else findings.seen.code)
    return None


def _approval_of(findings: Findings) -> Approval:
    return replace(findings.approval, faults=tuple(findings.faults))
