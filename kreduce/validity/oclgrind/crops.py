"""Checks on Oclgrind that a case does the same once its buffers are cut down."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from kreduce.case.case import Case
from kreduce.validity.oclgrind.footprint import Ranges, cropped, traps_before_buffers
from kreduce.validity.oclgrind.inspection import Checklist
from kreduce.validity.oclgrind.reference import Findings, OclgrindReference

# The counts of its branches tell whether a kernel that writes nothing still does the same.
_COUNTING = Checklist(frozenset({"termination"}), 1 << 30)


@dataclass(frozen=True)
class Crops:
    """The parts of its buffers that a case touches."""

    reference: OclgrindReference
    case: Case
    ranges: Ranges

    def does_the_same(self, changed: Case, rebased: Collection[str]) -> bool:
        """Whether a copy's lower indices into the `rebased` buffers fit their ranges."""
        findings = self.reference.inspect(cropped(changed, self.ranges, rebased), _COUNTING)
        same = findings.seen.buffers == self._plain.seen.buffers
        return same and findings.visits == self._plain.visits and not findings.faults

    def applied(self, changed: Case, rebased: Collection[str]) -> Case:
        """Cuts off the buffers' ends, and the starts of those that are `rebased`."""
        ranges = {k: part if k in rebased else range(part.stop) for k, part in self.ranges.items()}
        return cropped(changed, ranges, rebased)

    def points_before_a_buffer(self, smaller: Case) -> bool:
        traps = list(traps_before_buffers(smaller))
        checklist = replace(_COUNTING, checks=frozenset())
        return bool(traps and self.reference.inspect(smaller, checklist, traps).faults)

    @cached_property
    def _plain(self) -> Findings:
        return self.reference.inspect(cropped(self.case, self.ranges), _COUNTING)
