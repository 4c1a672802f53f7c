"""Runs a changed copy of the reduced case: on the reference first, then on the device."""

from dataclasses import dataclass, replace
from functools import cached_property

from kreduce.case.case import Case, Edit
from kreduce.case.facts import Values
from kreduce.case.launch import Launch
from kreduce.execution.budget import Budget
from kreduce.execution.executor import Executor
from kreduce.execution.failures import Failure
from kreduce.execution.protocol import Device
from kreduce.execution.requests import RetryLimit, Target
from kreduce.inputs.files import Inputs
from kreduce.inputs.launch_errors import launch_error
from kreduce.inputs.probes import Prober
from kreduce.oracle.device_tester import DeviceTester
from kreduce.oracle.signature import Signature
from kreduce.oracle.tester import VerdictKind
from kreduce.progress import ProgressTracker
from kreduce.report.experiments.finding import (
    Experiment,
    ExperimentResult,
    Findings,
    experiment,
    finding,
    passes,
)
from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.source import Place, Splice
from kreduce.validity.checks import TOO_BIG, UNSUPPORTED, Fault
from kreduce.validity.reference import Approval
from kreduce.validity.references import Calibrated, References

_RESULTS: dict[VerdictKind, ExperimentResult] = {
    VerdictKind.PASSES: "passes",
    VerdictKind.SAME_FAILURE: "fails",
    VerdictKind.OTHER_FAILURE: "fails in another way",
    VerdictKind.INVALID: "is invalid",
}


@dataclass(frozen=True)
class Experimenter:
    """An experimenter tries changes to one case that has been confirmed to fail."""

    case: Case
    failure: Failure
    tester: DeviceTester
    executor: Executor
    inputs: Inputs
    references: References
    prober: Prober
    progress: ProgressTracker
    budget: Budget

    @cached_property
    def values(self) -> Values:
        """Returns the values that the case's expressions take on the reference."""
        return self.tester.validator.facts(self.case).values

    @cached_property
    def approval(self) -> Approval:
        """Returns what the reference has seen of the case, which may be nothing."""
        outcome = self.tester.validate(self.case)
        return outcome if isinstance(outcome, Approval) else Approval()

    @property
    def program(self) -> Program:
        return self.case.program

    @property
    def launch(self) -> Launch | None:
        """Returns the case's launch, or None if the oracle only builds the case."""
        return None if self.tester.signature.only_builds else self.case.launch

    @property
    def device(self) -> Device:
        return self.tester.device

    @property
    def reads_binaries(self) -> bool:
        return self.tester.signature.reads_binaries

    def failure_table(self, kind: str) -> dict[str, str | float]:
        """Returns the [failure] table of a launch file, for a failure of that kind."""
        return self.inputs.settings.as_failure_table(kind)

    @property
    def retries(self) -> RetryLimit:
        """Returns how many launches it takes to believe a pass."""
        return RetryLimit(self.tester.flakiness.tries(is_final=True))

    @property
    def open_tester(self) -> DeviceTester:
        """Returns a tester that launches whatever the oracle is, and accepts any failure."""
        return replace(self.tester, signature=Signature())

    def place(self, node: n.Node) -> Place:
        return self.case.source.place(node.start)

    def if_it_passes(
        self, change: str, changed: Case | Splice, topic: str, text: str, place: Place | None = None
    ) -> Findings:
        """Runs one experiment, and yields the finding if the change makes the failure go away."""
        if passes(run := self.run(change, changed)):
            yield finding(topic, text, [run], place)

    def run(
        self, change: str, changed: Case | Splice, elsewhere: Target | None = None
    ) -> Experiment:
        """Tests a changed case, or the reduced one after a splice. `change` says it in words.

        It runs on the tested device, unless `elsewhere` names another.
        """
        case = self.case.edited(Edit((changed,))) if isinstance(changed, Splice) else changed
        tester = self.tester
        purpose = "experiment"
        if elsewhere:
            tester = replace(tester, target=elsewhere, fatal_signatures=set())
            purpose = f"on {elsewhere.device.identity}"
            if elsewhere.device.icd != self.device.icd:  # two builds may have one identity
                purpose += f" of {elsewhere.device.icd}"
        self.progress.begin("looking for the trigger")
        if isinstance(approval := self.validate(case), Fault):
            return experiment(change, "is invalid", approval.text)
        run = tester.run(case, approval, tester.search_policy(approval, self.retries, purpose))
        kind = tester.judge(case, approval, run).kind
        detail = run.failure or ""
        if run.failure and (refusal := launch_error(run.failure.code, case)):
            return experiment(change, "could not run", refusal)
        if kind == VerdictKind.PASSES and run.launches > 1:
            detail = f"{run.launches:,} launches"
        return experiment(change, _RESULTS[kind], detail)

    def validate(self, case: Case) -> Approval | Fault:
        """Validates a changed case, with a newly calibrated validator if the search's cannot."""
        approval = self.tester.validate(case)
        if isinstance(approval, Fault) and approval.check in (TOO_BIG, UNSUPPORTED):
            # Unlike a candidate, an experiment may grow, or be too much for one of the checks.
            validator, approval = self.calibrated(case)
            return self.tester.validator.first_new(validator.inherited) or approval
        return approval

    def calibrated(self, case: Case) -> Calibrated:
        """Calibrates a new validator, for a case that is not a descendant of the reduced one."""
        return self.references.calibrated(case.expanded, needs_output=True)
