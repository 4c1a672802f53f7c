"""Asks a device that is trusted what a case computes."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from kreduce.case.case import Case
from kreduce.case.facts import Facts, Visits
from kreduce.case.windows import Window
from kreduce.case.work_groups import (
    STANDARD,
    UNIFORM_ONLY,
    has_non_uniform_launch,
    remedy_for_non_uniform,
)
from kreduce.execution.background import Task
from kreduce.execution.driver_messages import build_error
from kreduce.execution.executor import Executor
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.execution.requests import Request, Target
from kreduce.syntax.grammar import ACCURACY
from kreduce.syntax.source import Splice
from kreduce.validity.alternatives import Alternative, Alternatives
from kreduce.validity.chains import unnested
from kreduce.validity.checks import TOO_BIG, UNSUPPORTED, Fault

# The kernel has crashed or hung an ordinary device, which may be the fault of either.
BROKEN = "broken"
# Past these, a few runs take longer than the start of a worker.
_SLOW_SECONDS = 0.2
_SLOW_TOKENS = 5000
# What it says of a variant that does not end well, though its case has.
_FAULTS = {
    Ending.DIED: ("bounds", "it crashes the reference"),
    Ending.TIMEOUT: ("termination", "it does not end on the reference"),
}


class Reviewed(NamedTuple):
    """A device's output, with the expected values wherever it is not shown to be wrong."""

    output: dict[str, bytes]
    # So many elements differ and were not looked at, since larger differences turned out legal.
    passed_over: int = 0
    window: Window | None = None  # whose work-groups write the wrong values


@dataclass(frozen=True)
class Approval:
    """Says that a case is valid, with what the reference has seen of it."""

    expected: dict[str, bytes] | None = None  # the reference's buffers
    seconds: float | None = None  # that a launch took there
    visits: Visits = field(default_factory=dict)
    # Finding these takes more runs, so they are asked for only when a device's output differs.
    alternatives: Alternatives = field(default_factory=Alternatives, compare=False)
    # What the case has done with each rewrite that has been tried. Copies share it.
    variants: "dict[tuple[Splice, ...], Approval | Fault]" = field(
        default_factory=dict, compare=False, repr=False
    )
    # The rest is for a launch that is too large for Oclgrind's checks.
    share: float = 1  # of the work-items, that the reference has had time to run
    faults: tuple[Fault, ...] = ()  # that it has met on the way
    reviewer: Callable[[Mapping[str, bytes]], Reviewed] | None = field(default=None, compare=False)

    def reviewed(self, output: dict[str, bytes]) -> Reviewed:
        """Returns a device's output in the form in which it is compared with the expected one."""
        return self.reviewer(output) if self.reviewer and output else Reviewed(output)

    def excusing(self, find_more: Callable[[], Sequence[Alternative]]) -> Self:
        """Returns a copy with further alternatives, which are found only when they are needed."""
        return replace(self, alternatives=Alternatives(self.alternatives, find_more))

    @property
    def is_from_a_run(self) -> bool:
        return self.expected is not None


# Runs a case on the reference, with these splices made in its source.
RunVariant = Callable[[Case, Sequence[Splice]], Approval | Fault]
# Is given runs that will soon be asked for, and whose results are kept. It may make them at once.
WorkAhead = Callable[[Sequence[Task]], None]


def never_ahead(tasks: Sequence[Task]) -> None:
    """Leaves each run until it is asked for."""


def alternative_from(outcome: Approval | Fault, kind: Alternative) -> Alternative:
    """Fills in an alternative with what a variant has done."""
    if not isinstance(outcome, Fault):
        return replace(kind, buffers=outcome.expected or {})
    if outcome.check in ("build", UNSUPPORTED, TOO_BIG):
        return replace(kind, obstacle=outcome)
    return replace(kind, fault=outcome)


@dataclass(frozen=True)
class Reference:
    """An ordinary device, on which cases are built without optimisation."""

    executor: Executor
    target: Target
    limits: Limits

    def outputs(self, case: Case) -> Approval | Fault:
        """Returns the case's buffers after its launch, or why it did not end."""
        return _outcome(self._run_unoptimized(case))

    def variant(self, case: Case, splices: Sequence[Splice]) -> Approval | Fault:
        """Is like `outputs`, for the case with these splices made in its source."""
        source = case.source.spliced(unnested(case.program, splices))
        seen = self._run_unoptimized(replace(case, source=source))
        if seen.phase == Phase.RUNNING and seen.ending in _FAULTS:
            return Fault(*_FAULTS[seen.ending])
        return _outcome(seen)

    def _run_unoptimized(self, case: Case) -> Observation:
        """Leaves out the options that loosen arithmetic, so that the output is the strict one."""
        strict = (o for o in portable_options(case, "CL3.0") if o not in ACCURACY["options"])
        return self.run(replace(Request.of(case, (*strict, "-cl-opt-disable")), reuses_build=True))

    def as_the_device(self, case: Case) -> Approval | Fault:
        """Is like `outputs`, but builds the case with its own options."""
        return _outcome(self.run(replace(Request.of(case, case.options), reuses_build=True)))

    @property
    def needs_a_review(self) -> bool:
        """Whether its output is too often wrong to be evidence by itself."""
        return False

    def may_be_to_blame_for(self, fault: Fault) -> bool:
        """Whether a slower reference may run a case that this one could not."""
        return True

    def fitted_to(self, approval: Approval) -> "Reference":
        """Returns a copy for the candidates of a case that it has run."""
        # The limit is generous, since a real device's timing is noisy.
        return self.waiting(1 + 4 * (approval.seconds or 0))

    def profile(self, case: Case) -> Facts:
        """Returns what passes may ask about a run of the case. An ordinary device tells nothing."""
        return Facts()

    def run(self, request: Request) -> Observation:
        return self.executor.observe(self.target, request, self.limits)

    def work_ahead(self, approval: Approval, case: Case, tasks: Sequence[Task]) -> None:
        """Makes runs of an approved case's variants side by side, where that is safe and pays."""
        are_slow = (approval.seconds or 0) > _SLOW_SECONDS or case.tokens > _SLOW_TOKENS
        self.executor.work_ahead(self.target, tasks, are_slow)

    def waiting(self, seconds: float) -> Self:
        """Returns a copy that gives each launch this long."""
        return replace(self, limits=replace(self.limits, running=seconds))


def _outcome(seen: Observation) -> Approval | Fault:
    if seen.ending == Ending.ERROR and seen.phase == Phase.BUILD:
        return Fault(UNSUPPORTED, build_error(seen).line or seen.code)
    if seen.ending != Ending.DONE:
        has_run = seen.phase in (Phase.RUNNING, Phase.READ)
        return Fault(
            BROKEN if has_run else UNSUPPORTED, f"{seen.code or seen.ending} in phase {seen.phase}"
        )
    return Approval(seen.buffers, seen.seconds.get(Phase.RUNNING, 0))


def portable_options(case: Case, newest: str = "CL2.0") -> tuple[str, ...]:
    """Returns the options that a reference takes: none of a vendor's, and none about warnings.

    Oclgrind refuses OpenCL C 3.0, of which 2.0 has every optional feature.
    """
    standard = re.compile(r"-cl-(?!nv-|intel-|arm-|opt-disable)[\w=.-]+")
    options = [o.replace("CL3.0", newest) for o in case.options if standard.fullmatch(o)]
    if has_non_uniform_launch(case) and remedy_for_non_uniform(options):
        # A vendor's option allows that launch, or the options of an earlier step's own program.
        options = [o for o in options if not o.startswith((STANDARD, UNIFORM_ONLY))]
        options.append(f"{STANDARD}{newest}")
    return tuple(options)
