import tomllib
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import case_of, copy_case, judge, kreduce, result_of, write_case

from kreduce.api.session import Session, new_executor
from kreduce.case.writer import write_launch
from kreduce.cli.statuses import after_check
from kreduce.execution.budget import Budget
from kreduce.inputs.files import Inputs
from kreduce.inputs.guesses import Guess
from kreduce.inputs.hints import Hints
from kreduce.inputs.settings import Settings
from kreduce.progress import ProgressTracker

POCL = "--device", "pocl"
VARIED = case_of(
    """typedef struct { char c; half h; float3 v[2]; } S;
    int other() { return get_global_id(2); }
    __attribute__((reqd_work_group_size(4, 2, 1)))
    __kernel void k(__global S *a, __constant ulong4 *b, __local float *t, S s, int width,
                    uchar gain, double d, __read_only image2d_t p, sampler_t smp)
    { t[get_global_id(1) * width] = read_imageui(p, smp, (int2)(77)).x * 0.25f + gain; }"""
)
HINTS = Hints.of(VARIED.program, VARIED.function)


def test_hints():
    assert Hints(2, (4, 2), {"width"}, (1, 77), (0.25, 1, 77), {"p": "UNSIGNED_INT32"}) == HINTS


@given(number=st.integers(0, 10_000), growth=st.sampled_from([1, 16, 4096]))
def test_guesses_are_seeded_and_can_be_written_as_launch_files(tmp_path, number, growth):
    launch = Guess(VARIED.function, HINTS, number).launch(growth)
    assert launch.local_size == (4, 2)
    assert launch.identity == Guess(VARIED.function, HINTS, number).launch(growth).identity
    written = write_launch(type(VARIED)(VARIED.source, "k", launch), {})
    for name, data in written.data_files.items():
        (tmp_path / name).write_bytes(data)
    assert case_of(VARIED.source.text, written.text, tmp_path).launch.identity == launch.identity


@pytest.mark.usefixtures("pocl_3_1")
@pytest.mark.slow
def test_the_failing_kernel_and_its_launch_are_found(tmp_path):
    name = "triggers/wrong-if-after-conditional-barrier"
    kernel = copy_case(name, tmp_path / "case")
    kernel.with_suffix(".toml").unlink()
    innocent = "kernel void first(global int *a) { a[get_global_id(0) * 50] = 1; }\n"
    kernel.write_text(innocent + kernel.read_text())
    assert kreduce(kernel, *POCL, "--oracle", "wrong", "--no-experiments").returncode == 0
    folder = kernel.with_suffix(".reduced")
    assert judge(name, folder).startswith("valid, wrong")
    assert tomllib.loads((folder / "found.toml").read_text())["kernel"] == "stamp"
    assert kreduce("check", kernel, *POCL, "--launch", folder / "found.toml").returncode == 5


def test_if_nothing_fails_it_says_what_was_tried(tmp_path):
    # The sine of a large sum swings with rounding, and devices round sums differently.
    source = """kernel void k(global float *out, global const float *in, int n) {
        int i = get_global_id(0);
        out[i * 20] = sin(in[i] * 1.1f - in[i + 1] * 0.7f) + 10 / n; }"""
    kernel = write_case(tmp_path, source, launch=None)
    done = kreduce(kernel, *POCL, "--budget", "30s")
    assert (done.returncode, result_of(kernel)["status"]) == (4, "not-reproduced")
    assert "launches of k were tried" in done.stdout
    assert "kreduce init" in done.stdout
    assert result_of(kernel)["runs"]["device"] > 0


def test_a_kernel_that_never_ran_has_not_passed(tmp_path, scratch):
    kernel = write_case(tmp_path, "kernel void k(global int *out) { out[-1] = 1; }", launch=None)
    settings = Settings(kernel)
    progress = ProgressTracker()
    budget = Budget(progress)
    with closing(new_executor(settings, scratch, progress, budget)) as executor:
        session = Session(Inputs.read(settings), executor, progress, budget)
        found = session.examiner(search_seconds=2).examine()
    assert (found.tried.valid, after_check([found.behaviour])) == (0, 4)
