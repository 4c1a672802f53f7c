"""Finds out which of Oclgrind's checks suit the original, and how long its loops may run."""

from dataclasses import dataclass, field, replace

from kreduce.case.case import Case
from kreduce.execution.protocol import Ending
from kreduce.validity.checks import TOLERATED, TOO_BIG, UNSUPPORTED, Fault
from kreduce.validity.oclgrind.inspection import TRAPPED, Checklist
from kreduce.validity.oclgrind.reference import Findings, OclgrindReference
from kreduce.validity.static import only_counts

# A loop is called endless only after the last. Oclgrind does about 170,000 trips a second.
TRIP_LIMITS = (256, 4096, 65_536, 1_048_576)
_NO_TRIP_LIMIT = 1 << 30
LONG_LOOPS = (1 << 24,)  # the limit for a second try, without the slowest check
_MOST_EXEMPT_LINES = 20  # each costs a run to find; past this, the whole check is turned off
# These checks can themselves keep Oclgrind from building or running a kernel.
_FRAGILE = ("uninitialized", *sorted(set(TRAPPED) - {"termination"}), "barrier-path", "termination")
# Oclgrind goes on after these findings, so one run lists them all.
_LISTED = ("race", "bounds", "barrier")


@dataclass
class Calibration:
    """Runs the original again and again, and loosens the checklist until it passes."""

    reference: OclgrindReference
    original: Case
    checklist: Checklist
    tolerable: frozenset[str]  # the checks whose findings it goes on past, besides TOLERATED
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
            listed = [each for each in findings.faults if self._is_listed(each)]
            fault = next((each for each in findings.faults if each not in listed), None)
            if fault is None:
                return findings, None
            if not self._loosen_for(fault, listed):
                # A stray access may well be why the run has gone wrong.
                return findings, next((each for each in listed if each.check != "race"), fault)

    def _is_listed(self, fault: Fault) -> bool:
        return self.checklist.finds_all and fault.check in _LISTED and fault.check in self.tolerable

    def _loosen_for(self, fault: Fault, listed: list[Fault]) -> bool:
        """Gets past a fault that is tolerated or is a false alarm. Returns whether it could."""
        checks = self.checklist.checks
        if fault.check == "race" and self._is_gone_without(fault, "uniform-write"):
            fault = replace(fault, check="uniform-write")
        is_tolerable = fault.check in TOLERATED or fault.check in self.tolerable
        if fault.check in _LISTED:
            self.checklist = replace(self.checklist, finds_all=is_tolerable)
            return is_tolerable
        # That check also reports unset lanes that no result uses, and takes most time and memory.
        if fault.check in ("uninitialized", TOO_BIG) and "uninitialized" in checks:
            return self._drop("uninitialized", "")
        if fault.check == TOO_BIG and "race" in checks and listed and listed[0].check == "race":
            self.inherited += listed
            self._drop("uniform-write", "it has too many races to list")
            return self._drop("race", "it has too many races to list")
        if is_tolerable and fault.check in checks and fault.check != "termination":
            self._tolerate(fault)
            return True
        if fault.check in (UNSUPPORTED, "build"):
            return self._drop_what_causes(fault)
        return False

    def _drop_what_causes(self, fault: Fault) -> bool:
        """Turns off the checks without which Oclgrind can run the kernel, if there are any."""
        suspects = [check for check in _FRAGILE if check in self.checklist.checks]
        if not self._is_gone_without(fault, *suspects):
            return False
        alone = (check for check in suspects if self._is_gone_without(fault, check))
        for check in [first] if (first := next(alone, None)) else suspects:
            self._drop(check, f"Oclgrind cannot check this kernel for it: {fault.text}")
        return True

    def _tolerate(self, fault: Fault) -> None:
        """Exempts the fault's line from its check, or else turns that check off."""
        self.inherited.append(fault)
        exempt = self.checklist.exempt | {(fault.check, fault.place)}
        is_by_line = fault.check != "uniform-write" and exempt != self.checklist.exempt
        if is_by_line and len(exempt) <= _MOST_EXEMPT_LINES:
            self.checklist = replace(self.checklist, exempt=exempt)
        else:
            self.checklist = self.checklist.without(fault.check)

    def _is_gone_without(self, fault: Fault, *checks: str) -> bool:
        if self.checklist.checks.isdisjoint(checks):
            return False
        faults = self.reference.inspect(self.original, self.checklist.without(*checks)).faults
        return all(other.check != fault.check for other in faults)

    def _drop(self, check: str, reason: str) -> bool:
        """Turns a check off, and returns whether it was on."""
        was_on = check in self.checklist.checks
        self.checklist = self.checklist.without(check)
        if check != "uninitialized":  # other fillings of unset memory take its place
            self.dropped.setdefault(check, reason)
        return was_on
