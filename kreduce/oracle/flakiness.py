"""Works out how many launches it takes to believe that a case passes."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

from kreduce.execution.requests import RetryLimit

# These are the accepted chances of missing a failure. Only at the end does a miss cost much.
_USUAL_MISS = 0.35
_FINAL_MISS = 0.02
_CONFIRMING_MISS = 1e-3
_MOST_TRIES = 5000
# A rate is known to about a third after this many failures.
MEASURED_FAILURES = 8
# This many in a row, and a failure is taken to come every time.
STEADY_FAILURES = 3
_COLLAPSE = 3  # a case may fail this many times less often than the original


# For an original. One launch in twenty then fails almost surely, if launches are quick.
FOR_AN_ORIGINAL = RetryLimit(200, 10)
_IN_CASE_IT_IS_FLAKY = RetryLimit(30, 1)


@dataclass(frozen=True)
class Rate:
    """How many of a case's launches have failed."""

    failures: int = 0
    launches: int = 0

    def __add__(self, other: "Rate") -> "Rate":
        return Rate(self.failures + other.failures, self.launches + other.launches)

    def __str__(self) -> str:
        low, high = self.interval
        share = f"{self.share:.1%}; 95% interval {low:.1%} to {high:.1%}"
        return f"{self.failures:,} of {self.launches:,} ({share})"

    @property
    def share(self) -> float:
        return self.failures / self.launches if self.launches else 1.0

    @property
    def is_flaky(self) -> bool:
        return self.failures < self.launches

    @property
    def interval(self) -> tuple[float, float]:
        """The Wilson score interval of the share, at 95%."""
        weight = NormalDist().inv_cdf(0.975) ** 2
        middle = (self.failures + weight / 2) / (self.launches + weight)
        spread = self.failures * (1 - self.share) + weight / 4
        half = math.sqrt(weight * spread) / (self.launches + weight)
        return max(middle - half, 0), min(middle + half, 1)


@dataclass(frozen=True)
class Flakiness:
    """How often the failure comes, and so how many launches a candidate gets."""

    given_tries: int | None = None  # by --tries
    original: Rate = Rate()
    current: Rate = Rate()  # of the last cases that were measured

    def after(self, measured: Rate) -> "Flakiness":
        """Adds a smaller case's rate. Earlier counts fade, since an edit can change the rate."""
        faded = Rate(self.current.failures // 2, self.current.launches // 2)
        return replace(self, current=measured + faded)

    def tries(self, is_final: bool = False) -> int:
        """Returns a candidate's launches. `is_final` is for when a pass must be believed."""
        return self.given_tries or self._enough(_FINAL_MISS if is_final else _USUAL_MISS)

    @property
    def for_a_confirmation(self) -> RetryLimit:
        if self.current.is_flaky or self.given_tries:
            return RetryLimit(max(self._enough(_CONFIRMING_MISS), self.given_tries or 1))
        return _IN_CASE_IT_IS_FLAKY

    @property
    def launches_to_measure(self) -> int:
        """If a case has not failed MEASURED_FAILURES times in these, its rate has collapsed."""
        return math.ceil(MEASURED_FAILURES * _COLLAPSE / self.original.share)

    def _enough(self, miss: float) -> int:
        if not self.current.is_flaky:
            return 1
        return min(math.ceil(math.log(miss) / math.log(1 - self.current.share)), _MOST_TRIES)
