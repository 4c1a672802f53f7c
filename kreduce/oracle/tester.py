"""Tests one case: validates it, runs it, and judges the run against the signature."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Self

from kreduce.case.case import Case
from kreduce.errors import InputError
from kreduce.execution.executor import Executor
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.process import Limits
from kreduce.execution.requests import ONCE, Policy, Request, RetryLimit
from kreduce.execution.runs import Run
from kreduce.oracle.flakiness import Flakiness, Rate
from kreduce.oracle.garbage import GarbageDetector
from kreduce.oracle.signature import Signature
from kreduce.oracle.timeouts import Timeouts
from kreduce.validity.checks import Fault
from kreduce.validity.reference import Approval
from kreduce.validity.validator import Validator


class VerdictKind(Enum):
    """What a test says of a case. A device that does not work is recovered, and gives none."""

    SAME_FAILURE = auto()
    OTHER_FAILURE = auto()
    PASSES = auto()
    INVALID = auto()


@dataclass(frozen=True)
class Verdict:
    """The result of one test."""

    kind: VerdictKind
    failure: Failure | None = None
    seconds: float = 0  # that the last launch ran
    launches: int = 1
    is_by_chance: bool = False  # it is the same failure, but another process may not show it

    @property
    def is_same_failure(self) -> bool:
        return self.kind == VerdictKind.SAME_FAILURE


def validation_of(case: Case, validator: Validator) -> Approval | Fault:
    try:
        return validator.check(case.expanded)
    except InputError as error:  # the candidate itself cannot be preprocessed or parsed
        return Fault("build", str(error))


@dataclass(frozen=True)
class Tester:
    """Says whether a case is valid and still has the failure. A subclass knows how to run it.

    A tester is immutable. Whoever learns something, such as that a check can be turned on again,
    goes on with a changed copy.
    """

    executor: Executor
    signature: Signature
    timeouts: Timeouts
    validator: Validator = field(default_factory=Validator, kw_only=True)
    flakiness: Flakiness = field(default=Flakiness(), kw_only=True)
    is_serial: bool = field(default=False, kw_only=True)  # the settings allow one run at a time
    # These only remember what was seen. Copies share them, but a new validator judges anew.
    garbage: GarbageDetector = field(default_factory=GarbageDetector, kw_only=True)
    last_approved: dict[Case, Approval] = field(default_factory=dict, kw_only=True)
    second_opinions: dict[Hashable, Fault | None] = field(default_factory=dict, kw_only=True)

    def test(
        self, case: Case, confirm_with: Limits | None = None, retries: RetryLimit = ONCE
    ) -> Verdict:
        """Makes all three steps. A confirmation has its own limits, and a fresh worker."""
        if isinstance(approval := self.validate(case), Fault):
            return Verdict(VerdictKind.INVALID)
        policy = (
            Policy(confirm_with, retries) if confirm_with else self.search_policy(approval, retries)
        )
        return self.judge(case, approval, self.run(case, approval, policy))

    def validate(self, case: Case) -> Approval | Fault:
        """Asks the validator. The last approval is kept, since that case is often run next."""
        if approval := self.last_approved.get(case):
            return approval
        if isinstance(outcome := validation_of(case, self.validator), Approval):
            self.last_approved.clear()
            self.last_approved[case] = outcome
        return outcome

    def run(
        self, case: Case, approval: Approval, policy: Policy, as_written: Request | None = None
    ) -> Run:
        """Runs a case that is valid. `as_written` is the same case before preprocessing."""
        raise NotImplementedError

    def judge(self, case: Case, approval: Approval, run: Run) -> Verdict:
        failure = run.failure
        is_by_chance = False
        if failure is None:
            kind = VerdictKind.PASSES
        elif not self.signature.accepts(failure):
            is_invalid = self._is_rightly_refused(case, approval, failure)
            kind = VerdictKind.INVALID if is_invalid else VerdictKind.OTHER_FAILURE
        elif self._second_opinion(case, approval, failure):
            kind = VerdictKind.INVALID
        else:
            kind = VerdictKind.SAME_FAILURE
            first = self.signature.pinned.get(failure.kind, failure)
            is_by_chance = self.garbage.is_by_chance(failure, first)
        return Verdict(kind, failure, run.seconds, run.launches, is_by_chance)

    def _is_rightly_refused(self, case: Case, approval: Approval, failure: Failure) -> bool:
        """Whether it is a build error, and the reference has built only a rewritten copy."""
        fault = failure.kind == Kind.COMPILE and self._second_opinion(case, approval, failure)
        return bool(fault and fault.check == "build")

    def _second_opinion(self, case: Case, approval: Approval, failure: Failure) -> Fault | None:
        """Takes many runs on the reference, so it is asked once for each case and failure."""
        key = case.digest, failure, failure.values
        if key not in self.second_opinions:
            fault = self.validator.second_opinion(case.expanded, approval, failure)
            self.second_opinions[key] = fault
        return self.second_opinions[key]

    def search_policy(self, approval: Approval, retries: RetryLimit, purpose: str = "") -> Policy:
        """Returns the quickest way to run a case: with a short wait, in a worker that is warm."""
        return Policy(self.timeouts.search(approval.seconds), retries, False, purpose)

    def with_validator(self, validator: Validator) -> Self:
        return replace(self, validator=validator, last_approved={}, second_opinions={})

    def tightened(self, case: Case, failure: Failure) -> Self:
        """Returns a copy that no longer tolerates the faults that this case has lost."""
        return self.with_validator(self.validator.tightened(case.expanded, failure))

    def pinning(self, failure: Failure) -> Self:
        """Returns a copy that accepts only failures like this one, if it is its kind's first."""
        signature = self.signature.pinning(failure)
        return replace(self, signature=signature, timeouts=self.timeouts.after(failure))

    def waiting_at_least(self, seconds: float) -> Self:
        """Returns a copy that does not call a launch of this length hung."""
        return replace(self, timeouts=self.timeouts.waiting_at_least(seconds))

    def failing_at(self, rate: Rate) -> Self:
        """Returns a copy that takes this for the original's rate, and for that of candidates."""
        return replace(self, flakiness=replace(self.flakiness, original=rate, current=rate))

    def expected(self, case: Case, approval: Approval) -> dict[str, bytes] | None:
        """Returns the output that a run of the case is compared with, if any."""
        return None

    @property
    def can_run_in_parallel(self) -> bool:
        """Whether cases may be run side by side, and before they are known to be needed."""
        return not self.executor.has_max_failures

    @property
    def can_share_the_device(self) -> bool:
        """Whether a long wait may run beside other work, and is then charged only its own time."""
        return False

    @property
    def are_failures_cheap(self) -> bool:
        """Whether a failure may be repeated only to learn that it comes every time."""
        return False

    @property
    def are_failures_costly(self) -> bool:
        """Whether each failure resets the device or counts toward --max-failures."""
        return self.executor.has_max_failures

    @property
    def repeats(self) -> int:
        """How many more times in a row the result must fail, if the original always does."""
        return 0

    @property
    def takes_the_device_down(self) -> bool:
        """Whether the device has been seen to need a recovery after a failure."""
        return False
