"""One test of one case: the guard, then the device or script, then the oracle."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from kreduce.case.case import Case
from kreduce.errors import InputError
from kreduce.execution.process import Limits
from kreduce.execution.runs import Run
from kreduce.execution.supervisor import Request
from kreduce.execution.failures import Failure, Oracle
from kreduce.oracle.flakiness import ONCE, Effort, Flakiness
from kreduce.oracle.garbage import GarbageDetector
from kreduce.oracle.timeouts import Timeouts
from kreduce.progress import ProgressTracker
from kreduce.storage.journal import Journal
from kreduce.validity.checks import Fault
from kreduce.validity.validator import Approval, Guard


class Verdict(Enum):
    """A device that is unwell gives none: it is cured, or raises DeviceLostError."""

    SAME_FAILURE = auto()
    OTHER_FAILURE = auto()
    PASSES = auto()
    INVALID = auto()


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    failure: Failure | None = None
    seconds: float = 0  # that a launch ran on the device
    launches: int = 1
    is_by_chance: bool = False  # it is the same failure, but another process may not show it


@dataclass(frozen=True)
class Order:
    """A case that the guard has approved, and how to run it."""

    case: Case
    approval: Approval
    limits: Limits
    fresh: bool = True  # in a worker that has run nothing else
    as_written: Request | None = None  # the same case before preprocessing
    effort: Effort = ONCE
    before_another_launch: Callable[[int], object] = lambda number: None
    purpose: str = ""  # tells it in the journal from other runs of the same case
    program: Callable[[], Run] | None = None  # runs it on the device in a worker's place

    @property
    def request(self) -> Request:
        case = self.case
        return self.as_written or Request(case.source.text, case.kernel, case.launch, case.options)


@dataclass
class Bench:
    oracle: Oracle
    patience: Timeouts
    progress: ProgressTracker
    guard: Guard = field(default_factory=Guard, kw_only=True)
    odds: Flakiness = field(default_factory=Flakiness, kw_only=True)
    journal: Journal = field(default_factory=Journal, kw_only=True)
    garbage: GarbageDetector = field(default_factory=GarbageDetector, init=False)
    # The last case that the guard has passed, since it is often the next to be run.
    approved: tuple[Case, Approval] | None = field(default=None, init=False)

    def look(self, case: Case) -> Approval | None:
        """Only the guard's part of a test."""
        if (last := self.approved) and last[0] is case:
            return last[1]
        try:
            approval = self.guard.inspect(case.expanded)
        except InputError:  # the candidate itself cannot be preprocessed or parsed
            return None
        if isinstance(approval, Fault):
            return None
        self.approved = case, approval
        return approval

    def test(
        self, case: Case, confirm_with: Limits | None = None, effort: Effort = ONCE
    ) -> Outcome:
        """A confirmation has its own limits, and a worker that has run nothing else."""
        if not (approval := self.look(case)):
            return Outcome(Verdict.INVALID)
        order = self.order(case, approval, confirm_with, effort)
        return self.judge(order, self.observe(order))

    def order(
        self, case: Case, approval: Approval, confirm_with: Limits | None, effort: Effort
    ) -> Order:
        limits = confirm_with or self.patience.search(approval.seconds)
        return Order(case, approval, limits, confirm_with is not None, effort=effort)

    @property
    def runs_side_by_side(self) -> bool:
        return self.progress.max_failures is None

    @property
    def are_failures_cheap(self) -> bool:
        """Whether one may be repeated only to learn that it comes every time."""
        return False

    @property
    def repeats(self) -> int:
        """How many more times in a row the result must fail, if the original always does."""
        return 0

    @property
    def are_failures_dear(self) -> bool:
        return self.progress.max_failures is not None

    @property
    def takes_the_device_down(self) -> bool:
        return False

    def judge(self, order: Order, run: Run) -> Outcome:
        if run.failure is None:
            verdict = Verdict.PASSES
        elif not self.oracle.accepts(run.failure):
            verdict = Verdict.OTHER_FAILURE
        elif self.guard.second_opinion(order.case.expanded, order.approval, run.failure):
            verdict = Verdict.INVALID
        else:
            verdict = Verdict.SAME_FAILURE
        is_by_chance = False
        if run.failure and verdict == Verdict.SAME_FAILURE:
            original = self.oracle.pinned[run.failure.kind]
            is_by_chance = self.garbage.is_by_chance(run.failure, original)
        return Outcome(verdict, run.failure, run.seconds, run.launches, is_by_chance)

    def observe(self, order: Order) -> Run:
        """Launches until the first failure, or until the effort is spent."""
        progress = self.progress
        number = 0
        end = self.progress.seconds + order.effort.seconds
        progress.afford_a_failure()
        while True:
            run = self._launch(order, number)
            number = number + 1
            progress.device_runs += 1
            progress.failing_runs += run.failure is not None
            is_spent = number >= order.effort.launches or progress.seconds >= end
            if run.failure or run.is_suspect or is_spent:
                return replace(run, launches=number)
            progress.heartbeat()
            order.before_another_launch(number + 1)

    def expected(self, case: Case, approval: Approval) -> dict[str, bytes] | None:
        """The output that a run is held against, if any."""
        return None

    def _launch(self, order: Order, number: int) -> Run:
        """`number` counts the launches of this order before it."""
        raise NotImplementedError
