"""Measures how often a case fails, by launching it again and again."""

import math
from dataclasses import replace

from kreduce.case.case import Case
from kreduce.execution.requests import RetryLimit
from kreduce.oracle.flakiness import MEASURED_FAILURES, STEADY_FAILURES, Rate
from kreduce.oracle.tester import Tester, VerdictKind
from kreduce.progress import ProgressTracker

# The first failures may have come by luck, so measuring allows for many times their launches.
_LAUNCHES_PER_FIRST_GAP = 400
_FRESH_REPEATS = 2


def measured(
    tester: Tester, progress: ProgressTracker, case: Case, rate: Rate, most_launches: int
) -> Rate:
    """Adds launches to a rate until it is known. Under --max-failures it adds none."""
    while rate.launches < most_launches and not tester.executor.has_max_failures:
        if rate.failures >= (MEASURED_FAILURES if rate.is_flaky else STEADY_FAILURES):
            break
        progress.begin("measuring how often it fails")
        retries = RetryLimit(most_launches - rate.launches, after=rate.launches)
        verdict = tester.test(case, None, retries)
        rate += Rate(verdict.is_same_failure, verdict.launches)
        if verdict.kind == VerdictKind.INVALID:
            break
    return rate


def measured_anew(tester: Tester, progress: ProgressTracker, original: Case, rate: Rate) -> Rate:
    """Measures a case with no earlier rate to go by. It has failed, so its rate is never zero."""
    most_launches = math.ceil(_LAUNCHES_PER_FIRST_GAP / (rate.share or 1 / rate.launches))
    rate = measured(tester, progress, original, rate, most_launches)
    return rate if rate.failures else rate + Rate(1, 1)


def repeated(tester: Tester, progress: ProgressTracker, case: Case) -> Rate:
    """Launches a case `tester.repeats` times, or until it passes. Two runs get a new process."""
    rate = Rate()
    while rate.launches < tester.repeats and not rate.is_flaky:
        progress.begin("confirming that it fails every time")
        limits = tester.timeouts.checkpoint if rate.launches < _FRESH_REPEATS else None
        verdict = tester.test(case, limits, RetryLimit(after=1 + rate.launches))
        rate += Rate(verdict.is_same_failure and not verdict.is_by_chance, 1)
    return rate


def accepted_rate(
    tester: Tester, progress: ProgressTracker, case: Case, rate: Rate, original: Case
) -> tuple[Tester, Rate | None]:
    """Measures a smaller case, of which `rate` is known, and returns a tester that knows more.

    The rate is None if the original fails far more often, since a vendor might then not see it.
    """
    flakiness = tester.flakiness
    if not flakiness.current.is_flaky:
        if not rate.is_flaky:
            return tester, rate
        # The original's few failures in a row may have been luck, so it is measured again.
        first = measured_anew(tester, progress, original, repeated(tester, progress, original))
        flakiness = replace(flakiness, original=first)
        tester = replace(tester, flakiness=flakiness)
        if not first.is_flaky and first.launches >= STEADY_FAILURES:
            return tester, None
    rate = measured(tester, progress, case, rate, flakiness.launches_to_measure)
    if rate.failures < MEASURED_FAILURES and rate.launches >= flakiness.launches_to_measure:
        return tester, None
    return replace(tester, flakiness=flakiness.after(rate)), rate
