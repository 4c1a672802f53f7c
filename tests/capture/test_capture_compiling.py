"""Capture of what happens while the driver compiles: slowness, hangs and crashes."""

import os
import tomllib

import pytest
from support import BENCHMARKS, kreduce, result_of, write_case

from kreduce.capture.hangs import CaptureTimeouts, Stopwatch

HEALTHY = "kernel void k(global int *out) { out[get_global_id(0)] *= 3; }\n"
ABORTS = (BENCHMARKS / "triggers/abort-returns-after-barrier-in-loop/kernel.cl").read_text()


def barriers(count):
    """PoCL 3.1 takes 2 s to compile 6 of these for a launch, and hours for 12."""
    step = "if (out[63] & {}) {{ out[i] = v; barrier(CLK_GLOBAL_MEM_FENCE); v += out[i]; }}\n"
    body = "".join(step.format(1 << bit) for bit in range(count))
    return (
        f"kernel void k(global int *out) {{ int i = get_local_id(0), v = i;\n{body}out[i] = v; }}"
    )


@pytest.fixture
def capture(tmp_path, application):
    def run(source, *flags, queries=False, **variables):
        command = application, "given", source, "", 8, 8, *["query"] * queries
        cache = str(tmp_path / "cache")
        arguments = "capture", "-o", "case", *flags, "--", *command
        return kreduce(*arguments, cwd=tmp_path, POCL_CACHE_DIR=cache, **variables)

    return run


def launch_in(folder):
    return tomllib.loads((folder / "case/kernel.toml").read_text())


@pytest.mark.parametrize(
    ("spells", "verdict"),
    [
        ([(590, True, True), (19, False, True)], None),
        ([(19, True, False), (1, True, True), (19, True, False)], None),
        ([(601, True, True)], "still compiling after 600 s"),
        ([(100, True, True), (21, True, False)], "no end and no work for 20 s"),
        ([(100, True, True), (21, False, True)], "no end after 20 s"),
    ],
)
def test_compiling_is_timed_apart_from_running(spells, verdict):
    watch = Stopwatch()
    for seconds, is_compiling, is_busy in spells:
        watch.add(seconds, is_compiling, is_busy)
    hang = watch.hang(CaptureTimeouts(launch=20, build=600, idle=20))
    assert (hang and hang.partition(".")[0]) == verdict


@pytest.mark.usefixtures("pocl_3_1")
def test_a_slow_compile_at_the_first_launch_is_no_hang(tmp_path, capture):
    done = capture(barriers(7), "--timeout", "1", "--no-replay")
    assert "after 1 launch, and none hung or crashed" in done.stderr
    assert launch_in(tmp_path)["failure"]["build_timeout"] == 600


@pytest.mark.usefixtures("pocl_3_1")
def test_a_slow_compile_outside_the_window_is_no_hang(capture):
    done = capture(barriers(6), "--timeout", "0.7", "--launch-number", 99)
    assert "The command ended with exit status 0 after 1 launch" in done.stderr


@pytest.mark.usefixtures("pocl_3_1")
@pytest.mark.parametrize(
    ("queries", "call"), [(False, "Launch 1, of k,"), (True, "The query for the binary of build 1")]
)
def test_an_endless_compile_is_caught(tmp_path, capture, queries, call):
    done = capture(barriers(12), "--build-timeout", 5, "--no-replay", queries=queries)
    assert f"{call} hung: still compiling after 5 s" in done.stderr
    saved = launch_in(tmp_path)
    assert (saved.get("query_binary", False), "global" in saved) == (queries, not queries)
    assert "build_timeout" not in saved["failure"]


@pytest.mark.usefixtures("pocl_3_1")
def test_a_launch_file_sets_the_time_for_compiling_in_the_query(tmp_path):
    kernel = write_case(tmp_path, barriers(12), "query_binary = true\nfailure.build_timeout = 1")
    said = kreduce("check", kernel).stdout
    assert "a slow compile in phase build: it did not finish compiling in 4" in said


@pytest.mark.slow
def test_a_build_that_does_no_work_is_caught_early(tmp_path, capture):
    os.mkfifo(tmp_path / "never.h")
    done = capture(f'#include "{tmp_path}/never.h"\n{HEALTHY}', "--no-replay")
    assert "Build 1 hung: no end and no work for 20 s" in done.stderr


def test_a_driver_that_runs_a_launch_as_it_is_enqueued(capture):
    done = capture(HEALTHY, "--no-replay", "--build-timeout", 60, POCL_DEVICES="basic")
    assert done.stdout == "0 3 6 9 12 15 18 21\n"


@pytest.mark.usefixtures("pocl_3_1")
def test_a_real_crash_in_the_query_is_saved_and_replayed(tmp_path, capture):
    done = capture(HEALTHY + ABORTS, queries=True)
    assert "The query for the binary of build 1 crashed (SIGABRT)" in done.stderr
    assert "with a crash in phase build: SIGABRT, ParallelRegion.cc" in done.stderr
    assert (tmp_path / "case/kernel.cl").read_text() == HEALTHY + ABORTS


@pytest.mark.slow
@pytest.mark.usefixtures("pocl_3_1")
def test_a_real_crash_in_the_query_is_reduced_to_its_kernel(tmp_path, capture):
    done = capture(HEALTHY + ABORTS, "--reduce", queries=True)
    assert (done.returncode, result_of(tmp_path / "case/kernel.cl")["repro"]["verified"]) == (
        0,
        True,
    )
    saved = tomllib.loads((tmp_path / "case/kernel.reduced/kernel.toml").read_text())
    assert (saved["kernel"], saved["query_binary"]) == ("early_out", True)


def test_a_simulated_crash_in_a_build_is_replayed_without_a_guess(capture):
    """No launch can be guessed without a reference."""
    done = capture(f"#pragma clang __debug crash\n{HEALTHY}", "--reference", "none")
    assert "Build 1 crashed" in done.stderr
    assert "with a crash in phase build" in done.stderr
