"""Whole reductions of real PoCL bugs, held against the independent judge."""

import signal
import subprocess

import pytest
from support import COMMAND, copy_case, judge, kreduce, result_of, wait_until

pytestmark = pytest.mark.usefixtures("pocl_3_1")
SLOW = pytest.mark.slow
POCL = "--device", "pocl"


@pytest.mark.parametrize(
    ("name", "flags", "oracle", "most_tokens"),
    [
        pytest.param("cases/ripple", ["--oracle", "hang"], "hang", 45, marks=SLOW),
        pytest.param(
            "cases/mesh",
            ["--oracle", "compile", "--match", "pocl_image_types"],
            "compile",
            15,
            marks=SLOW,
        ),
        pytest.param("triggers/crash-loop-after-conditional-barrier", [], "crash", 70, marks=SLOW),
    ],
)
def test_reduction(tmp_path, name, flags, oracle, most_tokens):
    kernel = copy_case(name, tmp_path / "my case")
    inputs = {path: path.read_bytes() for path in kernel.parent.rglob("*") if path.is_file()}
    done = kreduce(kernel, *POCL, *flags, cwd=kernel.parent)
    folder, result = kernel.with_suffix(".reduced"), result_of(kernel)
    assert done.returncode == 0
    assert judge(name, folder) == f"valid, {oracle}, {result['tokens']['after']} tokens\n"
    assert (result["status"], result["oracle"], result["minimal"]) == ("reduced", oracle, True)
    assert result["tokens"]["after"] <= most_tokens
    assert [each["lanes"] for each in result["lanes"]] == [[1, 3]] * (name == "cases/ripple")
    assert {"race", "termination", "barrier-path"} <= set(result["checks"])
    assert ("long-wait" in result["checks"]) == (oracle == "hang")
    assert (folder / "kernel.cl").read_text() in done.stdout
    assert result["repro"]["verified"] and result["findings"] and result["workarounds"]
    left = {p for p in kernel.parent.rglob("*") if p.is_file() and folder not in p.parents}
    assert {path: path.read_bytes() for path in left} == inputs


def interrupt(kernel, log):
    command = [*COMMAND, kernel, *POCL]
    with log.open("w") as file, subprocess.Popen(command, stderr=file, stdout=file) as process:
        wait_until(lambda: " tokens | " in log.read_text().partition("| from ")[2])
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    return result_of(kernel)


def test_interrupting_keeps_a_failing_case(tmp_path):
    kernel = copy_case("cases/dedup", tmp_path / "case")
    result = interrupt(kernel, tmp_path / "log")
    assert (result["status"], result["minimal"]) == ("stopped", False)
    assert result["tokens"]["after"] < result["tokens"]["before"]
    assert judge("cases/dedup", kernel.with_suffix(".reduced")).startswith("valid, wrong")


@SLOW
def test_the_same_command_resumes_an_interrupted_reduction(tmp_path):
    kernel = copy_case("cases/dedup", tmp_path / "case")
    folder, first = kernel.with_suffix(".reduced"), interrupt(kernel, tmp_path / "log")
    done = kreduce(kernel, *POCL, "--no-experiments")
    assert f"resuming from {first['tokens']['after']:,} tokens" in done.stderr
    assert result_of(kernel)["tokens"]["after"] <= 50
    assert judge("cases/dedup", folder).startswith("valid, wrong")
    assert kreduce("check", folder / "kernel.cl", *POCL).returncode == 5


def test_another_failure_than_the_one_asked_for_is_named(tmp_path):
    kernel = copy_case("triggers/wrong-sin-vector-lane", tmp_path / "case")
    done = kreduce(kernel, *POCL, "--oracle", "crash")
    assert (done.returncode, "it shows a wrong result" in done.stdout) == (4, True)
    assert kreduce("check", kernel, *POCL, "--tolerance", "0.1").returncode == 0
