"""A slow compile is timed and named. Clocks and observations are simulated, unless PoCL runs."""

import math
from contextlib import closing
from dataclasses import replace

import pytest
from support import CPU, GPU, case_of, executor_on, kreduce, write_case

from kreduce.execution import catalog
from kreduce.execution.clocks import WorkClock
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.process import BLOCKED
from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.execution.requests import Policy, Request, Target
from kreduce.execution.runner import Runner
from kreduce.oracle.classification import failure_in
from kreduce.oracle.device_tester import DeviceTester
from kreduce.oracle.signature import Signature
from kreduce.oracle.slow_compiles import timing_the_compiler
from kreduce.oracle.timeouts import Timeouts
from kreduce.validity.reference import Approval

TIMEOUTS = Timeouts(None, 4 << 30)
PINNED = TIMEOUTS.after(Failure(Kind.HANG, Phase.QUEUED, compile_seconds=80, compile_limit=20))
LAUNCH = "global = [8]\nlocal = [8]\nargs = { out.count = 8, mask = 5 }\n"


def chain(length):
    """PoCL 3.1 takes about five times as long to compile it for each link more."""
    link = "if (mask & {}) {{ out[i] = v; barrier(CLK_GLOBAL_MEM_FENCE); v += out[i]; }}\n"
    links = "".join(link.format(1 << bit) for bit in range(length))
    head = "kernel void k(global int *out, int mask) {\nint i = get_local_id(0), v = i;\n"
    return f"{head}{links}out[i] = v;\n}}\n"


@pytest.mark.parametrize(
    ("share", "seconds", "idle"), [(1, 40, 0), (4, 40, 0), (0.25, 10, 0), (0.01, 40, 40)]
)
def test_the_clock_leaves_out_only_the_wait_for_a_core(share, seconds, idle):
    now = 0
    clock = WorkClock(lambda: share * now, lambda: now)
    for _ in range(640):
        now += 1 / 16
        clock.update()
    assert (clock.seconds, clock.idle_seconds) == pytest.approx((seconds, idle), abs=0.6)


def timed(policy, timeouts=TIMEOUTS, device=CPU, tokens=100, seconds_left=math.inf):
    def classify(seen):
        return failure_in(seen, device, None, None, 0)

    return timing_the_compiler(policy, classify, timeouts, device, tokens, seconds_left)


@pytest.mark.parametrize(
    ("ending", "phase", "code", "seconds", "text"),
    [
        (Ending.DONE, Phase.READ, "", 19, "None"),
        (
            Ending.DONE,
            Phase.READ,
            "",
            31,
            "a slow compile in phase queued: it takes 31 s to compile",
        ),
        (Ending.TIMEOUT, Phase.QUEUED, "", 80, "queued: it did not finish compiling in 80 s"),
        (Ending.MEMORY, Phase.QUEUED, "", 50, "queued: it did not finish compiling in 50 s"),
        (Ending.TIMEOUT, Phase.QUEUED, BLOCKED, 20, "a hang in phase queued: no end after 20 s"),
    ],
)
def test_a_compile_is_told_as_it_was_seen(ending, phase, code, seconds, text):
    _, classify = timed(Policy(TIMEOUTS.long))
    failure = classify(Observation(ending, phase, code, seconds={Phase.QUEUED: seconds}))
    assert str(failure).endswith(text)
    assert not failure or failure.signature == "hang: queued"


def test_a_reset_of_a_gpu_is_not_hidden_by_a_slow_compile():
    seen = Observation(Ending.TIMEOUT, Phase.RUNNING, seconds={Phase.BUILD: 30, Phase.RUNNING: 20})
    phases = [timed(Policy(TIMEOUTS.long), device=each)[1](seen).phase for each in (CPU, GPU)]
    assert phases == [Phase.BUILD, Phase.RUNNING]


def test_the_original_and_the_result_wait_longest_and_candidates_by_their_size():
    def wait(policy, timeouts, **terms):
        return timed(policy, timeouts, **terms)[0].limits.compiling[Phase.QUEUED]

    long = Policy(TIMEOUTS.long)
    candidate = Policy(TIMEOUTS.search(0), is_fresh=False)
    assert [wait(long, TIMEOUTS, seconds_left=each) for each in (math.inf, 90, 9)] == [80, 30, 20]
    assert (wait(long, PINNED), wait(Policy(TIMEOUTS.checkpoint), PINNED)) == (80, 3)
    assert [wait(candidate, PINNED, tokens=each) for each in (100, 15_000)] == [6, 16]
    assert wait(candidate, TIMEOUTS) == 20
    assert Phase.BUILD not in timed(candidate, PINNED)[0].limits.compiling


def test_pocl_does_not_finish_compiling_a_long_chain_of_barriers(pocl, pocl_3_1):
    timeouts = replace(TIMEOUTS, build_timeout=2)
    tester = DeviceTester(executor_on(pocl), Signature(), timeouts, Target(pocl.device), 0)
    run = tester.run(case_of(chain(12), LAUNCH), Approval(), Policy(timeouts.checkpoint))
    assert "did not finish compiling in 2" in str(run.failure)
    assert run.failure.launch_settings == {"build_timeout": 2}


@pytest.mark.slow
def test_check_gives_a_slow_compile_its_time(tmp_path, pocl_3_1):
    done = kreduce("check", write_case(tmp_path, chain(7), f"{LAUNCH}failure.build_timeout = 2"))
    assert (done.returncode, "a slow compile" in done.stdout) == (5, True)
    assert "hang" not in done.stdout


@pytest.mark.slow
def test_a_kernel_that_runs_as_it_is_enqueued_is_not_taken_for_a_compile(scratch, monkeypatch):
    monkeypatch.setenv("POCL_DEVICES", "basic")
    device = catalog.choose_device(catalog.find_devices(scratch), "pocl")
    case = case_of(
        "kernel void k(global volatile int *a) { while (!*a); }", "global=[1]\nargs.a=[0]"
    )
    with closing(Runner(device, scratch)) as runner:
        seen = runner.run(Request.of(case, ()), replace(TIMEOUTS.long, other=2))
    _, classify = timed(Policy(replace(TIMEOUTS.long, other=2)), replace(TIMEOUTS, build_timeout=2))
    assert str(classify(seen)).startswith("a hang in phase queued")
