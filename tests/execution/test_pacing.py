"""How the runs that reset a GPU are spaced out. The device is simulated."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulation import Simulation, boot, sized
from support import CPU, GPU

from kreduce.execution.pacing import Pacer
from kreduce.execution.requests import Role, Target


@given(gaps=st.lists(st.floats(0, 30), min_size=6, max_size=40), most=st.integers(1, 6))
def test_no_minute_holds_more_resets_than_allowed(gaps, most):
    pacer = Pacer(most, applies=True)
    now = 0.0
    for gap in gaps:
        now += pacer.delay(now) + gap
        pacer.resets.append(now)
    assert all(
        late - early > 60 for early, late in zip(pacer.resets, pacer.resets[most:], strict=False)
    )
    assert (
        Pacer(0, True, pacer.resets).delay(now) == Pacer(most, False, pacer.resets).delay(now) == 0
    )


@pytest.mark.parametrize(
    ("device", "behaviour", "pauses"), [(GPU, "hangs", 1), (GPU, "passes", 0), (CPU, "hangs", 0)]
)
def test_the_run_after_five_resets_waits(device, behaviour, pauses):
    simulation = Simulation(lambda request: behaviour, device=device)
    for size in range(6):
        assert not simulation.runner.pauses
        simulation.tester.test(sized(size))
    assert len(simulation.runner.pauses) == pauses


def test_the_resets_of_an_earlier_command_count(tmp_path):
    for sizes in (range(5), [5]):
        with boot(tmp_path / "journal", "a", lambda request: "hangs", device=GPU) as simulation:
            for size in sizes:
                simulation.tester.test(sized(size))
    assert len(simulation.runner.pauses) == 1


def test_trying_a_gpu_as_another_device_does_not_pace_the_cpu_under_test():
    simulation = Simulation(lambda request: "hangs")
    on_the_gpu = replace(simulation.tester, target=Target(GPU, Role.OTHER))
    for size in range(5):
        on_the_gpu.test(sized(size))
    simulation.tester.test(sized(5))
    assert not (simulation.runner.pauses or simulation.executor.is_reset_by_failures(CPU))
    on_the_gpu.test(sized(6))
    assert len(simulation.runner.pauses) == 1


def test_the_resets_of_one_gpu_add_up_over_the_releases_of_its_driver():
    simulation = Simulation(lambda request: "hangs", device=GPU)
    older = replace(simulation.tester, target=Target(replace(GPU, driver_version="0"), Role.OTHER))
    for size in range(6):
        assert not simulation.runner.pauses
        (older if size % 2 else simulation.tester).test(sized(size))
    assert len(simulation.runner.pauses) == 1
