"""Describes what an examination has found out about a case."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

from kreduce.case.case import Case
from kreduce.examination.blame import Evidence
from kreduce.examination.launch_search import Tried
from kreduce.execution.failures import Failure
from kreduce.execution.protocol import Observation
from kreduce.execution.runs import Run
from kreduce.oracle.tester import Tester
from kreduce.validity.checks import Fault
from kreduce.validity.reference import Approval


class Behaviour(Enum):
    """What a case turns out to do."""

    FAILS = auto()
    FAILS_OTHERWISE = auto()  # than the oracle or --match asks
    PASSES = auto()
    SLOW = auto()
    INVALID = auto()
    UNDECIDED = auto()  # it fails, but the evidence does not say whose fault that is
    UNTRIED = auto()  # no guessed launch was valid


@dataclass(frozen=True)
class Examination:
    """What has been found out about a case."""

    behaviour: Behaviour
    case: Case
    tester: Tester  # calibrated on the case, and with its failure pinned
    failure: Failure | None = None
    faults: tuple[Fault, ...] = ()  # all that the reference has found
    evidence: Evidence | None = None  # on whose fault the failure is, or why the case is invalid
    approval: Approval = field(default_factory=Approval)
    can_be_reduced: bool = False  # its failure is pinned, and candidates can be validated
    is_compared: bool = False  # its output was held against an expected one
    is_compared_with_itself: bool = False  # which came from its own driver, unoptimised
    seconds: float = 0  # that it ran on the device
    launches: int = 1  # of which only the last can have failed
    observation: Observation | None = None  # of the last launch, unless that was replayed
    tried: Tried | None = None  # if a search for a launch found none
    early: Run | None = None  # a short run before the long one, of the case as one file
    # Makes the long run, if that is still to be made. All else then goes by the early one.
    long_run: Callable[[], Run] | None = None
    # If `case` is the part of the user's case in which the failure lies, this is about the whole.
    whole: "Examination | None" = None
    notes: tuple[str, ...] = ()  # whole sentences on where the failure lies

    @property
    def as_given(self) -> "Examination":
        """The examination of the user's own case."""
        return self.whole or self

    @property
    def own_faults(self) -> tuple[Fault, ...]:
        """The faults that make the case invalid, if it is."""
        return self.evidence.faults if self.evidence else ()
