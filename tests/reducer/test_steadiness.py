"""A steady failure stays steady, and a budget keeps the best case. The device is simulated."""

import itertools
import struct

import pytest
from simulation import Simulation, size_of, sized

from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.oracle.flakiness import Rate
from kreduce.oracle.measuring import measured_anew
from kreduce.reducer import rounds
from kreduce.reducer.rounds import SearchEnd
from kreduce.validity.reference import Approval

ORIGINAL = 20


def wrong_result(gives, should_give=lambda size: 1, budget=None, run_seconds=0):
    """`gives` and `should_give` say what the device and the reference write for a case's size."""

    def behave(request):
        for _ in range(run_seconds):
            simulation.clock.sleep(1)
            simulation.budget.heartbeat()
        output = struct.pack("i", gives(size_of(request)))
        return Observation(Ending.DONE, Phase.READ, buffers={"out": output})

    def decide(case):
        return Approval({"out": struct.pack("i", should_give(size_of(case)))})

    simulation = Simulation(behave, decide, budget=budget)
    original = sized(ORIGINAL)
    failure = simulation.tester.test(original).failure
    tester = simulation.tester.pinning(failure)
    rate = measured_anew(tester, simulation.progress, original, Rate(1, 1))
    return simulation.start(original, failure, rate)


@pytest.fixture
def search(monkeypatch):
    """Searches by taking one statement away at a time."""

    def run(simulation, after_each=lambda size: None):
        def shrink(problem, passes):
            for size in range(size_of(problem.best) - 1, 0, -1):
                simulation.consider(size)
                after_each(size)

        monkeypatch.setattr(rounds, "shrink", shrink)
        return simulation.search()

    return run


def saved(simulation):
    """Returns the saved case's size, and whether it is flaky."""
    return size_of(simulation.store.last.case), simulation.store.last.rate.is_flaky


def test_a_smaller_case_that_fails_three_times_in_four_is_not_the_result(search):
    turns = itertools.cycle([5, 5, 5, 1])
    simulation = wrong_result(lambda size: 5 if size >= 6 else next(turns))
    assert search(simulation) == SearchEnd.FINISHED
    assert saved(simulation) == (6, False)


def test_an_original_that_was_only_lucky_may_end_flaky(search):
    turns = itertools.cycle([5, 5, 5, 5, 1])
    simulation = wrong_result(lambda size: next(turns) if size >= 6 else 1)
    assert not simulation.best.tester.flakiness.original.is_flaky
    assert search(simulation) == SearchEnd.FINISHED
    assert saved(simulation) == (6, True)


@pytest.mark.parametrize(("is_garbage", "smallest"), [(True, 6), (False, 1)])
def test_garbage_must_differ_from_a_value_other_than_zero(search, is_garbage, smallest):
    values = itertools.count(100, is_garbage)
    simulation = wrong_result(lambda size: next(values), should_give=lambda size: int(size >= 6))
    assert search(simulation) == SearchEnd.FINISHED
    assert saved(simulation) == (smallest, False)


def test_a_budget_keeps_time_back_for_a_slow_confirmation(search):
    simulation = wrong_result(lambda size: 5, budget=118, run_seconds=12)
    assert search(simulation) == SearchEnd.STOPPED
    assert saved(simulation)[0] == size_of(simulation.best.case) < ORIGINAL
    assert simulation.clock.now <= 118
    assert simulation.warnings == ["the budget is nearly spent"]


def test_the_best_case_is_saved_even_if_one_step_uses_up_that_time(search):
    simulation = wrong_result(lambda size: 5, budget=100, run_seconds=1)

    def stall(size):
        simulation.clock.sleep(200 * (size == 15))

    assert search(simulation, stall) == SearchEnd.STOPPED
    assert saved(simulation)[0] == 15
