"""A real Dask scheduler and workers on loopback, started with the commands in the docs."""

import json
import socket
import subprocess
from contextlib import ExitStack

import psutil
import pytest
from support import commands_in, kernel_with, shell, start_shell, wait_until, write_case

from kreduce.batch import file_transfer
from kreduce.errors import InputError

pytestmark = pytest.mark.usefixtures("pocl_3_1")
# PoCL's own header defines this name.
LEAKING = kernel_with(
    "out[i] = twice(i) + 3; out[i] ^= 5;", 'typedef int INTTYPE;\n#include "../h/t.h"\n'
)


@pytest.fixture
def cluster(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    keys, starts = commands_in("batch.md")[1:]
    make, exports = keys.split("\n", 1)
    assert shell(make, tmp_path).returncode == 0
    scheduler, worker, batch = (
        starts.replace("HOST", "127.0.0.1").replace("8786", port).splitlines()
    )
    with ExitStack() as stack:

        def start(command, **terms):
            process = stack.enter_context(
                start_shell(f"{exports}exec {command}", tmp_path, **terms)
            )
            stack.callback(process.kill)
            return process

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", int(port))) == 0

        start(scheduler, stderr=subprocess.DEVNULL)
        wait_until(is_listening)
        workers = [start(f"{worker} --no-nanny", stderr=subprocess.DEVNULL) for _ in range(2)]
        yield workers, lambda flags: start(f"{batch} {flags}", stderr=subprocess.PIPE)


@pytest.mark.slow
def test_a_case_goes_on_from_its_best_when_its_worker_is_killed(tmp_path, cluster):
    workers, start = cluster
    write_case(tmp_path / "kernels/bad", LEAKING)
    write_case(tmp_path / "kernels/good", kernel_with("out[i] = i;"))
    (tmp_path / "kernels/h").mkdir()
    (tmp_path / "kernels/h/t.h").write_text("int twice(int x) { return 2 * x; }")
    folder, batch = tmp_path / "reduced/cases/bad/kernel.cl.reduced", start("--no-experiments")
    wait_until(lambda: (folder / "kernel.cl").exists() or batch.poll() is not None)

    def is_reducing(worker):
        return any(".journal" in file.path for file in psutil.Process(worker.pid).open_files())

    assert batch.poll() is None, batch.stderr.read()
    next(filter(is_reducing, workers)).kill()
    said = batch.communicate()[1]
    assert (batch.returncode, "its worker went down" in said) == (5, True), said
    summary = json.loads((tmp_path / "reduced/summary.json").read_text())
    assert [each["status"] for each in summary["inputs"]] == ["failing", "passing"]
    assert [(each["members"], each["tokens"]) for each in summary["groups"]] == [
        (["bad/kernel.cl"], 11)
    ]
    assert not list(folder.glob("previous-*"))
    job = json.loads((folder / ".report.json").read_text())["job"]
    assert job["settings"]["source"] == str(tmp_path / "kernels/bad/kernel.cl")


@pytest.mark.slow
def test_a_simulated_killer_of_workers_is_set_aside(tmp_path, cluster):
    workers, start = cluster
    write_case(tmp_path / "kernels/killer", kernel_with("out[i] = i;"))
    (tmp_path / "cpp").write_text("#!/bin/sh\nkill -9 $PPID\n")
    (tmp_path / "cpp").chmod(0o755)
    batch = start(f"--cpp {tmp_path / 'cpp'}")
    batch.communicate()
    assert (batch.returncode, [each.wait() for each in workers]) == (3, [-9, -9])
    (entry,) = json.loads((tmp_path / "reduced/summary.json").read_text())["inputs"]
    assert (entry["status"], entry["stage"]) == ("failing", "set-aside")


@pytest.mark.parametrize("name", ["../outside", "/outside"])
def test_a_transferred_file_stays_in_its_folder(tmp_path, name):
    with pytest.raises(InputError, match="outside its folder"):
        file_transfer.unpack({name: b""}, tmp_path / "folder")


@pytest.mark.slow
def test_losing_the_scheduler_still_writes_the_reports(tmp_path, cluster):
    _, start = cluster
    for number in range(100):
        write_case(tmp_path / f"kernels/{number}", kernel_with(f"out[i] = {number};"))
    batch = start("")
    next(line for line in batch.stderr if line.startswith("passing"))
    next(each for each in psutil.Process().children() if "scheduler" in each.cmdline()).kill()
    said = batch.communicate()[1]
    assert (batch.returncode, "Traceback" in said) == (3, False), said
    assert json.loads((tmp_path / "reduced/summary.json").read_text())["status"] == "device-lost"
