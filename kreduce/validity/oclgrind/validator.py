"""Validates cases on Oclgrind, with each of its checks calibrated on the original."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Self

from kreduce.case.case import Case
from kreduce.case.facts import Facts
from kreduce.execution.failures import Failure
from kreduce.syntax.source import Splice
from kreduce.validity.checks import PROMISES, SAMPLED, TOO_BIG, WITHOUT_A_RUN, Fault
from kreduce.validity.oclgrind.calibration import TRIP_LIMITS, Calibration
from kreduce.validity.oclgrind.inspection import Checklist, instructions_run
from kreduce.validity.oclgrind.reference import OclgrindReference
from kreduce.validity.oclgrind.second_opinions import optimized_fault
from kreduce.validity.oclgrind.sizes import checks_too_costly_for, is_too_big
from kreduce.validity.reference import Approval
from kreduce.validity.validator import SourceValidator, Validator
from kreduce.validity.variants import freedoms
from kreduce.validity.variants.unset import unset_fault

_SECOND_OPINIONS = {"optimization", "precision"}
_ALL_CHECKS = Checklist(frozenset(PROMISES), TRIP_LIMITS[0])


@dataclass(frozen=True)
class OclgrindValidator(SourceValidator):
    """Approves a case if Oclgrind runs it to its end and finds no fault that is new."""

    reference: OclgrindReference
    tolerance: float
    allowed: frozenset[str] = frozenset()  # checks whose findings in the original are tolerated
    trip_limits: tuple[int, ...] = TRIP_LIMITS  # calibration tries each in turn
    checklist: Checklist = _ALL_CHECKS
    most_instructions: int = 0  # that a candidate may run
    # While only a sample of the launch is checked, this gives the expected output, if any,
    stand_in: Validator = field(default_factory=Validator)
    too_costly: frozenset[str] = frozenset()  # and these checks stay off.

    def without(self, check: str, reason: str) -> Self:
        """Returns a copy with one check turned off."""
        dropped = {**self.dropped, check: self.dropped.get(check, reason)}
        return replace(self, checklist=self.checklist.without(check), dropped=dropped)

    def sampling(self, original: Case, stand_in: Validator) -> Self:
        """Returns a copy for a launch that is too big to check whole.

        It runs only the first and the last work-group, which see the true sizes and edges.
        """
        too_costly = checks_too_costly_for(original)
        return replace(
            self,
            checklist=replace(self.checklist.without(*too_costly), is_sampled=True),
            dropped=dict.fromkeys(too_costly, "the launch is too big for Oclgrind"),
            stand_in=stand_in,
            too_costly=frozenset(too_costly),
        )

    def calibrated(self, original: Case) -> tuple[Self, Approval | Fault]:
        checklist = replace(
            self.checklist, trip_limit=self.trip_limits[0], finds_all=bool(self.allowed)
        )
        calibration = Calibration(
            self.reference,
            original,
            checklist,
            self.allowed,
            self.trip_limits,
            list(self._with_casts_of(original).inherited),
            dict(self.dropped),
        )
        findings = calibration.run()
        validator = replace(
            self,
            checklist=calibration.checklist,
            inherited=tuple(calibration.inherited),
            dropped=calibration.dropped,
        )
        if isinstance(findings, Fault):
            return validator, findings
        validator = replace(
            validator,
            most_instructions=2 * instructions_run(findings.seen),
            # The counts are the real limits. This is for `goto` loops and the like.
            reference=self.reference.waiting(2 + 5 * findings.seconds),
        )
        if checklist.is_sampled:
            stand_in, whole = self.stand_in.calibrated(original)
            if isinstance(whole, Fault):
                return replace(validator, stand_in=Validator()), Approval()
            return replace(validator, stand_in=stand_in), whole
        if fault := validator._optimized_fault(original, findings.approval):
            validator = validator.without("optimization", fault.text)
        approval = validator._with_alternatives(original, findings.approval)
        return validator, unset_fault(validator.variant, original, approval) or approval

    def after_failure(self, failure: Failure, original: Case, approval: Approval) -> Self:
        if fault := self._rounding_fault(original, approval, failure):
            return replace(self.without("precision", fault.text), blames_rounding=True)
        return self

    def check(self, case: Case) -> Approval | Fault:
        if isinstance(static := super().check(case), Fault):
            return static
        findings = self.reference.inspect(case, self.checklist)
        if fault := self.first_new(findings.faults + findings.warnings):
            return fault
        if instructions_run(findings.seen) > self.most_instructions:
            return Fault(TOO_BIG, "it does more than twice the original's work")
        if self.checklist.is_sampled:
            return self.stand_in.check(case)
        return self._with_alternatives(case, findings.approval)

    def variant(self, case: Case, splices: Sequence[Splice]) -> Approval | Fault:
        """Runs a rewritten case. It is checked only for stray accesses and endless loops."""
        checklist = replace(self.checklist, checks=self.checklist.checks & {"termination"})
        findings = self.reference.inspect(case, checklist, splices)
        return self.first_new(findings.faults) or findings.approval

    def _with_alternatives(self, case: Case, approval: Approval) -> Approval:
        found = cache(lambda: tuple(freedoms.alternatives(self.variant, case)))
        return replace(approval, alternatives=found)

    def second_opinion(self, case: Case, approval: Approval, failure: Failure) -> Fault | None:
        fault = self._optimized_fault(case, approval)
        return (
            fault
            or self._rounding_fault(case, approval, failure)
            or unset_fault(self.variant, case, approval)
        )

    def _optimized_fault(self, case: Case, approval: Approval) -> Fault | None:
        if "optimization" not in self.checklist.checks:
            return None
        return optimized_fault(case, approval, self.tolerance, self.reference.run_optimized(case))

    def _rounding_fault(self, case: Case, approval: Approval, failure: Failure) -> Fault | None:
        if "precision" not in self.checklist.checks:
            return None
        faults = (
            Fault("precision", f"{each.choice}, {each.fault}", each.fault.place)
            for each in approval.alternatives()
            if each.fault
        )
        return next(faults, None)

    def tightened(self, case: Case, failure: Failure | None = None) -> Self:
        best = self._whole_if_it_fits(case)._with_casts_of(case)
        off = set(PROMISES) - best.checklist.checks - best.too_costly
        off |= {check for check, _ in best.checklist.exempt}
        if not off and not best.inherited:
            return best
        for check in sorted(off - _SECOND_OPINIONS):
            stricter = best._restoring(check)
            if not stricter.first_new(self.reference.inspect(case, stricter.checklist).faults):
                best = stricter
        findings = self.reference.inspect(case, best.checklist)
        if best.first_new(findings.faults):
            return best
        best = best._inheriting("warnings", findings.warnings)
        for check in self.allowed:
            best = best._inheriting(check, (f for f in findings.faults if f.check == check))
        if "optimization" in off:
            stricter = best._restoring("optimization")
            best = best if stricter._optimized_fault(case, findings.approval) else stricter
        if "precision" in off and failure:
            stricter = best._restoring("precision")
            best = best if stricter._rounding_fault(case, findings.approval, failure) else stricter
        return best

    def _whole_if_it_fits(self, case: Case) -> Self:
        """Ends the sampling once the launch has shrunk enough, and is valid as a whole."""
        if not self.checklist.is_sampled or is_too_big(case):
            return self
        whole = replace(self.checklist, is_sampled=False)
        findings = self.reference.inspect(case, whole)
        if self.first_new(findings.faults):
            return self
        most = max(self.most_instructions, 2 * instructions_run(findings.seen))
        return replace(self, checklist=whole, too_costly=frozenset(), most_instructions=most)

    def _restoring(self, check: str) -> Self:
        dropped = {name: reason for name, reason in self.dropped.items() if name != check}
        checklist = self.checklist.restoring(check)
        return replace(self._inheriting(check, ()), checklist=checklist, dropped=dropped)

    def faults(self, case: Case, is_quick: bool = False) -> list[Fault]:
        checklist = self.checklist
        if is_quick:
            checklist = replace(checklist, trip_limit=min(TRIP_LIMITS[1], checklist.trip_limit))
        findings = self.reference.inspect(case, checklist)
        return findings.faults + findings.warnings

    def facts(self, case: Case) -> Facts:
        is_whole = not self.checklist.is_sampled or all(
            launch.groups <= 2 for _, launch in case.launches
        )
        is_checked = is_whole and "bounds" in super().promises(case)
        return replace(self.reference.profile(case), are_bounds_checked=is_checked)

    @property
    def can_work_ahead(self) -> bool:
        return not self.checklist.is_sampled  # or else the stand-in may need the tested device

    def promises(self, case: Case) -> list[str]:
        suffix = SAMPLED if self.checklist.is_sampled else ""
        return [c if c in WITHOUT_A_RUN else c + suffix for c in super().promises(case)]

    def _offered(self, case: Case) -> list[str]:
        return list(PROMISES if case.launch else WITHOUT_A_RUN)
