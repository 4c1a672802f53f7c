"""Output that cannot be written is no bug in kreduce: it finishes, and exits as the manual says."""

import fcntl
import json
import os
import pty
import shutil
import signal
import subprocess
import termios

import pytest
from support import COMMAND, OUT_16, ROOT, kernel_with, shell, wait_until, write_case

FULL = "kreduce: standard output: No space left on device; send it to a writable file"
QUICK = "--device pocl --reference none --oracle binary --match . --no-experiments --max-failures 2"


def status_with_closed_pipes(command, cwd):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        done = subprocess.run([*COMMAND, *command.split()], cwd=cwd, stdout=pipe, stderr=pipe)
    return done.returncode


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("--help >/dev/full", 2),
        ("batch --help-all >/dev/full 2>&1", 2),
        ("--version >/dev/full", 2),
        ("--help >&- 2>&- <&-", 0),
        ("nothing.cl 2>/dev/full", 2),
        ("nothing.cl 2>&-", 2),
    ],
)
def test_help_and_complaints(tmp_path, command, status):
    done = shell(f"kreduce {command}", tmp_path)
    assert (done.returncode, done.stdout) == (status, "")
    assert (FULL in done.stderr) == command.endswith(" >/dev/full")


def test_a_reader_that_has_left_changes_no_status(tmp_path, pocl):
    write_case(tmp_path, kernel_with("out[0] = i;"))
    assert status_with_closed_pipes("--help", tmp_path) == 0
    assert status_with_closed_pipes("devices", tmp_path) == 0
    assert status_with_closed_pipes("check kernel.cl --device pocl", tmp_path) == 6


@pytest.mark.parametrize(("body", "status"), [("out[i] = i;", 2), ("out[0] = i;", 6)])
def test_a_check_whose_text_is_lost_does_not_exit_0(tmp_path, pocl, body, status):
    write_case(tmp_path, kernel_with(body))
    done = shell("kreduce check kernel.cl --device pocl >/dev/full", tmp_path)
    assert (done.returncode, FULL in done.stderr) == (status, True)


def test_commands_that_write_files_finish_them(tmp_path, pocl):
    write_case(tmp_path / "in", kernel_with("out[i] = i;"))
    shutil.copytree(ROOT / "tests/stored/recording", tmp_path / "recording")
    assert status_with_closed_pipes(f"in/kernel.cl -o out {QUICK}", tmp_path) == 0
    assert json.loads((tmp_path / "out/result.json").read_text())["oracle"] == "binary"
    (tmp_path / "out/report.md").unlink()
    for command, product in {
        "report out --no-experiments >&- 2>&- <&-": "out/report.md",
        "batch in --device pocl --reference none >/dev/full 2>&1": "in.reduced/junit.xml",
        "import recording >/dev/full": "recording.imported/kernel.toml",
    }.items():
        assert shell(f"kreduce {command}", tmp_path).returncode == 0, command
        assert (tmp_path / product).exists()


def take_the_terminal():
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests themselves may run under nohup
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def test_a_closed_terminal_is_one_interrupt(tmp_path, pocl):
    body = "".join(f"out[i] += i * {number};" for number in range(40))
    write_case(tmp_path, kernel_with(body), OUT_16)
    outer, inner = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "kernel.cl", *QUICK.split()[:-2]],
        cwd=tmp_path,
        env=os.environ | {"TERM": "xterm"},
        **dict.fromkeys(("stdin", "stdout", "stderr"), inner),
        start_new_session=True,
        preexec_fn=take_the_terminal,
    ) as process:
        os.close(inner)
        wait_until(
            lambda: os.read(outer, 9999) and (tmp_path / "kernel.reduced/kernel.cl").exists()
        )
        os.close(outer)
    result = json.loads((tmp_path / "kernel.reduced/result.json").read_text())
    assert (process.returncode, result["status"]) == (130, "stopped")
