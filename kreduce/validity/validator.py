"""Defines the validator, and its forms that do without Oclgrind.

A validator is immutable. It is first calibrated on the original, which tells it what the user's
own kernel gets away with. Candidates may keep those faults, but may not gain any.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from kreduce.case.case import Case
from kreduce.case.facts import Facts
from kreduce.case.work_groups import options_allow_launches
from kreduce.execution.failures import Failure
from kreduce.validity.checks import Fault
from kreduce.validity.reference import Approval, Reference
from kreduce.validity.static import pointer_casts


@dataclass(frozen=True, kw_only=True)
class Validator:
    """Decides whether a case is valid. This base class checks nothing, as for a bare script."""

    inherited: tuple[Fault, ...] = ()  # what the original has, and candidates may therefore keep
    # The checks that the reference gets wrong on the original, each with the reason.
    dropped: Mapping[str, str] = field(default_factory=dict)
    # Whether rounding could explain the original's failure, for which `precision` was dropped.
    blames_rounding: bool = False

    def calibrated(self, original: Case) -> tuple[Self, Approval | Fault]:
        """Checks the original, and returns the validator for its candidates with the outcome."""
        return self, Approval()

    def after_failure(self, failure: Failure, original: Case, approval: Approval) -> Self:
        """Returns a copy that has learnt what only the original's failure can show."""
        return self

    def check(self, case: Case) -> Approval | Fault:
        return Approval()

    def second_opinion(self, case: Case, approval: Approval, failure: Failure) -> Fault | None:
        """Makes the checks that are worth their time only for a case that has failed."""
        return None

    def tightened(self, case: Case, failure: Failure | None = None) -> Self:
        """Returns a copy that no longer tolerates the faults that this case has lost."""
        return self

    def faults(self, case: Case, is_quick: bool = False) -> list[Fault]:
        """Returns all that one run finds, inherited or not. `is_quick` stops loops early."""
        return []

    def facts(self, case: Case) -> Facts:
        """Returns what the reference can tell the passes about a case."""
        return Facts()

    @property
    def can_work_ahead(self) -> bool:
        """Whether it has slow work to do that can go on while the device runs another case."""
        return False

    @property
    def can_tighten(self) -> bool:
        return bool(self.inherited or self.dropped)

    def promises(self, case: Case) -> list[str]:
        """Returns the checks that hold for every case that this validator approves."""
        broken = {fault.check for fault in self.inherited} | set(self.dropped)
        return [check for check in self._offered(case) if check not in broken]

    def _offered(self, case: Case) -> list[str]:
        return []

    def first_new(self, faults: Iterable[Fault]) -> Fault | None:
        """Returns the first of the faults that is not inherited."""
        known = {fault.origin for fault in self.inherited}
        return next((fault for fault in faults if fault.origin not in known), None)

    def _inheriting(self, check: str, faults: Iterable[Fault]) -> Self:
        """Returns a copy that tolerates only these faults of that check."""
        others = (fault for fault in self.inherited if fault.check != check)
        return replace(self, inherited=(*others, *faults))


class SourceValidator(Validator):
    """Checks only what the source shows, for when there is no reference."""

    def calibrated(self, original: Case) -> tuple[Self, Approval | Fault]:
        return self._with_casts_of(original), Approval()

    def check(self, case: Case) -> Approval | Fault:
        if not options_allow_launches(case):
            return Fault("build", "its options do not allow non-uniform work-groups")
        return self.first_new(pointer_casts(case.program)) or Approval()

    def tightened(self, case: Case, failure: Failure | None = None) -> Self:
        return self._with_casts_of(case)

    def _with_casts_of(self, case: Case) -> Self:
        return self._inheriting("pointer-cast", pointer_casts(case.program))

    def _offered(self, case: Case) -> list[str]:
        return ["pointer-cast"]


@dataclass(frozen=True)
class StandInValidator(SourceValidator):
    """Also runs each case on an ordinary device, which shows that it ends and little more."""

    reference: Reference

    def calibrated(self, original: Case) -> tuple[Self, Approval | Fault]:
        validator = self._with_casts_of(original)
        if isinstance(outcome := validator.check(original), Approval):
            # The limit is generous, since a real device's timing is noisy.
            reference = self.reference.waiting(1 + 4 * (outcome.seconds or 0))
            validator = replace(validator, reference=reference)
        return validator, outcome

    def check(self, case: Case) -> Approval | Fault:
        if isinstance(fault := super().check(case), Fault):
            return fault
        return self.reference.outputs(case)

    def _offered(self, case: Case) -> list[str]:
        return ["build", *(["termination"] if case.launch else []), *super()._offered(case)]
