"""Picks the strongest validator that can serve a case."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from kreduce.case.case import Case
from kreduce.execution.executor import Executor
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Device
from kreduce.execution.requests import Target
from kreduce.execution.simulator import INSTALL_OCLGRIND
from kreduce.validity.checks import TOO_BIG, UNSUPPORTED, Fault
from kreduce.validity.oclgrind.calibration import TRIP_LIMITS
from kreduce.validity.oclgrind.reference import OclgrindReference
from kreduce.validity.oclgrind.sizes import is_too_big, memory_for
from kreduce.validity.oclgrind.validator import OclgrindValidator
from kreduce.validity.reference import Approval, Reference
from kreduce.validity.validator import SourceValidator, StandInValidator, Validator

# A validator that has been calibrated on a case, and what it makes of that case.
Calibrated = tuple[Validator, Approval | Fault]

_GUESS_SECONDS = 3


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
    is_named: bool = False  # the user has chosen the first, and so vouches for it

    @property
    def device(self) -> Device | None:
        return self.first and self.first.device

    @property
    def has_simulator(self) -> bool:
        return self.device is not None and self.device.is_simulator

    def calibrated(self, case: Case, needs_output: bool, is_quick: bool = False) -> Calibrated:
        """`is_quick` leaves out the checks that matter only for a case that fails."""
        if self.first is None:
            self.warn("with no reference, nothing keeps the result from being an invalid kernel")
            return SourceValidator().calibrated(case)
        if not self.has_simulator:
            cause = f"Oclgrind is missing ({INSTALL_OCLGRIND}); " if self.stand_in else ""
            return self._on_a_stand_in(self.first, case, cause)
        validator = self._on_oclgrind(case, self.limits.running)
        if not is_too_big(case):
            whole = validator
            if is_quick:
                whole = validator.without("optimization", "this is only a first look")
            whole, outcome = whole.calibrated(case)
            can_sample = case.launch and case.launch.groups > 2
            if isinstance(outcome, Approval) or outcome.check != TOO_BIG or not can_sample:
                return whole, outcome
        self.warn("the launch is too big for Oclgrind, so it checks the first and last work-group")
        helper = (
            self._validator_on(self.stand_in) if self.stand_in and needs_output else Validator()
        )
        return validator.sampling(case, helper).calibrated(case)

    def on_the_stand_in(self, case: Case, why: Fault) -> Calibrated | None:
        """Tries the stand-in on a case that Oclgrind cannot run. Returns None if there is none."""
        if self.stand_in is None or why.check not in (TOO_BIG, UNSUPPORTED):
            return None
        return self._on_a_stand_in(
            self.stand_in, case, f"Oclgrind cannot run this kernel ({why}); "
        )

    def for_a_guess(self, case: Case) -> Calibrated:
        """Gives up early on a guessed launch, since another guess costs less than a long wait."""
        validator = replace(self._on_oclgrind(case, _GUESS_SECONDS), trip_limits=TRIP_LIMITS[1:2])
        why = "the launch that is found gets this check later"
        return validator.without("optimization", why).calibrated(case)

    def _on_oclgrind(self, case: Case, seconds: float) -> OclgrindValidator:
        assert self.first
        limits = replace(self.limits, running=seconds, memory=memory_for(case))
        reference = OclgrindReference(self.executor, self.first, limits)
        return OclgrindValidator(reference, self.tolerance, self.allowed)

    def _on_a_stand_in(self, target: Target, case: Case, cause: str) -> Calibrated:
        self.warn(
            f"{cause}the reference is {target.device.name}, unoptimised, "
            "which cannot see races or reads out of bounds"
        )
        return self._validator_on(target).calibrated(case)

    def _validator_on(self, target: Target) -> Validator:
        return StandInValidator(Reference(self.executor, target, self.limits))
