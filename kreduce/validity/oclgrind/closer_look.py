"""Runs a few work-groups of a large launch on Oclgrind, on the data that they touch."""

from dataclasses import dataclass, replace

from kreduce.case.case import Case
from kreduce.validity.checks import Fault
from kreduce.validity.oclgrind.footprint import Ranges, cropped, footprint
from kreduce.validity.oclgrind.inspection import Checklist
from kreduce.validity.oclgrind.validator import OclgrindValidator
from kreduce.validity.reference import Approval


@dataclass(frozen=True)
class CloserLook:
    """Gives a window's output and alternatives. Of the checks, it makes only that of its loops."""

    validator: OclgrindValidator  # not calibrated

    def __call__(self, window: Case, known: Ranges) -> tuple[Approval | Fault, Ranges]:
        validator = self.validator
        ranges = footprint(validator.reference, window, known)
        checklist = Checklist(frozenset({"termination"}), validator.checklist.trip_limit)
        validator = replace(validator, checklist=checklist, dropped={"uninitialized": "not asked"})
        return validator.calibrated(cropped(window, ranges))[1], ranges
