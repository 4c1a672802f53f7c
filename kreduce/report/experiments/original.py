"""Keeps the user's original for the experiments that go back to it."""

from dataclasses import dataclass, field, replace
from functools import partial

from kreduce.case.case import Case
from kreduce.execution.failures import Failure
from kreduce.execution.requests import ONCE, Policy, Request
from kreduce.inputs.files import Inputs
from kreduce.inputs.launch_errors import launch_error
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import ExperimentResult
from kreduce.report.experiments.threads import Memo
from kreduce.validity.dependence import can_harm_a_gpu
from kreduce.validity.reference import Approval
from kreduce.validity.references import Calibrated
from kreduce.validity.validator import Validator


@dataclass(frozen=True)
class Original:
    """The user's case before the reduction, with the files that it was read from."""

    inputs: Inputs
    case: Case
    # Only if this command has seen it fail: its validator, and what that made of it.
    examined: tuple[Validator, Approval] | None = None
    memo: Memo = field(default_factory=Memo)  # What is known of it holds for every result.

    def calibrated(self, experimenter: Experimenter) -> Calibrated:
        """Returns its validator and approval. Values that its own faults can change are excused."""

        def calibrate() -> Calibrated:
            case = self.case.expanded
            experimenter.progress.begin("checking the original on the reference")
            found = self.examined if self.examined and self.examined[1].is_from_a_run else None
            validator, outcome = found or experimenter.references.calibrated(case, True, True)
            if isinstance(outcome, Approval) and validator.inherited and not validator.suspects:
                outcome = outcome.excusing(partial(validator.outcomes, case, outcome))
            return validator, outcome

        return self.memo.get("calibrated", calibrate)

    def is_safe_for(self, experimenter: Experimenter) -> bool:
        """Whether it may run on the experimenter's device. Its faults must not reset a GPU."""
        device = experimenter.device
        if device.isolates_failures or (self.examined and not experimenter.is_elsewhere):
            return True
        # It may fail in another way than the result, under an oracle of several kinds.
        seen = experimenter.tester.signature.pinned.values()
        if experimenter.is_elsewhere and not all(experimenter.may_risk(f, device) for f in seen):
            return False
        validator, outcome = self.calibrated(experimenter)
        return isinstance(outcome, Approval) and not self.memo.get(
            "is harmful",
            lambda: can_harm_a_gpu(
                validator.variants_for(outcome), self.case.expanded, validator.inherited
            ),
        )

    def failure(
        self,
        experimenter: Experimenter,
        changed: Case,
        label: str = "",
        patched: Inputs | None = None,
    ) -> Failure | None:
        """Runs a form of it as the application builds it. `label` tells patches apart.

        A pass counts only once a fresh worker has seen it too.
        """
        request = (patched or self.inputs).as_written(changed, experimenter.prober)
        request = request or Request.of(changed, changed.options)
        # The run is judged like the original's own, so a changed source need not be parsed.
        judged = self.case.expanded if changed.launch is self.case.launch else changed
        _, approval = self.calibrated(experimenter)
        approval = approval if isinstance(approval, Approval) else Approval()
        tester = experimenter.open_tester
        purpose = f"workaround {label}{experimenter.setting}"
        if experimenter.is_elsewhere:
            tester = experimenter.tester if experimenter.tester.signature.only_builds else tester
            purpose = f"on {experimenter.device.identity} of {experimenter.device.icd}"
        flakiness = replace(tester.flakiness, current=tester.flakiness.original)
        is_flaky = flakiness.current.is_flaky
        retries = flakiness.for_a_confirmation if is_flaky else experimenter.retries
        quick = tester.search_policy(approval, ONCE, purpose)
        for policy in (quick, Policy(tester.timeouts.checkpoint, retries, True, purpose)):
            if failure := tester.run(judged, approval, policy, request).failure:
                return failure
        return None

    def result(
        self, experimenter: Experimenter, changed: Case, label: str = ""
    ) -> ExperimentResult:
        """Is like `failure`, but says whether that is the failure under reduction."""
        is_approved = isinstance(self.calibrated(experimenter)[1], Approval)
        can_tell = is_approved or experimenter.failure.is_in_the_compiler
        if not (can_tell and self.is_safe_for(experimenter)):
            return "could not run"
        if not (failure := self.failure(experimenter, changed, label)):
            return "passes"
        if launch_error(failure.code, changed):
            return "could not run"
        return "fails" if experimenter.tester.signature.accepts(failure) else "fails in another way"

    def baseline(self, experimenter: Experimenter) -> ExperimentResult:
        """Says what it does as it is. That takes a run, unless this command has seen it fail."""
        if self.examined:
            return "fails"
        return self.result(experimenter, self.case.expanded, "baseline")
