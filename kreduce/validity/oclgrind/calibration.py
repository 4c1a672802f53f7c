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
_TOO_RACY = "Oclgrind cannot list all its races"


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
    _findings: dict[Checklist, Findings] = field(default_factory=dict)

    def run(self) -> Findings | Fault:
        """Returns the findings of the last run, or the fault that no loosening gets past."""
        self.checklist = replace(self.checklist, finds_all=not self.tolerable.isdisjoint(_LISTED))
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
        self.checklist = replace(self.checklist, finds_all=bool(findings.faults))
        self._limit_trips(2 * self.checklist.trip_limit)
        return findings

    def _limit_trips(self, limit: int) -> None:
        self.checklist = replace(self.checklist, trip_limit=limit)

    def _inspect(self, checklist: Checklist) -> Findings:
        if checklist not in self._findings:
            self._findings[checklist] = self.reference.inspect(self.original, checklist)
        return self._findings[checklist]

    def _run_with_fitting_checks(self) -> tuple[Findings, Fault | None]:
        while True:
            findings = self._inspect(self.checklist)
            listed = [f for f in findings.faults if f.check in self.tolerable.intersection(_LISTED)]
            fault = next((each for each in findings.faults if each not in listed), None)
            if fault and fault.check != "race" and self._loosen_for(fault, listed):
                continue
            if uniform := self._uniform_write_among(findings.faults):
                self._tolerate(uniform)
                continue
            # A stray access may well be why the run has gone wrong.
            return findings, fault and next((f for f in listed if f.check != "race"), fault)

    def _uniform_write_among(self, faults: list[Fault]) -> Fault | None:
        """Oclgrind reports work-items that write one value to one place as a race, too."""
        races = [each for each in faults if each.text.startswith("Write-write data race")]
        if not (races and "uniform-write" in self.checklist.checks):
            return None
        left = {
            each.origin for each in self._inspect(self.checklist.without("uniform-write")).faults
        }
        gone = (replace(each, check="uniform-write") for each in races if each.origin not in left)
        return next(gone, None)

    def _loosen_for(self, fault: Fault, listed: list[Fault]) -> bool:
        """Gets past a fault that is tolerated or is a false alarm. Returns whether it could."""
        checks = self.checklist.checks
        is_tolerable = fault.check in TOLERATED or fault.check in self.tolerable
        # That check also reports unset lanes that no result uses, and takes most time and memory.
        if fault.check in ("uninitialized", TOO_BIG) and "uninitialized" in checks:
            return self._drop("uninitialized", "")
        if fault.check == TOO_BIG and "race" in checks and listed and listed[0].check == "race":
            if uniform := self._uniform_write_among(listed):
                self._tolerate(uniform)
                return True
            self.inherited += listed
            self._drop("uniform-write", _TOO_RACY)
            return self._drop("race", _TOO_RACY)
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
        faults = self._inspect(self.checklist.without(*checks)).faults
        return all(other.check != fault.check for other in faults)

    def _drop(self, check: str, reason: str) -> bool:
        """Turns a check off, and returns whether it was on."""
        was_on = check in self.checklist.checks
        self.checklist = self.checklist.without(check)
        if check != "uninitialized":  # other fillings of unset memory take its place
            self.dropped.setdefault(check, reason)
        return was_on
