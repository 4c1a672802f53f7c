"""The validity guard, and its forms that do without Oclgrind."""

from dataclasses import dataclass, field

from kreduce.case.case import Case
from kreduce.case.facts import Facts, Visits
from kreduce.case.work_groups import options_allow_launches
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Ending, Phase
from kreduce.execution.runner import Runner
from kreduce.execution.supervisor import Request
from kreduce.execution.failures import Failure
from kreduce.validity.checks import UNSUPPORTED, Fault
from kreduce.validity.oclgrind.inspection import portable_options
from kreduce.validity.static import pointer_casts


@dataclass(frozen=True)
class Approval:
    expected: dict[str, bytes] | None = None  # the reference's buffers
    seconds: float | None = None  # that a launch took there
    jittered: tuple[dict[str, bytes], ...] = ()  # its buffers for inputs that differ by rounding
    visits: Visits = field(default_factory=dict)


class Guard:
    """Checks nothing, as under a bare script."""

    def __init__(self) -> None:
        # What the original has, and candidates may therefore keep.
        self.inherited: list[Fault] = []
        # Checks that the reference gets wrong on the original, with the reason.
        self.dropped: dict[str, str] = {}
        # Whether `precision` was dropped because rounding could explain the original's failure.
        self.blames_rounding = False

    def calibrate(self, original: Case) -> Approval | Fault:
        """Inspects the original, and learns from it what to ask of candidates."""
        return Approval()

    def inspect(self, case: Case) -> Approval | Fault:
        return Approval()

    def calibrate_on(self, original: Case, approval: Approval, failure: Failure) -> None:
        """Learns what only the original's failure can show."""

    def second_opinion(self, case: Case, approval: Approval, failure: Failure) -> Fault | None:
        """Checks that are worth their time only for a case that is about to be accepted."""
        return None

    def facts(self, case: Case) -> Facts:
        return Facts()

    @property
    def leaves_the_device_alone(self) -> bool:
        """Whether it has work to do that can go on while the device fails."""
        return False

    @property
    def can_tighten(self) -> bool:
        return bool(self.inherited or self.dropped)

    def tighten(self, case: Case, failure: Failure | None = None) -> None:
        """Stops tolerating the inherited faults that this accepted case no longer has."""

    def promises(self, case: Case) -> list[str]:
        """The checks that hold for the case that was last passed to `tighten`."""
        broken = {fault.check for fault in self.inherited} | set(self.dropped)
        return [check for check in self._offered(case) if check not in broken]

    def _offered(self, case: Case) -> list[str]:
        return []


class SourceGuard(Guard):
    """With no reference, only what the source shows is checked."""

    def calibrate(self, original: Case) -> Approval | Fault:
        self.inherited = pointer_casts(original.program)
        return Approval()

    def inspect(self, case: Case) -> Approval | Fault:
        if not options_allow_launches(case):
            return Fault("build", "its options do not allow non-uniform work-groups")
        return self._first_new(pointer_casts(case.program)) or Approval()

    def tighten(self, case: Case, failure: Failure | None = None) -> None:
        self._inherit_only("pointer-cast", pointer_casts(case.program))

    def _offered(self, case: Case) -> list[str]:
        return ["pointer-cast"]

    def _first_new(self, faults: list[Fault], but: str = "") -> Fault | None:
        """`but` names a check whose inherited faults count as new."""
        known = {fault.origin for fault in self.inherited if fault.check != but}
        return next((fault for fault in faults if fault.origin not in known), None)

    def _inherit_only(self, check: str, faults: list[Fault]) -> None:
        self.inherited = [fault for fault in self.inherited if fault.check != check] + faults


class StandInGuard(SourceGuard):
    """An ordinary device, unoptimised. It sees whether a kernel ends, and little more."""

    def __init__(self, runner: Runner, limits: Limits) -> None:
        super().__init__()
        self._runner = runner
        self._limits = limits

    def calibrate(self, original: Case) -> Approval | Fault:
        super().calibrate(original)
        outcome = self.inspect(original)
        if isinstance(outcome, Approval):
            # Generous, since a real device's timing is noisy.
            seconds = 1 + 4 * (outcome.seconds or 0)
            self._limits = Limits(seconds, self._limits.other, self._limits.memory)
        return outcome

    def inspect(self, case: Case) -> Approval | Fault:
        if isinstance(fault := super().inspect(case), Fault):
            return fault
        options = (*portable_options(case, newest="CL3.0"), "-cl-opt-disable")
        request = Request(case.source.text, case.kernel, case.launch, options)
        seen = self._runner.run(request, self._limits)
        if seen.ending != Ending.DONE:
            return Fault(UNSUPPORTED, f"{seen.code or seen.ending} in phase {seen.phase}")
        return Approval(seen.buffers, seen.seconds.get(Phase.RUNNING, 0))

    def _offered(self, case: Case) -> list[str]:
        return ["build", *(["termination"] if case.launch else []), *super()._offered(case)]
