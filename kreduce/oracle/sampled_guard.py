"""The validity guard for a launch that is too big for Oclgrind."""

from dataclasses import replace

from kreduce.case.case import Case
from kreduce.device.process import Limits
from kreduce.device.runner import Runner
from kreduce.oracle.checks import SAMPLED, WITHOUT_A_RUN, Fault
from kreduce.oracle.guard import Approval, StandInGuard
from kreduce.oracle.oclgrind_guard import OclgrindGuard

# These two keep records for every byte: about 50 bytes for each of the arguments'.
_PER_BYTE_CHECKS = ("race", "uniform-write", "uninitialized")
MAX_BYTES_WITH_RECORDS = 16 << 20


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
        self._too_costly = {"optimization"}

    def calibrate(self, original: Case) -> Approval | Fault:
        if original.launch and original.launch.data_bytes > MAX_BYTES_WITH_RECORDS:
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
        if isinstance(fault := super().inspect(case), Fault):
            return fault
        return self._stand_in.inspect(case) if self._stand_in else Approval()

    def _beyond_reach(self) -> set[str]:
        return self._too_costly

    def promises(self, case: Case) -> list[str]:
        return [c if c in WITHOUT_A_RUN else c + SAMPLED for c in super().promises(case)]
