"""How a device that has stopped working is waited for, on a simulated clock."""

import pytest
from simulation import Clock

from kreduce.errors import DeviceLostError, DriverError, OutOfTimeError
from kreduce.execution.budget import Budget
from kreduce.execution.recovery import HealthProblem, Recovery
from kreduce.progress import ProgressTracker

SICK = HealthProblem("it is sick", "reset it")


def recovery_on(clock, has_worked=True):
    return Recovery(has_worked=has_worked, clock=clock, sleep=clock.sleep)


def test_a_device_that_comes_back_is_waited_for_with_growing_pauses():
    clock = Clock()
    asked = []
    recovery = recovery_on(clock)
    recovery.ensure(lambda: asked.append(round(clock.now)) or (SICK if clock.now < 6 else None))
    assert (asked, recovery.outages) == ([0, 0, 0, 1, 3, 7], 1)


def test_one_that_does_not_is_lost_and_one_that_never_worked_is_bad_set_up():
    with pytest.raises(DeviceLostError, match="it is sick"):
        recovery_on(Clock()).ensure(lambda: SICK)
    with pytest.raises(DriverError, match="it is sick"):
        recovery_on(Clock(), has_worked=False).ensure(lambda: SICK)


def test_a_crash_at_one_start_is_no_sickness():
    recovery = recovery_on(Clock())
    answers = [None, SICK]
    recovery.ensure(answers.pop)
    assert (answers, recovery.outages) == ([], 0)


def test_a_host_is_given_the_time_for_a_reboot():
    clock = Clock()
    recovery_on(clock).ensure(
        lambda: HealthProblem("down", "boot it", is_unreachable=True) if clock.now < 300 else None
    )
    assert 300 <= clock.now < 320


def test_the_command_comes_after_waiting_and_then_at_once(tmp_path):
    dead = tmp_path / "is dead"
    pauses = []
    said = []
    recovery = Recovery(f"rm '{dead}'; echo oops; false", warn=said.append, has_worked=True)
    recovery.pause = pauses.append
    for waits in ([1, 2, 4], []):
        dead.touch()
        pauses.clear()
        recovery.ensure(lambda: SICK if dead.exists() else None)
        assert [seconds for seconds in pauses if seconds >= 1] == waits
    assert said[-1] == "--recover failed with exit status 1: oops"


def test_a_budget_that_ends_while_the_device_is_unwell_ends_with_a_lost_device():
    recovery = Recovery(heartbeat=Budget(ProgressTracker(), 0).heartbeat, has_worked=True)
    with pytest.raises(DeviceLostError):
        recovery.ensure(lambda: SICK)


@pytest.mark.parametrize(
    ("failed", "has_worked", "ending"),
    [
        (0, True, OutOfTimeError),
        (0, False, OutOfTimeError),
        (1, True, DeviceLostError),
        (1, False, DriverError),
        (4, True, DeviceLostError),
    ],
)
def test_a_budget_that_ends_inside_a_health_check_goes_by_the_one_before(
    failed, has_worked, ending
):
    answers = [SICK] * failed

    def check():
        if not answers:
            raise OutOfTimeError
        return answers.pop()

    with pytest.raises(ending):
        recovery_on(Clock(), has_worked=has_worked).ensure(check)
