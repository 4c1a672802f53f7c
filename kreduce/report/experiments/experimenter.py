"""Runs a changed copy of the reduced case: on the reference first, then on the device."""

from dataclasses import dataclass, replace
from functools import cached_property

from kreduce.case.case import Case, Edit
from kreduce.case.facts import Facts
from kreduce.execution.budget import Budget
from kreduce.execution.executor import Executor
from kreduce.execution.failures import Failure
from kreduce.execution.requests import Policy, RetryLimit, Target
from kreduce.inputs.files import Inputs
from kreduce.inputs.launch_errors import launch_error
from kreduce.inputs.probes import Prober
from kreduce.oracle.device_tester import DeviceTester
from kreduce.oracle.signature import Signature
from kreduce.oracle.tester import VerdictKind
from kreduce.progress import ProgressTracker
from kreduce.report.experiments.finding import Experiment, Shown
from kreduce.syntax import nodes as n
from kreduce.syntax.source import Place, Splice
from kreduce.validity.checks import TOO_BIG, UNSUPPORTED, Fault
from kreduce.validity.reference import Approval
from kreduce.validity.references import Calibrated, References

_SHOWN: dict[VerdictKind, Shown] = {
    VerdictKind.PASSES: "passes",
    VerdictKind.SAME_FAILURE: "fails",
    VerdictKind.OTHER_FAILURE: "fails in another way",
    VerdictKind.INVALID: "is invalid",
}


@dataclass(frozen=True)
class Experimenter:
    """A case that has been confirmed to fail, with all that it takes to try changes to it."""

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
    def facts(self) -> Facts:
        return self.tester.validator.facts(self.case)

    @cached_property
    def expected(self) -> dict[str, bytes] | None:
        """The reference's output for the case."""
        approval = self.tester.validate(self.case)
        return approval.expected if isinstance(approval, Approval) else None

    @property
    def is_launched(self) -> bool:
        return bool(self.case.launch) and not self.tester.signature.only_builds

    @property
    def retries(self) -> RetryLimit:
        """Enough launches to believe a pass."""
        return RetryLimit(self.tester.flakiness.tries(is_final=True))

    @property
    def open_tester(self) -> DeviceTester:
        """A tester that launches whatever the oracle is, and knows no failure yet."""
        return replace(self.tester, signature=Signature())

    def place(self, node: n.Node) -> Place:
        return self.case.source.place(node.start)

    def run_with(self, change: str, *splices: Splice) -> Experiment:
        return self.run(change, self.case.edited(Edit(splices)))

    def run(self, change: str, case: Case, elsewhere: Target | None = None) -> Experiment:
        """Tests a changed case, on the tested device or `elsewhere`. `change` says what it is."""
        tester = self.tester
        purpose = "experiment"
        if elsewhere:
            tester = replace(tester, target=elsewhere, disabling=set())
            purpose = f"on {elsewhere.device.identity}"
        self.progress.begin("looking for the trigger")
        if isinstance(approval := self.validate(case), Fault):
            return Experiment(change=change, result="is invalid", detail=approval.text)
        run = tester.run(case, approval, self.policy(approval, purpose))
        kind = tester.judge(case, approval, run).kind
        detail = str(run.failure or "")
        if run.failure and (refusal := launch_error(run.failure.code, case)):
            return Experiment(change=change, result="could not run", detail=refusal)
        if kind == VerdictKind.PASSES and run.launches > 1:
            detail = f"{run.launches:,} launches"
        return Experiment(change=change, result=_SHOWN[kind], detail=detail)

    def policy(self, approval: Approval, purpose: str) -> Policy:
        return self.tester.search_policy(approval, self.retries, purpose)

    def validate(self, case: Case) -> Approval | Fault:
        approval = self.tester.validate(case)
        if isinstance(approval, Fault) and approval.check in (TOO_BIG, UNSUPPORTED):
            # Unlike a candidate, an experiment may grow, or be too much for one of the checks.
            validator, approval = self.calibrated(case)
            return self.tester.validator.first_new(validator.inherited) or approval
        return approval

    def calibrated(self, case: Case) -> Calibrated:
        """Calibrates a new validator, for a case that is not a descendant of the reduced one."""
        return self.references.calibrated(case.expanded, needs_output=True)
