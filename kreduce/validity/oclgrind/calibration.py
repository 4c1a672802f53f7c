"""Finds out which of Oclgrind's checks suit the original, and how long its loops may run."""

import re
from dataclasses import dataclass, field, replace

from kreduce.case.case import Case
from kreduce.execution.protocol import Ending
from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.source import Place
from kreduce.syntax.types import Number
from kreduce.validity.checks import ARITHMETIC, TOLERATED, UNSUPPORTED, Fault
from kreduce.validity.oclgrind.inspection import Checklist, traps_in
from kreduce.validity.oclgrind.reference import Findings, OclgrindReference
from kreduce.validity.static import only_counts

# A loop is called endless only after the last. Oclgrind does about 170,000 trips a second.
TRIP_LIMITS = (256, 4096, 65_536, 1_048_576)
_NO_TRIP_LIMIT = 1 << 30
_MOST_EXEMPT_LINES = 20  # each costs a run to find; past this, the whole check is turned off
# These checks can themselves keep Oclgrind from building or running a kernel.
_FRAGILE = ("uninitialized", *ARITHMETIC, "barrier-path", "termination")
# Oclgrind does not see that these builtins set their results.
_UNTRACKED = re.compile(r"vstorea?_half.*|fract|frexp|lgamma_r|modf|remquo|sincos|read_image.*")


@dataclass
class Calibration:
    """Runs the original again and again, and loosens the checklist until it passes."""

    reference: OclgrindReference
    original: Case
    checklist: Checklist
    allowed: frozenset[str]  # by --allow
    trip_limits: tuple[int, ...]
    inherited: list[Fault] = field(default_factory=list)
    dropped: dict[str, str] = field(default_factory=dict)

    def run(self) -> Findings | Fault:
        """Returns the findings of the last run, or the fault that no loosening gets past."""
        findings, fault = self._run_with_fitting_checks()
        while fault and fault.check == "termination":
            limit = self.checklist.trip_limit
            loop = replace(fault, text=f"{fault.text} (stopped after {limit:,} trips)")
            higher = [each for each in self.trip_limits if each > limit]
            # Stop while an endless loop would still reach the next limit in time.
            most_seconds = self.reference.limits.running
            is_last = not higher or findings.seconds * higher[0] / limit > most_seconds
            must_end = self.trip_limits == TRIP_LIMITS and only_counts(
                self.original.program, fault.place
            )
            if is_last and not must_end:
                return loop
            self._limit_trips(_NO_TRIP_LIMIT if is_last else higher[0])
            findings, fault = self._run_with_fitting_checks()
            # Oclgrind's memory grows with each trip, and the machine may have got slower since.
            if findings.seen.ending in (Ending.MEMORY, Ending.TIMEOUT) and not must_end:
                self._limit_trips(limit)
                return loop
        if fault:
            return fault
        self.inherited += findings.warnings + findings.faults
        self._limit_trips(2 * self.checklist.trip_limit)
        return findings

    def _limit_trips(self, limit: int) -> None:
        self.checklist = replace(self.checklist, trip_limit=limit)

    def _run_with_fitting_checks(self) -> tuple[Findings, Fault | None]:
        while True:
            findings = self.reference.inspect(self.original, self.checklist)
            fault = next((f for f in findings.faults if f.check not in self.allowed), None)
            if fault is None or not self._loosen_for(fault):
                return findings, fault

    def _loosen_for(self, fault: Fault) -> bool:
        """Gets past a fault that is tolerated or is a false alarm. Returns whether it could."""
        if fault.check == "race" and self._is_gone_without(fault, "uniform-write"):
            fault = replace(fault, check="uniform-write")
        if fault.check in TOLERATED and fault.check in self.checklist.checks:
            self._tolerate(fault)
            return True
        if fault.check == "uninitialized":
            if cause := misleads_uninitialized_check(self.original.program):
                return self._drop("uninitialized", f"Oclgrind misreads {cause}")
            if self._is_gone_without(fault, *ARITHMETIC):
                self._spare_unset_lanes(fault.place)
                return True
        if fault.check in (UNSUPPORTED, "build"):
            suspects = [check for check in _FRAGILE if check in self.checklist.checks]
            if self._is_gone_without(fault, *suspects):
                alone = (check for check in suspects if self._is_gone_without(fault, check))
                for check in [first] if (first := next(alone, None)) else suspects:
                    self._drop(check, f"Oclgrind cannot check this kernel for it: {fault.text}")
                return True
        return False

    def _tolerate(self, fault: Fault) -> None:
        """Exempts the fault's line from its check, or else turns that check off."""
        self.inherited.append(fault)
        exempt = self.checklist.exempt | {(fault.check, fault.place)}
        is_by_line = fault.check != "uniform-write" and exempt != self.checklist.exempt
        if is_by_line and len(exempt) <= _MOST_EXEMPT_LINES:
            self.checklist = replace(self.checklist, exempt=exempt)
        else:
            self.checklist = self.checklist.without(fault.check)

    def _spare_unset_lanes(self, place: Place | None) -> None:
        reason = f"its traps would read lanes that the kernel leaves unset, at {place}"
        case = self.original
        here = {
            (check, place) for check, at in traps_in(case) if case.source.place(at.start) == place
        }
        if new := here - self.checklist.exempt:
            self.checklist = replace(self.checklist, exempt=self.checklist.exempt | new)
            self.dropped |= {check: reason for check, _ in new}
        else:
            for check in ARITHMETIC:
                self._drop(check, reason)

    def _is_gone_without(self, fault: Fault, *checks: str) -> bool:
        if self.checklist.checks.isdisjoint(checks):
            return False
        faults = self.reference.inspect(self.original, self.checklist.without(*checks)).faults
        return all(other.check != fault.check for other in faults)

    def _drop(self, check: str, reason: str) -> bool:
        """Turns a check off, and returns whether it was on."""
        was_on = check in self.checklist.checks
        self.checklist = self.checklist.without(check)
        self.dropped.setdefault(check, reason)
        return was_on


def misleads_uninitialized_check(program: Program) -> str | None:
    """Names a construct in the program that Oclgrind wrongly takes for uninitialised."""
    for node in program.all(n.Expression):
        match node:
            case n.Member(
                base=n.Expression(type=Number(lanes=16)), type=Number(lanes=2 | 3 | 4 | 8)
            ):
                return "swizzles of 16 lanes"
            case n.Call(callee=n.Identifier(symbol=None, text=name)) if _UNTRACKED.fullmatch(name):
                return f"the results of {name}"
    return None
