"""`kreduce capture` on real programs and PoCL."""

import json
import os
import re
import signal
import subprocess
import sys
import tomllib

import numpy as np
import psutil
import pytest
from support import COMMAND, ROOT, compiled, is_alive, judge, kreduce, wait_until

from kreduce.capture import layering
from kreduce.cli.main import run
from kreduce.syntax.grammar import IMAGE_WORDS

ENDLESS = "kernel void spin(volatile global int *a, global int *b, int c) { while (*a); }"
WILD = "kernel void wild(global int *a, global int *b, int c) { a[1L << 44] = 1; }"


def capture(folder, *arguments, **environment):
    return kreduce("capture", *arguments, cwd=folder, **environment)


def launch_in(folder, name="kernel.toml"):
    return tomllib.loads((folder / "kreduce-capture" / name).read_text())


def test_the_layer_agrees_with_the_khronos_headers(tmp_path):
    text = (layering.SOURCES / "opencl.h").read_text()
    slots = re.findall(r"X\((\d+), \w+, (\w+),", text)
    claims = [f"offsetof(cl_icd_dispatch, cl{name}) == {n} * sizeof(void *)" for n, name in slots]
    claims += [f"{name} == {value}" for name, value in re.findall(r"(CL_\w+) = (\S+),", text)]
    for code, word in IMAGE_WORDS.items():
        group = {0x113: "ADDRESS_", 0x114: "FILTER_"}.get(code >> 4, "")
        claims.append(f"CL_{group}{word} == {code}")
    lines = (f'_Static_assert({claim}, "");' for claim in claims)
    source = "\n".join(["#include <CL/cl_layer.h>", "#include <stddef.h>", *lines])
    strict = ["cc", "-fsyntax-only", "-Wall", "-Wextra", "-Werror"]
    done = subprocess.run(
        [*strict, "-DCL_TARGET_OPENCL_VERSION=300", "-xc", "-"], input=source, text=True
    )
    assert (done.returncode, len(slots) > 40) == (0, True)
    assert subprocess.run([*strict, *layering.SOURCES.glob("*.c")]).returncode == 0


@pytest.mark.parametrize(
    ("mode", "number"), [("threads", 101), ("parts", 3), ("linked", 1), ("images", 1)]
)
def test_the_output_is_unchanged_and_the_replay_gives_it(tmp_path, application, mode, number):
    plain = subprocess.check_output([application, mode], text=True)
    window = "--window", 3
    done = capture(tmp_path, *window, "--launch-number", number, "--", application, mode)
    assert (done.returncode, done.stdout) == (0, plain), done.stderr
    saved = np.fromfile(tmp_path / "kreduce-capture/outputs/sum.bin", np.int32)
    assert saved.tolist() == list(map(int, plain.split()))
    assert "The replay's output is the program's, byte for byte" in done.stderr, done.stderr
    if mode == "parts":  # the whole window, with the host's write, ends in the same output
        steps = launch_in(tmp_path, "sequence.toml")["step"]
        assert [step.get("write", "launch") for step in steps] == ["launch", "sum", *["launch"] * 2]


def test_launches_that_cannot_be_waited_for_in_place(tmp_path, application):
    done = capture(tmp_path, "--no-replay", "--", application, "gated")
    assert done.stdout == "100 102 104 106 108 110 112 114\n"
    assert launch_in(tmp_path)["args"]["part"]["fill"] == list(range(100, 108))
    done = capture(tmp_path, "--no-replay", "-o", "second", "--", application, "awkward")
    assert done.stdout == subprocess.check_output([application, "awkward"], text=True)
    assert "after 7 launches, and none hung or crashed" in done.stderr
    window = tomllib.loads((tmp_path / "second/sequence.toml").read_text())
    assert (sum("kernel" in step for step in window["step"]), window["options"]) == (
        6,
        "-DUNUSED=5",
    )


def test_a_hang_is_named_and_the_process_tree_is_ended(tmp_path, application):
    script = 'sleep 600 & echo $! > stray; "$@"; echo went on'
    flags = "--timeout", "4", "--no-replay", "--window", "3"
    done = capture(
        tmp_path, *flags, "--", "sh", "-c", script, "-", application, "many", 5, 32, ENDLESS
    )
    assert (done.returncode, "went on" in done.stdout) == (0, False)
    assert "Launch 6, of spin, hung: no end after 4 s" in done.stderr
    assert not psutil.pid_exists(int((tmp_path / "stray").read_text()))
    assert launch_in(tmp_path)["args"]["a"]["fill"] == [15 + 5 * i for i in range(8)]
    assert [s["kernel"] for s in launch_in(tmp_path, "sequence.toml")["step"]] == [
        "add",
        "add",
        "spin",
    ]


def test_a_crash_and_a_build_error_are_named(tmp_path, application):
    done = capture(tmp_path, "--no-replay", "--", application, "many", 2, 32, WILD)
    assert "Launch 3, of wild, crashed (SIGSEGV)" in done.stderr
    done = capture(
        tmp_path, "--no-replay", "--", application, "many", 2, 32, "kernel void k() { ! }"
    )
    assert "Build 2 failed (clBuildProgram: error -11)" in done.stderr
    assert (tmp_path / "kreduce-capture-2/kernel.cl").read_text() == "kernel void k() { ! }"
    assert launch_in(tmp_path)["kernel"] == "wild"


def test_the_case_outlives_kreduce_and_disk_use_is_bounded(tmp_path, application):
    arguments = "capture", "--disk", "3", "--", application, "many", "40", "1000000", ENDLESS
    with psutil.Popen([*COMMAND, *arguments], cwd=tmp_path, start_new_session=True) as process:
        recording = tmp_path / "kreduce-capture/recording"
        wait_until((recording / "launch-41/start.json").exists)
        (child,) = process.children()
        os.killpg(process.pid, signal.SIGKILL)
    wait_until(lambda: not is_alive(child))
    files = {path.stat().st_ino: path.stat().st_size for path in recording.rglob("*")}
    assert 2e6 < sum(files.values()) < 4.2e6
    done = kreduce("import", "kreduce-capture", "-o", "rescued", cwd=tmp_path)
    assert (done.returncode, "This is launch 41, of spin." in done.stdout) == (0, True)
    start = recording / "launch-41/start.json"
    blob = start.with_name(json.loads(start.read_text())["data"][0])
    for damaged in (blob, start):
        damaged.write_bytes(damaged.read_bytes()[:40])
        done = kreduce("import", recording, cwd=tmp_path)
        assert (done.returncode, done.stderr.startswith(f"kreduce: {damaged}: ")) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--", "true"], "kreduce saw none of its OpenCL calls"),
        (["--", "no-such-program"], "no-such-program: No such file"),
        (["--", "@", "nothing"], "launched no kernel"),
        (["--", "@", "binary"], "its program came as a binary"),
        (["--", "@", "shared_memory"], "all of zero cannot be saved (it points to shared virtual"),
        (
            ["--timeout", 3, "--launch-number", 99, "--", "@", "many", 2, 32, ENDLESS],
            "Launch 3 hung or failed and was not recorded",
        ),
        (["--kernel", "ad", "--", "@", "many", 2, 32], "None was of ad; the last were of add"),
        (["--kernel", "add", "--launch-number", 3, "--", "@", "many", 2, 32], "only 2 of add"),
    ],
)
def test_what_cannot_be_captured_gets_one_line(
    tmp_path, monkeypatch, capfd, application, arguments, message
):
    monkeypatch.chdir(tmp_path)
    status = run(["capture", *(str(application if each == "@" else each) for each in arguments)])
    (line,) = capfd.readouterr().err.splitlines()
    assert (status, message in line) == (2, True), line


def test_a_simulated_failure_that_needs_an_earlier_program(tmp_path, application, faulty_driver):
    flags = "--icd", faulty_driver, "--resets-per-minute", "0"
    faults = {"FAULTY_BUG": "leftover", "FAULTY_FACE": "abort:amd", "FAULTY_DELAY": "0"}
    done = capture(tmp_path, *flags, "--", application, "two_programs", **faults)
    assert "Launch 3, of k, crashed (SIGABRT)" in done.stderr
    assert "Replayed: The kernel fails" in done.stderr, done.stderr
    assert len(launch_in(tmp_path)["step"]) == 3
    assert "step" not in launch_in(tmp_path, "alone.toml")


def test_an_error_at_the_end_of_a_launch_ends_the_program(tmp_path, application, faulty_driver):
    """Simulated."""
    faults = {"FAULTY_BUG": "leftover", "FAULTY_FACE": "error:-36", "FAULTY_DELAY": "0"}
    flags = "--icd", faulty_driver, "--no-replay"
    done = capture(tmp_path, *flags, "--", application, "two_programs", **faults)
    assert "Launch 3, of k, failed (clFinish: error -36)" in done.stderr


@pytest.mark.usefixtures("pocl_3_1")
@pytest.mark.parametrize("kind", ["C", "dlopen", "pyopencl"])
@pytest.mark.parametrize("reduces", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_real_hang_in_an_application(tmp_path, kind, reduces):
    examples = ROOT / "examples"
    command = [sys.executable, examples / "capture/waves.py"]
    if kind != "pyopencl":
        flag = "-lOpenCL" if kind == "C" else "-DLOAD_AT_RUN_TIME"
        command = [
            compiled(tmp_path, examples / "capture/waves.c", flag),
            examples / "ripple/kernel.cl",
        ]
    flags = ["--reduce"] if reduces else ["--no-replay", "--timeout", "8"]
    done = capture(tmp_path, *flags, "--", *command)
    assert (done.returncode, done.stdout.count("frame")) == (0, 5), done.stderr
    assert re.search(r"Launch \d+, of ripple, hung", done.stderr)
    assert launch_in(tmp_path)["args"]["table"]["fill"][13] == 2.8e7
    if reduces:
        folder = tmp_path / "kreduce-capture/kernel.reduced"
        assert judge("cases/ripple", folder).startswith("valid")
        assert json.loads((folder / "result.json").read_text())["repro"]["verified"]
