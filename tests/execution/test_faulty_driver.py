"""The fault-injecting driver itself, through plain pyopencl in child processes."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

PROLOGUE = """
import time
import numpy as np
import pyopencl as cl

queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()))

def build(body, parameters="global float4 *p"):
    program = cl._cl._Program(queue.context, f"kernel void k({parameters}) {{ {body} }}")
    program._build(b"")
    return program

def launch(program, size=(1,), room=64, repeat=1):
    global buffers
    kernel = cl.Kernel(program, "k")
    flags = cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(queue.context, flags, hostbuf=bytes(room)) for _ in range(kernel.num_args)]
    kernel.set_args(*buffers)
    for _ in range(repeat):
        event = cl.enqueue_nd_range_kernel(queue, kernel, size, None)
        queue.finish()
    return event

def read():
    values = np.empty(4, np.float32)
    cl.enqueue_copy(queue, values, buffers[0])
    return values.tolist()

def code_of(call, *arguments):
    try:
        call(*arguments)
    except cl.Error as error:
        return error.code
    return 0

BAD, GOOD = "while (atomic_cmpxchg((global int *)p, 0, 0));", "*p = 1;"
"""
# A hang that returns at once and leaves the context alive, so that one process can try many.
HARMLESS = {"face": "status:-5", "delay": 0}


class Driver:
    def __init__(self, library, state):
        self.library, self.state, self.children = library, state, []

    def start(self, script, **settings):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("FAULTY_")}
        for name, value in {"bug": "loop", "state": self.state, **settings}.items():
            environment[f"FAULTY_{name.upper()}"] = str(value)
        environment["OCL_ICD_VENDORS"] = str(self.library)
        environment["POCL_CACHE_DIR"] = str(self.library.parent / "cache")
        environment["PYOPENCL_NO_CACHE"] = "1"
        command = [sys.executable, "-u", "-c", PROLOGUE + script]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.children.append(subprocess.Popen(command, env=environment, text=True, **pipes))
        return self.children[-1]

    def run(self, script, status=0, **settings):
        child = self.start(script, **settings)
        output, self.stderr = child.communicate(timeout=60)
        assert child.returncode == status, self.stderr
        return output.splitlines()

    def outcomes(self):
        log = self.state / "log"
        return [line.split()[2] for line in log.read_text().splitlines()] if log.exists() else []

    def await_outcomes(self, expected):
        deadline = time.monotonic() + 60
        while self.outcomes() != expected:
            assert time.monotonic() < deadline, self.outcomes()
            time.sleep(0.02)


@pytest.fixture
def driver(faulty_driver, tmp_path):
    driver = Driver(faulty_driver, tmp_path)
    yield driver
    for child in driver.children:
        with child:
            child.kill()


def assert_stuck(child, seconds=0.3):
    with pytest.raises(subprocess.TimeoutExpired):
        child.wait(seconds)


def assert_outcomes(driver, bug, expected):
    driver.run(f"for body in {list(expected)}: launch(build(body))", bug=bug, **HARMLESS)
    assert dict(zip(expected, driver.outcomes(), strict=True)) == expected


def test_round_needs_four_live_lanes(driver):
    three = "p->x = round(p->x); p->y = round(p->y); p->w = round(p->w);"
    expected = {
        "*p = round(*p);": "hang",
        three: "pass",
        three + "p->z = round(p->z);": "hang",
        "p->xyw = round(*p).xyw;": "pass",
        "round(*p);": "pass",
        "if (p->x > 1) *p = round(*p);": "pass",
    }
    assert_outcomes(driver, "round", expected)


def test_round_still_rounds_and_counts_each_work_item_apart(driver):
    body = "global float *f = (global float *)p + get_global_id(0); *f = round(*f + 2.5f);"
    assert driver.run(f"launch(build({body!r}), (4,)); print(read())", bug="round") == [
        "[3.0, 3.0, 3.0, 3.0]"
    ]


def test_size_needs_a_transpose_at_exactly_that_size(driver):
    script = """
head = "size_t x = get_global_id(0), y = get_global_id(1), n = get_global_size(0);"
parameters = "global uchar *a, global uchar *b"
transpose = build(head + "a[x * n + y] = b[y * n + x];", parameters)
for side in 2047, 2048, 2049:
    launch(transpose, (side, side), side * side)
launch(build(head + "a[y * n + x] = b[y * n + x];", parameters), (2048, 2048), 2048 * 2048)
print(read())
"""
    assert driver.run(script, bug="size", **HARMLESS) == ["[0.0, 0.0, 0.0, 0.0]"]
    assert driver.outcomes() == ["pass", "hang", "pass", "pass"]


def test_buffers_needs_eight_and_a_second_launch_of_one_kernel(driver):
    script = """
seven, eight = (build("", ", ".join(f"global int *p{i}" for i in range(n))) for n in (7, 8))
launch(seven, repeat=2)
launch(eight)
launch(eight, repeat=2)
"""
    driver.run(script, -signal.SIGSEGV, bug="buffers")
    assert driver.outcomes() == ["pass"] * 4 + ["crash"]


def test_loop_shows_in_the_binary_exactly_when_it_hangs(driver):
    script = """
call = "atomic_cmpxchg((global int *)p, 0, 0)"
for body in BAD, f"do {call}; while (0);", f"{call}; while (p->x > 0) p->x -= p->y;":
    program = build(body)
    print(program.get_info(cl.program_info.BINARIES)[0].hex())
    launch(program)
"""
    binaries = map(bytes.fromhex, driver.run(script, **HARMLESS))
    assert [bool(re.search(b"loop:.*atomic_cmpxchg", b)) for b in binaries] == [True, False, False]
    assert driver.outcomes() == ["hang", "pass", "pass"]


def test_pressure_needs_the_call_and_much_live_code(driver):
    bulk = "float x = p->x;" + "x = x / p->y + 1;" * 60
    expected = {
        bulk + "p->x = erfc(x);": "hang",
        bulk + "p->x = erf(x);": "pass",
        bulk + "p->x = erfc(p->x);": "pass",
    }
    assert_outcomes(driver, "pressure", expected)


def test_a_seed_gives_one_sequence_across_processes(driver):
    def sequence(name, seed, *counts):
        driver.state = driver.state.with_name(driver.state.name + name)
        for count in counts:
            driver.run(f"launch(build(BAD), repeat={count})", rate=0.25, seed=seed, **HARMLESS)
        return driver.outcomes()

    whole = sequence("a", 1, 100)
    assert 12 <= whole.count("hang") <= 38
    assert sequence("b", 1, 40, 60) == whole != sequence("c", 2, 100)


@pytest.mark.parametrize(
    ("face", "delay", "outcome"), [("error", 0.3, "hang"), ("immediate", 600, "crash")]
)
def test_an_error_kills_the_context(driver, face, delay, outcome):
    script = "print(code_of(launch, build(BAD)), code_of(read), time.time())"
    *codes, ended = driver.run(script, face=f"{face}:-36", delay=delay, wedge=1)[0].split()
    assert codes == ["-36", "-36"]
    assert driver.outcomes() == [outcome]
    assert (driver.state / "dead").exists() == (outcome == "hang")
    if outcome == "hang":
        assert float(ended) - float((driver.state / "log").read_text().split()[0]) > 0.29


def test_unkillable_outlasts_sigkill_and_then_ends(driver):
    child = driver.start("launch(build(BAD))", face="unkillable", hold=2)
    driver.await_outcomes(["hang"])
    while "TracerPid:\t0\n" in Path(f"/proc/{child.pid}/status").read_text():
        assert child.poll() is None, child.stderr.read()
        time.sleep(0.01)
    child.kill()
    assert_stuck(child)
    assert child.wait(10) == -signal.SIGKILL


def test_a_wedged_device_is_dead_to_other_processes_until_recovery(driver):
    hung = driver.start("launch(build(BAD))", wedge=1)
    driver.await_outcomes(["hang"])
    script = f"""
import os
print(code_of(launch, build(GOOD)))
os.remove({str(driver.state / "dead")!r})
print(code_of(launch, build(GOOD)))
"""
    assert driver.run(script, wedge=1) == ["-5", "0"]
    assert driver.outcomes() == ["hang", "dead", "dead", "pass"]  # pyopencl retries after -5
    assert hung.poll() is None


def test_a_blocking_wedge_blocks_launches_and_listing(driver):
    launching = driver.start("launch(build(BAD)); launch(build(GOOD))", wedge="block", **HARMLESS)
    driver.await_outcomes(["hang", "dead"])
    assert_stuck(driver.start("", wedge="block"), 1.5)
    assert launching.poll() is None


@pytest.mark.parametrize("setting", [{"bug": "lop"}, {"face": "error"}, {"rate": "often"}])
def test_a_wrong_setting_is_no_simulated_failure(driver, setting):
    driver.run("", 78, **setting)
    assert "faulty driver:" in driver.stderr
