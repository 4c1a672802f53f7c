"""Defines the validators that run a case, and what they learn from running variants of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from kreduce.case.case import Case
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Device
from kreduce.syntax.source import Splice
from kreduce.validity import dependence
from kreduce.validity.alternatives import Alternative, Alternatives
from kreduce.validity.atomics import order_dependent_atomic
from kreduce.validity.checks import UNSUPPORTED, Fault
from kreduce.validity.outputs import differences
from kreduce.validity.reference import Approval, Reference
from kreduce.validity.validator import SourceValidator, Validator
from kreduce.validity.variants import freedoms
from kreduce.validity.variants.unset import unset_faults

_UNSET = "uninitialized"
_QUICK_LIMIT_SECONDS = 1.2  # of a stand-in on which the original took 50 ms


@dataclass(frozen=True)
class RunningValidator(SourceValidator):
    """Runs each case on a reference.

    Variants of a case show what its output depends on. They stand in for two checks wherever the
    reference cannot make those: other fillings of unset memory, and other orders of work-items.
    """

    reference: Reference
    tolerance: float
    allowed: frozenset[str] = frozenset()  # checks whose findings the user says are harmless
    tolerable: frozenset[str] = frozenset()  # checks whose findings calibration goes on past
    tested: Device | None = field(default=None, kw_only=True)
    is_launched: bool = field(default=True, kw_only=True)  # or else that device only builds it
    sought: str = field(default="", kw_only=True)  # the check that `faults` must make at any cost

    @property
    def disallowed(self) -> list[Fault]:
        return [each for each in self.inherited if each.check not in self.allowed]

    @property
    def checked_by(self) -> Device | None:
        return self.reference.target.device

    @property
    def expected_from(self) -> Device | None:
        return self.checked_by

    def variant(self, case: Case, splices: Sequence[Splice]) -> Approval | Fault:
        return self.reference.variant(case, splices)

    def _sees(self, check: str) -> bool:
        """Whether the reference itself makes this check, on the whole launch."""
        return False

    @property
    def _has_denormals(self) -> bool:
        return self.tested is not None and self.tested.has_denormals

    def _with_alternatives(self, case: Case, approval: Approval) -> Approval:
        run = self.variants_for(approval)
        ahead = partial(self.reference.work_ahead, approval, case)
        find = partial(freedoms.alternatives, run, case, self._has_denormals, ahead)
        return replace(approval, alternatives=Alternatives(find))

    def _with_unset_memory_of(
        self, original: Case, approval: Approval
    ) -> tuple[Self, Approval | Fault]:
        """Returns a copy that knows which unset memory the original depends on."""
        found = list(self._unset_faults(original, approval))
        faults = [each for each in found if each.check == _UNSET]
        validator = self._inheriting(_UNSET, faults)
        if len(found) > len(faults) and not self._sees(_UNSET):
            validator = replace(validator, dropped={**self.dropped, _UNSET: str(found[-1])})
        return validator, faults[0] if faults and _UNSET not in self.tolerable else approval

    def _unset_faults(self, case: Case, approval: Approval) -> Iterator[Fault]:
        if case.launch and approval.is_from_a_run and _UNSET not in self.dropped:
            ahead = partial(self.reference.work_ahead, approval, case)
            yield from unset_faults(self.variants_for(approval), case, approval, ahead=ahead)

    def _unset_fault(self, case: Case, approval: Approval) -> Fault | None:
        """Returns a dependence on unset memory that the original does not have."""
        faults = self._unset_faults(case, approval)
        return self.first_new(f for f in faults if f.check == _UNSET or not self._sees(_UNSET))

    def _safe_to_launch(self, case: Case, approval: Approval) -> Approval | Fault:
        """On a CPU, the variants can wait until the case has failed. On a GPU they cannot."""
        if not (self.tested and self.is_launched) or self.tested.isolates_failures:
            return approval
        unset = None if self._sees(_UNSET) else self._unset_fault(case, approval)
        outcomes = dependence.outcomes_of_all(self.variants_for(approval), case, self.disallowed)
        strays = (each.fault for each in outcomes if each.fault)
        return unset or next(strays, approval)

    def own_faults(self, case: Case, approval: Approval) -> list[Fault]:
        run = self.variants_for(approval)
        return [
            each
            for each in self.disallowed
            if dependence.makes_invalid(run, case, approval, each, self.tolerance)
        ]

    def faults(self, case: Case, is_quick: bool = False) -> list[Fault]:
        faults = super().faults(case)
        if self.sought == _UNSET and isinstance(ran := self.variant(case, ()), Approval):
            faults += self._unset_faults(case, ran)
        return faults

    def looking_for(self, fault: Fault) -> Self:
        return replace(self, sought=fault.check)

    def outcomes(self, case: Case, approval: Approval) -> list[Alternative]:
        return dependence.outcomes_of_all(self.variants_for(approval), case, self.inherited)

    def explanations(self, case: Case, approval: Approval, failure: Failure) -> Iterator[Fault]:
        if failure.is_in_the_compiler or not (case.launch and approval.is_from_a_run):
            return
        is_wrong = failure.kind == Kind.WRONG
        run = self.variants_for(approval)
        extremes = freedoms.extremes(run, case, self._has_denormals)
        for each in approval.alternatives() if is_wrong else extremes:
            if each.fault:
                yield Fault("precision", f"{each.choice}, {each.fault.text}", each.fault.place)
            elif each.obstacle and is_wrong:
                text = f"the reference cannot run it {each.choice} ({each.obstacle.text})"
                yield Fault("precision", text)
        if fault := self._unset_fault(case, approval):
            yield fault
        suspects = list(self.inherited)
        if not (self._sees("race") or order_dependent_atomic(case)):
            suspects.append(dependence.UNSEEN_RACE)
        for fault in dependence.distinct(suspects):
            others = dependence.outcomes(run, case, fault)
            if self._could_cause(others, case, approval, failure):
                # A real driver's own bugs can depend on the order too, so there it is no proof.
                is_proof = fault in self.inherited or self._is_simulated
                yield fault if is_proof else replace(fault, check=UNSUPPORTED)
            elif any(each.obstacle for each in others):
                text = f"{fault.text}, and the reference cannot try whether that matters"
                yield Fault(UNSUPPORTED, text, fault.place)

    @property
    def _is_simulated(self) -> bool:
        return self.expected_from is not None and self.expected_from.is_simulator

    def _could_cause(
        self, others: Sequence[Alternative], case: Case, approval: Approval, failure: Failure
    ) -> bool:
        """Whether one of these runs goes wrong, or all wrong values change."""
        if any(each.fault for each in others):
            return True
        if not (others and failure.kind == Kind.WRONG and failure.output):
            return False
        assert case.launch and approval.expected is not None
        excuses = *approval.alternatives(), *others
        return not differences(
            case.launch, failure.output, approval.expected, self.tolerance, excuses
        )


@dataclass(frozen=True)
class StandInValidator(RunningValidator):
    """Runs each case on an ordinary device, which shows that it ends and little more."""

    why: str = field(
        default="", kw_only=True
    )  # that Oclgrind is not used, unless by the user's wish
    # It takes over once it can run the case, which may have been too large or used what it lacks.
    successor: Validator | None = field(default=None, kw_only=True)

    def calibrated(self, original: Case) -> tuple[Self, Approval | Fault]:
        validator = self._with_source_faults_of(original)
        if not self.reference.target.device.isolates_failures:
            why = "other fillings of its unset memory could reset the GPU"
            validator = replace(validator, dropped={_UNSET: why})
        if isinstance(outcome := validator.check(original), Fault):
            return validator, outcome
        again = self.reference.outputs(original)
        validator = replace(validator, reference=self.reference.fitted_to(outcome))
        validator, checked = validator._with_unset_memory_of(original, outcome)
        # An output that is garbage, as from a miscompile, would make any other look wrong.
        if original.launch and isinstance(again, Approval) and again.expected and outcome.expected:
            terms = again.expected, outcome.expected, self.tolerance
            has_a_cause = order_dependent_atomic(original) or any(
                each.check == _UNSET for each in validator.inherited
            )
            if differences(original.launch, *terms) and not has_a_cause:
                return validator, Fault(UNSUPPORTED, "its output changes from run to run")
        return validator, checked

    def check(self, case: Case) -> Approval | Fault:
        if isinstance(fault := super().check(case), Fault):
            return fault
        if isinstance(outcome := self.reference.outputs(case), Fault):
            return outcome
        return self._safe_to_launch(case, self._with_alternatives(case, outcome))

    @property
    def can_work_ahead(self) -> bool:
        """A long launch on a CPU takes all cores, so it would run out of time beside another."""
        is_quick = self.reference.limits.running < _QUICK_LIMIT_SECONDS
        return is_quick and self.reference.target.device.isolates_failures

    @property
    def can_tighten(self) -> bool:
        return super().can_tighten or self.successor is not None

    def tightened(self, case: Case, failure: Failure | None = None) -> Validator:
        fresh = replace(self, inherited=(), dropped={}, suspects=())
        for candidate in filter(None, (self.successor, fresh)):
            validator, outcome = candidate.fitted(case)
            if isinstance(outcome, Approval):
                return validator.after_failure(failure, case, outcome) if failure else validator
        return self

    def doubt(self, case: Case, approval: Approval) -> Fault | None:
        if not (case.launch and approval.expected) or order_dependent_atomic(case):
            return None
        others = dependence.outcomes(self.variants_for(approval), case, dependence.UNSEEN_RACE)
        terms = approval.expected, self.tolerance
        changed = [each for each in others if differences(case.launch, each.buffers, *terms)]
        if any(
            differences(case.launch, e.buffers, *terms, approval.alternatives()) for e in changed
        ):
            return dependence.UNSEEN_RACE
        return None

    def gaps(self, case: Case) -> list[str]:
        return [self.why or "Oclgrind has not checked it"]

    def _offered(self, case: Case) -> list[str]:
        ran = ["termination", _UNSET] if case.launch else []
        return ["build", *ran, *super()._offered(case)]
