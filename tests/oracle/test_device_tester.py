"""Which verdict a run gets, and how long it may take. The device is simulated."""

import pytest
from simulation import HANG, SimulatedValidator, Simulation, sized

from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.execution.requests import RetryLimit
from kreduce.oracle.tester import VerdictKind
from kreduce.oracle.timeouts import Timeouts
from kreduce.validity.checks import Fault


def test_a_device_that_fell_sick_by_itself_blames_no_candidate():
    simulation = Simulation(lambda request: "passes")
    simulation.runner.is_dead = True
    assert simulation.tester.test(sized(1)).kind == VerdictKind.PASSES


def test_a_pass_in_a_dead_context_is_not_believed():
    behaviours = iter(["does nothing", "hangs"])
    assert Simulation(lambda request: next(behaviours)).tester.test(sized(1)).is_same_failure


def test_a_failure_that_wedges_the_device_is_repeated_only_the_first_time():
    simulation = Simulation(lambda request: "wedges")
    assert all(simulation.tester.test(sized(size)).is_same_failure for size in (1, 2))
    assert simulation.sizes_run == [1, 1, 2]


def test_an_invalid_case_never_reaches_the_device():
    simulation = Simulation(lambda request: "hangs", lambda case: Fault("bounds", "simulated"))
    assert simulation.tester.test(sized(1)).kind == VerdictKind.INVALID
    assert not simulation.runner.launched


@pytest.mark.parametrize(
    ("pinned", "after", "reuses"),
    [
        (None, 0, [False, True, True, True, False]),
        (HANG, 0, [True] * 5),
        (HANG, 3, [False, True, True, True, True]),
        (Failure(Kind.CRASH, Phase.BUILD), 0, [False] * 5),
    ],
)
def test_a_retry_builds_again_unless_the_failure_comes_after_the_build(pinned, after, reuses):
    simulation = Simulation(lambda request: "passes")
    tester = simulation.tester.pinning(pinned) if pinned else simulation.tester
    tester.test(sized(1), None, RetryLimit(5, after=after))
    assert [each.request.reuses_build for each in simulation.runner.launched] == reuses


def test_the_search_waits_by_the_reference_s_time_and_confirmations_wait_longer():
    timeouts = Timeouts(None, 0)
    limits = timeouts.search(0), timeouts.search(0.5), timeouts.checkpoint, timeouts.long
    waits = [each.running for each in limits]
    assert waits == sorted(set(waits))
    assert timeouts.search(99) == timeouts.checkpoint
    assert timeouts.search(0).other == timeouts.long.running


def test_the_user_s_timeout_sets_all_three_limits():
    given = Timeouts(10, 0)
    assert (given.search(0).running, given.checkpoint.running, given.long.running) == (10, 10, 30)


@pytest.mark.parametrize(
    ("check", "kind"), [("build", VerdictKind.INVALID), ("optimization", VerdictKind.OTHER_FAILURE)]
)
def test_a_refusal_is_no_other_bug_if_the_reference_cannot_build_the_plain_source(check, kind):
    class Explaining(SimulatedValidator):
        def explanations(self, case, approval, failure):
            yield Fault(check, "simulated")

    refusal = Observation(Ending.ERROR, Phase.BUILD, "BUILD_PROGRAM_FAILURE", status=-11)
    tester = Simulation(lambda request: refusal, kinds={Kind.HANG}).tester
    verdict = tester.with_validator(Explaining(tester.validator.decide)).test(sized(1))
    assert (verdict.failure.kind, verdict.kind) == (Kind.COMPILE, kind)
