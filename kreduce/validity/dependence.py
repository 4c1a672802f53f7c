"""Finds out whether a fault of the kernel can change what the kernel does.

The reference runs the case again, with the fault turning out in other ways: with the work-items
of a race in another order, or with another result for an operation that overflows.
"""

from collections.abc import Iterable

from kreduce.case.case import Case
from kreduce.syntax.source import Splice
from kreduce.validity.alternatives import Alternative
from kreduce.validity.checks import TOLERATED, UNSUPPORTED, Fault
from kreduce.validity.outputs import differences
from kreduce.validity.reference import Approval, RunVariant, alternative_from
from kreduce.validity.variants.order import other_orders
from kreduce.validity.variants.outcomes import other_outcomes
from kreduce.validity.variants.unset import other_fillings

# What another order of the work-items shows where the reference cannot look for races.
UNSEEN_RACE = Fault("race", "what it does depends on the order of its work-items")
_MINOR = (*TOLERATED, "pointer-cast", "warnings", "uninitialized")
# These can change what a kernel reads, but are no stray access or divergent barrier themselves.
_ONLY_ON_VALUES = ("race", "aliasing", "restrict", "bool-value")
# One set of variants serves all faults of each of these checks.
_UNPLACED = ("race", "uninitialized")


def can_harm_a_gpu(run: RunVariant, case: Case, faults: Iterable[Fault]) -> bool:
    """Whether the case is not known to end within bounds, however these faults turn out."""
    faults = list(faults)
    if not all(is_minor(each) or each.check in _ONLY_ON_VALUES for each in faults):
        return True
    return any(each.fault or each.obstacle for each in outcomes_of_all(run, case, faults))


def is_minor(fault: Fault) -> bool:
    """Whether it makes a kernel invalid only if the output depends on it."""
    return fault.check in _MINOR


def makes_invalid(
    run: RunVariant, case: Case, approval: Approval, fault: Fault, tolerance: float
) -> bool:
    if not is_minor(fault):
        return True
    if not (case.launch and approval.expected is not None):
        return False
    return any(
        each.fault or differences(case.launch, each.buffers, approval.expected, tolerance)
        for each in outcomes(run, case, fault)
    )


def distinct(faults: Iterable[Fault]) -> list[Fault]:
    """Returns the first of each set of faults that have the same outcomes."""
    firsts: dict[object, Fault] = {}
    for fault in faults:
        firsts.setdefault(fault.check if fault.check in _UNPLACED else fault.origin, fault)
    return list(firsts.values())


def outcomes_of_all(run: RunVariant, case: Case, faults: Iterable[Fault]) -> list[Alternative]:
    return [each for fault in distinct(faults) for each in outcomes(run, case, fault)]


def outcomes(run: RunVariant, case: Case, fault: Fault) -> list[Alternative]:
    """Returns what the case does when the fault turns out otherwise, as far as that can be run."""
    if fault.check == "uninitialized":
        fillings = other_fillings(run, case)
        return [each for each in fillings if not (each.fault and each.fault.check == UNSUPPORTED)]
    if fault.check == "race":
        return _run_all(run, case, other_orders(case), "in another order of work-items")
    if fault.check in _MINOR and fault.check != "uniform-write":
        choice = "with another result there"
        rewrites = list(other_outcomes(case, fault))
        found = _run_all(run, case, rewrites, choice)
        is_known = found or rewrites == [[]]  # one empty rewrite says that it cannot matter
        return found if is_known else [Alternative(choice, obstacle=fault)]
    return []


def _run_all(
    run: RunVariant, case: Case, rewrites: Iterable[list[Splice]], choice: str
) -> list[Alternative]:
    """Leaves out the rewrites that the reference cannot run."""
    tried = (alternative_from(run(case, each), Alternative(choice)) for each in rewrites if each)
    return [each for each in tried if not each.obstacle]
