"""Asks independent drivers whether the tested device or the reference is right."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby

from kreduce.case.case import Case
from kreduce.errors import DeviceLostError, DriverError
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Device, Ending
from kreduce.execution.requests import Request
from kreduce.validity.alternatives import Alternative
from kreduce.validity.outputs import differences
from kreduce.validity.reference import Approval, Reference, portable_options


class Side(Enum):
    """Whom a witness agrees with."""

    REFERENCE = auto()
    DEVICE = auto()
    NEITHER = auto()  # it has a third answer for each of the wrong values


@dataclass(frozen=True)
class Vote:
    """The vote of one family of drivers."""

    device: Device  # the first of that family that was asked
    side: Side


def is_safe_to_try(failure: Failure, other: Device) -> bool:
    """Whether a case that fails so may run on another device than the tested one.

    Nobody has asked for the reset of another GPU, which may drive a display.
    """
    return other.isolates_failures or failure.kind not in (Kind.HANG, Kind.CRASH)


def poll(
    witnesses: Iterable[Reference],
    case: Case,
    approval: Approval,
    failure: Failure,
    tolerance: float,
) -> list[Vote]:
    """Gives each family one vote, unless it cannot run the case or its releases disagree."""
    votes = []
    for _, family in groupby(sorted(witnesses, key=_family_of), _family_of):
        asked = ((each, _side_of(each, case, approval, failure, tolerance)) for each in family)
        answers = [Vote(each.target.device, side) for each, side in asked if side]
        if len({each.side for each in answers}) == 1:
            votes.append(answers[0])
    return votes


def first_that_passes(
    releases: Iterable[Reference],
    case: Case,
    approval: Approval,
    failure: Failure,
    tolerance: float,
) -> Device | None:
    """Returns the first of the tested driver's other releases that does what is expected.

    Only a build with the user's own options counts, since the tested release may pass unoptimised.
    """
    for each in releases:
        if _side_of(each, case, approval, failure, tolerance, [case.options]) == Side.REFERENCE:
            return each.target.device
    return None


def _family_of(witness: Reference) -> str:
    return witness.target.device.family


def _side_of(
    witness: Reference,
    case: Case,
    approval: Approval,
    failure: Failure,
    tolerance: float,
    builds: Sequence[tuple[str, ...]] = (),
) -> Side | None:
    if not is_safe_to_try(failure, witness.target.device):
        return None
    if failure.kind == Kind.WRONG and not failure.output:  # the journal has not kept it
        return None
    options = portable_options(case, newest="CL3.0")
    side = None
    try:
        # A witness that fails in a way of its own may have a bug in its optimiser.
        for build in builds or (options, (*options, "-cl-opt-disable")):
            seen = witness.run(Request.of(case, build))
            if seen.ending == Ending.DONE:
                side = _compare(seen.buffers, case, approval, failure, tolerance)
            is_reset = seen.ending != Ending.DONE and not witness.target.device.isolates_failures
            if side in (Side.REFERENCE, Side.DEVICE) or is_reset:
                break
    except (DriverError, DeviceLostError):
        return None
    finally:
        witness.executor.release(witness.target)
    return side


def _compare(
    output: dict[str, bytes], case: Case, approval: Approval, failure: Failure, tolerance: float
) -> Side:
    """A witness is on the reference's side if it confirms the right value for a wrong one."""
    if not (case.launch and failure.output and approval.expected):
        return Side.REFERENCE  # the kernel has ended there, too
    excuses = approval.alternatives()
    doubted = *excuses, Alternative("on a witness", output)
    if differences(case.launch, failure.output, approval.expected, tolerance, doubted):
        return Side.REFERENCE
    is_apart = differences(case.launch, output, failure.output, tolerance)
    return Side.NEITHER if is_apart else Side.DEVICE
