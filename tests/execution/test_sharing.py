"""Workers that share a device. The GPU and its exclusive-process mode are simulated."""

import os
import shlex
import sys
from contextlib import closing

import pytest
from support import kreduce, result_of, write_case

from kreduce.execution import catalog
from kreduce.execution.recovery import HealthProblem, Recovery
from kreduce.execution.runner import Runner
from kreduce.reducer.pass_list import LAUNCH

COUNT_WORKERS = """
import psutil, sys
children = psutil.Process(int(sys.argv[1])).children()
started = [each for each in children if each.status() != "zombie"]
print(sum("kreduce.execution.opencl.worker" in each.cmdline() for each in started))
"""


@pytest.mark.parametrize("reference", ["oclgrind", "pocl"])
def test_a_gpu_in_exclusive_mode_is_never_asked_for_a_second_context(
    tmp_path, faulty_driver, reference
):
    source = "kernel void stray() { ; }"
    kernel = write_case(tmp_path / "case", source, "global = [4]\nlocal = [4]\n")
    mode = {"FAULTY_DEVICE": "exclusive", "FAULTY_STATE": str(tmp_path), "FAULTY_BUG": "stray"}
    flags = "--icd", faulty_driver, "--recover", f"touch '{tmp_path}/recovered'"
    if reference == "pocl":  # the tested GPU is its own reference, and a passing kernel will do
        kernel.write_text("kernel void k() {}")
        assert kreduce("check", kernel, *flags, "--reference", "pocl", **mode).returncode == 0
    else:
        skipped = "--skip", ",".join(each.name for each in LAUNCH), "--resets-per-minute", "0"
        assert kreduce(kernel, *flags, *skipped, **mode).returncode == 0
        assert result_of(kernel)["repro"]["verified"]
    assert "refused" not in (tmp_path / "log").read_text()
    assert not (tmp_path / "recovered").exists()


def test_two_runners_take_turns_on_an_exclusive_gpu_that_refuses_a_stranger(
    tmp_path, faulty_driver, scratch
):
    mode = {"FAULTY_DEVICE": "exclusive", "FAULTY_STATE": str(tmp_path)}
    gpu = catalog.find_devices(scratch, catalog.Driver(faulty_driver, environment=mode))[0]
    with (
        closing(Runner(gpu, scratch, environment=mode)) as first,
        closing(Runner(gpu, scratch, environment=mode | {"OTHER": "1"})) as second,
    ):
        assert [each.health_problem() for each in (first, second, first)] == [None] * 3
        done = kreduce("devices", "--icd", faulty_driver, **mode)
    assert (done.returncode, "exclusive mode" in done.stdout) == (2, True)


def test_no_worker_is_left_while_the_recovery_command_runs(pocl, oclgrind, tmp_path):
    count = tmp_path / "count"
    command = f"{shlex.join([sys.executable, '-c', COUNT_WORKERS, str(os.getpid())])} > '{count}'"
    assert (pocl.health_problem(), oclgrind.health_problem()) == (None, None)
    recovery = Recovery(command, has_worked=True)
    recovery.pause = lambda seconds: None
    recovery.ensure(lambda: None if count.exists() else HealthProblem("simulated", "reset it"))
    assert count.read_text() == "0\n"
    assert pocl.health_problem() is None
