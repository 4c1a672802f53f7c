"""Keeps the cases that the search has accepted, so that it can go back to one."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from kreduce.case.case import Case
from kreduce.execution.failures import Failure
from kreduce.oracle.flakiness import Rate


class Confirmation(NamedTuple):
    """How an accepted case has failed again, in a fresh worker."""

    failure: Failure
    rate: Rate
    seconds: float  # the time limit that it had
    is_repeated: bool = True  # it has had the repeats that a result needs


class History:
    """The accepted cases in order, from the original at index 0 to the best."""

    def __init__(self, original: Case, confirmation: Confirmation) -> None:
        self.cases = [original]
        self._confirmations = {0: confirmation}

    @property
    def last(self) -> int:
        return len(self.cases) - 1

    def accept(self, case: Case) -> None:
        self.cases.append(replace(case))  # this is a copy without the cached tree, which is large

    def confirm(self, index: int, confirmation: Confirmation) -> None:
        """Notes a confirmation. Those of later cases were weaker, and no longer count."""
        self._forget_confirmations_after(index)
        self._confirmations[index] = confirmation

    def restate_the_original(self, failure: Failure) -> None:
        self._confirmations[0] = self._confirmations[0]._replace(failure=failure)

    def confirmation(self, index: int) -> Confirmation:
        return self._confirmations[index]

    def last_confirmed(self, seconds: float = 0, is_repeated: bool = False) -> int:
        """Returns the index of the last case whose confirmation was at least this strong."""
        return max(
            index
            for index, each in self._confirmations.items()
            if each.seconds >= seconds and each.is_repeated >= is_repeated
        )

    def bisect(self, good: int, holds: Callable[[int], bool]) -> int:
        """Finds a case that holds while its successor does not. The last is known not to."""
        bad = self.last
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if holds(middle) else (good, middle)
        return good

    def cut_after(self, index: int) -> list[Case]:
        """Removes the later cases, and returns them."""
        dropped = self.cases[index + 1 :]
        del self.cases[index + 1 :]
        self._forget_confirmations_after(index)
        return dropped

    def _forget_confirmations_after(self, index: int) -> None:
        self._confirmations = {i: each for i, each in self._confirmations.items() if i <= index}
