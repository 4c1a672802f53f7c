"""A device behind a real sshd on loopback. A reboot is simulated by stopping that server."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from support import (
    case_of,
    copy_case,
    executor_on,
    is_alive,
    judge,
    kreduce,
    result_of,
    wait_until,
    write_case,
)

from kreduce.errors import DriverError, InputError
from kreduce.execution import catalog, protocol, remote
from kreduce.execution.failures import Kind
from kreduce.execution.process import Limits
from kreduce.execution.recovery import Recovery
from kreduce.execution.remote import split_address
from kreduce.execution.requests import Request, Target
from kreduce.execution.runner import Runner
from kreduce.oracle.device_tester import DeviceTester
from kreduce.oracle.signature import Signature
from kreduce.oracle.tester import VerdictKind
from kreduce.oracle.timeouts import Timeouts
from kreduce.progress import ProgressTracker

SSHD = "/usr/sbin/sshd"


class Host:
    def __init__(self, folder):
        self.folder = folder
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.name = f"{getpass.getuser()}@127.0.0.1:{self.port}"
        for key in ("host", "user"):
            subprocess.run(
                ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True
            )
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nUsePAM no\n"
        )
        # The system's ssh, with this server's keys in the place of the user's own.
        (folder / "ssh").write_text(
            f'#!/bin/sh\necho "a banner"\nexec {shutil.which("ssh")} -F none -i {folder}/user '
            f'-oUserKnownHostsFile={folder}/known -oStrictHostKeyChecking=accept-new "$@"\n'
        )
        (folder / "ssh").chmod(0o755)
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)

    def start(self):
        self.server = subprocess.Popen([SSHD, "-D", "-f", self.folder / "sshd_config"])
        wait_until(lambda: psutil.Process(self.server.pid).net_connections())

    def processes(self):
        return psutil.Process(self.server.pid).children(recursive=True)

    def stop(self):
        running = self.processes()
        self.server.kill()
        self.server.wait()
        for process in running:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture
def host(tmp_path_factory, monkeypatch):
    host = Host(tmp_path_factory.mktemp("ssh"))
    monkeypatch.setenv("PATH", f"{host.folder}:{os.environ['PATH']}")
    host.start()
    yield host
    host.stop()


@pytest.mark.slow
def test_a_reduction_with_include_files_runs_only_its_worker_there(host, tmp_path, pocl_3_1):
    kernel = copy_case("cases/mesh", tmp_path / "case")
    seen, is_running = set(), True

    def watch():
        while is_running:
            for process in host.processes():
                with suppress(psutil.Error):
                    seen.update(process.cmdline())
            time.sleep(0.2)

    watcher = threading.Thread(target=watch)
    watcher.start()
    done = kreduce(
        kernel, "--device", f"ssh://{host.name}/pocl", "--oracle", "compile", "--no-experiments"
    )
    is_running = False
    watcher.join()
    assert done.returncode == 0
    assert result_of(kernel)["device"].endswith(f" on {host.name}")
    assert judge("cases/mesh", kernel.with_suffix(".reduced")) == "valid, compile, 11 tokens\n"
    assert "warm" in seen and "fork" not in seen  # the modes of a device's worker and of Oclgrind's
    wait_until(lambda: not any(map(is_alive, host.processes())))


@pytest.mark.parametrize(
    ("reboots", "verdict"), [(1, VerdictKind.PASSES), (2, VerdictKind.SAME_FAILURE)]
)
def test_a_host_that_goes_down_is_waited_for_and_believed_the_second_time(
    host, scratch, reboots, verdict
):
    device = catalog.find_devices(scratch, catalog.Driver(host=host.name))[0]
    recovery, left = Recovery(), [reboots]
    recovery.pause = lambda seconds: host.server.poll() is None or host.start()

    class Rebooting(Runner):
        def run(self, *terms):
            if left[0]:
                left[0] -= 1
                host.stop()
            return super().run(*terms)

    progress = ProgressTracker()
    with closing(Rebooting(device, scratch, recovery=recovery)) as runner:
        tester = DeviceTester(
            executor_on(runner, progress),
            Signature(frozenset({Kind.HANG})),
            Timeouts(None, 4 << 30),
            Target(device),
            tolerance=0,
        )
        assert tester.test(case_of("kernel void k() {}", "global = [1]")).kind == verdict
    assert progress.device_runs == 2


def test_another_protocol_and_a_host_that_is_down_are_named(host, scratch, monkeypatch):
    monkeypatch.setattr(protocol, "VERSION", 0)
    with pytest.raises(DriverError, match=r"speaks protocol \d+, this one 0"):
        catalog.find_devices(scratch, catalog.Driver(host=host.name))
    host.stop()
    done = kreduce("devices", f"ssh://{host.name}")
    host.start()
    assert (done.returncode, "Connection refused" in done.stderr) == (2, True)


# Copies at 1 MB/s, behind a buffer that takes whatever the sender writes.
SLOW_LINK = """
import os, queue, threading, time
parts = queue.SimpleQueue()
def take():
    while part := os.read(0, 1 << 16):
        parts.put(part)
    parts.put(b"")
threading.Thread(target=take).start()
with open(1, "wb") as out:
    while part := parts.get():
        time.sleep(len(part) / 1e6)
        out.write(part)
        out.flush()
"""


def test_a_transfer_on_a_simulated_slow_link_is_not_silence(pocl, scratch, monkeypatch):
    script = '"$0" -c "$1" | "$0" -m kreduce.execution.agent | "$0" -c "$1"'
    monkeypatch.setattr(
        remote, "_ssh_command", lambda _: ["sh", "-c", script, sys.executable, SLOW_LINK]
    )
    monkeypatch.setattr(remote, "_CLOSING_SECONDS", 1)
    case = case_of(
        "kernel void k(global char *p) { *p = 7; }", "global=[1]\nargs.p.count=6_000_000"
    )
    with closing(Runner(replace(pocl.device, host="far", kind="GPU"), scratch)) as runner:
        runner.make_ready(fresh=False)
        monkeypatch.setattr(remote, "_SILENCE_SECONDS", 4)  # each way takes 6 s
        seen = runner.run(Request(case.source.text, "k", case.launch), Limits(30, 60, 4 << 30))
    assert (seen.ending, seen.buffers["p"][:2]) == (protocol.Ending.DONE, b"\7\0")


@pytest.mark.parametrize("address", ["ssh://-oProxyCommand=x/gpu", "ssh://a b/gpu", "ssh:///gpu"])
def test_what_is_no_host_never_reaches_ssh(address):
    with pytest.raises(InputError, match="not an address"):
        split_address(address)


def test_addresses():
    assert split_address("SSH://me@[::1]:22/Radeon%20RX") == ("me@[::1]:22", "Radeon RX")
    assert split_address("ssh://box") == ("box", None)
    assert split_address("pocl") == (None, "pocl")


def test_a_bundle_has_neither_the_host_s_name_nor_its_variables(host, tmp_path, pocl_3_1):
    launch = 'kernel = "k"\nfailure.oracle = "compile"\nenv.API_TOKEN = "secret"\n'
    write_case(tmp_path, "typedef int INTTYPE; kernel void k(void) { }", launch)
    done = kreduce("report", tmp_path, "--device", f"ssh://{host.name}/pocl", "--zip")
    assert done.returncode == 0, done.stderr
    with zipfile.ZipFile(tmp_path / "bundle.zip") as packed:
        texts = "".join(packed.read(name).decode() for name in packed.namelist())
    assert "the device is on another machine" in texts
    assert "127.0.0.1" not in texts and "secret" not in texts
