"""Which files a batch reads and replaces, and how it ends when inputs have no verdict."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from support import (
    OUT_16,
    ROOT,
    contents,
    failing_record,
    kernel_with,
    kreduce,
    summary_of,
    write_all,
    write_case,
)

from kreduce.batch import file_transfer
from kreduce.batch.folder import BatchFolder
from kreduce.batch.junit import junit
from kreduce.batch.records import InputRecord, InputStatus
from kreduce.cli.statuses import after_batch
from kreduce.errors import InputError
from kreduce.inputs.pairing import launch_file_beside
from kreduce.storage.staging import replace_file


@pytest.mark.parametrize(
    ("statuses", "ending", "expected"),
    [
        (["passing", "slow", "invalid"], {}, 0),
        (["passing", "not-run"], {}, 7),
        (["broken", "not-run"], {}, 2),
        (["failing", "broken", "not-run"], {}, 5),
        (["passing"], {"loss": "simulated"}, 3),
        (["passing"], {"was_interrupted": True}, 130),
    ],
)
def test_junit_is_red_just_when_the_exit_status_is(statuses, ending, expected):
    records = [InputRecord(each, status=InputStatus(each)) for each in statuses]
    summary = replace(summary_of(records), has_ended=True, **ending)
    suite = ElementTree.fromstring(junit(summary))
    assert after_batch(summary) == expected
    assert ((suite.get("failures"), suite.get("errors")) != ("0", "0")) == bool(expected)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Café.cl", "café.toml"], "café.toml"),
        (["Café.cl", "CAFE\u0301.Toml"], "CAFE\u0301.Toml"),
        (["A.cl", "a.toml", "A.toml"], "A.toml"),
        (["A.cl", "a.toml", "A.TOML"], "A.TOML"),
        (["A.cl", "a.cl", "a.toml"], None),
    ],
)
def test_a_launch_file_is_found_in_any_letter_case(tmp_path, names, expected):
    write_all(tmp_path, dict.fromkeys(names, b""))
    assert launch_file_beside(tmp_path / names[0]) == (expected and tmp_path / expected)


def test_two_launch_files_that_fit_equally_are_named(tmp_path):
    write_all(tmp_path, dict.fromkeys(["Ab.cl", "ab.toml", "AB.toml"], b""))
    with pytest.raises(InputError, match=r"AB\.toml and ab\.toml differ only in letter case"):
        launch_file_beside(tmp_path / "Ab.cl")


def test_misnamed_unused_and_missing_launch_files(tmp_path, pocl):
    files = {
        "Misnamed.cl": kernel_with("out[i] = i;"),
        "misnamed.toml": OUT_16.replace("count = 16", "count = 2"),
        "unguessable.cl": kernel_with("out[-1 - i] = i;"),
        "typo <b>.toml": OUT_16,
        "pyproject.toml": '[project]\nname = "kernels"\n',
    }
    write_all(tmp_path / "in", {name: text.encode() for name, text in files.items()})
    assert kreduce("check", tmp_path / "in/Misnamed.cl", "--device", "pocl").returncode == 6
    for checked_before in (0, 2):
        done = kreduce("batch", tmp_path / "in", "--device", "pocl", "--search-budget", "2s")
        assert (done.returncode, f"{checked_before} of them checked" in done.stderr) == (7, True)
    out = tmp_path / "in.reduced"
    summary = json.loads((out / "summary.json").read_text())
    assert [each["status"] for each in summary["inputs"]] == ["invalid", "not-run"]
    assert (summary["status"], summary["unused_launch_files"]) == ("finished", ["typo <b>.toml"])
    assert "unguessable.cl was not run" in done.stdout
    for text in (done.stdout, (out / "summary.md").read_text()):
        assert "No input uses the launch file typo <b>.toml" in text
    for name in ("index.html", "junit.xml"):
        assert "No input uses the launch file typo &lt;b&gt;.toml" in (out / name).read_text()


def write_reports(out, records=(), fresh=False):
    warnings = []
    with BatchFolder.opened(out, ROOT, fresh, warnings.append) as folder:
        folder.write_reports(replace(summary_of(records, folder=out), is_taken_in=True))
    return warnings


def test_only_a_batch_s_own_reports_are_replaced(tmp_path):
    mine = {".partial-summary.md": b"mine", "bugs/notes/.attached.json": b"mine"}
    assert write_reports(tmp_path, fresh=True) == []
    write_all(tmp_path, mine | {"summary.md": b"edited"})
    (warning,) = write_reports(tmp_path)
    assert warning.endswith("previous-1: summary.md")
    assert write_reports(tmp_path) == []
    assert contents(tmp_path).items() >= (mine | {"previous-1/summary.md": b"edited"}).items()


def test_the_reports_of_a_stored_batch_are_its_own(tmp_path):
    assert write_reports(shutil.copytree(ROOT / "tests/stored/batch", tmp_path / "out")) == []


def test_fresh_does_not_empty_a_database_of_the_user_s(tmp_path):
    with closing(sqlite3.connect(tmp_path / ".batch.sqlite")) as database:
        database.execute("CREATE TABLE orders (id)")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="did not write it"):
        write_reports(tmp_path, fresh=True)
    assert contents(tmp_path) == before


def test_a_fixed_bug_s_copy_goes_but_not_the_user_s_copy_of_that(tmp_path):
    write_reports(tmp_path, fresh=True)
    record = replace(failing_record("a.cl", "A"), has_a_folder=True)
    write_case(tmp_path / record.folder, "reduced")
    write_reports(tmp_path, [record])
    (copy,) = (tmp_path / "bugs").iterdir()
    kept = contents(shutil.copytree(copy, tmp_path / "bugs/keep"))
    write_reports(tmp_path)
    assert (copy.exists(), contents(tmp_path / "bugs/keep")) == (False, kept)


def test_a_worker_s_files_replace_only_what_a_worker_has_sent(tmp_path):
    first = dict.fromkeys(["kernel.cl", "result.json", "workaround.patch", ".report.json"], b"1")
    assert file_transfer.receive(first, tmp_path) is None
    assert file_transfer.receive({"kernel.cl": b"2"}, tmp_path) is None
    (tmp_path / "kernel.cl").write_text("edited")
    target = file_transfer.receive({"kernel.cl": b"3"}, tmp_path)
    assert contents(target) == {"kernel.cl": b"edited"}
    assert file_transfer.pack_folder(tmp_path, with_journal=True) == {"kernel.cl": b"3"}


def test_a_baseline_is_written_through_its_link_and_touches_nothing_else(tmp_path):
    write_all(tmp_path, {"real.json": b"old", ".partial-known.json": b"mine"})
    (tmp_path / "known.json").symlink_to("real.json")
    replace_file(tmp_path / "known.json", b"new")
    expected = {"real.json": b"new", "known.json": b"new", ".partial-known.json": b"mine"}
    assert contents(tmp_path) == expected
