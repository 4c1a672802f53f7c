"""`kreduce capture` looks at every launch of a program, on PoCL."""

import json
import re
import sys
import tomllib

import pytest
from support import BENCHMARKS, kreduce

# Each argument is a launch: a kernel's name, and a number for it.
PROGRAM = '''
import os, sys
import numpy as np, pyopencl as cl
SOURCE = """
kernel void wave(global float *out, float x) {
    out[get_global_id(0)] = 99 * sin((float2)(x, 1e-4f)).y; }
kernel void add(global float *out, float x) { out[get_global_id(0)] += x; }
kernel void rounded(global int *out, float x) {
    out[get_global_id(0)] = 1e6f * native_sin(x + get_global_id(0)); }
kernel void queued(global int *out, float x) { out[1 + atomic_inc(out) % 64u] = get_global_id(0); }
kernel void flag(global int *out, float x) { if (get_global_id(0) % 2) *out = 1; }
kernel void any_one(global int *out, float x) {
    for (volatile int i = 0; i < 2e4f && x && !get_global_id(0); i++);
    *out = get_global_id(0); }
"""
context = cl.Context(cl.get_platforms()[0].get_devices())
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build()
size = int(os.environ.get("BYTES", 1024))
most = 0
for word in sys.argv[1:]:
    name, _, x = word.partition("=")
    out = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(size // 4, np.int32))
    terms = (256,), (64,), out, np.float32(x or 1)
    if name.startswith("late_"):
        late = cl.CommandQueue(context)
        gate = cl.UserEvent(context)
        cl.Kernel(program, name[5:])(late, *terms, wait_for=[gate])
        continue
    cl.Kernel(program, name)(queue, *terms)
    data = os.path.join(os.environ["KREDUCE_RECORDING"], "data")
    most = max(most, len(os.listdir(data)))
queue.finish()
if "gate" in globals():
    marks = os.path.join(os.environ["KREDUCE_RECORDING"], "launch-2")
    while os.path.exists(marks):
        cl.Kernel(program, "add")(queue, *terms)
        queue.finish()
    gate.set_status(cl.command_execution_status.COMPLETE)
    late.finish()
print("files", most)
'''


def capture(folder, flags, *launches, **environment):
    (folder / "program.py").write_text(PROGRAM)
    command = sys.executable, "program.py", *launches
    return kreduce("capture", *flags.split(), "--", *command, cwd=folder, **environment)


def verdicts(done):
    return re.findall(r"^ +\d+  (\w+) +256 +64 +[\d.]+  (.+)$", done.stdout, re.MULTILINE)


def test_the_wrong_launch_is_saved_and_each_kernel_has_a_case(tmp_path, pocl_3_1):
    launches = "add", "wave", "wave=3e7", "add=2", "wave=2"
    done = capture(tmp_path, "--oracle wrong --list --all", *launches)
    assert done.returncode == 0, done.stderr
    assert [verdict for _, verdict in verdicts(done)] == [
        "passes",
        "passes",
        "wrong",
        *["passes"] * 2,
    ]
    assert "Launch 3, of wave, is wrong." in done.stderr
    folder = tmp_path / "kreduce-capture"
    assert sorted(path.name for path in folder.iterdir()) == ["launch-1-add", "launch-3-wave"]
    assert kreduce("batch", folder, "--check-only", "-o", tmp_path / "batch").returncode == 5


def test_the_program_is_ended_at_a_wrong_launch_of_a_new_kernel(tmp_path, pocl_3_1):
    launches = *(f"add={x}" for x in range(100)), "wave=3e7", *(f"add={x}" for x in range(9000))
    done = capture(tmp_path, "--oracle wrong", *launches)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    saved = tomllib.loads((tmp_path / "kreduce-capture/kernel.toml").read_text())
    assert (saved["kernel"], saved["args"]["x"]["value"]) == ("wave", 3e7)


def test_a_launch_that_ends_after_later_ones_are_forgotten_is_checked(tmp_path, pocl_3_1):
    done = capture(tmp_path, "--oracle wrong --window 1", "late_wave=3e7", "add")
    assert (done.returncode, "Launch 1, of wave, is wrong" in done.stderr) == (0, True), done.stderr


def test_rounding_atomics_and_harmless_races_raise_no_alarm(tmp_path):
    done = capture(tmp_path, "--oracle wrong --list", "rounded", "queued", "flag", "wave")
    assert done.returncode == 4, done.stderr
    assert [verdict for _, verdict in verdicts(done)] == ["passes"] * 4
    assert "Compared 4 of 4 launches with Oclgrind" in done.stderr
    assert not (tmp_path / "kreduce-capture").exists()


def test_a_race_for_one_of_several_good_values_is_not_taken(tmp_path):
    done = capture(tmp_path, "--oracle wrong --list", "any_one")
    assert done.returncode == 4, done.stderr
    assert verdicts(done) in ([("any_one", "invalid")], [("any_one", "passes")])


def test_the_program_waits_when_the_disk_is_full_and_no_launch_is_lost(tmp_path):
    launches = (f"add={x}" for x in range(1, 31))
    done = capture(tmp_path, "--oracle wrong --disk 3", *launches, BYTES="1000000")
    assert (done.returncode, "Compared 30 of 30" in done.stderr) == (4, True), done.stderr
    assert int(done.stdout.split()[-1]) <= 6


def test_what_the_budget_leaves_out_is_named(tmp_path):
    done = capture(tmp_path, "--oracle wrong --list --budget 0.01s", "add", "wave")
    assert done.returncode == 4
    assert "Not compared: 2 launches of add, wave (the budget ran out)." in done.stderr


def test_a_list_without_the_wrong_oracle_compares_nothing(tmp_path):
    done = capture(tmp_path, "--oracle hang --list", "wave=3e7")
    assert (done.returncode, verdicts(done)) == (0, [("wave", "not compared")])


@pytest.mark.parametrize("flags", ["--list --kernel add", "--oracle wrong --reference none"])
def test_flags_that_cannot_work_are_refused_before_the_program_runs(tmp_path, flags):
    done = capture(tmp_path, flags, "add")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert not (tmp_path / "kreduce-capture").exists()


@pytest.mark.slow
def test_one_wrong_value_in_240_launches_is_found_and_reduced(tmp_path, pocl_3_1):
    program = sys.executable, BENCHMARKS / "programs/frames.py", "--side", 64, "--spoil", 40
    done = kreduce("capture", "--oracle", "wrong", "--reduce", "--", *program, cwd=tmp_path)
    assert (done.returncode, "Launch 163, of shimmer, is wrong" in done.stderr) == (0, True)
    result = json.loads((tmp_path / "kreduce-capture/kernel.reduced/result.json").read_text())
    assert result["tokens"]["after"] <= 45
