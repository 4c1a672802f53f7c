"""Recognises a wrong result that is garbage, and candidates that it shows in only by chance.

Some miscompiles make a kernel read memory that nothing has written. Such memory often holds
zeros, above all in a new process. A reduction also drives the right values toward zero, so it can
end with a kernel that fails for kreduce and passes for the vendor.
"""

from kreduce.execution.failures import Failure


class GarbageDetector:
    """Remembers the wrong values of each case, to see whether they vary from run to run."""

    def __init__(self) -> None:
        self._digests: dict[str, str] = {}  # of the wrong values, by the case's digest
        self.is_garbage = False

    def note(self, case_digest: str, failure: Failure | None) -> None:
        """The result is garbage once two runs of one case have given different wrong values."""
        if failure and failure.values:
            first = self._digests.setdefault(case_digest, failure.values.digest)
            self.is_garbage |= first != failure.values.digest

    def is_by_chance(self, failure: Failure, original: Failure) -> bool:
        """Whether zeros in that memory would hide this failure, but not the original's."""
        if not (self.is_garbage and failure.values and original.values):
            return False
        return failure.values.are_all_meant_to_be_zero > original.values.are_all_meant_to_be_zero
