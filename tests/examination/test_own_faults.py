"""Kernels that are invalid themselves, and references that cannot serve."""

import pytest
from support import OUT_16, copy_case, kernel_with, kreduce, result_of, words, write_case

from kreduce.cli.main import run
from kreduce.validity.references import References

POCL = "--device", "pocl"
NOISE = "int other = i * 3;\nfor (int j = 0; j < 3; j++) other += j;\n"


def reduced(kernel):
    return (kernel.with_suffix(".reduced") / "kernel.cl").read_text()


def test_a_fault_is_named_first_and_reduced_at_its_own_line(tmp_path):
    (tmp_path / "store.h").write_text("void store(__global int *p)\n{\n    *p = 1;\n}\n")
    body = f"{NOISE}out[i] = other;\nstore(out + i + 16);"
    kernel = write_case(tmp_path, kernel_with(body, '#include "store.h"\n'))
    done = kreduce("kernel.cl", *POCL, cwd=tmp_path)
    result = result_of(kernel)
    assert (done.returncode, result["status"]) == (6, "kernel-fault")
    assert "store.h:3: Invalid write" in done.stderr
    assert (result["kernel_faults"][0]["file"], result["kernel_faults"][0]["line"]) == (
        "store.h",
        3,
    )
    assert reduced(kernel).startswith("// The kernel's own fault, not a driver bug: store.h:3")
    assert "other" not in reduced(kernel)
    assert kreduce("check", "kernel.reduced/kernel.cl", *POCL, cwd=tmp_path).returncode == 6


@pytest.mark.slow
def test_an_endless_loop_keeps_its_own_condition(tmp_path):
    loop = "for (uchar left = 9; left != 0; left -= 2)"
    body = f"{NOISE}{loop}\n((volatile global int *)out)[i] = other;"
    kernel = write_case(tmp_path, kernel_with(body))
    assert kreduce(kernel, *POCL, "--oracle", "hang").returncode == 6
    assert "left != 0 ; left -= 2" in words(reduced(kernel))
    assert result_of(kernel)["tokens"]["after"] < 30


@pytest.mark.slow
def test_a_loop_that_is_only_too_long_for_oclgrind_is_no_fault(tmp_path):
    body = "for (int left = i ? 0 : 3000000; left; left--) out[i] ^= left;"
    done = kreduce("check", write_case(tmp_path, kernel_with(body)), *POCL)
    assert (done.returncode, "agrees with the reference's" in done.stdout) == (0, True)


@pytest.mark.usefixtures("pocl_3_1")
def test_a_loop_that_nothing_has_seen_end_is_not_launched_on_a_gpu(
    tmp_path, faulty_driver, monkeypatch, capfd
):
    """The GPU is simulated, and Oclgrind gives up early."""
    monkeypatch.setattr(References, "with_long_loops", calibrated_briefly)
    monkeypatch.setattr(References, "calibrated", calibrated_briefly)
    variables = f'env = {{ FAULTY_DEVICE = "gpu", FAULTY_STATE = "{tmp_path}" }}\n'
    body = "for (int left = 9000; left; left--) out[i] ^= left;"
    kernel = write_case(tmp_path, kernel_with(body), variables + OUT_16)
    monkeypatch.setenv("OCL_ICD_VENDORS", str(faulty_driver))
    assert run(["check", str(kernel)]) == 7
    assert "name a CPU driver with --reference" in capfd.readouterr().out
    assert " k " not in (tmp_path / "log").read_text()


def calibrated_briefly(references, case, *terms, **more):
    return references.for_a_guess(case)


@pytest.mark.usefixtures("pocl_3_1")
@pytest.mark.slow
def test_allow_goes_on_past_a_harmless_race(tmp_path):
    kernel = copy_case("triggers/wrong-struct-arg-shared", tmp_path / "case")
    racy = kernel.read_text().replace("Tally t)", "Tally t, local int *last)")
    kernel.write_text(racy.replace("    t.bin[pick", "    *last = gid;\n    t.bin[pick"))
    with kernel.with_suffix(".toml").open("a") as launch:
        launch.write("last = { count = 1 }\n")
    refused = kreduce("check", kernel, *POCL)
    assert (refused.returncode, "It also fails" in refused.stdout) == (6, True)
    done = kreduce(kernel, *POCL, "--allow", "race", "--no-experiments")
    result = result_of(kernel)
    assert (done.returncode, result["oracle"], "race" in result["checks"]) == (0, "wrong", True)
    assert "no longer has what --allow race let through" in done.stdout
    assert result["kernel_faults"][0]["check"] == "race"


@pytest.mark.slow
def test_a_wrong_result_that_rests_on_an_address_is_the_kernels_own(tmp_path):
    kernel = write_case(tmp_path, kernel_with(f"{NOISE}out[i] = other + (int)(long)out;"))
    done = kreduce(kernel, *POCL)
    assert (done.returncode, "a pointer is read as a number" in done.stdout) == (6, True)
    assert reduced(kernel).startswith("// The kernel's own fault")


@pytest.mark.parametrize(("index", "status"), [("i", 0), ("i + 1", 6)])
def test_a_big_launch_is_validated_on_its_first_and_last_group(tmp_path, index, status):
    launch = "global = [8388608]\nlocal = [64]\n[args]\nout = { count = 8388608 }"
    kernel = write_case(tmp_path, kernel_with(f"out[{index}] = i;"), launch)
    done = kreduce("check", kernel, "--oracle", "crash", *POCL)
    assert (done.returncode, "first and last work-group" in done.stderr) == (status, not status)


def test_what_oclgrind_cannot_build_falls_back_to_another_device(tmp_path):
    source = kernel_with("out[i] = sizeof(dev_image_t) > 0;")  # a type that only PoCL declares
    done = kreduce("check", write_case(tmp_path, source, OUT_16), *POCL)
    assert (done.returncode, "Oclgrind cannot run this kernel" in done.stderr) == (0, True)


def test_an_output_that_nothing_can_confirm_does_not_pass(tmp_path, monkeypatch, capfd):
    """It is simulated that no driver can stand in for Oclgrind."""
    monkeypatch.setattr(References, "on_stand_ins", lambda *terms: [])
    kernel = write_case(tmp_path, kernel_with("out[i] = sizeof(dev_image_t) > 0;"))
    assert run(["check", str(kernel), *POCL]) == 7
    assert "No reference can run it" in capfd.readouterr().out


def test_opencl_c_3(tmp_path):
    source = kernel_with("out[i] = get_global_linear_id();")
    kernel = write_case(tmp_path, source, 'options = "-cl-std=CL3.0"\n' + OUT_16)
    done = kreduce("check", kernel, *POCL)
    assert (done.returncode, "Oclgrind" in done.stderr) == (0, False)
