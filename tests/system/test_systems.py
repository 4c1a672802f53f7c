"""The ways of Windows and macOS, as far as Linux can take them, and repro.c under MinGW."""

import os
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest
from support import OUT_16, case_of, is_alive, kernel_with, kreduce, wait_until, write_case

from kreduce import system
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Device, Phase
from kreduce.report.repro import FailureCriteria, repro_files


def test_a_sentry_ends_a_worker_whose_controller_is_gone():
    lifeline, kept = os.pipe()
    script = (
        f"from kreduce.system.posix import *; exit_with_controller({lifeline}); print(); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with system.start_process([sys.executable, "-uc", script], [lifeline], **pipes) as worker:
        worker.stdout.readline()
        (sentry,) = psutil.Process(worker.pid).children()
        os.close(kept)
        assert worker.wait(30) == -9
    wait_until(lambda: not is_alive(sentry))


def test_the_reference_keeps_its_checks_where_it_cannot_fork(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from kreduce import system\nsystem.run_forked = lambda *_: None\n"
    )
    racy = write_case(tmp_path / "case", kernel_with("out[0] = i;"))
    done = kreduce("check", racy, PYTHONPATH=str(tmp_path))
    assert (done.returncode, "data race" in done.stdout) == (6, True)


@pytest.mark.parametrize("kind", [Kind.HANG, Kind.CRASH, Kind.WRONG, Kind.COMPILE, Kind.BINARY])
def test_repro_c_compiles_for_windows(tmp_path, kind):
    case = case_of(kernel_with("out[i] = i;"), OUT_16)
    failure = Failure(
        kind,
        Phase.RUNNING,
        "an access violation",
        "",
        frozenset({"out"} if kind == Kind.WRONG else ()),
    )
    failure = replace(failure, output={"out": b"1" * 64})
    terms = FailureCriteria(
        failure, Device("d", "p", "1", "GPU"), {"out": bytes(64)}, 0, 20, 3, False
    )
    source = repro_files(case, terms)["repro.c"]
    assert (b"seen.ending == DIED && seen.phase" in source) == (kind == Kind.CRASH)
    (tmp_path / "CL").symlink_to("/usr/include/CL")
    flags = "-std=c99", "-Wall", "-Wextra", "-Werror", "-I.", "-c", "-xc", "-"
    subprocess.run(["x86_64-w64-mingw32-gcc", *flags], input=source, cwd=tmp_path, check=True)


def test_a_name_that_the_console_cannot_show_is_no_error(tmp_path):
    kernel = write_case(tmp_path / "日本", kernel_with(""), launch=None)
    done = kreduce("init", kernel, PYTHONIOENCODING="cp1252")
    assert (done.returncode, "\\u65e5" in done.stdout) == (0, True)
