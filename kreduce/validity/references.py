"""Picks the strongest validator that can serve a case, and asks the witnesses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from kreduce.case.case import Case
from kreduce.execution.executor import Executor
from kreduce.execution.failures import Failure
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Device
from kreduce.execution.requests import Role, Target
from kreduce.execution.simulator import INSTALL_OCLGRIND
from kreduce.validity.checks import PROMISES, SAMPLED, TOO_BIG, Fault
from kreduce.validity.oclgrind.calibration import LONG_LOOPS, TRIP_LIMITS
from kreduce.validity.oclgrind.reference import OclgrindReference
from kreduce.validity.oclgrind.sizes import memory_for
from kreduce.validity.oclgrind.sub_groups import SubGroupValidator, has_sub_groups
from kreduce.validity.oclgrind.validator import OclgrindValidator
from kreduce.validity.reference import Approval, Reference
from kreduce.validity.running import StandInValidator
from kreduce.validity.validator import SourceValidator, Validator
from kreduce.validity.witnesses import Vote, poll

# A validator that has been calibrated on a case, and what it makes of that case.
Calibrated = tuple[Validator, Approval | Fault]

_GUESS_SECONDS = 3
_LEAST_WITNESS_SECONDS = 3


@dataclass(frozen=True)
class References:
    """The references at hand, and the user's settings for validation."""

    executor: Executor
    first: Target | None  # None under --reference none
    stand_in: Target | None  # for what Oclgrind cannot run; None if the user has named the first
    limits: Limits
    tolerance: float
    allowed: frozenset[str]  # by --allow
    warn: Callable[[str], None]
    witnesses: tuple[Target, ...] = ()  # the devices of other families than the tested one's
    releases: tuple[Target, ...] = ()  # the other devices of its own family
    tested: Device | None = None
    is_launched: bool = True  # or else the tested device only builds the cases
    is_named: bool = False  # the user has chosen the first, and so vouches for it

    @property
    def device(self) -> Device | None:
        return self.first and self.first.device

    @property
    def has_simulator(self) -> bool:
        return self.device is not None and self.device.is_simulator

    def is_independent(self, device: Device | None) -> bool:
        """Whether it is of another family than the tested device, and so has other bugs."""
        return device is not None and not (self.tested and self.tested.family == device.family)

    def calibrated(self, case: Case, needs_output: bool, is_lenient: bool = False) -> Calibrated:
        """With `is_lenient`, the validator inherits every fault that a run can get past."""
        if self.first is None:
            self.warn("with no reference, nothing keeps the result from being an invalid kernel")
            return SourceValidator().calibrated(case)
        if not self.has_simulator:
            why = f"Oclgrind is missing ({INSTALL_OCLGRIND})" if self.stand_in else ""
            return self._announced(self._stand_in_on(self.first, why, is_lenient)).calibrated(case)
        validator = self._on_oclgrind(case, self.limits.running, is_lenient)
        if self.stand_in and needs_output:
            validator = replace(validator, spare=self._stand_in_on(self.stand_in, "", is_lenient))
        validator, outcome = validator.fitted(case)
        if isinstance(outcome, Approval) and "bounds" + SAMPLED in validator.promises(case):
            self.warn(
                "the launch is too big for Oclgrind, so it checks the first and last work-group"
            )
        return validator, outcome

    def with_long_loops(self, case: Case) -> Calibrated:
        """Lets the case's loops run on Oclgrind for as long as time allows."""
        validator = self._on_oclgrind(case, self.limits.running, is_lenient=True)
        # This check takes memory for each trip, and more time than all the others.
        validator = validator.without("", "uninitialized")
        validator, outcome = replace(validator, trip_limits=LONG_LOOPS).fitted(case)
        return replace(
            validator, uncalibrated=self._on_oclgrind(case, self.limits.running, True)
        ), outcome

    def on_stand_ins(self, case: Case, why: Fault, are_independent: bool) -> Iterator[Calibrated]:
        """Tries a case that Oclgrind cannot run on other drivers, or else on the device's own."""
        if self.stand_in is None or not self.has_simulator:
            return
        others = [each for each in self.witnesses if each.device.isolates_failures]
        own = Target(self.tested, Role.REFERENCE) if self.tested else self.stand_in
        own = own if self.is_independent(self.stand_in.device) else self.stand_in
        successor = self._on_oclgrind(case, self.limits.running, is_lenient=True)
        for target in others if are_independent else [own]:
            if why.check == TOO_BIG and not target.device.isolates_failures:
                continue  # What has not ended on Oclgrind may be endless, and would reset a GPU.
            validator = self._stand_in_on(target, f"Oclgrind cannot run this kernel ({why})", True)
            validator, outcome = replace(validator, successor=successor).calibrated(case)
            if isinstance(outcome, Approval):
                self._announced(validator)
            yield validator, outcome

    def for_the_compiler(self, case: Case) -> Validator:
        """Returns a validator that only builds, for a case that cannot be run on any reference."""
        if self.has_simulator:
            full = self._on_oclgrind(case, self.limits.running, is_lenient=True)
            validator, outcome = replace(full, only_builds=True, uncalibrated=full).calibrated(case)
            if isinstance(outcome, Approval):
                return validator
        return SourceValidator().calibrated(case)[0]

    def for_a_guess(self, case: Case) -> Calibrated:
        """Gives up early on a guessed launch, since another guess costs less than a long wait."""
        validator = self._on_oclgrind(case, _GUESS_SECONDS, is_lenient=False)
        return replace(validator, trip_limits=TRIP_LIMITS[1:2]).calibrated(case)

    def poll(
        self, case: Case, approval: Approval, failure: Failure, besides: Device | None
    ) -> list[Vote]:
        """Asks each family of witnesses but that of the device that has been asked already."""
        seconds = _LEAST_WITNESS_SECONDS + 2 * (approval.seconds or self.limits.running)
        asked = (
            Reference(self.executor, each, self.limits).waiting(seconds)
            for each in self.witnesses
            if not (besides and besides.family == each.device.family)
        )
        return poll(asked, case, approval, failure, self.tolerance)

    def _on_oclgrind(self, case: Case, seconds: float, is_lenient: bool) -> OclgrindValidator:
        assert self.first
        limits = replace(self.limits, running=seconds, memory=memory_for(case))
        kind = SubGroupValidator if has_sub_groups(case) else OclgrindValidator
        return kind(
            OclgrindReference(self.executor, self.first, limits),
            self.tolerance,
            self.allowed,
            frozenset(PROMISES) if is_lenient else self.allowed,
            tested=self.tested,
            is_launched=self.is_launched,
        )

    def _stand_in_on(self, target: Target, why: str, is_lenient: bool) -> StandInValidator:
        return StandInValidator(
            Reference(self.executor, target, self.limits),
            self.tolerance,
            self.allowed,
            frozenset(PROMISES) if is_lenient else self.allowed,
            tested=self.tested,
            is_launched=self.is_launched,
            why=why,
        )

    def _announced(self, validator: StandInValidator) -> Validator:
        device = validator.reference.target.device
        what = f"the reference is {device.name}, unoptimised"
        if not self.is_independent(device):
            what = "the kernel is compared only with its own driver's unoptimised build"
        cause = f"{validator.why}; " if validator.why else ""
        self.warn(f"{cause}{what}, which cannot see races or reads out of bounds")
        return validator
