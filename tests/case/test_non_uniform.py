"""Launches whose local size does not divide the global size."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support import SimulatedProblem, case_of, kreduce, validator_on, write_case

from kreduce.errors import InputError
from kreduce.execution.process import Limits
from kreduce.passes import sizes
from kreduce.reducer.engine import shrink
from kreduce.reducer.pass_list import Pass
from kreduce.report.experiments.sizes import needed_global_size
from kreduce.validity.checks import Fault
from kreduce.validity.validator import Validator

LIMITS = Limits(20, 20, 2 << 30)
STANDARD = "-cl-std=CL2.0"
# Each group writes its ids backwards, with its size.
MIRROR = """kernel void k(global int *out) {
    local int ids[64];
    int width = get_local_size(0), count = width * get_local_size(1);
    int own = get_local_id(1) * width + get_local_id(0);
    ids[own] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(1) * get_global_size(0) + get_global_id(0)] =
        10 * count + ids[count - 1 - own];
}"""


def launch_of(whole, local, options=STANDARD, count=None):
    count = count or np.prod(whole)
    return f'global = {whole}\nlocal = {local}\noptions = "{options}"\nargs.out.count = {count}\n'


def mirror(whole, local, count=None):
    return replace(case_of(MIRROR, launch_of(whole, local, count=count)), options=(STANDARD,))


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("", "build with -cl-std=CL2.0"),
        ("-cl-std=CL2.0 -cl-std=CL1.2", "build with -cl-std=CL2.0"),
        ("-cl-std=CL3.0 -cl-uniform-work-group-size", "remove -cl-uniform-work-group-size"),
    ],
)
def test_options_that_rule_them_out(options, remedy):
    with pytest.raises(InputError, match=rf"\[4\] does not divide \[10\]; change one, or {remedy}"):
        case_of(MIRROR, launch_of([10], [4], options))


def test_the_reference_runs_the_smaller_groups(oclgrind):
    case = mirror([3, 3], [2, 2])
    validator, approval = validator_on(oclgrind, LIMITS, 0).calibrated(case)
    expected = np.frombuffer(approval.expected["out"], np.int32)
    assert expected.tolist() == [43, 42, 21, 41, 40, 20, 21, 20, 10]
    assert (case.launch.groups, validator.dropped) == (4, {})
    refusal = validator.check(replace(case, options=()))
    assert refusal == Fault("build", "its options do not allow non-uniform work-groups")


def test_a_sample_includes_the_smaller_last_group(oclgrind):
    case = mirror([1001], [8], count=1000)
    _, fault = validator_on(oclgrind, LIMITS, 0).sampling(Validator()).calibrated(case)
    assert fault.check == "bounds"


def test_a_step_goes_by_its_own_options(oclgrind):
    step = "[[step]]\nglobal = [{}]\nlocal = [2]\nargs.out.buffer = 'out'\n"
    first, last = step.format(3), step.format(2)
    head = "buffers.out.count = 3\n"
    with pytest.raises(InputError, match="does not divide"):
        case_of(MIRROR, f"{head}options = '{STANDARD}'\n{first}options = ''\n{last}")
    case = case_of(MIRROR, f"{head}{first}options = '{STANDARD}'\n{last}")
    _, approval = validator_on(oclgrind, LIMITS, 0).calibrated(case)
    assert np.frombuffer(approval.expected["out"], np.int32).tolist() == [21, 20, 10]


@pytest.mark.parametrize(
    ("is_failing", "whole", "local", "options"),
    [
        (lambda launch: launch.groups > 1 and not launch.is_uniform, 3, 2, (STANDARD,)),
        (lambda it: it.local_size == (16,) and it.work_items % 16 == 5, 5, 16, (STANDARD,)),
        (lambda launch: launch.work_items > 1, 2, 1, ()),
    ],
)
def test_sizes_shrink_under_a_simulated_failure(is_failing, whole, local, options):
    problem = SimulatedProblem(mirror([1013], [16]), lambda case: is_failing(case.launch))
    shrink(problem, [Pass(sizes.delete_options), Pass(sizes.shrink_work_sizes)])
    best = problem.best
    assert (*best.launch.global_size, *best.launch.local_size) == (whole, local)
    assert best.options == options


def test_the_finding_for_a_simulated_failure_that_needs_them():
    def run(change, case):
        return {"change": change, "result": "passes" if case.launch.is_uniform else "fails"}

    case = mirror([10], [4])
    experimenter = SimpleNamespace(launch=case.launch, program=case.program, case=case, run=run)
    assert [each["text"] for each in needed_global_size(experimenter)] == [
        "No other global size that was tried helps: it fails at 2, 6, 10 and 14.",
        "It needs non-uniform work-groups: it passes at the global size 8 and 12, "
        "which the local size 4 divides.",
    ]


def test_a_uniform_launch_stays_uniform():
    case = mirror([48, 6], [16, 3])
    assert {case.edited(each).launch.is_uniform for each in sizes.shrink_work_sizes(case)} == {True}


@pytest.mark.usefixtures("pocl_3_1")
def test_a_device_without_them_is_not_blamed(tmp_path):
    done = kreduce("check", write_case(tmp_path, MIRROR, launch_of([10], [4])))
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "the device may not support non-uniform work-groups; change one" in done.stderr


def test_a_device_without_that_version_of_the_language_is_not_blamed(tmp_path, prefix_of):
    kernel = write_case(tmp_path, MIRROR, launch_of([10], [4]))
    done = kreduce("check", kernel, "--icd", prefix_of("pocl-7.1"))
    assert (done.returncode, "builds no kernel with -cl-std=CL2.0" in done.stderr) == (2, True)


def test_they_are_captured_and_replayed_on_a_device_with_them(tmp_path, application, prefix_of):
    flags = "-o", tmp_path / "case", "--launch-number", 1
    command = application, "given", MIRROR, "-cl-std=CL3.0", 7, 4
    done = kreduce("capture", "--icd", prefix_of("intel-2026.2"), *flags, "--", *command)
    assert done.stdout == "43 42 41 40 32 31 30 7\n"
    assert "its output agrees with the reference's" in done.stderr
    assert "The replay's output is the program's" in done.stderr
