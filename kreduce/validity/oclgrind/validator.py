"""Validates cases on Oclgrind, with each of its checks calibrated on the original."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from kreduce.case.case import Case
from kreduce.case.facts import Facts
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Device, Observation
from kreduce.syntax.source import Splice
from kreduce.validity.checks import PROMISES, SAMPLED, TOO_BIG, UNSUPPORTED, WITHOUT_A_RUN, Fault
from kreduce.validity.oclgrind import fitting, sizes
from kreduce.validity.oclgrind.calibration import TRIP_LIMITS, Calibration
from kreduce.validity.oclgrind.inspection import TRAPPED, Checklist, instructions_run
from kreduce.validity.oclgrind.optimized import optimized_fault
from kreduce.validity.oclgrind.reference import Findings, OclgrindReference
from kreduce.validity.reference import BROKEN, Approval
from kreduce.validity.running import RunningValidator
from kreduce.validity.static import opaque_places
from kreduce.validity.validator import Validator

_ALL_CHECKS = Checklist(frozenset(PROMISES), TRIP_LIMITS[0])
# Where these are dropped, variants of the case or other drivers make up for them.
_MADE_UP_FOR = ("race", "uniform-write", "optimization")
# These rest on code that is added to the source, so they miss what the parser cannot read.
_INSTRUMENTED = (*TRAPPED, "barrier-path", "uninitialized", "precision", "pointer-cast")
# Tightening leaves candidates at least this much work, if the original had it.
_AMPLE_INSTRUCTIONS = 2_000_000
_SLOW_INSTRUCTIONS = 10_000_000
_FILLINGS = 4  # the runs with other unset memory take about as long as so many with checks
_HURRIED = "its work-groups are slow on Oclgrind; to give that time, add --budget 10m"
_VARIANT_SLOWDOWN = 5  # other rounding takes many more instructions, but needs few checks


@dataclass(frozen=True)
class OclgrindValidator(RunningValidator):
    """Approves a case if Oclgrind runs it to its end and finds no fault that is new."""

    reference: OclgrindReference
    trip_limits: tuple[int, ...] = TRIP_LIMITS  # calibration tries each in turn
    checklist: Checklist = _ALL_CHECKS
    most_instructions: int = 0  # that a candidate may run
    # While only a sample of the launch gets all checks, this runs the whole of it.
    stand_in: Validator = field(default_factory=Validator)
    spares: tuple[Validator, ...] = ()  # the first that can run a large launch is its stand-in
    # With a spare at hand, more work than this is only sampled, until `with_more_checks` is asked.
    most_quick_work: int | None = None
    # If another driver is the first spare, it alone runs a launch whose sample takes longer.
    most_sample_seconds: float | None = None
    whole_work: int = 0  # in instructions, if a sample has been run to estimate that
    only_builds: bool = False  # for a failure of the compiler, on a case that Oclgrind cannot run
    uncalibrated: "OclgrindValidator | None" = None  # tightening begins with this again

    def without(self, reason: str, *checks: str) -> Self:
        """Returns a copy with some checks turned off."""
        # Other fillings of unset memory always take the place of Oclgrind's own check.
        dropped = dict.fromkeys((each for each in checks if each != "uninitialized"), reason)
        checklist = self.checklist.without(*checks)
        return replace(self, checklist=checklist, dropped=dropped | dict(self.dropped))

    def sampling(self, stand_in: Validator) -> Self:
        """Returns a copy that checks only the first and the last work-group.

        These see the true sizes and edges.
        """
        sampled = self.without("the launch is too big for Oclgrind", "optimization")
        return replace(
            sampled,
            checklist=replace(sampled.checklist, is_sampled=True),
            stand_in=stand_in,
            uncalibrated=self.uncalibrated or self,
        )

    def fitted(self, original: Case) -> tuple[Self, Approval | Fault]:
        return fitting.fitted(self, original)

    def with_more_checks(self, original: Case) -> tuple[Validator, Approval] | None:
        if not (self.uncalibrated and 0 < self.whole_work <= sizes.MOST_WORK):
            return None
        validator, outcome = self.uncalibrated.fitted(original)
        return (validator, outcome) if isinstance(outcome, Approval) else None

    def calibrated(self, original: Case) -> tuple[Self, Approval | Fault]:
        calibration = Calibration(
            self.reference,
            self._as_it_runs(original),
            replace(self.checklist, trip_limit=self.trip_limits[0]),
            self.tolerable,
            self.trip_limits,
            list(self._with_source_faults_of(original).inherited),
            dict(self.dropped),
        )
        findings = calibration.run()
        validator = replace(
            self,
            checklist=calibration.checklist,
            inherited=tuple(calibration.inherited),
            dropped=calibration.dropped,
            uncalibrated=self.uncalibrated or self,
        )
        if error := self.reference.build_error(original):
            return validator, error
        if isinstance(findings, Fault):
            return validator, findings
        validator = replace(
            validator,
            most_instructions=2 * instructions_run(findings.seen),
            # The counts are the real limits. This is for `goto` loops and the like.
            reference=self.reference.waiting(2 + 5 * findings.seconds),
        )
        approval = validator._approval(original, findings)
        if not self.checklist.is_sampled:
            return validator._with_unset_memory_of(original, approval)
        if "uninitialized" in validator.checklist.checks:
            return validator.with_stand_in(original, self.stand_in)
        if self.most_sample_seconds and _FILLINGS * findings.seconds > self.most_sample_seconds:
            validator = replace(validator, dropped={**validator.dropped, "uninitialized": _HURRIED})
        validator, outcome = validator._for_the_sample._with_unset_memory_of(original, approval)
        if isinstance(outcome, Fault):
            return validator, outcome
        return validator.with_stand_in(original, self.stand_in)

    @property
    def _for_the_sample(self) -> Self:
        """A copy whose variants run on the sample, and not on the stand-in."""
        return replace(self, stand_in=Validator())

    def own_faults(self, case: Case, approval: Approval) -> list[Fault]:
        if self.checklist.is_sampled and self.disallowed and not self.only_builds:
            sample = self._for_the_sample
            if isinstance(outcome := sample.variant(case, ()), Approval):
                return RunningValidator.own_faults(sample, case, outcome)
        return super().own_faults(case, approval)

    def with_stand_in(self, original: Case, *choices: Validator) -> tuple[Self, Approval | Fault]:
        """Takes the first of these that runs the whole launch, with the faults that it finds."""
        for choice in choices:
            stand_in, outcome = choice.calibrated(original)
            if isinstance(outcome, Approval):
                new = (each for each in stand_in.inherited if self.first_new([each]))
                return replace(self, stand_in=stand_in, inherited=(*self.inherited, *new)), outcome
            if outcome.check not in (TOO_BIG, UNSUPPORTED, BROKEN, "termination"):
                return self, outcome
        return replace(self, stand_in=Validator()), Approval()

    def _as_it_runs(self, case: Case) -> Case:
        return replace(case, launch=None) if self.only_builds else case

    def _approval(self, case: Case, findings: Findings) -> Approval:
        return Approval() if self.only_builds else self._with_alternatives(case, findings.approval)

    def check(self, case: Case) -> Approval | Fault:
        if isinstance(static := super().check(case), Fault):
            return static
        findings = self.reference.inspect(self._as_it_runs(case), self.checklist)
        if fault := self.first_new(findings.faults + findings.warnings):
            return fault
        if instructions_run(findings.seen) > self.most_instructions:
            return Fault(TOO_BIG, "it does more than twice the original's work")
        approval = self._approval(case, findings)
        if not self.checklist.is_sampled:
            return self._safe_to_launch(case, approval)
        outcome = self._for_the_sample._safe_to_launch(case, approval)
        return outcome if isinstance(outcome, Fault) else self.stand_in.check(case)

    def check_quickly(self, case: Case) -> Approval | Fault:
        is_slow = self.checklist.is_sampled and self.stand_in.is_slow
        return (self._for_the_sample if is_slow else self).check(case)

    def variant(self, case: Case, splices: Sequence[Splice]) -> Approval | Fault:
        """Runs a rewritten case. It is checked only for stray accesses and endless loops."""
        if self.checklist.is_sampled and self.stand_in.expected_from:
            return self.stand_in.variant(case, splices)
        checks = self.checklist.checks & {"termination"}
        patient = self.reference.waiting(_VARIANT_SLOWDOWN * self.reference.limits.running)
        findings = patient.inspect(case, replace(self.checklist, checks=checks), splices)
        return self.first_new(findings.faults) or findings.approval

    def _sees(self, check: str) -> bool:
        return check in self.checklist.checks and not self.checklist.is_sampled

    @property
    def expected_from(self) -> Device | None:
        return self.stand_in.expected_from if self.checklist.is_sampled else self.checked_by

    def after_failure(self, failure: Failure, original: Case, approval: Approval) -> Self:
        validator = self
        suspects: list[Fault | None] = []
        if self._sees("optimization"):
            terms = original, approval, self.tolerance, self._run_optimized(original)
            if fault := optimized_fault(*terms):
                validator = self.without(fault.text, "optimization")
                if wrong := _wrong_output(failure):
                    suspects.append(optimized_fault(*terms, wrong))
        suspects += RunningValidator.explanations(validator, original, approval, failure)
        return replace(validator, suspects=tuple(filter(None, suspects)))

    def explanations(self, case: Case, approval: Approval, failure: Failure) -> Iterator[Fault]:
        """If optimising changes the original too, a change counts only in all the wrong values."""
        is_held = "optimization" in self.checklist.checks  # its run finds a build error too
        if not is_held and (error := self.reference.build_error(case)):
            yield error
        wrong = None if is_held else _wrong_output(failure)
        if not self.checklist.is_sampled and (is_held or wrong):
            seen = self._run_optimized(case)
            if fault := optimized_fault(case, approval, self.tolerance, seen, wrong):
                yield fault
        yield from super().explanations(case, approval, failure)

    def _run_optimized(self, case: Case) -> Observation:
        return self.reference.run_optimized(self._as_it_runs(case))

    def tightened(self, case: Case, failure: Failure | None = None) -> Validator:
        if not (self.can_tighten and self.uncalibrated):
            return self
        fresh, outcome = self.uncalibrated.fitted(case)
        if isinstance(outcome, Fault):
            return self
        trips = max(fresh.checklist.trip_limit, min(self.checklist.trip_limit, TRIP_LIMITS[2]))
        work = max(fresh.most_instructions, min(self.most_instructions, _AMPLE_INSTRUCTIONS))
        checklist = replace(fresh.checklist, trip_limit=trips)
        fresh = replace(fresh, checklist=checklist, most_instructions=work)
        return fresh.after_failure(failure, case, outcome) if failure else fresh

    @property
    def can_tighten(self) -> bool:
        is_complete = self.checklist.checks == _ALL_CHECKS.checks and not self.only_builds
        return super().can_tighten or not is_complete or self.is_slow

    def looking_for(self, fault: Fault) -> Self:
        checklist = self.checklist
        checklist = replace(
            checklist,
            checks=checklist.checks | ({fault.check} - {"uninitialized"}),
            exempt=checklist.exempt - {(fault.check, fault.place)},
        )
        return replace(super().looking_for(fault), checklist=checklist)

    def faults(self, case: Case, is_quick: bool = False) -> list[Fault]:
        checklist = self.checklist
        if is_quick:
            checklist = replace(checklist, trip_limit=min(TRIP_LIMITS[1], checklist.trip_limit))
        findings = self.reference.inspect(case, checklist)
        return [*findings.faults, *findings.warnings, *super().faults(case)]

    def facts(self, case: Case) -> Facts:
        if self.only_builds:
            return Facts()
        is_checked = "bounds" in self.promises(case) or (
            "bounds" + SAMPLED in self.promises(case) and not sizes.can_be_sampled(case)
        )
        return replace(self.reference.profile(case), are_bounds_checked=is_checked)

    @property
    def is_slow(self) -> bool:
        return self.checklist.is_sampled or self.most_instructions > _SLOW_INSTRUCTIONS

    @property
    def is_sampled(self) -> bool:
        return self.checklist.is_sampled

    @property
    def can_work_ahead(self) -> bool:
        return not self.checklist.is_sampled  # or else the stand-in may need the tested device

    def promises(self, case: Case) -> list[str]:
        held = super().promises(case)
        if not self.checklist.is_sampled:
            return held
        whole = *WITHOUT_A_RUN, *self.stand_in.promises(case)
        seen = self.checklist.checks - {"precision"}
        return [c if c in whole else c + SAMPLED for c in held if c in whole or c in seen]

    def unmade(self, case: Case) -> dict[str, str]:
        reasons = {}
        if places := opaque_places(case.expanded.program):
            reasons = dict.fromkeys(_INSTRUMENTED, f"kreduce cannot parse the code at {places[0]}")
        if self.only_builds:
            run = (each for each in PROMISES if each not in WITHOUT_A_RUN)
            reasons = dict.fromkeys(run, "Oclgrind cannot run it to its end")
            if self.is_sampled:
                reasons = {each: _HURRIED for each in reasons if each != "termination"}
        return reasons | super().unmade(case)

    def gaps(self, case: Case) -> list[str]:
        reasons = [why for check, why in self.unmade(case).items() if check not in _MADE_UP_FOR]
        if "bounds" + SAMPLED in self.promises(case):
            reasons.append("Oclgrind has checked only its first and last work-group")
        return list(dict.fromkeys(reasons))

    def _offered(self, case: Case) -> list[str]:
        return list(PROMISES if case.launch else WITHOUT_A_RUN)


def _wrong_output(failure: Failure) -> Mapping[str, bytes] | None:
    return failure.output if failure.kind == Kind.WRONG else None
