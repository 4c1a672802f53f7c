"""What the executor journals, and what a later command makes of it. The device is simulated."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext

import pytest
from simulation import FOREVER, HANG, PowerCut, Simulation, boot, sized
from support import CPU, GPU

from kreduce.errors import AbandonedError, OutOfTimeError
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.execution.requests import Request, RetryLimit, Role, Target
from kreduce.oracle.tester import VerdictKind
from kreduce.storage.journal import Journal

SAME = VerdictKind.SAME_FAILURE


@pytest.mark.parametrize(
    ("boots", "behaviours", "outcomes"),
    [
        # A freeze counts once it has come twice, and is then not risked again.
        ("abcd", ["cuts the power"] * 4, [("down", 1), ("down", 1), (SAME, 0), (SAME, 0)]),
        ("ab", ["cuts the power", "passes"], [("down", 1), (VerdictKind.PASSES, 1)]),
        # Under one boot, kreduce was only killed.
        ("aaa", ["cuts the power"] * 3, [("down", 1)] * 3),
        ("ab", ["hangs", "passes"], [(SAME, 1), (SAME, 0)]),
    ],
)
def test_what_a_run_in_flight_means_after_a_restart(tmp_path, boots, behaviours, outcomes):
    def outcome(name, behaviour):
        kind = "down"
        with boot(tmp_path / "journal", name, lambda request: behaviour) as simulation:
            kind = simulation.tester.test(sized(1)).kind
        return kind, len(simulation.runner.launched)

    assert list(map(outcome, boots, behaviours)) == outcomes


def test_an_orderly_end_leaves_no_suspect(tmp_path):
    with closing(Journal(tmp_path / "journal", "job", "a")) as journal, pytest.raises(PowerCut):
        Simulation(lambda request: "cuts the power", journal=journal).tester.test(sized(1))
    with closing(Journal(tmp_path / "journal", "job", "b")) as journal:
        assert not journal.went_down


@pytest.mark.parametrize(
    ("retries", "launches", "kind"),
    [
        (RetryLimit(9), 4, SAME),
        (RetryLimit(3), 3, VerdictKind.PASSES),
        (RetryLimit(9, seconds=0.3), 2, VerdictKind.PASSES),
    ],
)
def test_a_case_is_launched_until_it_fails_or_its_retries_are_spent(retries, launches, kind):
    seconds = iter([0.2, 0.2, 0.2, FOREVER])
    simulation = Simulation(lambda request: next(seconds))
    verdict = simulation.tester.test(sized(1), None, retries)
    assert (verdict.kind, verdict.launches) == (kind, launches)
    progress = simulation.progress
    assert (progress.device_runs, progress.failing_runs) == (launches, kind == SAME)


def observe(simulation, device, size=1, seconds=2, **environment):
    request = Request.of(sized(size), (), **environment)
    return simulation.executor.observe(
        Target(device, Role.REFERENCE), request, Limits(seconds, 20, 0)
    )


def observed_twice(path, device, first, second):
    """Returns what a command and its replay observe, and the launches that the replay makes."""
    with boot(path, "a", lambda request: first, device=device) as simulation:
        before = observe(simulation, device)
        simulation.journal.record("what followed", {"from": "it"})
    with boot(path, "a", lambda request: second, device=device) as simulation:
        return before, observe(simulation, device), len(simulation.runner.launched)


@pytest.mark.parametrize("device", [CPU, GPU])
def test_a_reference_that_ran_out_of_time_does_so_again_on_a_faster_machine(tmp_path, device):
    before, after, launches = observed_twice(tmp_path / "journal", device, 3, 1)
    assert (after.ending, after, launches) == (Ending.TIMEOUT, before, 0)


@pytest.mark.parametrize("device", [CPU, GPU])
@pytest.mark.parametrize("seconds_now", [0.1, 5])
def test_a_reference_that_ended_takes_the_same_seconds_at_another_speed(
    tmp_path, device, seconds_now
):
    _, after, launches = observed_twice(tmp_path / "journal", device, 1.5, seconds_now)
    assert (after.ending, after.seconds) == (Ending.DONE, {Phase.RUNNING: 1.5})
    assert launches == 1  # the journal does not have the output


def test_a_timing_is_replayed_only_for_the_same_request(tmp_path):
    with boot(tmp_path / "journal", "a", lambda request: 3) as simulation:
        observe(simulation, CPU)
        simulation.journal.record("what followed", {"from": "it"})
    with boot(tmp_path / "journal", "a", lambda request: 1) as simulation:
        others = (
            observe(simulation, CPU, size=2),
            observe(simulation, CPU, CHECK="1"),
            observe(simulation, CPU, seconds=9),
        )
        assert [seen.ending for seen in others] == [Ending.DONE] * 3
        assert observe(simulation, CPU).ending == Ending.TIMEOUT


@pytest.mark.parametrize(
    ("device", "behaviour", "pauses"),
    [(GPU, "hangs", 1), (GPU, "crashes", 1), (GPU, "passes", 0), (CPU, "hangs", 0)],
)
def test_a_reference_s_failure_on_a_gpu_counts_as_a_reset(device, behaviour, pauses):
    simulation = Simulation(lambda request: behaviour, device=device)
    for size in range(5):
        observe(simulation, device, size)
    assert not simulation.runner.pauses
    simulation.tester.test(sized(5))
    assert len(simulation.runner.pauses) == pauses


@pytest.mark.parametrize("is_replayed", [False, True])
def test_a_reference_s_run_on_a_gpu_waits_after_five_resets(tmp_path, is_replayed):
    with boot(tmp_path / "journal", "a", lambda request: "passes", device=GPU) as simulation:
        observe(simulation, GPU, 9 if is_replayed else 8)
    with boot(tmp_path / "journal", "a", lambda request: "hangs", device=GPU) as simulation:
        for size in range(5):
            simulation.tester.test(sized(size))
        observe(simulation, GPU, 9)
    assert len(simulation.runner.pauses) == 1


def test_a_reference_s_resets_still_count_after_a_kill(tmp_path):
    with boot(tmp_path / "journal", "a", lambda request: "hangs", device=GPU) as simulation:
        for size in range(5):
            observe(simulation, GPU, size)
    terms = {"device": GPU, "max_failures": 5}
    with (
        boot(tmp_path / "journal", "a", lambda request: "passes", **terms) as simulation,
        pytest.raises(OutOfTimeError, match="--max-failures"),
    ):
        simulation.tester.test(sized(5))
    assert len(simulation.runner.pauses) == 1


@pytest.mark.parametrize("has_passed_before", [False, True])
def test_a_reference_s_run_that_took_the_machine_down_is_not_made_again(
    tmp_path, has_passed_before
):
    with boot(tmp_path / "journal", "a", lambda request: "passes") as simulation:
        observe(simulation, GPU, size=1 if has_passed_before else 2)
    with boot(tmp_path / "journal", "a", lambda request: "cuts the power") as simulation:
        observe(simulation, GPU)
    with boot(tmp_path / "journal", "b", lambda request: "passes") as simulation:
        assert observe(simulation, GPU).ending == Ending.LOST
    assert not simulation.runner.launched


def test_a_reference_s_run_that_reset_a_gpu_is_not_made_again(tmp_path):
    before, after, launches = observed_twice(tmp_path / "journal", GPU, "crashes", "crashes")
    assert (after.code, after, launches) == ("SIGSEGV", before, 0)


def test_max_failures_stops_a_reference_that_resets_the_gpu():
    simulation = Simulation(lambda request: "hangs", device=GPU, max_failures=2)
    with pytest.raises(OutOfTimeError, match="--max-failures"):
        for size in range(5):
            observe(simulation, GPU, size)
    assert len(simulation.runner.launched) == 2


def test_an_abandoned_run_that_has_ended_is_counted_but_not_journalled(tmp_path):
    unwanted = threading.Event()

    def hang(request):
        unwanted.set()
        return "hangs"

    with boot(tmp_path / "journal", "a", hang) as simulation:
        with pytest.raises(AbandonedError), simulation.budget.abandoning_on(unwanted):
            simulation.tester.test(sized(1))
        assert (simulation.progress.failing_runs, simulation.journal.entries("run")) == (1, [])
        assert simulation.tester.test(sized(1)).kind == SAME
    with boot(tmp_path / "journal", "a", lambda request: "passes") as simulation:
        assert simulation.tester.test(sized(1)).kind == SAME


def test_only_the_thread_that_asks_for_it_is_abandoned():
    simulation = Simulation(lambda request: "hangs")
    unwanted = threading.Event()
    unwanted.set()
    with simulation.budget.abandoning_on(unwanted), ThreadPoolExecutor() as threads:
        assert threads.submit(simulation.tester.test, sized(1)).result().kind == SAME


def dying(phase, *earlier):
    return Observation(Ending.DIED, phase, "SIGABRT", seconds=dict.fromkeys((*earlier, phase), 0))


@pytest.mark.parametrize(
    ("device", "pinned", "seen", "counts"),
    [
        (GPU, HANG, dying(Phase.BUILD), False),
        (GPU, HANG, Observation(Ending.ERROR, Phase.BUILD), False),
        (CPU, HANG, dying(Phase.QUEUED), False),
        (GPU, HANG, dying(Phase.QUEUED), True),
        (CPU, HANG, dying(Phase.QUEUED, Phase.RUNNING), True),  # An earlier step has run.
        (CPU, HANG, dying(Phase.RUNNING), True),
        (GPU, Failure(Kind.CRASH, Phase.BUILD, "SIGABRT"), dying(Phase.BUILD), True),
        (GPU, Failure(Kind.CRASH, Phase.BUILD, "SIGSEGV"), dying(Phase.BUILD), False),
    ],
)
def test_another_bug_of_the_compiler_does_not_count_toward_the_limit(
    tmp_path, device, pinned, seen, counts
):
    for name in "ab":  # The second command takes the count from the journal.
        terms = {"device": device, "max_failures": 1}
        with boot(tmp_path / "journal", name, lambda request: seen, **terms) as simulation:
            simulation.tester.pinning(pinned).test(sized(1))
            with pytest.raises(OutOfTimeError) if counts else nullcontext():
                simulation.budget.raise_if_no_failure_left()


@pytest.mark.parametrize("is_unwell", [False, True])
def test_a_compiler_s_crash_is_a_reset_only_if_the_device_is_unwell_afterwards(is_unwell):
    def crash(request):
        simulation.runner.is_dead = is_unwell
        return dying(Phase.BUILD)

    simulation = Simulation(crash, device=GPU, max_failures=6)
    with pytest.raises(OutOfTimeError) if is_unwell else nullcontext():
        for size in range(9):
            simulation.tester.pinning(HANG).test(sized(size))
    assert bool(simulation.runner.pauses) == is_unwell
