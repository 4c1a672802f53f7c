"""Picks the strongest validator that can serve a case, and asks the witnesses."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from kreduce.case.case import Case
from kreduce.execution.executor import Executor
from kreduce.execution.failures import Failure
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Device
from kreduce.execution.requests import Role, Target
from kreduce.execution.simulator import INSTALL_OCLGRIND
from kreduce.validity.checks import PROMISES, SAMPLED, TOO_BIG, UNSUPPORTED, Fault
from kreduce.validity.large.comparison import Comparison, compared
from kreduce.validity.large.validator import WholeOutputValidator
from kreduce.validity.oclgrind import sizes
from kreduce.validity.oclgrind.calibration import LONG_LOOPS, TRIP_LIMITS
from kreduce.validity.oclgrind.closer_look import CloserLook
from kreduce.validity.oclgrind.crops import Crops
from kreduce.validity.oclgrind.footprint import footprint
from kreduce.validity.oclgrind.reference import OclgrindReference
from kreduce.validity.oclgrind.slices import SlicedReference
from kreduce.validity.oclgrind.sub_groups import SubGroupValidator, has_sub_groups
from kreduce.validity.oclgrind.validator import OclgrindValidator
from kreduce.validity.reference import Approval, Reference
from kreduce.validity.running import StandInValidator
from kreduce.validity.validator import SourceValidator, Validator
from kreduce.validity.witnesses import Vote, first_that_passes, poll

# A validator that has been calibrated on a case, and what it makes of that case.
Calibrated = tuple[Validator, Approval | Fault]

_GUESS_SECONDS = 3
_SHARE_FOR_A_SAMPLE = 0.05  # of the budget, for each of its runs beside another driver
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
    named: tuple[Device, ...] = ()  # the devices of the drivers that --also names
    tested: Device | None = None
    is_launched: bool = True  # or else the tested device only builds the cases
    is_named: bool = False  # the user has chosen the first, and so vouches for it
    environment: tuple[tuple[str, str | None], ...] = ()  # of the tested device
    most_seconds: float | None = None  # that Oclgrind gets for the output of one large launch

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
            self.warn(
                "with no reference, nothing keeps the result from being an invalid kernel; "
                "drop --reference none to have it checked"
            )
            return SourceValidator().calibrated(case)
        if not self.has_simulator:
            why = f"Oclgrind is missing ({INSTALL_OCLGRIND})" if self.stand_in else ""
            return self._announced(self._stand_in_on(self.first, why, is_lenient)).calibrated(case)
        validator = self._on_oclgrind(case, self.limits.running, is_lenient)
        if needs_output:
            validator = self._with_spares(validator, case, is_lenient)
        validator, outcome = validator.fitted(case)
        if isinstance(outcome, Approval) and "bounds" + SAMPLED in validator.promises(case):
            self.warn(
                "the launch is too big for Oclgrind, so it checks the first and last work-group"
            )
        return validator, outcome

    def _with_spares(
        self, validator: OclgrindValidator, case: Case, is_lenient: bool
    ) -> OclgrindValidator:
        """Lets a validator take the output of a large launch from a quicker source."""
        own = [self._stand_in_on(self._own, "", is_lenient)] if self._own else []
        validator = replace(validator, spares=(self._for_whole_outputs(case), *own))
        if not self._drivers:
            return replace(validator, most_quick_work=sizes.MOST_WORK_WITH_RECORDS)
        if sizes.has_many_work_items(case) and self._device_itself:
            # These workers start while Oclgrind runs.
            self.executor.warm_up(self._drivers[0])
            self.executor.expect_failures(self._device_itself.target)
        budget = self.executor.budget_seconds
        seconds = _SHARE_FOR_A_SAMPLE * budget if budget < math.inf else 0
        seconds = min(max(seconds, sizes.SAMPLE_SECONDS_BESIDE_A_DRIVER), self.limits.running)
        work = sizes.MOST_WORK_BESIDE_A_DRIVER
        return replace(validator, most_quick_work=work, most_sample_seconds=seconds)

    def compare(self, case: Case, output: dict[str, bytes], is_lax: bool = False) -> Comparison:
        """Holds the tested device's output of a case against the quickest reference's.

        With `is_lax`, the errors that rounding mostly makes are counted, and not looked at.
        """
        validator = replace(self._for_whole_outputs(case), passes_over_slight_errors=is_lax)
        return compared(validator, case, output, self.tolerance)

    def on_the_device(self, case: Case) -> Approval | Fault:
        """Runs a part of what the tested device has just run to its end."""
        device = self._device_itself
        return device.as_the_device(case) if device else Fault(UNSUPPORTED, "there is no device")

    @property
    def _device_itself(self) -> Reference | None:
        if self.tested is None:
            return None
        target = Target(self.tested, Role.TESTED, self.environment)
        return Reference(self.executor, target, self.limits)

    def crops_of(self, case: Case) -> Crops | None:
        """Returns None if no buffer is known to have a large part that the case never touches."""
        reference = self._simulator(case, self.limits.running) if self.has_simulator else None
        ranges = reference and footprint(reference, case)
        return Crops(reference, case, ranges) if reference and ranges else None

    @property
    def _drivers(self) -> list[Target]:
        """The CPU drivers of other families, unless the user has named the reference."""
        return [each for each in self.witnesses if self.stand_in and each.device.isolates_failures]

    @property
    def _own(self) -> Target | None:
        """The tested driver as a stand-in for itself, where the user has named no reference."""
        if self.stand_in and self.tested and self.is_independent(self.stand_in.device):
            return Target(self.tested, Role.REFERENCE)
        return self.stand_in

    @property
    def _older(self) -> list[Target]:
        """The older releases of the tested driver, with the newest of them first.

        They get kernels that Oclgrind has not seen end, so a GPU is among them only by --also.
        """
        return [
            each._replace(role=Role.REFERENCE)
            for each in self.releases
            if self.tested and each.device.is_older_than(self.tested)
            if each.device.isolates_failures or each.device in self.named
        ]

    def _for_whole_outputs(self, case: Case) -> WholeOutputValidator:
        """Another driver is hundreds of times as fast as Oclgrind, and so comes first."""
        assert self.first
        targets = self._drivers if self.has_simulator else [self.first]
        references = [Reference(self.executor, each, self.limits) for each in targets]
        if self.has_simulator:
            terms = self.executor, self.first, self._simulator(case, self.limits.running).limits
            references += [
                SlicedReference(*terms, is_optimized, self.most_seconds)
                for is_optimized in (True, False)
            ]
        closer = CloserLook(self._on_oclgrind(case, self.limits.running, is_lenient=True))
        return WholeOutputValidator(
            references[0],
            self.tolerance,
            tested=self.tested,
            fallbacks=tuple(references[1:]),
            look_closer=closer if self.has_simulator else None,
            device=self._device_itself,
        )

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
        """Tries a case that Oclgrind cannot run on other vendors' drivers, or on the device's own.

        Of its own, an older release comes first, since it may not have the bug yet.
        """
        if self.stand_in is None or not self.has_simulator:
            return
        successor = self._on_oclgrind(case, self.limits.running, is_lenient=True)
        for target in self._drivers if are_independent else filter(None, [*self._older, self._own]):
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
        asked = (
            self._witness(each, approval)
            for each in self.witnesses
            if not (besides and besides.family == each.device.family)
        )
        return poll(asked, case, approval, failure, self.tolerance)

    def last_good(self, case: Case, approval: Approval, failure: Failure) -> Device | None:
        """Returns the newest older release on which the case, built as usual, passes."""
        older = (self._witness(each, approval) for each in self._older)
        return first_that_passes(older, case, approval, failure, self.tolerance)

    def _witness(self, target: Target, approval: Approval) -> Reference:
        seconds = _LEAST_WITNESS_SECONDS + 2 * (approval.seconds or self.limits.running)
        return Reference(self.executor, target, self.limits).waiting(seconds)

    def _simulator(self, case: Case, seconds: float) -> OclgrindReference:
        assert self.first
        limits = replace(self.limits, running=seconds, memory=sizes.memory_for(case))
        return OclgrindReference(self.executor, self.first, limits)

    def _on_oclgrind(self, case: Case, seconds: float, is_lenient: bool) -> OclgrindValidator:
        kind = SubGroupValidator if has_sub_groups(case) else OclgrindValidator
        return kind(
            self._simulator(case, seconds),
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
        what = f"the reference is {device.title}, unoptimised"
        if not (self.is_independent(device) or validator.reference.target in self._older):
            what = "the kernel is compared only with its own driver's unoptimised build"
        cause = f"{validator.why}; " if validator.why else ""
        self.warn(f"{cause}{what}, which cannot see races or reads out of bounds")
        return validator
