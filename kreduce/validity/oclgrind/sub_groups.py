"""Finds the faults of a kernel with sub-groups, which Oclgrind lacks.

grammars/oclgrind.toml defines their builtins for any size of sub-group. That size is the device's
own, and a kernel may rely on it. So such a run gives no expected output, and a fault counts only if
it shows at every size.
"""

from dataclasses import dataclass, replace
from math import prod
from typing import Self

from kreduce.case.case import Case
from kreduce.execution.protocol import Observation
from kreduce.execution.requests import Request
from kreduce.validity.checks import TOO_BIG, UNSUPPORTED, Fault
from kreduce.validity.oclgrind.reference import OclgrindReference
from kreduce.validity.oclgrind.validator import OclgrindValidator
from kreduce.validity.reference import Approval
from kreduce.validity.validator import Validator

_USUAL_SIZES = (16, 32, 8, 64, 4, 128)
# The definitions wait for the whole work-group, so a divergent barrier may be one of theirs.
_NO_EVIDENCE = ("build", "termination", "barrier", "barrier-path", UNSUPPORTED, TOO_BIG)


@dataclass(frozen=True)
class _WithSubGroups(OclgrindReference):
    size: int

    def run(self, request: Request) -> Observation:
        options = (*request.options, f"-Dkreduce_width={self.size}u")
        return super().run(replace(request, options=options))


@dataclass(frozen=True)
class SubGroupValidator(Validator):
    """Adds Oclgrind's checks to a stand-in's. It approves whatever it cannot run."""

    oclgrind: OclgrindValidator  # it is not calibrated
    # Candidates are checked at one size, at which the original has fewest faults.
    at_one_size: Validator | None = None

    def calibrated(self, original: Case) -> tuple[Self, Approval | Fault]:
        blind = replace(self, at_one_size=None, inherited=())
        common: list[Fault] | None = None
        tried = []
        for size in _sizes_for(original):
            validator, outcome = self._at(size).fitted(original)
            faults = [*validator.inherited, *([outcome] if isinstance(outcome, Fault) else [])]
            if any(each.check in _NO_EVIDENCE for each in faults):
                return blind, Approval()
            tried.append(replace(validator, inherited=tuple(faults)))
            common = faults if common is None else [f for f in common if _is_among(f, faults)]
            if not common:
                break
        best = min(tried, key=lambda each: len(each.inherited), default=None)
        return replace(self, at_one_size=best, inherited=tuple(common or ())), Approval()

    def _at(self, size: int) -> OclgrindValidator:
        plain = self.oclgrind.reference
        reference = _WithSubGroups(plain.executor, plain.target, plain.limits, size)
        # The stand-in fills unset memory itself, and with the true size of sub-groups.
        validator = self.oclgrind.without("", "uninitialized")
        return replace(validator, reference=reference, dropped={"uninitialized": ""})

    def check(self, case: Case) -> Approval | Fault:
        outcome = self.at_one_size and self.at_one_size.check(case)
        is_refused = isinstance(outcome, Fault) and outcome.check not in _NO_EVIDENCE
        return outcome if outcome and is_refused else Approval()

    def looking_for(self, fault: Fault) -> Self:
        return replace(self, at_one_size=self.at_one_size and self.at_one_size.looking_for(fault))

    def faults(self, case: Case, is_quick: bool = False) -> list[Fault]:
        found = self.at_one_size.faults(case, is_quick) if self.at_one_size else []
        return [each for each in found if each.check not in _NO_EVIDENCE]


def _sizes_for(case: Case) -> list[int]:
    """Lists the sizes that devices choose. PoCL takes a whole row of the work-group."""
    if not (case.launches and "sub_group" in case.source.text):
        return []
    shapes = [each.local_size for _, each in case.launches]
    if not all(shapes):  # the driver then chooses the work-groups too
        return []
    whole = max(prod(shape) for shape in shapes if shape)
    rows = (shape[0] for shape in shapes if shape)
    return list(dict.fromkeys(min(size, whole) for size in (*_USUAL_SIZES, *rows, whole)))


def _is_among(fault: Fault, others: list[Fault]) -> bool:
    return any(fault.origin == each.origin for each in others)
