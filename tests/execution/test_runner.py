"""The runner on real drivers. Its hangs and crashes are the kernels' own."""

import struct
from contextlib import closing
from dataclasses import replace

import psutil
import pytest
from support import OUT_16, case_of, kernel_with

from kreduce.errors import AbandonedError, InputError
from kreduce.execution import catalog
from kreduce.execution.process import Limits
from kreduce.execution.protocol import FINDINGS_FILE, Device, Ending, Phase
from kreduce.execution.requests import Request
from kreduce.execution.runner import Runner
from kreduce.inputs.launch_errors import launch_error

LIMITS = Limits(running=30, other=60, memory=4 << 30)
SPIN = "while (((volatile __global int *)out)[i] == 0);"


def request(body, launch=OUT_16):
    case = case_of(kernel_with(body), launch)
    return Request(case.source.text, "k", case.launch)


def assert_works(runner):
    seen = runner.run(request("out[i] = i;"), LIMITS)
    assert seen.buffers == {"out": struct.pack("16i", *range(16))}


def test_a_hang_is_ended_and_the_next_run_works(pocl):
    seen = pocl.run(request(SPIN), replace(LIMITS, running=0.3))
    assert (seen.ending, seen.phase) == (Ending.TIMEOUT, Phase.RUNNING)
    assert_works(pocl)


def test_a_crash_is_named_and_the_next_run_works(pocl):
    seen = pocl.run(request("out[(long)(i + 1) << 44] = 1;"), LIMITS)
    assert (seen.ending, seen.phase, seen.code) == (Ending.DIED, Phase.RUNNING, "SIGSEGV")
    assert_works(pocl)


def test_a_build_error_keeps_its_log_and_the_worker(pocl):
    assert_works(pocl)
    worker = pocl.warm_up()
    seen = pocl.run(request("out[i] = nonsense;"), LIMITS)
    assert (seen.ending, seen.phase) == (Ending.ERROR, Phase.BUILD)
    assert "nonsense" in seen.build_log
    assert pocl.warm_up() is worker
    for _ in range(2):  # the first takes the spare
        pocl.run(request(""), LIMITS, fresh=True)
    assert not worker.is_alive


def test_repeats_share_buffers_and_the_offset_counts(pocl):
    seen = pocl.run(
        request("out[i]++;", "global=[2]\noffset=[1]\nrepeat=3\nargs.out=[0,0,0]"), LIMITS
    )
    assert seen.buffers == {"out": struct.pack("3i", 0, 3, 3)}


def test_output_is_capped(oclgrind):
    seen = oclgrind.run(request(f'for (int j = 0; j < 500; j++) printf("{"x" * 99}\\n");'), LIMITS)
    assert seen.ending == Ending.DONE
    assert 60_000 < len(seen.stdout) < 70_000


def test_the_launch_limit_holds_on_oclgrind_too(oclgrind):
    seen = oclgrind.run(request(SPIN), replace(LIMITS, running=0.3))
    assert (seen.ending, seen.phase) == (Ending.TIMEOUT, Phase.RUNNING)


def test_memory_is_limited(oclgrind):
    runaway = replace(request(SPIN), environment={"OCLGRIND_UNINITIALIZED": "1"})
    assert oclgrind.run(runaway, replace(LIMITS, memory=200 << 20)).ending == Ending.MEMORY
    assert_works(oclgrind)


def device(name, kind, platform="Vendor"):
    return Device(name, platform, "1", kind)


CPU = device("cpu-haswell", "CPU", "Portable Computing Language")
GPUS = [device("Radeon 7", "GPU"), device("Radeon 70", "GPU")]
SIMULATOR = device("Oclgrind Simulator", "other", "Oclgrind")


def test_choosing_devices():
    everything = [CPU, *GPUS, SIMULATOR]
    chosen = [catalog.choose_device(everything, name) for name in (None, "PoCL", "2", "radeon 7")]
    assert chosen == [GPUS[0], CPU, GPUS[1], GPUS[0]]
    with pytest.raises(InputError, match="several devices match"):
        catalog.choose_device(everything, "radeon")
    with pytest.raises(InputError, match="no OpenCL device found; "):
        catalog.choose_device([SIMULATOR], None)


def test_the_reference_is_oclgrind_else_a_cpu_else_the_device():
    lists = [CPU, *GPUS, SIMULATOR], [*GPUS, CPU], GPUS
    assert [catalog.choose_reference(each, None, GPUS[1]) for each in lists] == [
        SIMULATOR,
        CPU,
        GPUS[1],
    ]


def test_a_build_log_need_not_be_utf_8(pocl):
    source = '#line 1 "caf\\351.h"\n#warning mind this\n' + kernel_with("")
    seen = pocl.run(Request(source, "k", None), LIMITS)
    assert (seen.ending, "mind this" in seen.build_log) == (Ending.DONE, True)


def test_more_local_memory_than_the_device_has_is_no_crash(pocl):
    source = "kernel void k(global int *out, local int *p) { *p = 1; *out = *p; }"
    case = case_of(source, "global = [1]\nargs = { out.count = 1, p.count = 100_000_000 }")
    seen = pocl.run(Request(source, "k", case.launch), LIMITS)
    assert "__local memory" in launch_error(seen.code)


def test_no_more_workers_start_than_are_used(pocl, tmp_path):
    with closing(Runner(pocl.device, tmp_path, jobs=64)) as runner:
        for _ in range(3):
            assert_works(runner)
        assert len(list(tmp_path.iterdir())) == 1


def test_a_launch_that_gives_way_has_a_lower_priority_and_can_be_abandoned(pocl, tmp_path):
    def look():
        if any(each.nice() > own.nice() for each in own.children()):
            raise AbandonedError

    own = psutil.Process()
    with closing(Runner(pocl.device, tmp_path, look)) as runner:
        worker = runner.warm_up()
        with pytest.raises(AbandonedError):
            runner.run(request(SPIN), replace(LIMITS, gives_way=True))
        assert not worker.is_alive


@pytest.mark.parametrize(
    ("stops_at", "ending"), [("^Invalid w", Ending.DIED), ("", Ending.TIMEOUT)]
)
def test_oclgrind_s_run_ends_at_the_finding_that_the_request_names(oclgrind, stops_at, ending):
    stray = request(f"out[99] = 1; {SPIN}")
    stray = replace(stray, environment={"OCLGRIND_LOG": FINDINGS_FILE}, stops_at=stops_at)
    seen = oclgrind.run(stray, LIMITS if stops_at else replace(LIMITS, running=0.3))
    assert (seen.ending, "Invalid write" in seen.stderr) == (ending, True)
