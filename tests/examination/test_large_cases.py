"""`check` and `reduce` find the work-groups, or the step, in which a failure lies."""

import tomllib

import pytest
from support import copy_case, judge, kreduce, result_of, write_case

from kreduce.cli.main import run
from kreduce.validity.oclgrind import slices

# PoCL's sin() is wrong in one lane if another is huge, which happens in one work-item here.
SPOILT = """kernel void k(global float *out, int spot) {
    int at = get_global_id(1) * get_global_size(0) + get_group_id(0) * 16 + get_local_id(0);
    float sum = 0;
    for (int j = 0; j < 16; j++) sum += j;
    out[at] = sum * sin((float2)(at == spot ? 3e7f : 1, 1e-4f)).y;
}"""


def launch(spot, side=512):
    sizes = f"global = [{side}, {side}]\nlocal = [16, 4]"
    return f"{sizes}\nargs.out.count = {side * side}\nargs.spot = {spot}"


def test_one_wrong_value_is_blamed_by_its_own_work_groups(tmp_path, pocl_3_1):
    done = kreduce("check", write_case(tmp_path, SPOILT, launch(300 * 512 + 70)))
    assert done.returncode == 5, done.stdout
    assert "out[153670] is" in done.stdout
    assert "the 16 by 4 work-items that begin at the global id (64, 300)" in done.stdout


def test_another_driver_gives_the_output_and_its_bug_is_not_the_devices(
    tmp_path, prefix_of, pocl_3_1
):
    kernel = write_case(tmp_path, SPOILT, launch(300 * 512 + 70))
    intel = prefix_of("intel-2026.2")
    assert kreduce("check", kernel, "--also", intel).returncode == 5
    done = kreduce("check", kernel, "--icd", intel, "--also", "/etc/OpenCL/vendors/pocl.icd")
    assert done.returncode == 0, done.stdout
    assert "all of its output agrees with the reference's (PoCL" in done.stdout


def test_a_budget_ends_the_comparison_and_the_verdict_says_so(tmp_path, monkeypatch, capsys):
    """Oclgrind's share of the budget is spent at once here, however fast the machine is."""
    monkeypatch.setattr(slices, "_SHARE_OF_THE_BUDGET", 1e-9)
    kernel = write_case(tmp_path, SPOILT, launch(-1))
    assert run(["check", str(kernel), "--budget", "1h"]) == 0
    said = capsys.readouterr().out
    assert ("only 1% of its output was compared" in said, "agrees" in said) == (True, False), said
    done = kreduce("check", kernel, "--budget", "0.01s")
    assert (done.returncode, "Raise --budget" in done.stdout) == (7, True)


def test_a_fault_in_a_middle_work_group_is_the_kernels(tmp_path):
    source = SPOILT.replace(
        "sin((float2)(at == spot ? 3e7f : 1, 1e-4f)).y", "(at == spot ? out[-1] : 1)"
    )
    done = kreduce("check", write_case(tmp_path, source, launch(300 * 512 + 70)))
    assert (done.returncode, "kernel.cl:5: Invalid read" in done.stdout) == (6, True), done.stdout


def test_a_simulated_hang_of_a_gpu_is_found_with_few_resets(tmp_path, faulty_driver):
    source = """kernel void k(global float4 *out) {
        int at = get_global_id(1) * 256 + get_global_id(0);
        float4 sum = out[at];
        for (int j = 0; j < 400; j++) sum += j;
        out[at] = at == 150 * 256 + 99 ? round(sum) : sum;
    }"""
    kernel = write_case(
        tmp_path, source, "global = [256, 256]\nlocal = [4, 4]\nargs.out.count = 65536"
    )
    fault = {"FAULTY_BUG": "round", "FAULTY_FACE": "error:-36", "FAULTY_DELAY": "2"}
    flags = "--icd", faulty_driver, "--oracle", "hang"
    done = kreduce("check", kernel, *flags, FAULTY_STATE=str(tmp_path), **fault)
    assert done.returncode == 5, done.stdout
    assert "the 4 by 4 work-items that begin at the global id (96, 148)" in done.stdout
    assert (tmp_path / "log").read_text().count(" hang") == 4


def test_a_sequence_names_its_first_wrong_step(tmp_path, pocl_3_1):
    source = """kernel void scale(global float2 *v, float by) { v->x *= by; }
    kernel void wave(global float2 *v, global float *out) { *out += 100 * sin(*v).y; }"""
    scale = '[[step]]\nkernel = "scale"\nglobal = 1\nargs = { v.buffer = "v", by = 6000 }\n'
    wave = '[[step]]\nkernel = "wave"\nglobal = 1\nargs = { v.buffer = "v", out.buffer = "out" }\n'
    buffers = 'v = { type = "float2", fill = [1, 1e-4] }\nout = { type = "float", count = 1 }\n'
    steps = f"format = 2\n[buffers]\n{buffers}{(scale + wave) * 3}"
    done = kreduce("check", write_case(tmp_path, source, steps))
    assert done.returncode == 5, done.stdout + done.stderr
    assert "The first wrong step is step 4, a launch of wave." in done.stdout


@pytest.mark.slow
def test_a_1080p_launch_with_one_wrong_pixel_is_reduced(tmp_path, pocl_3_1):
    kernel = copy_case("large/lens", tmp_path / "lens")
    assert kreduce(kernel).returncode == 0
    result = result_of(kernel)
    sizes = tomllib.loads((kernel.with_suffix(".reduced") / "kernel.toml").read_text())["global"]
    assert (result["tokens"]["after"] <= 45, sizes, result["repro"]["verified"]) == (
        True,
        [1],
        True,
    )
    assert judge("large/lens", kernel.with_suffix(".reduced")).startswith("valid, wrong")
