"""The policies for sick devices, resets and flaky failures, on a simulated clock and device."""

import random
import time
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CPU, GPU, case_of, words

from kreduce.cli.options import Oracle
from kreduce.errors import DeviceLostError, DriverError, OutOfTimeError, StorageError, UserError
from kreduce.execution.failures import Kind
from kreduce.execution.pacing import Pacer
from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.execution.recovery import HealthProblem, Recovery
from kreduce.execution.runs import Run
from kreduce.oracle.device_tester import DeviceBench
from kreduce.oracle.flakiness import FOR_AN_ORIGINAL, Rate
from kreduce.oracle.measuring import measured
from kreduce.oracle.tester import Order, Verdict
from kreduce.oracle.timeouts import Timeouts
from kreduce.progress import ProgressTracker
from kreduce.reducer.problem import Trials
from kreduce.reducer.rounds import search
from kreduce.reducer.schedule import PASSES
from kreduce.storage.journal import Journal
from kreduce.validity.reference import Approval

SICK = HealthProblem("it is sick", "reset it")


class Clock:
    now = 0.0

    def recovery(self, command=None, has_worked=True, warn=lambda text: None):
        return Recovery(
            command, warn=warn, has_worked=has_worked, clock=lambda: self.now, sleep=self.sleep
        )

    def sleep(self, seconds):
        self.now += seconds


def test_a_device_that_comes_back_is_waited_for_with_growing_pauses():
    clock, asked = Clock(), []
    recovery = clock.recovery()
    recovery.ensure(lambda: asked.append(round(clock.now)) or (SICK if clock.now < 6 else None))
    assert (asked, recovery.outages) == ([0, 0, 0, 1, 3, 7], 1)


def test_one_that_does_not_is_lost_and_one_that_never_worked_is_bad_set_up():
    with pytest.raises(DeviceLostError, match="it is sick"):
        Clock().recovery().ensure(lambda: SICK)
    with pytest.raises(DriverError, match="it is sick"):
        Clock().recovery(has_worked=False).ensure(lambda: SICK)


def test_a_crash_at_one_start_is_no_sickness():
    recovery, answers = Clock().recovery(), [None, SICK]
    recovery.ensure(answers.pop)
    assert (answers, recovery.outages) == ([], 0)


def test_a_host_is_given_the_time_for_a_reboot():
    clock = Clock()
    clock.recovery().ensure(
        lambda: HealthProblem("down", "boot it", is_unreachable=True) if clock.now < 300 else None
    )
    assert 300 <= clock.now < 320


def test_the_command_comes_after_waiting_and_then_at_once(tmp_path):
    dead, pauses, said = tmp_path / "is dead", [], []
    recovery = Recovery(f"rm '{dead}'; echo oops; false", warn=said.append, has_worked=True)
    recovery.pause = pauses.append
    for waits in ([1, 2, 4], []):
        dead.touch()
        pauses.clear()
        recovery.ensure(lambda: SICK if dead.exists() else None)
        assert [seconds for seconds in pauses if seconds >= 1] == waits
    assert said[-1] == "--recover failed with exit status 1: oops"


@given(gaps=st.lists(st.floats(0, 30), min_size=6, max_size=40), most=st.integers(1, 6))
def test_no_minute_holds_more_resets_than_allowed(gaps, most):
    pacer, now = Pacer(most, applies=True), 0.0
    for gap in gaps:
        now += pacer.delay(now) + gap
        pacer.resets.append(now)
    assert all(
        late - early > 60 for early, late in zip(pacer.resets, pacer.resets[most:], strict=False)
    )
    assert (
        Pacer(0, True, pacer.resets).delay(now) == Pacer(most, False, pacer.resets).delay(now) == 0
    )


def test_the_interval_is_wilsons():
    assert Rate(8, 160).interval == pytest.approx((0.02555, 0.09556), abs=1e-4)
    assert Rate(5, 5).interval == pytest.approx((0.5655, 1), abs=1e-4)


class PowerCut(BaseException):
    pass


class SimulatedRunner:
    """`behave` says whether a source passes, hangs, wedges the device or cuts the power."""

    def __init__(self, behave):
        self.device, self.recovery = CPU, Recovery()
        self.behave, self.is_dead, self.ran = behave, False, []

    def make_ready(self, fresh):
        pass

    def check_health(self):
        self.recovery.outages += self.is_dead
        self.is_dead = False

    def run(self, request, limits, fresh):
        self.ran.append(words(request.source))
        what = "hangs" if self.is_dead else self.behave(self.ran[-1])
        self.is_dead |= what == "wedges"
        if what == "cuts the power":
            raise PowerCut
        ending = Ending.DONE if what in ("passes", "does nothing") else Ending.TIMEOUT
        seconds, is_doubtful = {Phase.RUNNING: 0.001}, what == "does nothing"
        return Observation(ending, Phase.RUNNING, seconds=seconds, is_doubtful=is_doubtful)


def bench_for(behave, journal=None, **limits):
    runner = SimulatedRunner(behave)
    bench = DeviceBench(
        Oracle(frozenset({Kind.HANG}), None),
        Timeouts(None, 0),
        ProgressTracker(**limits),
        runner,
        0,
    )
    bench.resume_from(journal or Journal())
    bench.guard.inspect = lambda case: Approval(
        seconds=time.perf_counter() % 0.001
    )  # as if measured
    return bench


def case(body):
    return case_of(f"kernel void k() {{ {body} }}", "global = [1]")


def test_a_device_that_fell_sick_by_itself_blames_no_candidate():
    bench = bench_for(lambda source: "passes")
    bench.runner.is_dead = True
    assert bench.test(case("")).verdict == Verdict.PASSES


def test_trying_a_gpu_as_another_device_does_not_pace_the_cpu_under_test():
    bench, other = bench_for(lambda source: "hangs"), SimulatedRunner(lambda source: "hangs")
    other.device = GPU
    on_the_gpu = bench.on_another_device(other)
    on_the_gpu.test(case(""))
    assert (on_the_gpu.pacer.applies, len(on_the_gpu.pacer.resets)) == (True, 1)
    assert (bench.pacer.applies, bench.pacer.resets) == (False, [])


def test_a_pass_in_a_dead_context_is_not_believed():
    behaviours = ["hangs", "does nothing"]
    assert bench_for(lambda _: behaviours.pop()).test(case("")).verdict == Verdict.SAME_FAILURE


def test_a_budget_that_ends_while_the_device_is_unwell_ends_with_a_lost_device():
    recovery = Recovery(heartbeat=ProgressTracker(budget=0).heartbeat, has_worked=True)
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
        Clock().recovery(has_worked=has_worked).ensure(check)


def test_a_failure_that_wedges_the_device_is_repeated_only_the_first_time():
    bench = bench_for(lambda source: "wedges")
    assert [bench.test(case(body)).verdict for body in ("1;", "2;")] == [Verdict.SAME_FAILURE] * 2
    assert len(bench.runner.ran) == 3


def interrupted_for_good(path, boot, behave):
    """As under SIGKILL or a power cut, nothing is written after the run begins."""
    journal = Journal(path, "job", boot)

    def cut(source):
        if (what := behave(source)) == "cuts the power":
            journal._execute = lambda *_: []
        return what

    with closing(journal):
        bench = bench_for(cut, journal)
        try:
            return bench.test(case("")).verdict, len(bench.runner.ran)
        except PowerCut:
            return "down", len(bench.runner.ran)


@pytest.mark.parametrize(
    ("boots", "behaviours", "outcomes"),
    [
        # A freeze counts once it has come twice, and is then not risked again.
        (
            "abcd",
            ["cuts the power"] * 4,
            [("down", 1), ("down", 1), *[(Verdict.SAME_FAILURE, 0)] * 2],
        ),
        ("ab", ["cuts the power", "passes"], [("down", 1), (Verdict.PASSES, 1)]),
        # Under one boot, kreduce was only killed.
        ("aaa", ["cuts the power"] * 3, [("down", 1)] * 3),
        ("ab", ["hangs", "passes"], [(Verdict.SAME_FAILURE, 1), (Verdict.SAME_FAILURE, 0)]),
    ],
)
def test_what_a_run_in_flight_means_after_a_restart(tmp_path, boots, behaviours, outcomes):
    steps = zip(boots, behaviours, strict=True)
    path = tmp_path / "journal"
    assert [
        interrupted_for_good(path, boot, lambda _, w=what: w) for boot, what in steps
    ] == outcomes


def test_an_orderly_end_leaves_no_suspect(tmp_path):
    with closing(Journal(tmp_path / "journal", "job", "a")) as journal, pytest.raises(PowerCut):
        bench_for(lambda source: "cuts the power", journal).test(case(""))
    with closing(Journal(tmp_path / "journal", "job", "b")) as journal:
        assert not journal.went_down


MANY = "".join(
    f"{name}(0.f);"
    for name in [
        "sin",
        "cos",
        "tan",
        "exp",
        "log",
        "erf",
        "cbrt",
        "ceil",
        "rint",
        "sqrt",
        "fabs",
        "trunc",
    ]
)
DELETING = [each for each in PASSES if each.name == "delete-statements"]


def reduced(bench, original=None):
    original, saved = original or case(MANY), []
    run = bench.observe(Order(original, Approval(), bench.patience.long, effort=FOR_AN_ORIGINAL))
    assert bench.oracle.accepts(run.failure)
    bench.odds.original = bench.odds.current = measured(
        bench, original, Rate(1, run.launches), 9999
    )
    trials = Trials(bench, original, run.failure, lambda *each: saved.append(each))
    ending = search(trials, bench, DELETING)
    return saved[-1][0].code, saved[-1][2], ending


def flaky(seed, rate_of):
    dice = random.Random(seed)
    return bench_for(lambda source: "hangs" if dice.random() < rate_of(source) else "passes")


def test_a_failure_in_one_launch_of_twenty_reaches_its_minimum():
    results = [
        reduced(flaky(seed, lambda s: 0.05 * ("tan" in s and "ceil" in s))) for seed in range(10)
    ]
    assert sum(code == case("tan(0.f); ceil(0.f);").code for code, _, _ in results) >= 9
    assert sum(rate.interval[0] < 0.05 < rate.interval[1] for _, rate, _ in results) >= 8


def test_a_case_whose_rate_has_collapsed_is_rolled_back():
    def rate_of(source):
        return ("tan" in source) * (0.2 if "ceil" in source else 0.02)

    results = [reduced(flaky(seed, rate_of)) for seed in range(10)]
    assert sum("ceil" in code for code, _, _ in results) >= 9


def through_freezes(path, freezes, **limits):
    """The result, the runs that passed, and the number of freezes."""

    def behave(source):
        if not freezes(source):
            return "passes"
        journal._execute = lambda *_: []
        return "cuts the power"

    passed = []
    for boot in range(500):
        with closing(Journal(path, "job", str(boot))) as journal, suppress(PowerCut):
            bench = bench_for(behave, journal, **limits)
            return reduced(bench), passed, boot
        passed += bench.runner.ran[:-1]


def test_a_machine_that_freezes_at_each_failure_gets_there_without_repeats(tmp_path):
    (code, _, ending), passed, _ = through_freezes(
        tmp_path / "j", lambda s: "tan" in s and "ceil" in s
    )
    assert (code, ending.is_finished) == (case("tan(0.f); ceil(0.f);").code, True)
    assert len(passed) == len(set(passed)) > 0


def test_a_flaky_freeze_is_known_to_be_flaky(tmp_path):
    dice = random.Random(0)
    (code, rate, _), _, _ = through_freezes(
        tmp_path / "j", lambda s: "tan" in s and dice.random() < 0.2
    )
    assert (code, rate.is_flaky) == (case("tan(0.f);").code, True)


def test_freezes_count_toward_the_limit(tmp_path):
    assert through_freezes(tmp_path / "j", lambda source: "tan" in source, max_failures=4)[2] == 4


def test_a_lucky_start_is_corrected():
    bench = flaky(0, lambda source: 0.2 * ("tan" in source))
    bench.oracle.accepts(hang := Run.frozen("", True).failure)
    bench.odds.original = bench.odds.current = Rate(2, 2)
    trials = Trials(bench, case(MANY), hang, lambda *_: None)
    search(trials, bench, DELETING)
    assert trials.best.code == case("tan(0.f);").code


@pytest.mark.parametrize("still_fails", [True, False])
def test_the_saved_case_gives_way_to_a_larger_one_only_if_it_is_set_aside(still_fails):
    bench, events = (
        bench_for(lambda s: "hangs" if "tan" in s and (still_fails or "cos" in s) else "passes"),
        [],
    )
    bench.oracle.accepts(hang := Run.frozen("", True).failure)
    earlier = case("tan(0.f);")
    trials = Trials(
        bench,
        case(MANY),
        hang,
        lambda saved, *_: events.append(saved.tokens),
        1,
        earlier,
        lambda: events.append("aside"),
    )
    search(trials, bench, DELETING)
    assert events[0] == (earlier.tokens if still_fails else "aside")
    assert events[-1] == (earlier if still_fails else case("cos(0.f); tan(0.f);")).tokens


def test_the_limit_on_failing_runs_covers_the_confirmation():
    bench = bench_for(lambda source: "hangs" if "sin" in source else "passes", max_failures=4)
    code, _, ending = reduced(bench)
    assert (bench.progress.failing_runs, ending.is_finished) == (4, False)
    assert len(code) < len(case(MANY).code)
    with pytest.raises(OutOfTimeError):
        bench.test(case("sin(1.f);"))


@pytest.mark.parametrize(("budget", "last_wait"), [(40, 3), (60, 20)])
def test_the_long_wait_is_kept_only_if_it_takes_under_half_of_the_budget(budget, last_wait):
    bench = bench_for(
        lambda source: "hangs" if "sin" in source else "passes", budget=budget, clock=lambda: 0
    )
    bench.oracle.accepts(hang := Run.frozen("", True).failure)
    trials = Trials(bench, case(MANY), hang, lambda *_: None)
    assert search(trials, bench, DELETING).is_finished
    assert trials.confirmed_seconds == last_wait


@pytest.mark.parametrize(
    ("damage", "message"),
    [("PRAGMA user_version = 2", "a newer kreduce"), (None, "not a database; delete it")],
)
def test_a_journal_that_cannot_be_read_is_named(tmp_path, damage, message):
    path = tmp_path / "journal"
    with closing(Journal(path)) as journal:
        journal._execute(damage or "SELECT 1")
    if not damage:
        path.write_text("scribbles" * 100)
    with pytest.raises(UserError, match=message):
        Journal(path)


def test_a_full_disk_is_named(tmp_path):
    with closing(Journal(tmp_path / "journal")) as journal:
        journal._execute("PRAGMA max_page_count = 3")  # simulated
        with pytest.raises(StorageError, match=r"disk is full; .* free space"):
            journal.record("question", {"text": "x" * 99_999})


def test_the_journal_waits_for_the_disk(tmp_path):
    """No test can cut the power, so this holds SQLite to its strictest setting."""
    with closing(Journal(tmp_path / "journal")) as journal:
        assert journal._execute("PRAGMA synchronous") == [(3,)]
