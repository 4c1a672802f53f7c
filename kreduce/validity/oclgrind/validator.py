"""The validity guard on Oclgrind, with each of its checks calibrated on the original."""

from dataclasses import dataclass, replace
from functools import cache, partial

from kreduce.case.case import Case, Form
from kreduce.case.facts import Facts, Values, Visits
from kreduce.case.launch import KernelCall
from kreduce.case.sequences import up_to
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.execution.runner import Runner
from kreduce.execution.failures import Failure
from kreduce.syntax.source import Place
from kreduce.validity.checks import PROMISES, TOO_BIG, UNSUPPORTED, WITHOUT_A_RUN, Fault
from kreduce.validity.oclgrind.inspection import Inspection, Probing, instructions_run, optimized_request, recording_request, traps_in, visits_in
from kreduce.validity.oclgrind.instrument.recording import BUFFER, ValueRecording
from kreduce.validity.oclgrind.second_opinions import optimized_fault, rounding_fault
from kreduce.validity.static import misleads_uninitialized_check, only_counts
from kreduce.validity.validator import Approval, SourceGuard

# A loop is called endless only after the last. Oclgrind does about 170,000 trips a second.
TRIP_LIMITS = (256, 4096, 65_536, 1_048_576)
# Common in working kernels, and often harmless: an original may have them.
_ARITHMETIC = (
    "signed-overflow",
    "division",
    "float-to-int",
    "builtin-domain",
    "pointer-order",
    "field-bounds",
    "image-bounds",
    "finite-math",
)
TOLERATED = ("uniform-write", *_ARITHMETIC)
_MOST_EXEMPT_LINES = 20  # each costs a run to find; past this, the whole check is turned off
_INSTRUMENTED = (*_ARITHMETIC, "barrier-path", "termination")
_NO_TRIP_LIMIT = 1 << 30
_SECOND_OPINIONS = {"optimization", "precision"}
_MOST_RECORDED_TOKENS = 5000  # recording makes a run about five times as slow


@dataclass(frozen=True)
class Report:
    """One run of an instrumented case."""

    seen: Observation
    faults: list[Fault]
    warnings: list[Fault]
    visits: Visits


class OclgrindGuard(SourceGuard):
    def __init__(
        self,
        runner: Runner,
        limits: Limits,
        tolerance: float,
        allowed: frozenset[str] = frozenset(),
        trip_limits: tuple[int, ...] = TRIP_LIMITS,
    ) -> None:
        """Findings of the `allowed` checks are tolerated where the original has them."""
        super().__init__()
        self._runner = runner
        self._limits = limits
        self._tolerance = tolerance
        self._allowed = allowed
        self._trip_limits = trip_limits
        self._work_limit = 0
        self.probing = Probing(frozenset(PROMISES), trip_limits[0], finds_all=bool(allowed))

    @property
    def leaves_the_device_alone(self) -> bool:
        return not self.probing.is_sampled

    def calibrate(self, original: Case) -> Approval | Fault:
        super().calibrate(original)
        report, fault = self._run_with_fitting_checks(original)
        while fault and fault.check == "termination":
            limit = self.probing.trip_limit
            seconds = report.seen.seconds.get(Phase.RUNNING, 0)
            loop = replace(fault, text=f"{fault.text} (stopped after {limit:,} trips)")
            higher = [each for each in self._trip_limits if each > limit]
            # Stop while an endless loop would still reach the next limit in time.
            is_last = not higher or seconds * higher[0] / limit > self._limits.running
            must_end = self._trip_limits == TRIP_LIMITS and only_counts(
                original.program, fault.place
            )
            if is_last and not must_end:
                return loop
            self.probing = replace(
                self.probing, trip_limit=_NO_TRIP_LIMIT if is_last else higher[0]
            )
            report, fault = self._run_with_fitting_checks(original)
            # Its memory grows with each trip, and the machine may have got slower since.
            if report.seen.ending in (Ending.MEMORY, Ending.TIMEOUT) and not must_end:
                self.probing = replace(self.probing, trip_limit=limit)
                return loop
        if fault:
            return fault
        self.inherited += report.warnings + report.faults
        self.probing = replace(self.probing, trip_limit=2 * self.probing.trip_limit)
        self._work_limit = 2 * instructions_run(report.seen)
        approval = self._approval(report)
        # Only a backstop, for `goto` loops and the like: the counts above are the real limits.
        self._limits = replace(self._limits, running=2 + 5 * (approval.seconds or 0))
        is_on = "optimization" in self.probing.checks
        if is_on and (disagreement := self._optimized_fault(original, approval)):
            self.drop("optimization", disagreement.text)
        return approval

    def _run_with_fitting_checks(self, case: Case) -> tuple[Report, Fault | None]:
        """Turns off the checks that misfire on a case, or that find what is tolerated."""
        while True:
            report = self.run(case, self.probing)
            fault = next((f for f in report.faults if f.check not in self._allowed), None)
            if fault is None or not self._give_way(case, fault):
                return report, fault

    def _give_way(self, case: Case, fault: Fault) -> bool:
        if fault.check == "race" and self._is_cured_without(case, fault, "uniform-write"):
            fault = replace(fault, check="uniform-write")
        if fault.check in TOLERATED and fault.check in self.probing.checks:
            self.inherited.append(fault)
            exempt = self.probing.exempt | {(fault.check, fault.place)}
            is_by_line = fault.check != "uniform-write" and exempt != self.probing.exempt
            if is_by_line and len(exempt) <= _MOST_EXEMPT_LINES:
                self.probing = replace(self.probing, exempt=exempt)
            else:
                self.probing = self.probing.without(fault.check)
            return True
        if fault.check == "uninitialized" and (cause := misleads_uninitialized_check(case.program)):
            return self.drop("uninitialized", f"Oclgrind misreads {cause}")
        if fault.check == "uninitialized" and self._is_cured_without(case, fault, *_ARITHMETIC):
            self._spare_unset_lanes(case, fault.place)
            return True
        if fault.check in (UNSUPPORTED, "build"):
            suspects = [
                check for check in ("uninitialized", *_INSTRUMENTED) if check in self.probing.checks
            ]
            if self._is_cured_without(case, fault, *suspects):
                alone = (c for c in suspects if self._is_cured_without(case, fault, c))
                for check in [first] if (first := next(alone, None)) else suspects:
                    self.drop(check, f"Oclgrind cannot check this kernel for it: {fault.text}")
                return True
        return False

    def _spare_unset_lanes(self, case: Case, place: Place | None) -> None:
        reason = f"its traps would read lanes that the kernel leaves unset, at {place}"
        here = {
            (check, place) for check, at in traps_in(case) if case.source.place(at.start) == place
        }
        if new := here - self.probing.exempt:
            self.probing = replace(self.probing, exempt=self.probing.exempt | new)
            self.dropped |= {check: reason for check, _ in new}
        else:
            for check in _ARITHMETIC:
                self.drop(check, reason)

    def _is_cured_without(self, case: Case, fault: Fault, *checks: str) -> bool:
        if self.probing.checks.isdisjoint(checks):
            return False
        faults = self.run(case, self.probing.without(*checks)).faults
        return all(other.check != fault.check for other in faults)

    def drop(self, check: str, reason: str) -> bool:
        """Whether it was on."""
        was_on = check in self.probing.checks
        self.probing = self.probing.without(check)
        self.dropped.setdefault(check, reason)
        return was_on

    def run(self, case: Case, probing: Probing) -> Report:
        inspection = Inspection.of(case, probing)
        seen = self._runner.run(inspection.request, self._limits)
        visits = visits_in(seen, case) if "termination" in probing.checks else {}
        return Report(seen, inspection.faults(seen), inspection.warnings(seen), visits)

    def inspect(self, case: Case) -> Approval | Fault:
        if isinstance(static := super().inspect(case), Fault):
            return static
        report = self.run(case, self.probing)
        if fault := self._first_new(report.faults + report.warnings):
            return fault
        if instructions_run(report.seen) > self._work_limit:
            return Fault(TOO_BIG, "it does more than twice the original's work")
        return self._approval(report)

    def _approval(self, report: Report) -> Approval:
        seconds = report.seen.seconds.get(Phase.RUNNING, 0)
        return Approval(report.seen.buffers, seconds, visits=report.visits)

    def calibrate_on(self, original: Case, approval: Approval, failure: Failure) -> None:
        is_on = "precision" in self.probing.checks
        if is_on and (fault := self._rounding_fault(original, approval, failure)):
            self.drop("precision", fault.text)
            self.blames_rounding = True

    def second_opinion(self, case: Case, approval: Approval, failure: Failure) -> Fault | None:
        checks = self.probing.checks
        fault = self._optimized_fault(case, approval) if "optimization" in checks else None
        if fault is None and "precision" in checks:
            fault = self._rounding_fault(case, approval, failure)
        return fault

    def _rounding_fault(self, case: Case, approval: Approval, failure: Failure) -> Fault | None:
        def run_nudged(directions: tuple[int, ...]) -> tuple[Observation, Fault | None]:
            checks = self.probing.checks & {"termination"}
            report = self.run(case, replace(self.probing, checks=checks, nudge=directions))
            return report.seen, self._first_new(report.faults)

        return rounding_fault(case, approval, failure, self._tolerance, run_nudged)

    def facts(self, case: Case) -> Facts:
        facts = Facts(lambda: self._recorded_values(case), "bounds" in self.promises(case))
        return replace(facts, buffers_after=cache(partial(self._buffers_after, case)))

    def _buffers_after(self, case: Case, call: KernelCall) -> dict[str, bytes]:
        assert case.launch
        shorter = replace(case.expanded, kernel=call.kernel, launch=up_to(case.launch, call))
        return self._runner.run(recording_request(shorter), self._limits).buffers

    def _recorded_values(self, case: Case) -> Values:
        if case.launch and case.form == Form.PREPROCESSED and case.tokens <= _MOST_RECORDED_TOKENS:
            recording = ValueRecording.of(case)
            seen = self._runner.run(recording_request(recording.case), self._limits)
            if seen.buffers and "FATAL" not in seen.stderr:
                return recording.values_in(seen.buffers[BUFFER])
        return {}

    def _optimized_fault(self, case: Case, approval: Approval) -> Fault | None:
        seen = self._runner.run(optimized_request(case), self._limits)
        return optimized_fault(case, approval, self._tolerance, seen)

    def tighten(self, case: Case, failure: Failure | None = None) -> None:
        super().tighten(case)
        off = set(PROMISES) - self.probing.checks - self._beyond_reach()
        off |= {check for check, _ in self.probing.exempt}
        if not off and not self.inherited:
            return
        for check in sorted(off - _SECOND_OPINIONS):
            if not self._first_new(self.run(case, self.probing.restoring(check)).faults, but=check):
                self._restore(check)
        report = self.run(case, self.probing)
        if not self._first_new(report.faults):
            self._inherit_only("warnings", report.warnings)
            for check in self._allowed:
                self._inherit_only(check, [f for f in report.faults if f.check == check])
            approval = self._approval(report)
            if "optimization" in off and not self._optimized_fault(case, approval):
                self._restore("optimization")
            if "precision" in off and failure and not self._rounding_fault(case, approval, failure):
                self._restore("precision")

    def _beyond_reach(self) -> set[str]:
        """Checks that were dropped for the launch's size, which no edit of the source changes."""
        return set()

    def _restore(self, check: str) -> None:
        self.probing = self.probing.restoring(check)
        self._inherit_only(check, [])
        self.dropped.pop(check, None)

    def _offered(self, case: Case) -> list[str]:
        return list(PROMISES if case.launch else WITHOUT_A_RUN)
