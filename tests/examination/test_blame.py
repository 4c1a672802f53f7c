"""Whose fault a failure is: the rules on simulated votes, and then on real drivers."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support import (
    CPU,
    GPU,
    OUT_16,
    case_of,
    copy_case,
    kernel_with,
    kreduce,
    result_of,
    write_case,
)

from kreduce.cli.main import run
from kreduce.errors import DriverError
from kreduce.examination.blame import Blame, weigh
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.execution.requests import Target
from kreduce.validity.checks import Fault
from kreduce.validity.reference import Approval
from kreduce.validity.references import References

CASE = case_of("kernel void k(global int *out) {}", "global = [1]\nargs.out = [0, 0]")
RIGHT, WRONG, THIRD = ({"out": np.int32([1, n]).tobytes()} for n in (2, 3, 4))
APPROVAL = Approval(RIGHT, 0)
WRONG_RESULT = Failure(Kind.WRONG, Phase.READ, output=WRONG)
HANG = Failure(Kind.HANG, Phase.RUNNING)
RACE = Fault("race", "simulated")
FP16 = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
OCLGRIND = replace(CPU, platform="Oclgrind")
TESTED = replace(GPU, platform="tested")


def blame(*answers, failure=WRONG_RESULT, source=OCLGRIND, gaps=(), own=(), **terms):
    """Each answer is a simulated witness: its family, or a device, and what it gives."""
    devices = [
        who if not isinstance(who, str) else replace(CPU, platform=who, driver_version=str(number))
        for number, (who, _) in enumerate(answers)
    ]
    outputs = {device: output for device, (_, output) in zip(devices, answers, strict=True)}

    def observe(target, request, limits):
        if isinstance(output := outputs[target.device], Exception):
            raise output
        return Observation(Ending.DONE if output else Ending.DIED, Phase.READ, buffers=output)

    references = References(
        SimpleNamespace(observe=observe, release=lambda target: None),
        Target(source),
        None,
        Limits(1, 1, 1),
        0,
        frozenset(terms.get("allowed", ())),
        print,
        tuple(map(Target, devices)),
        tested=TESTED,
        is_named=terms.get("is_named", False),
    )
    validator = SimpleNamespace(
        inherited=own,
        suspects=terms.get("suspects", ()),
        expected_from=source,
        checked_by=source,
        gaps=lambda case: list(gaps),
    )
    return weigh(references, None, validator, CASE, APPROVAL, failure, own).blame


@pytest.mark.parametrize(
    ("answers", "verdict"),
    [
        ([], Blame.DRIVER),
        ([("a", RIGHT)], Blame.DRIVER),
        ([("a", {})], Blame.DRIVER),
        ([("a", DriverError("it does not start"))], Blame.DRIVER),
        ([("a", WRONG)], Blame.UNDECIDED),
        ([("a", WRONG), ("a", WRONG)], Blame.UNDECIDED),
        ([("a", WRONG), ("b", WRONG)], Blame.REFERENCE),
        ([("a", WRONG), ("b", RIGHT)], Blame.DRIVER),
        ([("a", WRONG), ("a", RIGHT)], Blame.DRIVER),
        ([("a", THIRD)], Blame.UNDECIDED),
        ([("a", THIRD), ("b", RIGHT)], Blame.DRIVER),
    ],
)
def test_each_family_has_one_vote(answers, verdict):
    assert blame(*answers) == verdict


def test_a_kernel_that_is_not_fully_checked_needs_two_families():
    stand_in = replace(CPU, platform="a")
    terms = {"source": stand_in, "gaps": ["Oclgrind cannot run it"]}
    assert blame(("a", RIGHT), **terms) == Blame.UNDECIDED
    assert blame(("a", RIGHT), ("b", RIGHT), **terms) == Blame.DRIVER
    assert blame(**terms, is_named=True) == Blame.DRIVER


@pytest.mark.parametrize("is_named", [False, True])
def test_a_drivers_own_family_is_never_the_truth(is_named):
    older = replace(TESTED, driver_version="0")
    assert blame(source=older, is_named=is_named) == Blame.UNDECIDED


def test_a_hang_is_tried_on_no_other_gpu():
    gpu = replace(GPU, platform="a"), AssertionError("it was run")
    terms = {"failure": HANG, "gaps": ["Oclgrind has checked only a sample"]}
    assert blame(gpu, **terms) == Blame.UNDECIDED
    assert blame(gpu, ("b", RIGHT), **terms) == Blame.DRIVER


@pytest.mark.parametrize(
    ("phase", "verdict"),
    [(Phase.BUILD, Blame.DRIVER), (Phase.QUEUED, Blame.DRIVER), (Phase.RUNNING, Blame.KERNEL)],
)
def test_a_race_excuses_no_crash_of_the_compiler(phase, verdict):
    assert blame(failure=Failure(Kind.CRASH, phase), own=(RACE,)) == verdict


def test_a_compiler_may_refuse_what_the_reference_warns_of():
    warning = Fault("warnings", "incompatible integer to pointer conversion")
    refusal = Failure(Kind.COMPILE, Phase.BUILD, detail=f"error: source:1: {warning.text}")
    assert blame(failure=refusal, own=(warning,)) == Blame.KERNEL
    assert blame(failure=replace(refusal, detail="error: other"), own=(warning,)) == Blame.DRIVER


def test_other_explanations_stand_in_the_way_unless_they_are_allowed():
    assert blame(suspects=(Fault("optimization", "simulated"),)) == Blame.UNDECIDED
    assert blame(suspects=(RACE,)) == Blame.KERNEL
    assert blame(suspects=(RACE,), allowed=["race"]) == Blame.DRIVER


def with_a_fault(tmp_path, parameter, statement, entry):
    """Returns a real wrong result of PoCL 3.1, with one more statement."""
    kernel = copy_case("triggers/wrong-struct-arg-shared", tmp_path / "case")
    source = kernel.read_text().replace("Tally t)", f"Tally t, {parameter})")
    kernel.write_text(source.replace("    t.bin[pick", f"    {statement}\n    t.bin[pick"))
    with kernel.with_suffix(".toml").open("a") as launch:
        launch.write(f"{entry}\n")
    return kernel


@pytest.mark.usefixtures("pocl_3_1")
@pytest.mark.parametrize(("value", "status"), [("(big + 1) & 0", 5), ("big + 1 > big", 6)])
def test_an_overflow_counts_only_if_the_output_depends_on_it(tmp_path, value, status):
    kernel = with_a_fault(tmp_path, "int big", f"t.bin[0] += {value};", "big = 2147483647")
    assert run(["check", str(kernel), "--device", "pocl"]) == status


@pytest.mark.usefixtures("pocl_3_1")
@pytest.mark.slow
def test_a_harmless_race_does_not_clear_the_driver(tmp_path):
    kernel = with_a_fault(tmp_path, "global int *seen", "*seen += 1;", "seen = [0]")
    done = kreduce(kernel, "--device", "pocl")
    result = result_of(kernel)
    assert (done.returncode, result["oracle"], "race" in result["checks"]) == (0, "wrong", True)
    assert "Your kernel also has a fault, which this failure does not need" in done.stdout
    assert result["kernel_faults"][0]["check"] == "race"
    assert result["common_cure"] == "Work on a private copy of the argument"


@pytest.mark.usefixtures("pocl_3_1")
@pytest.mark.parametrize(
    ("source", "options", "why"),
    [
        (kernel_with("out[i] = 1.5;"), "-Werror", "builds without -Werror"),
        (kernel_with("half h = i; out[i] = h;", FP16), "", "lacks cl_khr_fp16"),
    ],
)
def test_a_build_error_that_is_the_compilers_right_is_no_bug(tmp_path, capfd, source, options, why):
    kernel = write_case(tmp_path, source, f'options = "{options}"\n{OUT_16}')
    assert run(["check", str(kernel), "--device", "pocl"]) == 7
    assert why in capfd.readouterr().out


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("out[0] = sub_group_scan_inclusive_add(1);", "data race"),
        ("out[i << 24] = sub_group_reduce_add(1);", "Invalid write"),
        (
            "int t[2]; t[i & 1] += 1; out[i] = intel_sub_group_shuffle_up(0, t[out[i] & 1], 0);",
            "unset",
        ),
    ],
)
@pytest.mark.slow
def test_a_sub_group_hides_no_fault(tmp_path, prefix_of, body, said):
    launch = 'global = [8]\nlocal = [8]\noptions = "-cl-std=CL3.0"\nargs.out.count = 8'
    kernel = write_case(tmp_path, kernel_with(body), launch)
    done = kreduce("check", kernel, "--icd", prefix_of("intel-2026.2"))
    assert (done.returncode, said in done.stdout) == (6, True)


def test_a_race_that_only_a_stand_in_can_see_is_undecided(tmp_path, capfd):
    kernel = write_case(tmp_path, kernel_with('__asm__ volatile("nop"); out[i / 4] = i;'))
    assert run(["check", str(kernel), "--device", "pocl"]) == 7
    assert "depends on the order of its work-items" in capfd.readouterr().out
