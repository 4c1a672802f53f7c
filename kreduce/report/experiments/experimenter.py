"""Runs a changed copy of the reduced case: on the reference first, then on the device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count
from typing import NamedTuple, TypeVar

from kreduce.case.case import Case, Edit
from kreduce.case.facts import Values
from kreduce.case.launch import Launch
from kreduce.errors import DeviceLostError, DriverError
from kreduce.execution.background import Task, side_by_side
from kreduce.execution.budget import Budget
from kreduce.execution.executor import Classifier, Executor
from kreduce.execution.failures import Failure
from kreduce.execution.other_devices import named_devices, target_beside
from kreduce.execution.protocol import Device, Observation
from kreduce.execution.requests import ONCE, Policy, Request, RetryLimit, Role, Target
from kreduce.execution.switches import Switch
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
from kreduce.report.experiments.threads import Memo
from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.source import Place, Splice
from kreduce.validity.checks import TOO_BIG, UNSUPPORTED, Fault
from kreduce.validity.reference import Approval
from kreduce.validity.references import Calibrated, References
from kreduce.validity.witnesses import is_safe_to_try

T = TypeVar("T")

_RESULTS: dict[VerdictKind, ExperimentResult] = {
    VerdictKind.PASSES: "passes",
    VerdictKind.SAME_FAILURE: "fails",
    VerdictKind.OTHER_FAILURE: "fails in another way",
    VerdictKind.INVALID: "is invalid",
}


class NotRun(NamedTuple):
    """This says why nothing could be tried on another device."""

    why: str
    is_for_safety: bool = False  # If not, `why` is a driver's error, and may name private paths.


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
    memo: Memo = field(default_factory=Memo)  # Copies share it, so they must keep the validator.
    setting: str = ""  # tells its runs from those of the same cases under other variables

    @cached_property
    def values(self) -> Values:
        """Returns the values that the case's expressions take on the reference."""
        return self.tester.validator.facts(self.case).values

    @property
    def approval(self) -> Approval:
        """Returns what the reference has seen of the case, which may be nothing."""
        outcome = self.validate(self.case)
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
    def is_elsewhere(self) -> bool:
        """Tells whether its device is another than the tested one."""
        return self.tester.target.role == Role.OTHER

    @property
    def jobs(self) -> int:
        """Returns how many experiments may run at once. With a GPU in each, that is one."""
        references = filter(None, (self.references.first, self.references.stand_in))
        is_safe = all(each.device.isolates_failures for each in references)
        if is_safe and self.tester.can_run_in_parallel and not self.tester.is_serial:
            return self.inputs.settings.job_count
        return 1

    def run_all(self, tasks: Sequence[Task]) -> None:
        """Runs independent tasks, side by side if it can. Only one may use other devices."""
        side_by_side(tasks, self.jobs, self.budget)

    @property
    def named_devices(self) -> list[Device]:
        return named_devices(self.executor, self.inputs.driver)

    def may_risk(self, failure: Failure, device: Device) -> bool:
        """Whether a case that fails so may run on another device. --also allows a GPU's reset."""
        return is_safe_to_try(failure, device) or device in self.named_devices

    def on(self, device: Device, work: Callable[["Experimenter"], T]) -> T | NotRun:
        """Hands `work` a copy that runs on another device, and then ends the workers there."""
        if not self.may_risk(self.failure, device):
            why = "a hang or crash is tried on another GPU only if --also names its driver"
            return NotRun(why, is_for_safety=True)
        if not is_safe_to_try(self.failure, device):
            self.executor.release(self.tester.target)  # It may be the same GPU.
        target = target_beside(self.tester.target, device)
        tester = replace(self.tester, target=target, fatal_signatures=set())
        try:
            return work(replace(self, tester=tester))
        except (DriverError, DeviceLostError) as error:
            return NotRun(str(error))
        finally:
            self.executor.release(target)

    def under(self, switch: Switch, work: Callable[["Experimenter"], T]) -> T | NotRun:
        """Hands `work` a copy whose driver has the switch's variables, in workers of its own."""
        if not switch.variables:
            return work(self)
        own = self.tester.target
        variables = dict(own.environment) | switch.variables
        target = Target(own.device, Role.SWITCHED, tuple(variables.items()))
        # A GPU is recovered in any role, so one that does not start so would be waited for.
        if not own.device.isolates_failures and (problem := self.executor.health_problem(target)):
            return NotRun(problem)
        tester = replace(self.tester, target=target)
        try:
            return work(replace(self, tester=tester, setting=f"{self.setting} with {switch}"))
        except DriverError as error:
            return NotRun(str(error))
        finally:
            self.executor.release(target)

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
        self,
        change: str,
        changed: Case | Splice,
        topic: str,
        text: str,
        place: Place | None = None,
        need: str = "",
    ) -> Findings:
        """Runs one experiment, and yields the finding if the change makes the failure go away."""
        if passes(run := self.run(change, changed)):
            yield finding(topic, text, [run], place, need=need)

    def run(self, change: str, changed: Case | Splice) -> Experiment:
        """Tests a changed case, or the reduced one after a splice. `change` says it in words."""
        case = self.case.edited(Edit((changed,))) if isinstance(changed, Splice) else changed
        key = "run", case.digest, self.tester.target
        return experiment(change, *self.memo.get(key, partial(self._run, case)))

    def _run(self, case: Case) -> tuple[ExperimentResult, object]:
        tester = self.tester
        purpose = f"experiment{self.setting}"
        if self.is_elsewhere:
            purpose = f"on {self.device.identity}"
            tested = self.references.tested
            if tested and self.device.icd != tested.icd:  # two builds may have one identity
                purpose += f" of {self.device.icd}"
        self.progress.begin("looking for the trigger")
        if isinstance(approval := self.validate(case), Fault):
            return "is invalid", approval.text
        run = tester.run(case, approval, tester.search_policy(approval, self.retries, purpose))
        kind = tester.judge(case, approval, run).kind
        if run.failure and (refusal := launch_error(run.failure.code, case)):
            return "could not run", refusal
        if kind == VerdictKind.PASSES and run.launches > 1:
            return "passes", f"{run.launches:,} launches"
        return _RESULTS[kind], str(run.failure or "")

    def surely_passes(self, case: Case) -> bool:
        """Whether a changed case passes, and does so again in a fresh worker."""
        if not passes(self.run("", case)) or isinstance(approval := self.validate(case), Fault):
            return False
        tester = self.tester
        retries = RetryLimit(max(self.retries.launches, 1 + tester.repeats))
        policy = Policy(tester.timeouts.checkpoint, retries, True, f"passing{self.setting}")
        return not tester.run(case, approval, policy).failure

    def observe(
        self, case: Case, request: Request, classify: Classifier | None = None
    ) -> Observation | None:
        """Runs a valid case for what the driver prints or leaves behind. A failure is counted.

        It returns None if that run has once taken the machine down.
        """
        approval = self.validate(case) if case.launch and not classify else Approval()
        if isinstance(approval, Fault):
            return None
        for attempt in count():  # The journal replays a run without what was seen in it.
            policy = self.tester.search_policy(approval, ONCE, f"look {attempt}{self.setting}")
            run = self.tester.run(case, approval, policy, request, classify)
            if run.observation or run.is_suspect:
                break
        return run.observation

    def validate(self, case: Case) -> Approval | Fault:
        """Validates a changed case, with a newly calibrated validator if the search's cannot."""
        if case.digest == self.case.digest:  # Many ask for this one. Others' buffers are let go.
            return self.memo.get(("validation", case.digest), partial(self._validate, case))
        return self._validate(case)

    def _validate(self, case: Case) -> Approval | Fault:
        approval = self.tester.validate(case)
        if isinstance(approval, Fault) and approval.check in (TOO_BIG, UNSUPPORTED):
            # Unlike a candidate, an experiment may grow, or be too much for one of the checks.
            validator, approval = self.calibrated(case)
            return self.tester.validator.first_new(validator.inherited) or approval
        return approval

    def calibrated(self, case: Case) -> Calibrated:
        """Calibrates a new validator, for a case that is not a descendant of the reduced one."""
        return self.references.calibrated(case.expanded, needs_output=True)
