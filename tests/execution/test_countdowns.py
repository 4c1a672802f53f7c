"""Which waits get a countdown, on a simulated machine."""

from contextlib import closing
from functools import partial

import pytest
from simulation import Clock, Simulation, sized
from support import GPU

from kreduce.errors import DeviceLostError
from kreduce.execution.recovery import HealthProblem, Recovery
from kreduce.execution.requests import Policy
from kreduce.oracle.long_waits import OriginalsWait
from kreduce.progress import ProgressTracker
from kreduce.validity.reference import Approval


def countdowns(progress):
    return [(wait.reason, round(wait.seconds)) for wait in progress.waits(0)]


def hanging(**terms):
    """Returns a simulation in which all hangs, and the countdowns during each of its launches."""
    seen = []
    simulation = Simulation(
        lambda request: seen.append(countdowns(simulation.progress)) or "hangs", **terms
    )
    return simulation, seen


def test_the_result_gets_a_countdown_and_a_candidate_does_not():
    simulation, seen = hanging()
    simulation.start(sized(9)).consider(5)
    simulation.best.confirm(simulation.tester.timeouts.long)
    assert (seen[0], seen[-1]) == ([], [("waiting to see if the result hangs", 20)])
    assert countdowns(simulation.progress) == []


def test_the_original_gets_one_in_the_background():
    simulation, seen = hanging()
    tester = simulation.tester
    with closing(OriginalsWait(simulation.progress, simulation.budget)) as wait:
        wait.begin(tester, partial(tester.run, sized(9), Approval(), Policy(tester.timeouts.long)))
        wait.finish()
    assert seen == [[("waiting to see if the original hangs", 20)]]


def test_a_pause_between_resets_gets_one_and_gives_the_activity_back():
    simulation, _ = hanging(device=GPU)
    progress = simulation.progress
    seen = set()
    simulation.runner.pause = lambda seconds: seen.update(dict(countdowns(progress)))
    progress.begin("testing")
    for size in range(1, 9):
        simulation.tester.test(sized(size))
    assert (seen, progress.activity) == ({"spacing out the GPU's resets"}, "testing")


def test_a_device_that_is_waited_for_gets_one():
    clock = Clock()
    progress = ProgressTracker(clock=clock)
    seen = []
    recovery = Recovery(has_worked=True, waiting=progress.waiting, clock=clock, sleep=clock.sleep)
    with pytest.raises(DeviceLostError):
        recovery.ensure(lambda: seen.append(countdowns(progress)) or HealthProblem("sick", "reset"))
    assert (seen[0], seen[-1]) == ([], [("waiting for the device to come back", 30)])


def test_the_listener_is_shown_each_best_case():
    simulation, _ = hanging()
    shown = []
    simulation.show_source = lambda read: shown.append(read().count(";"))
    simulation.start(sized(9)).consider(5, 2)
    assert shown == [5, 2]
