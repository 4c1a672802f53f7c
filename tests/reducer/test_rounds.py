"""Whole searches for flaky failures, through freezes and under limits, on a simulated device."""

import random
import threading
import time

import pytest
from simulation import Simulation, boot, calling, size_of, sized
from support import CPU, GPU

from kreduce.errors import OutOfTimeError
from kreduce.execution.requests import Policy
from kreduce.oracle.flakiness import FOR_AN_ORIGINAL, Rate
from kreduce.oracle.measuring import measured
from kreduce.reducer.rounds import SearchEnd
from kreduce.validity.reference import Approval

FUNCTIONS = "sin cos tan exp log erf cbrt ceil rint sqrt fabs trunc"
MANY = calling(*FUNCTIONS.split())


def hangs_with(*names):
    return lambda request: "hangs" if all(name in request.source for name in names) else "passes"


def reduced(simulation):
    """Measures the original and searches. Returns the saved code, its rate and how it ended."""
    tester = simulation.tester
    run = tester.run(MANY, Approval(), Policy(tester.timeouts.long, FOR_AN_ORIGINAL))
    tester = tester.pinning(run.failure)
    rate = measured(tester, simulation.progress, MANY, Rate(1, run.launches), 9999)
    end = simulation.start(MANY, run.failure, rate).search()
    return simulation.store.last.case.code, simulation.store.last.rate, end


def flaky(seed, rate_of):
    dice = random.Random(seed)
    return Simulation(
        lambda request: "hangs" if dice.random() < rate_of(request.source) else "passes"
    )


def test_a_failure_in_one_launch_of_twenty_reaches_its_minimum():
    results = [
        reduced(flaky(seed, lambda s: 0.05 * ("tan" in s and "ceil" in s))) for seed in range(10)
    ]
    assert sum(code == calling("tan", "ceil").code for code, _, _ in results) >= 9
    assert sum(rate.interval[0] < 0.05 < rate.interval[1] for _, rate, _ in results) >= 8


def test_a_case_whose_rate_has_collapsed_is_rolled_back():
    def rate_of(source):
        return ("tan" in source) * (0.2 if "ceil" in source else 0.02)

    results = [reduced(flaky(seed, rate_of)) for seed in range(10)]
    assert sum("ceil" in code for code, _, _ in results) >= 9


def test_a_lucky_start_is_corrected():
    simulation = flaky(0, lambda source: 0.2 * ("tan" in source)).start(MANY, rate=Rate(2, 2))
    simulation.search()
    assert simulation.best.case.code == calling("tan").code


def through_freezes(path, freezes, **limits):
    """Returns the result, the sources that passed, and the number of freezes."""

    def behave(request):
        return "cuts the power" if freezes(request.source) else "passes"

    def decide(case):
        return Approval(seconds=time.perf_counter() % 0.001)  # it differs in each boot

    passed = []
    for count in range(500):
        with boot(path, str(count), behave, decide=decide, **limits) as simulation:
            return reduced(simulation), passed, count
        passed += simulation.sources_run[:-1]


def test_a_machine_that_freezes_at_each_failure_gets_there_without_repeats(tmp_path):
    (code, _, end), passed, _ = through_freezes(
        tmp_path / "j", lambda s: "tan" in s and "ceil" in s
    )
    assert (code, end) == (calling("tan", "ceil").code, SearchEnd.FINISHED)
    assert len(passed) == len(set(passed)) > 0


def test_a_flaky_freeze_is_known_to_be_flaky(tmp_path):
    dice = random.Random(0)
    (code, rate, _), _, _ = through_freezes(
        tmp_path / "j", lambda s: "tan" in s and dice.random() < 0.2
    )
    assert (code, rate.is_flaky) == (calling("tan").code, True)


def test_freezes_count_toward_the_limit(tmp_path):
    assert through_freezes(tmp_path / "j", lambda source: "tan" in source, max_failures=4)[2] == 4


@pytest.mark.parametrize(
    ("needed", "first_event"), [(["tan"], 1), (["cos", "tan"], "set aside")], ids=["holds", "not"]
)
def test_the_saved_case_gives_way_to_a_larger_one_only_if_it_is_set_aside(needed, first_event):
    simulation = Simulation(hangs_with(*needed)).start(MANY, earlier=calling("tan"))
    simulation.search()
    assert simulation.folder.events[0] == first_event
    assert simulation.store.last.case.code == calling(*needed).code


def test_the_limit_on_failing_runs_covers_the_confirmation():
    simulation = Simulation(hangs_with("sin"), max_failures=4)
    code, _, end = reduced(simulation)
    assert (simulation.progress.failing_runs, end) == (4, SearchEnd.STOPPED)
    assert len(code) < len(MANY.code)
    assert simulation.warnings == ["--max-failures is nearly spent"]
    with pytest.raises(OutOfTimeError):
        simulation.tester.test(calling("sin", "sin"))


@pytest.mark.parametrize(("budget", "last_wait"), [(40, 3), (60, 20)])
def test_the_long_wait_is_kept_only_if_it_takes_under_half_of_the_budget(budget, last_wait):
    simulation = Simulation(hangs_with("sin"), budget=budget).start(MANY)
    assert simulation.search() == SearchEnd.FINISHED
    assert simulation.best.confirmed_seconds == last_wait


def test_a_case_that_is_enough_is_confirmed_and_ends_the_search():
    simulation = Simulation(hangs_with("sin")).start(MANY, is_enough=lambda case: True)
    assert simulation.search() == SearchEnd.STOPPED
    (first,) = simulation.accepted
    assert simulation.folder.events == [size_of(first)]


def test_an_interrupt_saves_the_best_case():
    def behave(request):
        if simulation.accepted and not simulation.warnings:
            raise KeyboardInterrupt  # simulated
        return hangs_with("sin", "trunc")(request)

    simulation = Simulation(behave).start(MANY)
    assert simulation.search() == SearchEnd.INTERRUPTED
    assert simulation.folder.events[-1] <= size_of(simulation.accepted[-1])


@pytest.mark.parametrize("device", [CPU, GPU])
def test_only_on_a_cpu_is_the_result_checked_during_its_long_wait(device):
    is_checked = threading.Event()
    overlaps = []
    checked = []

    def behave(request):
        if simulation.runner.launched[-1].limits.running == 20:
            overlaps.append(is_checked.wait(30 if device == CPU else 0))
        return hangs_with("sin")(request)

    def end_check(tester, case, failure):
        checked.append(case.code)
        is_checked.set()
        return True

    simulation = Simulation(behave, device=device).start(MANY, end_check=end_check)
    assert simulation.search() == SearchEnd.FINISHED
    assert (overlaps, checked) == ([device == CPU], [calling("sin").code])


@pytest.mark.parametrize(("device", "saves"), [(CPU, 0), (GPU, 1)])
def test_on_a_cpu_the_journal_takes_the_place_of_checkpoints_by_count(tmp_path, device, saves):
    with boot(tmp_path / "journal", "a", lambda request: "hangs", device=device) as simulation:
        simulation.start(sized(20)).consider(*range(19, 8, -1))
    assert len(simulation.folder.events) == saves
