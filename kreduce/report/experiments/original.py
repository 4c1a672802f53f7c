"""Keeps the user's original for the experiments that go back to it."""

from dataclasses import dataclass, replace

from kreduce.case.case import Case
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Device
from kreduce.execution.requests import ONCE, Policy, Target
from kreduce.inputs.files import Inputs
from kreduce.inputs.launch_errors import launch_error
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import ExperimentResult
from kreduce.validity.checks import Fault
from kreduce.validity.dependence import can_harm_a_gpu
from kreduce.validity.reference import Approval
from kreduce.validity.validator import Validator


@dataclass
class Original:
    """The user's case before the reduction, with the files that it was read from."""

    inputs: Inputs
    case: Case
    # Only if this command has seen it fail: its validator, and what that made of it.
    examined: tuple[Validator, Approval] | None = None
    _calibrated: tuple[Validator, Approval | Fault] | None = None

    @property
    def has_failed(self) -> bool:
        return self.examined is not None

    def calibrated(self, experimenter: Experimenter) -> tuple[Validator, Approval | Fault]:
        """Returns its validator and approval. Values that its own faults can change are excused."""
        if self._calibrated is None:
            case = self.case.expanded
            experimenter.progress.begin("checking the original on the reference")
            found = self.examined if self.examined and self.examined[1].is_from_a_run else None
            validator, outcome = found or experimenter.references.calibrated(case, True, True)
            if isinstance(outcome, Approval) and validator.inherited and not validator.suspects:
                outcome = outcome.excusing(lambda: validator.outcomes(case))
            self._calibrated = validator, outcome
        return self._calibrated

    def is_safe_on(self, experimenter: Experimenter, device: Device) -> bool:
        """Whether it may be launched there. Its faults or its hang must not reset another GPU."""
        if device.isolates_failures or (device == experimenter.device and self.has_failed):
            return True
        validator, outcome = self.calibrated(experimenter)
        kinds = experimenter.tester.signature.pinned.keys()
        if device != experimenter.device and not kinds.isdisjoint((Kind.HANG, Kind.CRASH)):
            return False
        faults = validator.inherited
        case = self.case.expanded
        return isinstance(outcome, Approval) and not can_harm_a_gpu(validator.variant, case, faults)

    def failure(
        self,
        experimenter: Experimenter,
        changed: Case,
        label: str = "",
        patched: Inputs | None = None,
        elsewhere: Target | None = None,
    ) -> Failure | None:
        """Runs a form of it as the application builds it. `label` tells patches apart.

        A pass counts only once a fresh worker has seen it too.
        """
        request = (patched or self.inputs).as_written(changed, experimenter.prober)
        _, approval = self.calibrated(experimenter)
        approval = approval if isinstance(approval, Approval) else Approval()
        only_builds = experimenter.tester.signature.only_builds and elsewhere
        tester = experimenter.tester if only_builds else experimenter.open_tester
        purpose = f"workaround {label}"
        if elsewhere:
            tester = replace(tester, target=elsewhere, fatal_signatures=set())
            purpose = f"on {elsewhere.device.identity} of {elsewhere.device.icd}"
        flakiness = replace(tester.flakiness, current=tester.flakiness.original)
        is_flaky = flakiness.current.is_flaky
        retries = flakiness.for_a_confirmation if is_flaky else experimenter.retries
        quick = tester.search_policy(approval, ONCE, purpose)
        for policy in (quick, Policy(tester.timeouts.checkpoint, retries, True, purpose)):
            if failure := tester.run(changed, approval, policy, request).failure:
                return failure
        return None

    def result(
        self, experimenter: Experimenter, changed: Case, elsewhere: Target | None = None
    ) -> ExperimentResult:
        """Is like `failure`, but says whether that is the failure under reduction."""
        device = elsewhere.device if elsewhere else experimenter.device
        is_approved = isinstance(self.calibrated(experimenter)[1], Approval)
        can_tell = is_approved or experimenter.failure.is_in_the_compiler
        if not (can_tell and self.is_safe_on(experimenter, device)):
            return "could not run"
        if not (failure := self.failure(experimenter, changed, elsewhere=elsewhere)):
            return "passes"
        if launch_error(failure.code, changed):
            return "could not run"
        return "fails" if experimenter.tester.signature.accepts(failure) else "fails in another way"
