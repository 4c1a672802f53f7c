"""A fault of the machine is never put down to a candidate. Each fault here is simulated."""

import sqlite3
from contextlib import closing
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from support import case_of, copy_case, kreduce, result_of

import kreduce as api
from kreduce.api import reduction
from kreduce.cli.main import run
from kreduce.errors import StorageError
from kreduce.execution import transport
from kreduce.execution.process import Limits
from kreduce.execution.requests import Request
from kreduce.execution.runner import Runner
from kreduce.reducer.rounds import search
from kreduce.validity.oclgrind.validator import OclgrindValidator

pytestmark = pytest.mark.usefixtures("pocl_3_1")
BUILD_ERROR = "triggers/build-error-leaked-macro"
LAUNCH = "global = [1]\nargs = { a = [0], b = [0] }"


def fill_the_disk(monkeypatch):
    full = SimpleNamespace(disk_usage=lambda folder: SimpleNamespace(free=0))
    monkeypatch.setattr(transport, "shutil", full)


def test_a_full_disk_under_the_reference_ends_the_run_and_poisons_no_verdict(
    tmp_path, monkeypatch, capsys
):
    kernel = copy_case(BUILD_ERROR, tmp_path / "case")
    command = [str(kernel), "--device", "pocl", "--oracle", "compile", "--no-experiments"]

    def search_on_a_full_disk(*terms):
        fill_the_disk(patch)
        return search(*terms)

    with monkeypatch.context() as patch:
        patch.setattr(reduction, "search", search_on_a_full_disk)
        assert run(command) == 2
    assert "No space left on device; free some space" in capsys.readouterr().err
    assert not (kernel.with_suffix(".reduced") / "result.json").exists()
    assert run(command) == 0
    assert (result_of(kernel)["minimal"], result_of(kernel)["tokens"]["after"]) == (True, 11)


def test_a_worker_that_cannot_write_its_files_has_not_crashed(pocl, tmp_path):
    with closing(Runner(pocl.device, tmp_path)) as runner:
        case = case_of("kernel void k(global int *a, global int *b) {}", LAUNCH)
        runner.make_ready(fresh=False)
        (next(tmp_path.iterdir()) / "out-1").symlink_to("/dev/full")
        with pytest.raises(StorageError, match="No space left on device"):
            runner.run(Request(case.source.text, "k", case.launch), Limits(30, 60, 4 << 30))


def test_a_full_disk_ends_a_batch_and_is_an_input_error_in_the_api(tmp_path, monkeypatch, capsys):
    kernel = copy_case(BUILD_ERROR, tmp_path / "in")
    with monkeypatch.context() as patch:
        patch.setattr(OclgrindValidator, "calibrated", Mock(side_effect=StorageError("it is full")))
        assert run(["batch", str(kernel.parent), "--check-only", "--device", "pocl"]) == 2
        assert "kreduce: it is full" in capsys.readouterr().err
        for call in (api.check, partial(api.reduce, output=tmp_path / "out")):
            with pytest.raises(api.InputError, match="it is full"):
                call(api.Case.from_files(kernel), device="pocl")
    assert run(["batch", str(kernel.parent), "--check-only", "--device", "pocl"]) == 5


DAMAGE = [
    "answer = '{\"passes\": '",
    "answer = '[]'",
    'answer = \'{"passes": "many", "visits": 3, "failure": 1}\'',
    "answer = CAST(x'fffe00' AS TEXT)",
    'answer = replace(answer, \'"seconds": \', \'"seconds": null, "x": \')',
    "answer = '{\"went_down\": []}'",
    "time = 'noon'",
]


def test_damaged_cells_in_the_journal_cost_only_their_runs(tmp_path):
    kernel = copy_case(BUILD_ERROR, tmp_path / "case")
    command = kernel, "--device", "pocl", "--oracle", "compile", "--no-experiments"
    assert kreduce(*command, "--max-failures", "5").returncode == 0
    with closing(sqlite3.connect(kernel.with_suffix(".reduced") / ".journal.sqlite")) as db, db:
        for number, damage in enumerate(DAMAGE):
            db.execute(f"UPDATE entries SET {damage} WHERE rowid % {len(DAMAGE)} = {number}")
        db.execute("UPDATE notes SET value = x'ff' WHERE name = 'last ending'")
    done = kreduce(*command)
    assert (done.returncode, "damaged records of earlier runs" in done.stderr) == (0, True)
    assert (result_of(kernel)["minimal"], result_of(kernel)["tokens"]["after"]) == (True, 11)


def test_an_output_folder_that_cannot_be_made_is_an_input_error_in_the_api(tmp_path):
    (tmp_path / "a file").touch()
    case = api.Case.from_source("kernel void k() {}", global_size=1)
    with pytest.raises(api.InputError, match="a file"):
        api.reduce(case, output=tmp_path / "a file/out")
