"""Takes the expected output of a launch from the first of some quick references that can run it."""

from dataclasses import dataclass, replace
from typing import Self

from kreduce.case.case import Case
from kreduce.validity.checks import UNSUPPORTED, Fault
from kreduce.validity.large.independence import are_groups_independent
from kreduce.validity.large.review import LookCloser, Reviewer
from kreduce.validity.large.second_opinion import SecondOpinion
from kreduce.validity.reference import Approval, Reference
from kreduce.validity.running import RunningValidator


@dataclass(frozen=True, kw_only=True)
class WholeOutputValidator(RunningValidator):
    """Runs a case once, with no checks. It stands in beside Oclgrind's checks of a sample."""

    fallbacks: tuple[Reference, ...]  # take the place of `reference`, each in turn
    look_closer: LookCloser | None  # None without Oclgrind
    device: Reference | None  # the tested one
    passes_over_slight_errors: bool = False

    def calibrated(self, original: Case) -> tuple[Self, Approval | Fault]:
        outcome: Approval | Fault = Fault(UNSUPPORTED, "no reference can be trusted with it")
        references = [self.reference, *self.fallbacks]
        while references:
            reference = references.pop(0)
            if reference.needs_a_review and not self._can_review(original):
                continue
            reference.executor.show(
                f"computing the expected output on {reference.target.device.name}"
            )
            outcome = reference.outputs(original)
            if isinstance(outcome, Approval):
                validator = replace(
                    self,
                    reference=reference.fitted_to(outcome),
                    fallbacks=tuple(references),
                    inherited=outcome.faults,
                )
                return validator, validator._for_the_original(original, outcome)
            if not reference.may_be_to_blame_for(outcome):
                break
        return self, outcome

    def check(self, case: Case) -> Approval | Fault:
        if isinstance(outcome := self.reference.outputs(case), Fault):
            return outcome
        if self.reference.needs_a_review and not self._can_review(case):
            return Fault(UNSUPPORTED, "its work-groups depend on each other")
        return self.first_new(outcome.faults) or self._with_excuses(case, outcome)

    def _can_review(self, case: Case) -> bool:
        return bool(self.look_closer and self.device) and are_groups_independent(case)

    def _for_the_original(self, case: Case, approval: Approval) -> Approval:
        approval = self._with_excuses(case, approval)
        others = [each.outputs for each in self.fallbacks if not each.needs_a_review]
        if approval.reviewer or not others:
            return approval
        return replace(approval, reviewer=SecondOpinion(case, approval, self.tolerance, others))

    def _with_excuses(self, case: Case, approval: Approval) -> Approval:
        """A review takes the place of the alternatives, which would each run the whole launch."""
        with_alternatives = self._with_alternatives(case, approval)
        if not (self.look_closer and self.device and self._can_review(case)):
            return with_alternatives
        reviewer = Reviewer(
            case,
            approval,
            self.tolerance,
            self.look_closer,
            self.device.as_the_device,
            self.reference.outputs,
            [each.outputs for each in self.fallbacks],
            with_alternatives.alternatives,
            self.reference.executor.show,
            self.passes_over_slight_errors,
        )
        return replace(approval, reviewer=reviewer)

    @property
    def is_slow(self) -> bool:
        return self.reference.target.device.is_simulator

    def _offered(self, case: Case) -> list[str]:
        return ["build", "termination"]
