"""What is validated and run ahead of the search. The device and the reference are simulated."""

import threading
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from simulation import Simulation, boot, candidate, size_of, sized
from support import GPU, wait_until

from kreduce.execution.requests import ONCE, RetryLimit
from kreduce.inputs.settings import Settings
from kreduce.oracle.tester import VerdictKind
from kreduce.reducer.candidate import Candidate
from kreduce.reducer.pass_list import CLEAN_UP
from kreduce.reducer.prefetch import Plan
from kreduce.storage.journal import Journal
from kreduce.validity.checks import Fault
from kreduce.validity.reference import Approval


@pytest.fixture
def simulated():
    """Makes simulations in which the size 0 is invalid. Each lists the sizes that it validates."""
    made = []

    def make(behave=lambda request: "hangs", **terms):
        def decide(case):
            simulation.validated.append(size_of(case))
            return Approval() if size_of(case) else Fault("bounds", "simulated")

        simulation = Simulation(behave, decide, **{"jobs": 2} | terms).after_refusals()
        simulation.validated = []
        made.append(simulation)
        return simulation

    yield make
    for simulation in made:
        simulation.prefetcher.close()


CANDIDATES = [candidate(size) for size in range(5)]


def begin(simulation, *sizes, will_run=True):
    plan = Plan(lambda candidate: True, lambda *terms: ONCE, lambda *terms: will_run)
    return simulation.prefetcher.begin(simulation.tester, [CANDIDATES[n] for n in sizes], plan)


def verdict_on(simulation, size, retries=ONCE):
    prefetcher = simulation.prefetcher
    return prefetcher.test(simulation.tester, prefetcher.make(CANDIDATES[size]), retries)


def test_work_that_was_done_ahead_is_not_done_again(simulated):
    simulation = simulated(lambda request: "hangs" if size_of(request) == 1 else "passes")
    begin(simulation, 0, 1, 1, 2)
    begin(simulation, 0, 1, 2)
    kinds = [verdict_on(simulation, size).kind for size in range(3)]
    assert kinds == [VerdictKind.INVALID, VerdictKind.SAME_FAILURE, VerdictKind.PASSES]
    assert (sorted(simulation.validated), sorted(simulation.sizes_run)) == ([0, 1, 2], [1, 2])
    assert all(each.is_ahead for each in simulation.runner.launched)


@pytest.mark.parametrize(
    ("terms", "will_run"),
    [({"jobs": 1}, True), ({"device": GPU}, True), ({"max_failures": 9}, True), ({}, False)],
    ids=["one job", "a GPU", "counted failures", "the search may not ask"],
)
def test_where_a_run_may_do_harm_only_the_validator_works_ahead(simulated, terms, will_run):
    simulation = simulated(**terms)
    begin(simulation, 1, will_run=will_run)
    assert verdict_on(simulation, 1).is_same_failure
    assert simulation.validated == [1]
    assert [each.is_ahead for each in simulation.runner.launched] == [False]


def test_a_run_with_other_retries_than_are_now_owed_is_not_used(simulated):
    simulation = simulated(lambda request: "passes")
    begin(simulation, 1)
    assert verdict_on(simulation, 1, RetryLimit(4)).launches == 4


def test_a_candidate_that_is_no_longer_wanted_is_not_started(simulated):
    may_end = threading.Event()
    simulation = simulated(lambda request: may_end.wait(60) and "passes")
    begin(simulation, 1, 2, 3)
    wait_until(lambda: len(simulation.runner.launched) == 2)
    begin(simulation, 4)
    may_end.set()
    verdict_on(simulation, 4)
    assert sorted(simulation.validated) == [1, 2, 4]


def test_draining_waits_for_the_runs_in_flight_and_forgets_them(simulated):
    may_end = threading.Event()
    simulation = simulated(lambda request: may_end.wait(60) and "passes")
    begin(simulation, 1)
    wait_until(lambda: simulation.runner.launched)
    threading.Timer(0.02, may_end.set).start()
    simulation.prefetcher.drain()
    assert simulation.progress.device_runs == 1
    verdict_on(simulation, 1)
    assert simulation.sizes_run == [1, 1]


def test_closing_abandons_the_runs_in_flight_and_leaves_the_budget_as_it_was(simulated):
    def behave(request):
        for _ in range(2000):
            simulation.budget.heartbeat()
            time.sleep(0.005)
        return "passes"

    simulation = simulated(behave, budget=100)
    begin(simulation, 1)
    wait_until(lambda: simulation.runner.launched)
    simulation.prefetcher.close()
    assert (simulation.progress.device_runs, simulation.budget.remaining) == (0, 100)


def test_an_error_in_a_thread_reaches_the_search(simulated):
    simulation = simulated(lambda request: 1 / 0)
    begin(simulation, 1)
    with pytest.raises(ZeroDivisionError):
        verdict_on(simulation, 1)


def test_a_candidate_that_the_cache_or_the_journal_knows_is_not_worked_on(simulated, tmp_path):
    with boot(tmp_path / "journal", "a", lambda request: "passes") as simulation:
        simulation.start(sized(20)).consider(1, 2)
    with closing(Journal(tmp_path / "journal", "job")) as journal:
        simulation = simulated(lambda request: "passes", journal=journal).start(sized(20))
        simulation.consider(1)
        simulation.problem.prefetch(CANDIDATES[1:4])
        for each in CANDIDATES[2:4]:
            simulation.problem.consider(simulation.problem.make(each), "a-pass")
        simulation.prefetcher.drain()
    assert simulation.validated == simulation.sizes_run == [3]


def test_more_is_asked_for_only_while_the_first_is_at_work_and_there_is_room(simulated):
    may_end = threading.Event()
    simulation = simulated(lambda request: may_end.wait(60) and "passes")
    assert [begin(simulation, *range(1, end)) for end in (2, 4, 5)] == [True, True, False]
    may_end.set()
    verdict_on(simulation, 1)
    assert not begin(simulation, 1, 2)


def test_after_a_win_it_works_only_as_far_ahead_as_there_have_been_refusals(simulated):
    may_end = threading.Event()
    simulation = simulated(lambda request: may_end.wait(60) and "passes", jobs=8)
    begin(simulation)
    assert not begin(simulation, 1)
    simulation.after_refusals(1)
    assert [begin(simulation, 1), begin(simulation, 1, 2)] == [True, False]
    may_end.set()


def test_a_script_is_not_run_ahead_unless_the_user_asks_for_jobs(simulated):
    simulation = simulated()
    for jobs in (None, 2):
        is_serial = Settings(Path(), script="true", jobs=jobs).runs_one_at_a_time
        simulation.tester = replace(simulation.tester, is_serial=is_serial)
        begin(simulation, jobs or 1)
        verdict_on(simulation, jobs or 1)
    assert [each.is_ahead for each in simulation.runner.launched] == [False, True]


def test_a_draft_whose_case_was_refused_is_neither_parsed_nor_tidied_again(simulated):
    problem = simulated(lambda request: "passes").start(sized(100)).problem
    first, again = (Candidate(sized(100), CANDIDATES[1].edit, CLEAN_UP[0], CLEAN_UP) for _ in "12")
    assert not problem.consider(problem.make(first), "a-pass")
    assert problem.make(again) is None
    assert "program" in vars(first.draft) and "program" not in vars(again.draft)
