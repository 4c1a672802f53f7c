"""Weighs the evidence on a failure: is it the driver's bug, the kernel's fault, or undecided?"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from kreduce.case.case import Case
from kreduce.examination.refusals import rights_to_refuse
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Device
from kreduce.inputs.probes import Prober
from kreduce.validity.checks import UNSUPPORTED, Fault
from kreduce.validity.outputs import differences
from kreduce.validity.reference import Approval
from kreduce.validity.references import References
from kreduce.validity.validator import Validator
from kreduce.validity.witnesses import Side, Vote

_ASK_ANOTHER = "Name a driver of another vendor with --also"
# What may explain a failure, and yet is no proof of a fault in the kernel.
_REMEDIES = {
    UNSUPPORTED: "Correct that in the kernel, or name a driver that you trust with --reference",
    "precision": "OpenCL leaves that to the device, so make the kernel independent of it",
    "optimization": "That is a fault that no check sees, or a bug of Oclgrind's own. "
    "Name a driver that you trust with --reference",
}


class Blame(Enum):
    """Whose fault a failure is."""

    DRIVER = auto()
    KERNEL = auto()
    REFERENCE = auto()  # independent drivers outvote it, so the device has not failed at all
    UNDECIDED = auto()


@dataclass(frozen=True)
class Evidence:
    """The blame for a failure, with its grounds."""

    blame: Blame
    # Whole sentences. For an undecided failure, they say what is missing and how to get it.
    reasons: tuple[str, ...] = ()
    faults: tuple[Fault, ...] = ()  # for which the kernel is blamed


def weigh(
    references: References,
    prober: Prober,
    validator: Validator,
    case: Case,
    approval: Approval,
    failure: Failure,
    own_faults: Sequence[Fault],
) -> Evidence:
    """`validator` has approved the case and has seen its failure. `own_faults` make it invalid."""
    if failure.kind == Kind.COMPILE:
        return _of_a_refusal(references, prober, validator, case, failure)
    if failure.is_in_the_compiler:
        return Evidence(Blame.DRIVER)
    output = failure.output
    if case.launch and output and approval.expected:
        terms = output, approval.expected, references.tolerance, approval.alternatives()
        if not differences(case.launch, *terms):  # another reference has taken over since
            return Evidence(Blame.REFERENCE, ("Oclgrind gives the device's output.",))
    suspects = [each for each in validator.suspects if each.check not in references.allowed]
    if faults := (*own_faults, *(each for each in suspects if each.check not in _REMEDIES)):
        return Evidence(Blame.KERNEL, faults=tuple(dict.fromkeys(faults)))
    if failure.kind in (Kind.PREDICATE, Kind.SCRIPT):  # the user has said what is wrong
        return Evidence(Blame.DRIVER)
    if suspects:
        reasons = (f"It may be no bug: {each}. {_REMEDIES[each.check]}." for each in suspects)
        return Evidence(Blame.UNDECIDED, tuple(reasons))
    is_wrong = failure.kind == Kind.WRONG
    source = validator.expected_from if is_wrong else validator.checked_by
    # Whoever names a reference vouches for what it cannot check.
    gaps = [] if references.is_named else validator.gaps(case)
    if not (is_wrong or gaps):
        return Evidence(Blame.DRIVER)
    votes = references.poll(case, approval, failure, besides=source)
    standing = source, references.is_independent(source), gaps, is_wrong
    evidence = _counted(votes, *standing)
    is_open = evidence.blame == Blame.UNDECIDED
    if not (older := references.last_good(case, approval, failure) if is_open else None):
        return evidence
    # An older release on which the case passes counts like one more witness.
    with_it = _counted([*votes, Vote(older, Side.REFERENCE)], *standing)
    if with_it.blame == Blame.DRIVER:
        return with_it
    hint = f"It passes on the older {older.title}, so it may be a regression."
    return Evidence(Blame.UNDECIDED, (hint, *evidence.reasons))


def weigh_a_pass(
    references: References, validator: Validator, case: Case, approval: Approval
) -> Evidence | None:
    """Returns evidence only if a kernel that passes on the device may yet be invalid."""
    is_vouched_for = references.is_named or "race" in references.allowed
    if is_vouched_for or not (doubt := validator.doubt(case, approval)):
        return None
    reasons = f"It may have a race: {doubt}.", f"{_REMEDIES[UNSUPPORTED]}."
    return Evidence(Blame.UNDECIDED, reasons)


def _of_a_refusal(
    references: References, prober: Prober, validator: Validator, case: Case, failure: Failure
) -> Evidence:
    """A build error is a bug only if the source is valid, and asks for nothing optional."""
    warned = (each for each in validator.inherited if each.check == "warnings")
    if errors := tuple(each for each in warned if each.text in failure.detail):
        return Evidence(Blame.KERNEL, faults=errors)
    reasons = tuple(rights_to_refuse(prober, case))
    if not (references.is_named or references.is_independent(validator.checked_by)):
        reasons += (f"No other vendor's compiler has built it. {_ASK_ANOTHER}.",)
    return Evidence(Blame.UNDECIDED if reasons else Blame.DRIVER, reasons)


def _counted(
    votes: list[Vote], source: Device | None, has_a_vote: bool, gaps: list[str], is_wrong: bool
) -> Evidence:
    """Counts the votes. `source` has given the expected behaviour, and `gaps` are unmade checks.

    One independent vote is enough for a kernel that has passed every check. Any other needs two.
    """
    agreeing = [each.device.title for each in votes if each.side == Side.REFERENCE]
    opposed = [each.device.title for each in votes if each.side == Side.DEVICE]
    third = [each.device.title for each in votes if each.side == Side.NEITHER]
    count = len(agreeing) + has_a_vote
    named = source.title if source and has_a_vote else "the driver's own unoptimised build"
    if opposed and len(opposed) >= count:
        said = (
            f"{' and '.join(opposed)} {_gives(opposed)} the device's output, "
            f"so {named} may be the one that is wrong"
        )
        if len(opposed) > count:
            return Evidence(Blame.REFERENCE, (f"{said}.",))
        return Evidence(Blame.UNDECIDED, (f"{said}. {_ASK_ANOTHER}, to settle it.",))
    if third and not agreeing:
        said = f"{' and '.join(third)} {_gives(third)} a third output, so none can be trusted"
        return Evidence(Blame.UNDECIDED, (f"{said}. {_ASK_ANOTHER}, to settle it.",))
    if count - len(opposed) > bool(gaps):
        does = "gives the expected values" if is_wrong else "runs it to its end"
        shared = (
            f"{each} gives the device's output, and may have the same bug." for each in opposed
        )
        return Evidence(Blame.DRIVER, (*(f"{each} {does} too." for each in agreeing), *shared))
    missing = [f"It is not known to be valid: {gap}." for gap in gaps]
    if source and not has_a_vote:
        missing.append("It was compared only with its own driver, which may be wrong either way.")
    elif source and is_wrong:
        missing.append(f"The expected output is that of {source.title} alone.")
    remedy = f"{_ASK_ANOTHER}, or one that you trust with --reference."
    return Evidence(Blame.UNDECIDED, (*missing, remedy))


def _gives(devices: list[str]) -> str:
    return "gives" if len(devices) == 1 else "give"
