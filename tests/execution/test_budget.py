"""The limits on time and on failing runs, on a simulated clock."""

import pytest
from simulation import Clock

from kreduce.errors import OutOfTimeError
from kreduce.execution.budget import Budget
from kreduce.progress import ProgressTracker


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def progress(clock):
    return ProgressTracker(clock=clock)


def allows(check):
    try:
        check()
    except OutOfTimeError:
        return False
    return True


def spend(budget, clock, **steps):
    for step, seconds in steps.items():
        with budget.timing(step):
            clock.sleep(seconds)


def test_the_time_is_up_at_the_limit_and_never_without_one(clock, progress):
    budget = Budget(progress, 10)
    clock.now = 9.9
    assert allows(budget.heartbeat)
    clock.now = 10
    with pytest.raises(OutOfTimeError, match="the budget"):
        budget.heartbeat()
    assert allows(Budget(progress).heartbeat)


def test_a_reserve_keeps_back_its_seconds_and_one_test_until_the_block_ends(clock, progress):
    budget = Budget(progress, 100)
    spend(budget, clock, validation=2, test=3)
    with budget.reserving(10):
        clock.now = 84
        assert allows(budget.heartbeat)
        clock.now = 85
        assert not allows(budget.heartbeat)
    clock.now = 99
    assert allows(budget.heartbeat)


def test_the_estimate_of_a_test_goes_by_recent_steps_and_the_last_confirmation(clock, progress):
    budget = Budget(progress)
    spend(budget, clock, validation=30, test=1)
    spend(budget, clock, validation=2, test=1)
    assert budget.test_seconds == 31
    for _ in range(20):
        spend(budget, clock, validation=2, test=1)
    assert budget.test_seconds == 3
    for seconds in (9, 5):
        spend(budget, clock, confirmation=seconds)
        assert budget.test_seconds == seconds


def test_a_block_may_have_more_time_or_less(clock, progress):
    budget = Budget(progress, 10)
    with pytest.raises(OutOfTimeError), budget.limited_to(0):
        budget.heartbeat()
    assert budget.remaining == 10
    clock.now = 50
    with budget.limited_to(5):
        assert budget.remaining == 5
    assert not allows(budget.heartbeat)


def test_earlier_failures_count_and_a_reserve_keeps_one_back(progress):
    budget = Budget(progress, max_failures=4)
    budget.add_earlier_failures(2)
    progress.failing_runs = 1
    with budget.reserving(1):
        assert not allows(budget.raise_if_no_failure_left)
    assert allows(budget.raise_if_no_failure_left)
    progress.failing_runs = 2
    with pytest.raises(OutOfTimeError, match="--max-failures"):
        budget.raise_if_no_failure_left()
