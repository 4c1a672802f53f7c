"""Experiments on cases that are small already. Failures under `faulty_driver` are simulated."""

import json

import pytest
from support import kreduce, write_case

pytestmark = pytest.mark.usefixtures("pocl_3_1")
ONE_ITEM = "global = [1]\nlocal = [1]\n"


def reported(folder, source, launch, *flags):
    write_case(folder, source, launch)
    done = kreduce("report", folder, "--resets-per-minute", "0", *flags)
    assert done.returncode == 0, done.stderr
    result = json.loads((folder / "result.json").read_text())
    assert result["repro"]["verified"], result["repro"]
    return " ".join(each["text"] for each in result["findings"])


def simulated(bug, **variables):
    entries = {"BUG": bug, "FACE": "abort:amd", "DELAY": "0", **variables}
    return "".join(f'env.FAULTY_{name} = "{value}"\n' for name, value in entries.items())


def test_a_wrong_lane_and_its_threshold_are_named(tmp_path):
    source = "kernel void k(global int *a) {\n*a = sin((float2)(3e7f, 1e-4f)).s1 > 2e-3f;\n}\n"
    said = reported(tmp_path, source, f"{ONE_ITEM}args.a = [0]", "--device", "pocl")
    assert "kernel.cl:2 is wrong in lane .s1 when lane .s0 is above about 8" in said
    assert "Scalar `sin()` is right" in said
    found = json.loads((tmp_path / "result.json").read_text())["findings"]
    assert [each["builtin"] for each in found if each["topic"] == "builtin"] == ["sin"]


@pytest.mark.slow
def test_the_passing_sizes_on_both_sides_are_given(tmp_path, faulty_driver):
    source = """kernel void k(global uchar *a, global uchar *b) {
        int x = get_global_id(0), y = get_global_id(1);
        b[x * 32 + y] = a[y * 32 + x];
    }"""
    launch = "global = [32, 32]\nlocal = [1, 1]\nargs.b.count = 1024\n"
    launch += f'args.a = {{ count = 1024, fill = "random" }}\n{simulated("size", SIZE=32)}'
    said = reported(tmp_path, source, launch, "--icd", faulty_driver)
    assert "it fails at 32x32, and passes below at 31x31 and above at 33x33" in said


@pytest.mark.slow
def test_arguments_and_repeats_are_counted(tmp_path, faulty_driver):
    source = "kernel void k(global int *a, global int *b) {}"
    launch = (
        f"{ONE_ITEM}repeat = 2\nargs = {{ a = [0], b = [0] }}\n{simulated('buffers', BUFFERS=2)}"
    )
    said = reported(tmp_path, source, launch, "--icd", faulty_driver)
    assert "It needs 2 arguments" in said and "It needs 2 launches" in said
