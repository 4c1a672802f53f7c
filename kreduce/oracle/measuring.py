"""Measures how often a case fails."""

import math

from kreduce.case.case import Case
from kreduce.oracle.flakiness import MEASURED_FAILURES, STEADY_FAILURES, Effort, Rate
from kreduce.oracle.tester import Bench, Verdict

# The first failures may have come by luck, so measuring allows for many times their launches.
_LAUNCHES_PER_FIRST_GAP = 400
_FRESH_REPEATS = 2


def measured(bench: Bench, case: Case, rate: Rate, most_launches: int) -> Rate:
    """Adds launches to a count. They are spared under --max-failures, where each is precious."""
    while rate.launches < most_launches and bench.progress.max_failures is None:
        if rate.failures >= (MEASURED_FAILURES if rate.is_flaky else STEADY_FAILURES):
            break
        bench.progress.begin("measuring how often it fails")
        outcome = bench.test(case, None, Effort(most_launches - rate.launches, after=rate.launches))
        rate += Rate(outcome.verdict == Verdict.SAME_FAILURE, outcome.launches)
        if outcome.verdict == Verdict.INVALID:
            break
    return rate


def measured_anew(bench: Bench, original: Case, rate: Rate) -> Rate:
    """With no earlier rate to go by. The original has failed, so it never comes to nothing."""
    share = rate.share or 1 / rate.launches
    rate = measured(bench, original, rate, math.ceil(_LAUNCHES_PER_FIRST_GAP / share))
    return rate if rate.failures else rate + Rate(1, 1)


def repeated(bench: Bench, case: Case) -> Rate:
    """Launches a case `bench.repeats` times, or until it passes. Two runs get a new process."""
    rate = Rate()
    while rate.launches < bench.repeats and not rate.is_flaky:
        bench.progress.begin("confirming that it fails every time")
        limits = bench.patience.checkpoint if rate.launches < _FRESH_REPEATS else None
        outcome = bench.test(case, limits, Effort(after=1 + rate.launches))
        rate += Rate(outcome.verdict == Verdict.SAME_FAILURE and not outcome.is_by_chance, 1)
    return rate
