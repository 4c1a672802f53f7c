"""Whole commands under the fault-injecting driver. Every failure here is simulated."""

import json
import os
import re
import shlex
import signal
import sqlite3
import subprocess
import tomllib
from contextlib import closing
from unittest.mock import Mock

import pytest
from simulated import QUICK_HANGS, Job, misses
from support import COMMAND, ROOT, kreduce, result_of, wait_until, write_case

from kreduce.api import reduction
from kreduce.cli.main import run
from kreduce.errors import DeviceLostError
from kreduce.reducer.pass_list import LAUNCH
from kreduce.report import verification

pytestmark = pytest.mark.usefixtures("pocl_3_1")


def launches(job, what):
    log = job.folder / "log"
    return (
        [line.split()[1] for line in log.read_text().splitlines() if line.endswith(what)]
        if log.exists()
        else []
    )


def rewrite(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["round", "buffers", "loop", "leftover", "listing"])
def test_an_example_ends_at_its_minimum(tmp_path, faulty_driver, name):
    job = Job(tmp_path / name, faulty_driver, name, FAULTY_LISTING_RATE="0.1", **QUICK_HANGS)
    result = job.reduce()
    assert (misses(name, job), result["minimal"], result["rate"]) == ([], True, 1)
    assert bool(launches(job, "dead")) == (name == "loop")
    assert ("(listing)" in launches(job, "crash")) == (name == "listing")


@pytest.mark.slow
def test_the_exact_size_is_kept(tmp_path, faulty_driver):
    """At 32 by 32, to be quick; the benchmark runs it at 2048."""
    job = Job(tmp_path / "size", faulty_driver, "size", FAULTY_SIZE="32", FAULTY_DELAY="0")
    for old, new in (("2048", "32"), ("4194304", "1024"), ("error:-36", "abort:amd")):
        for name in ("kernel.cl", "kernel.toml"):
            rewrite(job.folder / name, old, new)
    job.reduce()
    assert misses("size", job) == ["global is [32, 32]"]


@pytest.mark.slow
def test_a_failure_that_needs_bulk_stays_large(tmp_path, faulty_driver):
    """Only the first failing runs, to be quick; the benchmark runs it to the end."""
    job = Job(tmp_path / "pressure", faulty_driver, "pressure", **QUICK_HANGS)
    result = job.reduce("--max-failures", "8")
    assert (result["status"], result["runs"]["failing"], len(launches(job, "hang"))) == (
        "stopped",
        8,
        8,
    )
    assert 150 < result["tokens"]["after"] < result["tokens"]["before"]
    assert "erfc" in job.pair()[0] and job.output_fails()


@pytest.mark.slow
def test_a_case_that_fails_only_in_a_worker_is_not_the_result(tmp_path, faulty_driver):
    source = "kernel void stray(global int *out) { out[get_global_id(0)] = 1; }"
    kernel = write_case(tmp_path, source, "global = [8]\nlocal = [1]\nargs.out.count = 8\n")
    done = kreduce(kernel, "--icd", faulty_driver, FAULTY_BUG="stray")
    assert "fails only in kreduce's own process" in done.stderr
    result = result_of(kernel)
    assert (result["repro"]["verified"], result["minimal"]) == (True, True)
    assert result["tokens"]["after"] == 7
    assert tomllib.loads((tmp_path / "kernel.reduced/kernel.toml").read_text())["global"] == [4]


def test_repro_c_costs_a_gpu_one_failure(tmp_path, faulty_driver, monkeypatch):
    monkeypatch.setenv("FAULTY_DEVICE", "gpu")
    monkeypatch.setenv("FAULTY_BUG", "stray")
    monkeypatch.setattr(verification, "_objection", runs := Mock(wraps=verification._objection))
    kernel = write_case(tmp_path, "kernel void stray() { ; }", "global = [4]\nlocal = [4]\n")
    flags = "--skip", ",".join(each.name for each in LAUNCH), "--resets-per-minute", "0"
    run([str(kernel), "--icd", str(faulty_driver), *flags])
    assert (result_of(kernel)["repro"]["verified"], runs.call_count) == (True, 1)


@pytest.mark.slow
def test_a_pattern_in_the_binary_is_reduced_without_a_launch(tmp_path, faulty_driver):
    job = Job(tmp_path / "loop", faulty_driver, "loop")
    result = job.reduce(
        "--oracle", "binary", "--match", "LOOP:.*ATOMIC_CMPXCHG", "--disassemble", "tr a-z A-Z <{}"
    )
    assert (result["oracle"], result["tokens"]["after"]) == ("binary", 23)
    assert set(launches(job, "")) == {"good"}
    offer = shlex.split(result["summary"].rpartition("run: kreduce ")[2])
    done = kreduce(*offer, "--recover", job.flags[-1], FAULTY_STATE=str(job.folder), **QUICK_HANGS)
    assert (done.returncode, "a hang" in done.stdout) == (5, True)


@pytest.mark.slow
def test_a_dead_device_ends_with_exit_3_and_the_next_command_goes_on(tmp_path, faulty_driver):
    job = Job(tmp_path / "job", faulty_driver, None, FAULTY_WEDGE="1", **QUICK_HANGS)
    recover, job.flags = job.flags[2:], job.flags[:2]
    assert job.start().wait() == 3
    assert json.loads((job.output / "result.json").read_text())["status"] == "device-lost"
    result = job.reduce(*recover, "--max-failures", "2")
    assert (result["status"], job.pair() is not None) == ("stopped", True)


def test_a_crash_in_listing_is_measured(tmp_path, faulty_driver):
    variables = {"FAULTY_BUG": "listing", "FAULTY_RATE": "0.3", "FAULTY_STATE": str(tmp_path)}
    done = kreduce("devices", "--icd", faulty_driver, "--tries", "10", **variables)
    crashes = int(done.stdout.partition("listing devices: ")[2].split()[0])
    assert (done.returncode, "SIGSEGV" in done.stdout) == (5, True)
    assert 0 < crashes <= (tmp_path / "log").read_text().count("(listing) crash")


@pytest.mark.slow
def test_the_boot_recipe_outlasts_a_kill_and_a_reboot(tmp_path, faulty_driver):
    job = Job(tmp_path / "my job", faulty_driver, None, **QUICK_HANGS)
    command = [*COMMAND, "kernel.cl", *job.flags, "--resets-per-minute", "0", "--no-experiments"]
    (job.folder / "command").write_text(f"exec {shlex.join(command)}\n")
    recipe = ROOT / "examples/resume-at-boot"
    unit = (recipe / "kreduce@.service").read_text()
    program, argument = unit.partition("ExecStart=/usr/local/bin/")[2].split()[:2]
    state = tmp_path / "state"
    state.mkdir()
    environment, job.folder, folder = (
        job.environment | {"FAULTY_STATE": str(state)},
        state,
        job.folder,
    )

    def boot():
        return subprocess.Popen(
            [recipe / program, argument.replace("%f", str(folder))],
            env=environment,
            start_new_session=True,
        )

    with boot() as first:
        wait_until(lambda: len(launches(job, "hang")) >= 8)
        os.killpg(first.pid, signal.SIGKILL)
    assert job.pair() and not (folder / "finished").exists()
    with closing(sqlite3.connect(job.output / ".journal.sqlite")) as journal, journal:
        journal.execute("UPDATE entries SET boot = 'an earlier boot'")  # simulated
    before = len(launches(job, "hang"))
    assert boot().wait() == 0
    result = json.loads((job.output / "result.json").read_text())
    assert (misses("round", job), (folder / "finished").read_text()) == ([], "0\n")
    assert result["runs"]["failing"] == len(launches(job, "hang")) - before
    assert result["runs"]["device"] < result["runs"]["tested"]
    assert tomllib.loads(job.pair()[1])["env"] == {"FAULTY_BUG": "round"}
    before = launches(job, "")
    assert (boot().wait(), launches(job, "")) == (0, before)


def test_a_device_that_is_dead_on_resuming_does_not_cost_the_earlier_result(
    tmp_path, faulty_driver, monkeypatch
):
    job = Job(tmp_path / "job", faulty_driver, None, **QUICK_HANGS)
    earlier = job.reduce("--max-failures", "2")
    monkeypatch.setattr(reduction, "Session", Mock(side_effect=DeviceLostError("simulated")))
    assert run([str(job.folder / "kernel.cl")]) == 3
    assert json.loads((job.output / "result.json").read_text())["status"] == "device-lost"
    assert json.loads((job.output / "previous-1/result.json").read_text()) == earlier


@pytest.mark.slow
def test_a_simulated_hang_in_a_builtin_gets_its_lanes_named_and_a_formula(tmp_path, faulty_driver):
    source = "kernel void k(global float4 *a)\n{\n    *a = round(*a);\n}\n"
    launch = 'global = [1]\nargs.a = [0.5, 1.5, -2.5, 0.2]\nenv.FAULTY_BUG = "round"\n'
    kernel = write_case(tmp_path, source, launch)
    variables = {"FAULTY_FACE": "abort:amd", "FAULTY_DELAY": "0"}
    done = kreduce(kernel, "--icd", faulty_driver, cwd=tmp_path, **variables)
    assert "on all 4 lanes" in done.stdout and "the fourth lane (.s3)" in done.stdout
    assert "Write round() at kernel.cl:3 as a formula for float4." in done.stdout, done.stdout
    subprocess.run(re.search(r"patch -p1.*", done.stdout)[0], shell=True, cwd=tmp_path, check=True)
    assert kreduce("check", kernel, "--icd", faulty_driver, **variables).returncode == 0
