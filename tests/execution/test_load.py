"""How a launch is timed on a busy machine. The load is simulated, except where it says so."""

import subprocess
import sys

import pytest
from simulation import Clock
from support import wait_until

from kreduce.execution.clocks import LaunchClock
from kreduce.system.load import ProcessTree


@pytest.mark.parametrize(
    ("cores_got", "busy_threads", "counted"),
    [
        (1, 1, 10),
        (0.25, 1, 2.5),
        (1, 2, 5),  # One core for two threads is half of what they would get.
        (4, 16, 10),  # The machine has no more.
        (0, 0, 10),  # The driver sleeps.
        (0.5, None, 5),  # The system does not tell.
        (4, None, 10),
    ],
)
def test_a_launch_is_charged_only_the_time_that_it_got(cores_got, busy_threads, counted):
    now = Clock()
    clock = LaunchClock(lambda: cores_got * now(), lambda: busy_threads, 4, now)
    for _ in range(200):
        now.sleep(0.05)
        clock.update()
    assert clock.seconds == pytest.approx(counted, abs=0.06)


def test_a_late_first_measurement_does_not_make_a_launch_look_long():
    now = Clock()
    clock = LaunchClock(lambda: 0, lambda: 1, 4, now)
    now.sleep(2)
    clock.update()
    assert clock.seconds < 0.1


@pytest.mark.parametrize(("child", "busy"), [("input()", 0), ("while True: pass", 1)])
def test_the_busy_threads_of_a_real_child_are_counted(child, busy):
    command = [sys.executable, "-uc", f"print()\n{child}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            tree = ProcessTree(process.pid)
            wait_until(lambda: [tree.busy_threads() for _ in range(9)] == [busy] * 9, 20)
        finally:
            process.kill()
