"""The validity guard for a launch that is too big for Oclgrind."""

from dataclasses import replace

from kreduce.case.case import Case
from kreduce.case.facts import Facts
from kreduce.execution.process import Limits
from kreduce.execution.runner import Runner
from kreduce.execution.failures import Failure
from kreduce.validity.checks import SAMPLED, WITHOUT_A_RUN, Fault
from kreduce.validity.oclgrind.inspection import instructions_run
from kreduce.validity.oclgrind.validator import OclgrindGuard
from kreduce.validity.validator import Approval, StandInGuard

# These two keep records for every byte: about 50 bytes for each of the arguments'.
_PER_BYTE_CHECKS = ("race", "uniform-write", "uninitialized")
_MAX_BYTES_WITH_RECORDS = 16 << 20
_MOST_ITEMS_IN_FULL = 1 << 16  # above it even a trivial kernel takes seconds for each candidate


def is_too_big(case: Case) -> bool:
    if (launch := case.launch) is None:
        return False
    has_many = any(
        each.groups > 2 and each.work_items * each.repeat > _MOST_ITEMS_IN_FULL
        for each in launch.sequence
    )
    return has_many or launch.data_bytes > _MAX_BYTES_WITH_RECORDS


class SampledGuard(OclgrindGuard):
    """Runs only the first and the last work-group, which see the launch's true sizes and edges.

    The expected output then comes from a stand-in, if one is given and the original ends on it.
    """

    def __init__(
        self,
        runner: Runner,
        limits: Limits,
        tolerance: float,
        allowed: frozenset[str],
        stand_in: StandInGuard | None,
    ) -> None:
        super().__init__(runner, limits, tolerance, allowed)
        self.probing = replace(self.probing, is_sampled=True)
        self._stand_in = stand_in
        self._too_costly = {"optimization", "precision"}

    def calibrate(self, original: Case) -> Approval | Fault:
        if original.launch and original.launch.data_bytes > _MAX_BYTES_WITH_RECORDS:
            self._too_costly.update(_PER_BYTE_CHECKS)
        for check in self._too_costly:
            self.drop(check, "the launch is too big for Oclgrind")
        if isinstance(fault := super().calibrate(original), Fault):
            return fault
        if self._stand_in and isinstance(full := self._stand_in.calibrate(original), Approval):
            return full
        self._stand_in = None
        return Approval()

    def inspect(self, case: Case) -> Approval | Fault:
        if isinstance(found := super().inspect(case), Fault) or not self.probing.is_sampled:
            return found
        return self._stand_in.inspect(case) if self._stand_in else Approval()

    def tighten(self, case: Case, failure: Failure | None = None) -> None:
        """Once the launch has shrunk enough, all of it is checked."""
        if self.probing.is_sampled and not is_too_big(case):
            whole = replace(self.probing, is_sampled=False)
            report = self.run(case, whole)
            if not self._first_new(report.faults):
                self.probing = whole
                self._stand_in = None
                self._too_costly = set()
                self._work_limit = max(self._work_limit, 2 * instructions_run(report.seen))
        super().tighten(case, failure)

    def facts(self, case: Case) -> Facts:
        facts = super().facts(case)
        is_whole = all(launch.groups <= 2 for _, launch in case.launches)
        return (
            replace(facts, are_bounds_checked="bounds" in super().promises(case))
            if is_whole
            else facts
        )

    def _beyond_reach(self) -> set[str]:
        return self._too_costly

    def promises(self, case: Case) -> list[str]:
        suffix = SAMPLED if self.probing.is_sampled else ""
        return [c if c in WITHOUT_A_RUN else c + suffix for c in super().promises(case)]
