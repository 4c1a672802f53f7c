"""The commands as a user runs them, on cases that need no driver bug."""

import os
import subprocess
import sys
import zipfile
from shutil import copytree, ignore_patterns

import psutil
import pytest
from support import (
    COMMAND,
    OUT_16,
    ROOT,
    is_alive,
    kernel_with,
    kreduce,
    result_of,
    wait_until,
    write_case,
)

from kreduce.cli.main import run
from kreduce.examination import one_case
from kreduce.execution.requests import RetryLimit

GOOD = kernel_with("out[i] = i;")
POCL = "--device", "pocl"


def test_devices():
    done = kreduce("devices")
    assert done.returncode == 0
    for platform in ("Portable Computing Language", "Oclgrind"):
        (line,) = (line for line in done.stdout.splitlines() if f"({platform}, driver " in line)
        assert line.endswith("ok")


def test_a_missing_driver_and_reference_come_with_remedies(tmp_path):
    done = kreduce("devices", OCL_ICD_VENDORS=str(tmp_path), KREDUCE_OCLGRIND="")
    assert done.returncode == 2
    assert "apt-get install pocl-opencl-icd" in done.stderr


def test_a_missing_linker_is_not_a_crash_bug(tmp_path, pocl_3_1):
    # Simulated: clang looks in COMPILER_PATH first, and finds a linker that fails.
    (tmp_path / "ld").write_text("#!/bin/sh\necho 'ld: cannot find -lgcc' >&2; exit 1")
    (tmp_path / "ld").chmod(0o755)
    done = kreduce(write_case(tmp_path, GOOD), *POCL, COMPILER_PATH=str(tmp_path))
    assert done.returncode == 2
    assert "install a linker" in done.stderr


def test_init_then_check(tmp_path):
    source = (
        "typedef struct { char c; float4 v; } S;\n"
        "__kernel void k(__global float4 *a, __local int *t,"
        " S s, float2 gain) { a[get_global_id(1) * 16 + get_global_id(0)] = s.v + gain.x + SHIFT; }"
    )
    kernel = write_case(tmp_path / "a folder", source, launch=None)
    assert kreduce("init", kernel, "-D", "SHIFT=1 + 1").returncode == 0
    done = kreduce("check", kernel, *POCL)
    assert (done.returncode, "agrees with the reference" in done.stdout) == (0, True)
    assert "exists already" in kreduce("init", kernel).stderr
    assert sorted(path.name for path in kernel.parent.iterdir()) == ["kernel.cl", "kernel.toml"]


def test_a_kernel_that_passes_exits_4_and_sees_the_devices_macros(tmp_path, monkeypatch):
    monkeypatch.setattr(one_case, "FOR_AN_ORIGINAL", RetryLimit(3))  # in place of 200 launches
    source = f"#if __OPENCL_VERSION__ < 100 || !defined(M_PI_F)\n#error\n#endif\n{GOOD}"
    kernel = write_case(tmp_path, source)
    assert run([str(kernel), *POCL]) == 4
    assert result_of(kernel)["status"] == "not-reproduced"
    assert not (tmp_path / "kernel.reduced" / "kernel.cl").exists()


@pytest.mark.slow
def test_a_kernel_that_ends_late_is_slow_not_hung(tmp_path):
    body = "if (!i) for (volatile uint j = 0; j < 500000000; j++);"
    kernel = write_case(tmp_path, kernel_with(body))
    done = kreduce(kernel, *POCL, "--oracle", "hang", "--timeout", "0.01")
    assert (done.returncode, result_of(kernel)["status"]) == (4, "slow")


def test_a_stand_in_may_not_call_a_kernel_invalid(tmp_path):
    kernel = write_case(tmp_path, kernel_with("out[(long)(i + 1) << 44] = 1;"))
    done = kreduce(kernel, *POCL, "--reference", "pocl")
    assert (done.returncode, "the reference cannot run this kernel" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("source", "launch", "flags", "message"),
    [
        (None, None, [], "kernel.cl: no such file"),
        ("Dear vendor, it hangs.", None, [], "no __kernel function"),
        (GOOD + GOOD.replace(" k(", " j("), OUT_16, [], "several kernels (k, j)"),
        (GOOD, "kernel = 'kk'\n" + OUT_16, [], "did you mean 'k'"),
        (GOOD, "global = [16", [], "not valid TOML"),
        (GOOD, "Global = [16]", [], "did you mean 'global'"),
        (GOOD, "format = 3", [], "upgrade kreduce"),
        (GOOD, OUT_16 + "[failure]\noracle = 'hung'", [], "failure.oracle hung"),
        (GOOD, OUT_16 + "[failure]\nallow = 'rase'", [], "kernel.toml: failure.allow rase"),
        (GOOD, OUT_16 + "[failure]\nallow = ['race']", [], '"race,bounds"'),
        (GOOD, OUT_16 + "[failure]\ndevice = 'gone'", [], "kernel.toml: failure.device gone"),
        (GOOD, OUT_16.replace("[16]", "[99999]").replace("[4]", "[99999]"), POCL, "local"),
        (GOOD, OUT_16, ["--oracle", "hung"], "did you mean 'hang'"),
        (GOOD, OUT_16, ["--device", "voodoo"], "no such device; use one of 0"),
        (GOOD, OUT_16, ["--icd", "kernel.cl"], "does not load"),
        (GOOD, OUT_16, ["--match", "("], "--match ("),
        (GOOD, OUT_16, ["--budget", "soon"], "such as 90s"),
        (GOOD, OUT_16, ["--frsh"], "--fresh"),
        (GOOD, OUT_16, ["-o", "."], "would overwrite this input"),
        (GOOD, OUT_16, ["--oracle", "wrong", "--reference", "none"], "needs a reference"),
        (kernel_with("out[i] = j;"), OUT_16, POCL, "kernel.cl:4: use of undeclared identifier 'j'"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_bad_input_gets_one_line_and_leaves_nothing(
    tmp_path, monkeypatch, capfd, source, launch, flags, message
):
    if source:
        write_case(tmp_path, source, launch)
    before = sorted(tmp_path.iterdir())
    monkeypatch.chdir(tmp_path)
    status = run(["kernel.cl", *flags])
    (line,) = (line for line in capfd.readouterr().err.splitlines() if " tokens | " not in line)
    assert (status, message in line) == (2, True), line
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["."], "use kreduce batch"),
        (["check", "."], "use kreduce batch"),
        (["check", "/"], "use kreduce batch"),
        (["init", "."], "not a regular file"),
        (["chek", "k.cl"], "did you mean 'check'"),
        (["batch", "x" * 300], "File name too long"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_is_no_kernel_gets_one_line(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    assert run(words) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_no_worker_outlives_sigkill_and_the_next_run_clears_up(tmp_path):
    kernel = write_case(tmp_path, kernel_with("while (!((volatile __global int *)out)[i]);"))
    (temporary := tmp_path / "tmp").mkdir()
    command = [*COMMAND, kernel, *POCL, "--reference", "none"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(temporary)}) as process:
        wait_until((tmp_path / "kernel.reduced" / "kernel.cl").exists)
        wait_until(
            lambda: any(_is_spinning(child) for child in psutil.Process(process.pid).children())
        )
        workers = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    wait_until(lambda: not any(map(is_alive, workers)), seconds=20)
    assert list(temporary.iterdir())
    kreduce("devices", TMPDIR=str(temporary))
    assert not list(temporary.iterdir())


def _is_spinning(process):
    return is_alive(process) and process.cpu_times().user > 3


def test_the_wheel_ships_every_module_and_the_grammar(tmp_path):
    copy = copytree(ROOT, tmp_path / "copy", ignore=ignore_patterns(".*", "*.egg-info", "build"))
    build = [sys.executable, "-m", "pip", "wheel", "--no-deps", "-q", "-w", tmp_path, copy]
    subprocess.run(build, check=True, capture_output=True)
    shipped = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    modules = {str(path.relative_to(ROOT)) for path in (ROOT / "kreduce").rglob("*.py")}
    assert modules | {"kreduce/grammars/opencl.toml"} <= shipped
