"""Caching, checkpoints and rollback, on a simulated bench."""

from dataclasses import replace

import pytest
from support import case_of, words

from kreduce.api.public import Outcome
from kreduce.cli.options import Oracle
from kreduce.errors import OutOfTimeError
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Phase
from kreduce.oracle.flakiness import Flakiness
from kreduce.oracle.tester import Verdict
from kreduce.oracle.timeouts import Timeouts
from kreduce.progress import ProgressTracker
from kreduce.reducer.problem import Trials
from kreduce.storage.journal import Journal
from kreduce.validity.validator import Guard

HANG = Failure(Kind.HANG, Phase.RUNNING)


def sized(statements):
    return case_of(f"kernel void k() {{ {';' * statements} }}")


class SimulatedBench:
    """A case runs for as long as `seconds_for` says of its number of statements."""

    are_failures_dear = False
    repeats = 0

    def __init__(self, seconds_for, budget=None, **extras):
        self.now, self.tests, self.saved = 0.0, 0, []
        self.seconds_for = seconds_for
        self.guard, self.oracle = Guard(), Oracle(None, None)
        self.oracle.accepts(HANG)
        self.patience, self.odds, self.journal = Timeouts(None, 0), Flakiness(), Journal()
        self.progress = ProgressTracker(budget=budget, clock=lambda: self.now)
        self.trials = Trials(self, sized(20), HANG, self.save, **extras)

    def save(self, case, failure, rate):
        self.saved.append(case)
        self.saved_failure = failure

    def test(self, case, confirm_with=None, effort=None):
        limit = (confirm_with or self.patience.search(0)).running
        seconds = self.seconds_for(statements_in(case))
        self.now, self.tests = self.now + min(seconds, limit), self.tests + 1
        if seconds > limit:
            return Outcome(Verdict.SAME_FAILURE, replace(HANG, detail=case.digest), limit)
        return Outcome(Verdict.PASSES, None, seconds)


def test_a_refused_candidate_is_not_run_again_however_it_is_spaced():
    bench = SimulatedBench(lambda size: 0)
    assert not bench.trials.attempt(sized(3), "")
    assert not bench.trials.attempt(sized(3).formatted(), "")
    assert bench.tests == 1


def test_checkpoints_come_with_time_and_are_formatted():
    bench = SimulatedBench(lambda size: 1e9)
    bench.trials.attempt(sized(19), "")
    assert not bench.saved
    bench.now += 61
    bench.trials.attempt(sized(18), "")
    assert [case.source.text for case in bench.saved] == [sized(18).formatted().source.text]
    assert bench.trials.confirmed_seconds == 3


def test_a_slow_case_is_rolled_back_and_not_taken_again():
    bench = SimulatedBench(lambda size: 1e9 if size >= 12 else 8)
    trials = bench.trials
    assert all(trials.attempt(sized(size), "") for size in range(19, 5, -1))
    assert trials.confirm(bench.patience.checkpoint)
    assert not trials.confirm(bench.patience.long)
    assert words(trials.best.source.text) == words(bench.saved[-1].source.text)
    assert trials.best.tokens == sized(12).tokens
    assert not trials.attempt(sized(7), "")
    assert trials.confirm(bench.patience.long)


def test_a_rollback_brings_back_the_case_s_own_failure():
    bench = SimulatedBench(lambda size: 1e9 if size == 20 else 8)
    assert bench.trials.attempt(sized(19), "") and bench.trials.confirm(bench.patience.checkpoint)
    assert bench.saved_failure.detail == sized(19).digest
    assert not bench.trials.confirm(bench.patience.long)
    assert bench.saved_failure is bench.trials.failure is HANG


def shrunk_before(witness):
    bench = SimulatedBench(lambda size: 1e9, witness=lambda case, _: witness(statements_in(case)))
    assert all(bench.trials.attempt(sized(size), "") for size in (18, 15, 12, 9, 6))
    assert bench.trials.confirm(bench.patience.long)
    return bench


def statements_in(case):
    return case.source.text.count(";")


def test_a_case_that_the_witness_does_not_see_fail_is_rolled_back_and_so_are_later_ones():
    bench = shrunk_before(lambda size: size >= 10)
    trials = bench.trials
    assert not trials.stands_alone()
    assert statements_in(trials.best) == statements_in(bench.saved[-1]) == 12
    assert [trials.attempt(sized(size), "") for size in (8, 10, 7)] == [False, True, False]
    assert trials.confirm(bench.patience.long) and trials.stands_alone()
    assert statements_in(bench.saved[-1]) == 10


@pytest.mark.parametrize("answer", [True, False, None])
def test_a_witness_that_says_the_same_of_the_original_changes_nothing(answer):
    bench = shrunk_before(lambda size: answer)
    assert bench.trials.stands_alone()
    assert statements_in(bench.saved[-1]) == 6


def test_the_budget_keeps_its_reserve():
    bench = SimulatedBench(lambda size: 1e9, budget=10)
    bench.progress.reserve, bench.now = 4, 6
    with pytest.raises(OutOfTimeError):
        bench.trials.attempt(sized(19), "")
    assert bench.tests == 0


def test_limits():
    calibrated, given = Timeouts(None, 0), Timeouts(10, 0)
    assert (calibrated.checkpoint.running, calibrated.long.running) == (3, 20)
    assert calibrated.search(0).running < calibrated.search(0.5).running < 3
    assert calibrated.search(0).other == 20
    assert (given.search(0).running, given.checkpoint.running, given.long.running) == (10, 10, 30)


@pytest.mark.parametrize(("hope", "saved"), [(8, [8]), (2, [])])
def test_the_case_at_which_a_search_was_cut_short_gets_one_run(hope, saved):
    bench = SimulatedBench(lambda size: 1e9 if size > 5 else 0)
    bench.trials.hope_for(sized(hope))
    assert bench.trials.confirm_the_hope(bench.patience.checkpoint) == bool(saved)
    assert [statements_in(case) for case in bench.saved] == saved
    assert statements_in(bench.trials.best) == (hope if saved else 20)
    assert bench.trials.confirm(bench.patience.checkpoint)
    assert bench.tests == 1


def test_a_case_from_an_earlier_command_does_not_inherit_the_original_s_long_wait():
    bench = SimulatedBench(lambda size: 1e9)
    assert bench.trials.confirmed_seconds == 20
    assert Trials(bench, sized(20), HANG, print, earlier=sized(3)).confirmed_seconds == 0
