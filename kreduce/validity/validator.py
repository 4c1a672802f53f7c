"""Defines the validator, and its form that needs no reference.

A validator is immutable. It is first calibrated on the original, which tells it what the user's
own kernel gets away with. Candidates may keep those faults, but may not gain any.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from kreduce.case.case import Case
from kreduce.case.facts import Facts
from kreduce.case.work_groups import options_allow_launches
from kreduce.execution.failures import Failure
from kreduce.execution.protocol import Device
from kreduce.syntax.source import Splice
from kreduce.validity.alternatives import Alternative
from kreduce.validity.checks import UNSUPPORTED, Fault
from kreduce.validity.reference import Approval, RunVariant
from kreduce.validity.static import source_faults


@dataclass(frozen=True, kw_only=True)
class Validator:
    """Decides whether a case is valid. This base class checks nothing, as for a bare script."""

    inherited: tuple[Fault, ...] = ()  # what the original has, and candidates may therefore keep
    # The checks that the reference gets wrong on the original, each with the reason.
    dropped: Mapping[str, str] = field(default_factory=dict)
    # What could have caused the original's failure with no bug in the driver.
    suspects: tuple[Fault, ...] = ()

    @property
    def disallowed(self) -> list[Fault]:
        """The inherited faults that the user has not called harmless."""
        return list(self.inherited)

    @property
    def checked_by(self) -> Device | None:
        """The device on whose runs the checks rest, if any."""
        return None

    @property
    def expected_from(self) -> Device | None:
        """The device that gives the expected output, if any."""
        return None

    def calibrated(self, original: Case) -> tuple[Self, Approval | Fault]:
        """Checks the original, and returns the validator for its candidates with the outcome."""
        return self, Approval()

    def fitted(self, original: Case) -> tuple[Self, Approval | Fault]:
        """Is like `calibrated`, but may check only a part of a launch that is large."""
        return self.calibrated(original)

    def with_more_checks(self, original: Case) -> "tuple[Validator, Approval] | None":
        """Checks all of a launch of which only a sample was checked, if that can be afforded."""
        return None

    def own_faults(self, case: Case, approval: Approval) -> list[Fault]:
        """Returns the inherited faults that make the case invalid, and are not merely tolerated."""
        return []

    def doubt(self, case: Case, approval: Approval) -> Fault | None:
        """Returns a sign, short of a proof, that a case which passes is invalid."""
        return None

    def after_failure(self, failure: Failure, original: Case, approval: Approval) -> Self:
        """Returns a copy that has learnt what only the original's failure can show."""
        return replace(self, suspects=tuple(self.explanations(original, approval, failure)))

    def check(self, case: Case) -> Approval | Fault:
        return Approval()

    def check_quickly(self, case: Case) -> Approval | Fault:
        """Is like `check`, but gives no expected output if that would take minutes."""
        return self.check(case)

    def variant(self, case: Case, splices: Sequence[Splice]) -> Approval | Fault:
        """Runs a rewritten copy of a case on the reference."""
        return Fault(UNSUPPORTED, "there is no reference to run it on")

    def variants_for(self, approval: Approval) -> RunVariant:
        """Returns `variant` for an approved case, in a form that runs each rewrite only once."""
        return partial(self._variant_once, approval.variants)

    def _variant_once(
        self,
        known: dict[tuple[Splice, ...], Approval | Fault],
        case: Case,
        splices: Sequence[Splice],
    ) -> Approval | Fault:
        key = tuple(splices)
        if not (outcome := known.get(key)):
            outcome = self.variant(case, splices)
            known[key] = outcome = _sharing_memory(outcome, list(known.values()))
        return outcome

    def outcomes(self, case: Case, approval: Approval) -> list[Alternative]:
        """Returns the other outputs to which the inherited faults can lead."""
        return []

    def explanations(self, case: Case, approval: Approval, failure: Failure) -> Iterator[Fault]:
        """Yields all that could cause a case's failure with no bug in the driver.

        These checks take more runs, so they are made only for a case that has failed.
        """
        yield from ()

    def second_opinion(self, case: Case, approval: Approval, failure: Failure) -> Fault | None:
        """Returns an explanation of a candidate's failure that the original's did not have."""
        known = {each.check for each in self.suspects}
        found = self.explanations(case, approval, failure)
        return next((each for each in found if each.check not in known), None)

    def tightened(self, case: Case, failure: Failure | None = None) -> "Validator":
        """Returns one that makes every check that the case allows, and tolerates only its own."""
        return self

    def looking_for(self, fault: Fault) -> Self:
        """Returns a copy whose `faults` has this inherited one, if a case still has it."""
        return self

    def faults(self, case: Case, is_quick: bool = False) -> list[Fault]:
        """Returns all that one run finds, inherited or not. `is_quick` stops loops early."""
        return []

    def facts(self, case: Case) -> Facts:
        """Returns what the reference can tell the passes about a case."""
        return Facts()

    @property
    def can_work_ahead(self) -> bool:
        """Whether it may check several cases at once, and before they are known to be needed."""
        return True

    @property
    def is_slow(self) -> bool:
        """Whether the case's launch is so much work that a check takes seconds."""
        return False

    @property
    def is_sampled(self) -> bool:
        """Whether only some work-groups get the checks."""
        return False

    @property
    def can_tighten(self) -> bool:
        return bool(self.inherited or self.dropped or self.suspects)

    def promises(self, case: Case) -> list[str]:
        """Returns the checks that hold for every case that this validator approves."""
        broken = {fault.check for fault in (*self.inherited, *self.suspects)} | set(
            self.unmade(case)
        )
        return [check for check in self._offered(case) if check not in broken]

    def unmade(self, case: Case) -> dict[str, str]:
        """Returns the checks that cannot be made on a case, each with the reason."""
        return dict(self.dropped)

    def gaps(self, case: Case) -> list[str]:
        """Says why a fault of the case could go unseen, with nothing to make up for that."""
        return []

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


def _sharing_memory(outcome: Approval | Fault, others: list[Approval | Fault]) -> Approval | Fault:
    """Most variants have the same output, which may be large, so only one copy of it is kept."""
    if isinstance(outcome, Fault):
        return outcome
    outputs = (each.expected for each in others if isinstance(each, Approval))
    return replace(
        outcome, expected=next((o for o in outputs if o == outcome.expected), outcome.expected)
    )


class SourceValidator(Validator):
    """Checks only what the source shows, for when there is no reference."""

    def calibrated(self, original: Case) -> tuple[Self, Approval | Fault]:
        return self._with_source_faults_of(original), Approval()

    def check(self, case: Case) -> Approval | Fault:
        if not options_allow_launches(case):
            return Fault("build", "its options do not allow non-uniform work-groups")
        return self.first_new(source_faults(case)) or Approval()

    def tightened(self, case: Case, failure: Failure | None = None) -> Validator:
        return self._with_source_faults_of(case)

    def faults(self, case: Case, is_quick: bool = False) -> list[Fault]:
        return source_faults(case)

    def _with_source_faults_of(self, case: Case) -> Self:
        return replace(self, inherited=tuple(source_faults(case)))

    def _offered(self, case: Case) -> list[str]:
        return ["pointer-cast"]
