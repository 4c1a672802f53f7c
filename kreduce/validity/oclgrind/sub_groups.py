"""Validates a kernel with sub-groups, which Oclgrind lacks.

grammars/oclgrind.toml defines their builtins for any size of sub-group. That size is the device's
own, and a kernel may rely on it. So a fault counts only if it shows at every size, and a value that
changes with the size is left open.
"""

import re
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Self

from kreduce.case.case import Case
from kreduce.execution.protocol import Observation
from kreduce.execution.requests import Request
from kreduce.validity.alternatives import Alternative
from kreduce.validity.checks import UNSUPPORTED, Fault
from kreduce.validity.oclgrind.reference import OclgrindReference
from kreduce.validity.oclgrind.validator import OclgrindValidator
from kreduce.validity.reference import Approval

_USUAL_SIZES = (16, 32, 8, 64, 4, 128)
_REQUIRED_SIZE = re.compile(r"reqd_sub_group_size\w*\s*\(\s*([1-9]\d*)")
_BUILTIN = re.compile(r"sub_group\w*\s*\(")
_CANNOT_IMITATE = Fault(UNSUPPORTED, "it has no sub-groups, and cannot imitate these")


def has_sub_groups(case: Case) -> bool:
    return bool(_BUILTIN.search(case.source.text))


@dataclass(frozen=True)
class _WithSubGroups(OclgrindReference):
    size: int

    def run(self, request: Request) -> Observation:
        options = (*request.options, f"-Dkreduce_width={self.size}u")
        return super().run(replace(request, options=options))


@dataclass(frozen=True)
class SubGroupValidator(OclgrindValidator):
    """Takes its output from the size at which the original has the fewest faults."""

    # These are calibrated at the other sizes at which the original has no further fault.
    others: tuple[OclgrindValidator, ...] = ()
    doubted: tuple[OclgrindValidator, ...] = ()  # and these at the remaining sizes
    fault_at_some_size: str = ""  # names one of the faults there

    def calibrated(self, original: Case) -> tuple[Self, Approval | Fault]:
        tried = {}
        for size in _sizes_for(original):
            validator, outcome = OclgrindValidator.calibrated(self._at(size), original)
            faults = [*validator.inherited, *([outcome] if isinstance(outcome, Fault) else [])]
            if isinstance(outcome, Fault) and outcome.check in ("build", UNSUPPORTED):
                return self, outcome
            # The definitions wait for the whole work-group, so a divergent barrier may be theirs.
            if any(each.check in ("barrier", "barrier-path") for each in faults):
                return self, _CANNOT_IMITATE
            tried[size] = validator, outcome, {each.origin: each for each in faults}
        best, outcome, own = min(tried.values(), key=lambda each: len(each[2]))
        if not all(own.keys() <= found.keys() for *_, found in tried.values()):
            return self, _CANNOT_IMITATE
        if isinstance(outcome, Fault):
            return best, outcome
        others = (v for v, _, found in tried.values() if v is not best and len(found) == len(own))
        doubts = (
            f"with sub-groups of {size}, Oclgrind finds {fault}"
            for size, (*_, found) in tried.items()
            for origin, fault in found.items()
            if origin not in own
        )
        doubted = (v for v, _, found in tried.values() if len(found) > len(own))
        best = replace(
            best, others=tuple(others), doubted=tuple(doubted), fault_at_some_size=next(doubts, "")
        )
        return best, best._with_other_sizes(original, outcome)

    def _at(self, size: int) -> Self:
        plain = self.reference
        reference = _WithSubGroups(plain.executor, plain.target, plain.limits, size)
        return replace(self, reference=reference, others=(), doubted=())

    def check(self, case: Case) -> Approval | Fault:
        if isinstance(outcome := super().check(case), Fault) or not has_sub_groups(case):
            return outcome
        outcomes = (each.check(case) for each in self.others)
        fault = next((each for each in outcomes if isinstance(each, Fault)), None)
        return fault or self._with_other_sizes(case, outcome)

    def _with_other_sizes(self, case: Case, approval: Approval) -> Approval:
        return approval.excusing(partial(self._at_other_sizes, case))

    def _at_other_sizes(self, case: Case) -> list[Alternative]:
        return [_alternative(each, case) for each in (*self.others, *self.doubted)]

    def gaps(self, case: Case) -> list[str]:
        return [*super().gaps(case), *filter(None, [self.fault_at_some_size])]


def _alternative(at_one_size: OclgrindValidator, case: Case) -> Alternative:
    choice = "with sub-groups of another size"
    if isinstance(outcome := at_one_size.variant(case, ()), Approval):
        return Alternative(choice, outcome.expected or {})
    # A launch that is too large for Oclgrind has its output from elsewhere.
    return Alternative(choice, obstacle=None if at_one_size.checklist.is_sampled else outcome)


def _sizes_for(case: Case) -> list[int]:
    """Lists the sizes that devices choose. PoCL takes a whole row of the work-group."""
    if required := _REQUIRED_SIZE.findall(case.source.text):
        return list(dict.fromkeys(map(int, required)))
    shapes = [each.local_size or (1,) for _, each in case.launches] if has_sub_groups(case) else []
    whole = max(map(prod, shapes), default=1)
    rows = (shape[0] for shape in shapes)
    return list(dict.fromkeys(min(size, whole) for size in (*_USUAL_SIZES, *rows, whole)))
