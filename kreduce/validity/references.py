"""Picks the strongest guard that can serve a case."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from kreduce.case.case import Case
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Device
from kreduce.execution.runner import Runner
from kreduce.execution.simulator import INSTALL_OCLGRIND
from kreduce.inputs.settings import Settings
from kreduce.oracle.timeouts import Timeouts
from kreduce.validity.checks import TOO_BIG, UNSUPPORTED, Fault
from kreduce.validity.oclgrind.sampling import SampledGuard, is_too_big
from kreduce.validity.oclgrind.validator import TRIP_LIMITS, OclgrindGuard
from kreduce.validity.validator import Approval, Guard, SourceGuard, StandInGuard

# Oclgrind's memory: a fixed part, and a multiple of the arguments' size for its records.
_OCLGRIND_MEMORY = 700 << 20
_OCLGRIND_COPIES = 64
_MOST_OCLGRIND_MEMORY = 6 << 30
_GUESS_SECONDS = 3


@dataclass
class References:
    settings: Settings
    reference: Device | None
    fallback: Device | None  # for what Oclgrind cannot run
    runner_for: Callable[[Device], Runner]
    patience: Timeouts
    warn: Callable[[str], None]

    @property
    def has_oclgrind(self) -> bool:
        return self.reference is not None and self.reference.is_oclgrind

    def calibrated(
        self, case: Case, needs_output: bool, is_quick: bool = False
    ) -> tuple[Guard, Approval | Fault]:
        """`is_quick` leaves out what matters only for a case that fails."""
        guard: Guard
        if self.reference is None:
            self.warn("with no reference, nothing keeps the result from being an invalid kernel")
            guard = SourceGuard()
        elif not self.reference.is_oclgrind:
            cause = "" if self.settings.reference else f"Oclgrind is missing ({INSTALL_OCLGRIND}); "
            guard = self._stand_in(self.reference, cause)
        else:
            return self._on_oclgrind(self.runner_for(self.reference), case, needs_output, is_quick)
        return guard, guard.calibrate(case)

    def _on_oclgrind(
        self, runner: Runner, case: Case, needs_output: bool, is_quick: bool
    ) -> tuple[Guard, Approval | Fault]:
        limits = self._oclgrind_limits(case)
        settings = self.settings
        terms = runner, limits, settings.float_tolerance, settings.allowed_checks
        if not is_too_big(case):
            guard = OclgrindGuard(*terms)
            if is_quick:
                guard.drop("optimization", "this is only a first look")
            outcome = guard.calibrate(case)
            can_sample = case.launch and case.launch.groups > 2
            if isinstance(outcome, Approval) or outcome.check != TOO_BIG or not can_sample:
                return guard, outcome
        self.warn("the launch is too big for Oclgrind, so it checks the first and last work-group")
        helper = self._stand_in(self.fallback) if self.fallback and needs_output else None
        guard = SampledGuard(*terms, helper)
        return guard, guard.calibrate(case)

    def fall_back(self, case: Case, why: Fault) -> tuple[Guard, Approval | Fault] | None:
        """None if the user has named the reference, or there is no other."""
        if self.fallback is None or why.check not in (TOO_BIG, UNSUPPORTED):
            return None
        guard = self._stand_in(self.fallback, f"Oclgrind cannot run this kernel ({why}); ")
        return guard, guard.calibrate(case)

    def for_a_guess(self, case: Case) -> OclgrindGuard:
        """One that gives up early, since another guess costs less than patience."""
        assert self.reference
        limits = replace(self._oclgrind_limits(case), running=_GUESS_SECONDS)
        runner = self.runner_for(self.reference)
        settings = self.settings
        terms = settings.float_tolerance, settings.allowed_checks, TRIP_LIMITS[1:2]
        return OclgrindGuard(runner, limits, *terms)

    def _stand_in(self, device: Device, cause: str | None = None) -> StandInGuard:
        if cause is not None:
            self.warn(
                f"{cause}the reference is {device.name}, unoptimised, "
                "which cannot see races or reads out of bounds"
            )
        return StandInGuard(self.runner_for(device), self.patience.long)

    def _oclgrind_limits(self, case: Case) -> Limits:
        data = case.launch.data_bytes if case.launch else 0
        memory = min(_OCLGRIND_MEMORY + _OCLGRIND_COPIES * data, _MOST_OCLGRIND_MEMORY)
        return replace(self.patience.long, memory=memory)
