"""Reducing with the user's own test, on real compilers."""

import os
import shutil
import subprocess

import psutil
import pytest
from support import (
    COMMAND,
    ROOT,
    is_alive,
    kernel_with,
    kreduce,
    result_of,
    wait_until,
    words,
    write_case,
)


def script(folder, text):
    path = folder / "my test.sh"
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("name", "most_tokens", "kept"),
    [
        ("cuda/blur.cu", 35, "__shared__"),
        pytest.param("cpp/pool.cpp", 45, "virtual", marks=pytest.mark.slow),
    ],
)
def test_examples_reduce_under_their_scripts(tmp_path, name, most_tokens, kept):
    folder, file = name.split("/")
    shutil.copytree(ROOT / "examples" / folder, tmp_path, dirs_exist_ok=True)
    done = kreduce(file, "--script", "./interesting.sh", cwd=tmp_path)
    result, output = result_of(tmp_path / file), (tmp_path / file).with_suffix(".reduced")
    assert (done.returncode, result["status"], result["oracle"]) == (0, "reduced", "script")
    assert result["tokens"]["after"] <= most_tokens
    assert kept in (output / file).read_text() == (output / "kernel.cl").read_text()
    assert subprocess.run(tmp_path / "interesting.sh", cwd=output).returncode == 0


def test_any_text_reduces_in_a_folder_of_its_own(tmp_path):
    (tmp_path / "a.txt").write_text("one two # remark\n(three [needle, four]) five;\n")
    test = script(tmp_path, 'test "$(ls)" = a.txt && touch litter && grep -q needle a.txt')
    assert kreduce(tmp_path / "a.txt", "--script", test).returncode == 0
    assert (tmp_path / "a.reduced" / "a.txt").read_text().strip() == "needle"
    assert "resuming from 1 tokens" in kreduce(tmp_path / "a.txt", "--script", test).stderr


def test_a_script_sees_the_files_own_bytes(tmp_path):
    (tmp_path / "a.c").write_bytes(b'int x;\r\nchar *s = "caf\xe9";\r\nint y;')
    (tmp_path / "t.sh").write_bytes(b"LC_ALL=C grep -q '\"caf\xe9\";\r' a.c")
    assert kreduce("a.c", "--script", "bash -e t.sh>/dev/null", cwd=tmp_path).returncode == 0
    assert (tmp_path / "a.reduced" / "a.c").read_bytes().strip(b" \n") == b'"caf\xe9";\r'
    assert kreduce("a.c", "--script", "./gone.sh", cwd=tmp_path).returncode == 2
    assert result_of(tmp_path / "a.c")["status"] == "reduced"


def test_a_script_that_refuses_the_original_is_quoted(tmp_path):
    (tmp_path / "a.c").write_text("int x;")
    done = kreduce(tmp_path / "a.c", "--script", "echo no such thing; exit 3")
    assert (done.returncode, "exit status 3" in done.stdout) == (4, True)
    assert "no such thing" in done.stdout


def test_with_a_launch_file_candidates_stay_valid(tmp_path):
    kernel = write_case(tmp_path, kernel_with("int x = 0;\nwhile (x < N) x++;\nout[i] = x;"))
    done = kreduce(
        kernel, "-DN=3", "--script", "grep -q 'while (x' kernel.cl && test -f kernel.toml"
    )
    assert done.returncode == 0
    assert words("while (x);") in words(done.stdout)
    assert "int x = 0;" in done.stdout
    assert "termination" in result_of(kernel)["checks"]


@pytest.mark.parametrize("how", ["time limit", "sigkill"])
def test_all_that_a_script_starts_is_ended(tmp_path, how):
    (tmp_path / "a.c").write_text("int x;")
    pid_file = tmp_path / "pid"
    test = script(tmp_path, f"(setsid sleep 300 & echo $! > '{pid_file}'); sleep 300")
    limit = "2" if how == "time limit" else "200"
    command = [*COMMAND, tmp_path / "a.c", "--script", test, "--timeout", limit]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        wait_until(lambda: pid_file.exists() and pid_file.read_text().endswith("\n"))
        daemon = psutil.Process(int(pid_file.read_text()))
        if how == "sigkill":
            process.kill()
    assert process.returncode == (4 if how == "time limit" else -9)
    wait_until(lambda: not is_alive(daemon), seconds=20)
