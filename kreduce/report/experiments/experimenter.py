"""Runs a changed copy of the reduced case: on the reference first, then on the device."""

from dataclasses import dataclass, replace
from functools import cached_property

from kreduce.api.session import Rig
from kreduce.case.case import Case, Edit
from kreduce.case.facts import Facts
from kreduce.errors import InputError
from kreduce.inputs.launch_errors import launch_error
from kreduce.oracle.device_tester import DeviceBench
from kreduce.execution.failures import Failure, Oracle
from kreduce.oracle.flakiness import Effort
from kreduce.oracle.tester import Order, Verdict
from kreduce.report.experiments.finding import Experiment, Shown
from kreduce.syntax import nodes as n
from kreduce.syntax.source import Place, Splice
from kreduce.validity.checks import TOO_BIG, UNSUPPORTED, Fault
from kreduce.validity.validator import Approval, Guard

_SHOWN: dict[Verdict, Shown] = {
    Verdict.PASSES: "passes",
    Verdict.SAME_FAILURE: "fails",
    Verdict.OTHER_FAILURE: "fails in another way",
    Verdict.INVALID: "is invalid",
}


@dataclass
class Experimenter:
    rig: Rig
    bench: DeviceBench
    case: Case  # which has been confirmed to fail
    failure: Failure

    @cached_property
    def facts(self) -> Facts:
        return self.bench.guard.facts(self.case)

    @cached_property
    def expected(self) -> dict[str, bytes] | None:
        """The reference's output for the case."""
        approval = self.bench.guard.inspect(self.case.expanded)
        return approval.expected if isinstance(approval, Approval) else None

    @property
    def is_launched(self) -> bool:
        return bool(self.case.launch) and not self.bench.oracle.only_builds

    @property
    def effort(self) -> Effort:
        """Enough launches to believe a pass."""
        return Effort(replace(self.bench.odds, is_final=True).tries)

    def place(self, node: n.Node) -> Place:
        return self.case.source.place(node.start)

    def run_with(self, change: str, *splices: Splice) -> Experiment:
        return self.run(change, self.case.edited(Edit(splices)))

    def run(
        self, change: str, case: Case, bench: DeviceBench | None = None, purpose: str = "experiment"
    ) -> Experiment:
        bench = bench or self.bench
        bench.progress.begin("looking for the trigger")
        if isinstance(approval := self.inspect(case), Fault):
            return Experiment(change=change, result="is invalid", detail=approval.text)
        order = self.order(case, approval, purpose)
        outcome = bench.judge(order, bench.observe(order))
        detail = str(outcome.failure or "")
        if outcome.failure and (refusal := launch_error(outcome.failure.code, case)):
            return Experiment(change=change, result="could not run", detail=refusal)
        if outcome.verdict == Verdict.PASSES and outcome.launches > 1:
            detail = f"{outcome.launches:,} launches"
        return Experiment(change=change, result=_SHOWN[outcome.verdict], detail=detail)

    def order(self, case: Case, approval: Approval, purpose: str) -> Order:
        limits = self.bench.patience.search(approval.seconds)
        return Order(case, approval, limits, fresh=False, effort=self.effort, purpose=purpose)

    def inspect(self, case: Case) -> Approval | Fault:
        try:
            approval = self.bench.guard.inspect(case.expanded)
        except InputError as error:  # the changed case cannot be preprocessed or parsed
            return Fault("build", str(error))
        if isinstance(approval, Fault) and approval.check in (TOO_BIG, UNSUPPORTED):
            # Unlike a candidate, an experiment may grow, or be too much for one of the checks.
            guard, approval = self.guard_for(case)
            known = {fault.origin for fault in self.bench.guard.inherited}
            return next((f for f in guard.inherited if f.origin not in known), approval)
        return approval

    def guard_for(self, case: Case) -> tuple[Guard, Approval | Fault]:
        """One that is calibrated anew."""
        assert self.rig.references
        return self.rig.references.calibrated(case.expanded, needs_output=True)

    def open_bench(self) -> DeviceBench:
        """One that launches whatever the oracle is, and knows no failure yet."""
        return replace(self.bench, oracle=Oracle(None, None))
