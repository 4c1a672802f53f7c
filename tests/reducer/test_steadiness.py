"""A steady failure stays steady, and a budget keeps the best case. The device is simulated."""

import itertools
import struct

import pytest
from support import CPU, case_of

from kreduce.cli.options import Oracle
from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.execution.recovery import Recovery
from kreduce.oracle.device_tester import DeviceBench
from kreduce.oracle.flakiness import Rate
from kreduce.oracle.measuring import measured_anew
from kreduce.oracle.timeouts import Timeouts
from kreduce.progress import ProgressTracker
from kreduce.reducer import rounds
from kreduce.reducer.problem import Trials
from kreduce.validity.reference import Approval

ORIGINAL = 20


def sized(statements):
    source = f"kernel void k(global int *out) {{ {';' * statements} }}"
    return case_of(source, "global = [1]\nargs.out = [9]")


def size_of(text):
    return text.count(";")


class Simulation:
    """`gives` and `should_give` say what the device and the reference write for a case's size."""

    device = CPU

    def __init__(self, gives, should_give=lambda size: 1, budget=None, run_seconds=0):
        self.recovery, self.gives, self.run_seconds = Recovery(), gives, run_seconds
        self.now, self.saved = 0, []
        progress = ProgressTracker(budget=budget, clock=lambda: self.now)
        self.bench = bench = DeviceBench(Oracle(None, None), Timeouts(None, 0), progress, self, 0)
        bench.guard.inspect = lambda case: Approval(
            {"out": struct.pack("i", should_give(size_of(case.source.text)))}
        )
        failure = bench.test(sized(ORIGINAL)).failure
        bench.odds.original = bench.odds.current = measured_anew(bench, sized(ORIGINAL), Rate(1, 1))
        self.trials = Trials(bench, sized(ORIGINAL), failure, self.save)

    def save(self, case, failure, rate):
        self.saved.append((size_of(case.source.text), rate.is_flaky))

    def run(self, request, limits, fresh):
        for _ in range(self.run_seconds):
            self.now += 1
            self.bench.progress.heartbeat()
        output = struct.pack("i", self.gives(size_of(request.source), fresh))
        return Observation(Ending.DONE, Phase.READ, buffers={"out": output})

    def make_ready(self, fresh):
        pass

    def check_health(self):
        pass

    def search(self, monkeypatch, after_each=lambda size: None):
        def shrink(trials, passes):
            for size in range(size_of(trials.best.source.text) - 1, 0, -1):
                trials.attempt(sized(size), "")
                after_each(size)

        monkeypatch.setattr(rounds, "shrink", shrink)
        return rounds.search(self.trials, self.bench, [])


def test_a_smaller_case_that_fails_three_times_in_four_is_not_the_result(monkeypatch):
    turns = itertools.cycle([5, 5, 5, 1])
    device = Simulation(lambda size, fresh: 5 if size >= 6 else next(turns))
    assert device.search(monkeypatch).is_finished
    assert device.saved[-1] == (6, False)


def test_an_original_that_was_only_lucky_may_end_flaky(monkeypatch):
    turns = itertools.cycle([5, 5, 5, 5, 1])
    device = Simulation(lambda size, fresh: next(turns) if size >= 6 else 1)
    assert not device.bench.odds.original.is_flaky
    assert device.search(monkeypatch).is_finished
    assert device.saved[-1] == (6, True)


@pytest.mark.parametrize(("is_garbage", "smallest"), [(True, 6), (False, 1)])
def test_garbage_must_differ_from_a_value_other_than_zero(monkeypatch, is_garbage, smallest):
    values = itertools.count(100, is_garbage)
    device = Simulation(lambda size, fresh: next(values), should_give=lambda size: int(size >= 6))
    assert device.search(monkeypatch).is_finished
    assert device.saved[-1] == (smallest, False)


def test_a_budget_keeps_time_back_for_a_slow_confirmation(monkeypatch):
    device = Simulation(lambda size, fresh: 5, budget=118, run_seconds=12)
    assert not device.search(monkeypatch).is_finished
    assert device.saved[-1][0] == size_of(device.trials.best.source.text) < ORIGINAL
    assert device.now <= 118


def test_the_best_case_is_saved_even_if_one_step_uses_up_that_time(monkeypatch):
    device = Simulation(lambda size, fresh: 5, budget=100, run_seconds=1)

    def stall(size):
        device.now += 200 * (size == 15)

    assert not device.search(monkeypatch, stall).is_finished
    assert device.saved[-1][0] == 15
