"""The validity guard on Oclgrind, with each of its checks calibrated on the original."""

from dataclasses import replace

from kreduce.case.case import Case
from kreduce.device.process import Limits
from kreduce.device.protocol import Ending, Observation, Phase
from kreduce.device.runner import Request, Runner
from kreduce.oracle.checks import PROMISES, TOO_BIG, UNSUPPORTED, WITHOUT_A_RUN, Fault
from kreduce.oracle.guard import Approval, Guard
from kreduce.oracle.oclgrind import Inspection, instructions_run, portable_options
from kreduce.oracle.outputs import differences
from kreduce.oracle.static import has_wide_swizzle

# A loop is called endless only after the last. Oclgrind does about 170,000 trips a second.
_TRIP_LIMITS = (256, 4096, 65_536, 1_048_576)
# Common in working kernels, and often harmless: an original may have them.
_TOLERATED = ("uniform-write", "division", "float-to-int", "signed-overflow")
_INSTRUMENTED = ("signed-overflow", "division", "float-to-int", "barrier-path", "termination")


class OclgrindGuard(Guard):
    def __init__(self, runner: Runner, limits: Limits, tolerance: float) -> None:
        super().__init__()
        self._runner = runner
        self._limits = limits
        self._tolerance = tolerance
        self._checks = frozenset(PROMISES)
        self._trip_limit = _TRIP_LIMITS[0]
        self._work_limit = 0

    def calibrate(self, original: Case) -> Approval | Fault:
        super().calibrate(original)
        inspection, seen, fault = self._run_with_fitting_checks(original)
        while fault and fault.check == "termination":
            loop, seconds = fault, seen.seconds.get(Phase.RUNNING, 0)
            loop = replace(loop, text=f"{loop.text} (stopped after {self._trip_limit:,} trips)")
            higher = [limit for limit in _TRIP_LIMITS if limit > self._trip_limit]
            # Stop while an endless loop would still reach the next limit in time.
            if not higher or seconds * higher[0] / self._trip_limit > self._limits.running:
                return loop
            self._trip_limit = higher[0]
            inspection, seen, fault = self._run_with_fitting_checks(original)
            if seen.ending == Ending.MEMORY:  # Oclgrind's memory grows with each trip
                return loop
        if fault:
            return fault
        self.inherited += inspection.warnings(seen)
        self._trip_limit *= 2
        self._work_limit = 2 * instructions_run(seen)
        approval = _approval(seen)
        # Only a backstop, for `goto` loops and the like: the counts above are the real limits.
        self._limits = replace(self._limits, running=2 + 5 * (approval.seconds or 0))
        if disagreement := self.second_opinion(original, approval):
            self._drop("optimization", disagreement.text)
        return approval

    def _run_with_fitting_checks(self, case: Case) -> tuple[Inspection, Observation, Fault | None]:
        """Turns off the checks that misfire on a case, or that find what is tolerated."""
        while True:
            inspection, seen, fault = self._run(case, self._checks)
            if fault is None or not self._give_way(case, fault):
                return inspection, seen, fault

    def _give_way(self, case: Case, fault: Fault) -> bool:
        if fault.check == "race" and self._is_cured_without(case, fault, "uniform-write"):
            fault = replace(fault, check="uniform-write")
        if fault.check in _TOLERATED and fault.check in self._checks:
            self.inherited.append(fault)
            self._checks -= {fault.check}
            return True
        if fault.check == "uninitialized" and has_wide_swizzle(case.program):
            return self._drop("uninitialized", "Oclgrind misreads swizzles of 16 lanes")
        if fault.check in (UNSUPPORTED, "build"):
            for suspects in (*([c] for c in ("uninitialized", *_INSTRUMENTED)), _INSTRUMENTED):
                if self._is_cured_without(case, fault, *suspects):
                    reason = f"Oclgrind cannot check this kernel for it ({fault.text})"
                    return any([self._drop(check, reason) for check in suspects])  # noqa: C419
        return False

    def _is_cured_without(self, case: Case, fault: Fault, *checks: str) -> bool:
        if self._checks.isdisjoint(checks):
            return False
        _, _, after = self._run(case, self._checks.difference(checks))
        return after is None or after.check != fault.check

    def _drop(self, check: str, reason: str) -> bool:
        was_on = check in self._checks
        self._checks -= {check}
        self.dropped.setdefault(check, reason)
        return was_on

    def _run(
        self, case: Case, checks: frozenset[str]
    ) -> tuple[Inspection, Observation, Fault | None]:
        inspection = Inspection.of(case, checks, self._trip_limit)
        seen = self._runner.run(inspection.request, self._limits)
        return inspection, seen, inspection.fault(seen)

    def inspect(self, case: Case) -> Approval | Fault:
        if isinstance(static := super().inspect(case), Fault):
            return static
        inspection, seen, fault = self._run(case, self._checks)
        if fault := fault or self._first_new(inspection.warnings(seen)):
            return fault
        if instructions_run(seen) > self._work_limit:
            return Fault(TOO_BIG, "it does more than twice the original's work")
        return _approval(seen)

    def second_opinion(self, case: Case, approval: Approval) -> Fault | None:
        return self._optimized_fault(case, approval) if "optimization" in self._checks else None

    def _optimized_fault(self, case: Case, approval: Approval) -> Fault | None:
        """Oclgrind cannot run some valid optimised code, so only a clear disagreement counts."""
        request = Request(
            case.source.text, case.kernel, case.launch, portable_options(case.options)
        )
        seen = self._runner.run(request, self._limits)
        if seen.ending == Ending.ERROR and "error:" in seen.build_log:
            return Fault("build", "it does not build on the reference with all warnings on")
        differs = seen.ending == Ending.TIMEOUT
        if case.launch and approval.expected and seen.buffers and not seen.stderr.strip():
            differs = bool(
                differences(case.launch, seen.buffers, approval.expected, self._tolerance)
            )
        return (
            Fault("optimization", "optimising changes the reference's output") if differs else None
        )

    def tighten(self, case: Case) -> None:
        super().tighten(case)
        off = set(PROMISES) - self._checks
        if not off and not self.inherited:
            return
        for check in sorted(off - {"optimization"}):
            if self._run(case, self._checks | {check})[2] is None:
                self._restore(check)
        inspection, seen, fault = self._run(case, self._checks)
        if fault is None:
            self._inherit_only("warnings", inspection.warnings(seen))
            if "optimization" in off and not self._optimized_fault(case, _approval(seen)):
                self._restore("optimization")

    def _restore(self, check: str) -> None:
        self._checks |= {check}
        self._inherit_only(check, [])
        self.dropped.pop(check, None)

    def _offered(self, case: Case) -> list[str]:
        return list(PROMISES if case.launch else WITHOUT_A_RUN)


def _approval(seen: Observation) -> Approval:
    return Approval(seen.buffers, seen.seconds.get(Phase.RUNNING, 0))
