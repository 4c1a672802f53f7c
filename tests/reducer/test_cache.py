"""What is remembered of candidates, within one command and from one to the next."""

from contextlib import closing
from dataclasses import replace

import pytest
from simulation import HANG, Simulation, size_of, sized

from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Phase
from kreduce.execution.requests import RetryLimit
from kreduce.oracle.flakiness import Rate
from kreduce.oracle.tester import Verdict, VerdictKind
from kreduce.reducer.cache import VerdictCache
from kreduce.storage.journal import Journal

CASE = sized(3)
FAILS = Verdict(VerdictKind.SAME_FAILURE, HANG)
CRASHES = Verdict(VerdictKind.OTHER_FAILURE, Failure(Kind.CRASH, Phase.RUNNING, "SIGSEGV"))


def passes(launches):
    return Verdict(VerdictKind.PASSES, launches=launches)


@pytest.fixture
def cache():
    return VerdictCache(Journal())


def test_passes_add_up_and_only_the_rest_is_owed(cache):
    assert cache.owed(CASE, 20) == RetryLimit(20)
    cache.record_verdict(CASE, passes(4))
    cache.record_verdict(CASE, passes(6))
    assert cache.owed(CASE, 10) is None
    assert cache.owed(CASE, 20) == RetryLimit(10, after=10)
    assert cache.owed(CASE, 12) is None  # two launches are not worth a build


def test_one_failure_outweighs_any_passes(cache):
    cache.record_verdict(CASE, passes(50))
    cache.record_verdict(CASE, FAILS)
    assert (cache.fails(CASE), cache.has_negative_verdict(CASE), cache.owed(CASE, 999)) == (
        True,
        False,
        None,
    )


@pytest.mark.parametrize(
    "verdict", [Verdict(VerdictKind.INVALID), CRASHES, replace(FAILS, is_by_chance=True)]
)
def test_a_case_that_is_of_no_use_is_never_run_again(cache, verdict):
    cache.record_verdict(CASE, verdict)
    assert (cache.fails(CASE), cache.owed(CASE, 5000)) == (False, None)


def test_a_stricter_test_is_owed_only_to_the_cases_that_failed_and_were_not_refused(cache):
    cases = [sized(size) for size in range(3)]
    for case, verdict in zip(cases, [FAILS, FAILS, passes(1)], strict=True):
        cache.record_verdict(case, verdict)
    cache.refuse(cases[1])
    cache.forget_failures()
    assert [cache.owed(case, 1) for case in cases] == [RetryLimit(1), None, None]
    assert not any(map(cache.fails, cases))


def test_the_smallest_case_of_each_other_failure_is_kept(cache):
    for size in (5, 3, 4):
        cache.record_verdict(sized(size), CRASHES)
    cache.record_verdict(sized(9), Verdict(VerdictKind.OTHER_FAILURE, HANG))
    sizes = {family: size_of(case) for family, case in cache.others.items()}
    assert sizes == {CRASHES.failure.family: 3, HANG.family: 9}


def test_a_replay_learns_what_the_first_command_did_in_the_same_steps(tmp_path):
    valid, invalid, crashing, refused = map(sized, range(4, 8))
    with closing(Journal(tmp_path / "journal")) as journal:
        cache = VerdictCache(journal)
        cache.record_verdict(CASE, passes(4))
        cache.record_verdict(CASE, FAILS)
        cache.record_validation(valid, {"loop": 2})
        cache.record_validation(invalid, None)
        cache.record_verdict(crashing, CRASHES)
        cache.record_verdict(refused, FAILS)
        cache.refuse(refused)
    with closing(Journal(tmp_path / "journal")) as journal:
        cache = VerdictCache(journal)
        assert cache.is_journalled(CASE) and cache.recall_verdict(CASE)
        assert cache.owed(CASE, 20) == RetryLimit(16, after=4)
        assert cache.recall_verdict(CASE) and cache.fails(CASE)
        assert not (cache.is_journalled(CASE) or cache.recall_verdict(CASE))
        assert cache.recall_validation(valid) and cache.recall_validation(invalid)
        assert cache.visits == {valid.digest: {"loop": 2}, invalid.digest: None}
        assert (cache.owed(valid, 1), cache.owed(invalid, 1)) == (RetryLimit(1), None)
        assert cache.recall_verdict(crashing) and list(cache.others.values()) == [crashing]
        assert cache.recall_verdict(refused) and not cache.fails(refused)


def test_a_refused_candidate_is_not_run_again_however_it_is_spaced():
    simulation = Simulation(lambda request: "passes").start(sized(20))
    assert not simulation.problem.consider(CASE, "a-pass")
    assert not simulation.problem.consider(CASE.formatted(), "a-pass")
    assert (simulation.sizes_run, simulation.progress.tested) == ([3], 1)


def test_the_final_sweeps_add_to_the_launches_of_a_flaky_candidate():
    simulation = Simulation(lambda request: "passes").start(sized(20), rate=Rate(8, 80))
    for is_final in (False, True):
        tries = simulation.problem.choose_launches(is_final)
        simulation.consider(3)
        assert len(simulation.runner.launched) == tries > 1
