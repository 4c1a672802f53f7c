"""A stored value of the wrong shape (simulated damage) is never a traceback."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from support import kreduce, name_in_pair, save_all, summary_of

from kreduce.batch.folder import BatchFolder
from kreduce.batch.records import Ledger
from kreduce.inputs.saved_command import from_stored
from kreduce.report.saved_report import SavedReport
from kreduce.storage.folder import OutputFolder

WRONG = (None, "x\0", -1, 1e999, [[]], {"x": []})


def damaged(value):
    """Copies of it, with each part in turn replaced by each wrong value."""
    yield from WRONG
    if isinstance(value, dict):
        for key, part in value.items():
            yield from (value | {key: each} for each in damaged(part))
    elif isinstance(value, list) and value:
        yield from ([each, *value[1:]] for each in damaged(value[0]))


@pytest.mark.parametrize("name", [".resume.json", ".attached.json"])
def test_a_damaged_record_loses_no_result(tmp_path, monkeypatch, name):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    save_all(sound := tmp_path / "sound", "ab")
    for number, document in enumerate(damaged(json.loads((sound / name).read_text()))):
        folder = shutil.copytree(sound, tmp_path / str(number))
        (folder / name).write_text(json.dumps(document))
        with OutputFolder.opened_as_it_is(folder, print) as opened:
            assert all(mark >= 0 <= length for mark, length in opened.saved_marks())
        save_all(folder, "c", fresh=True)
        assert (name_in_pair(folder / "previous-1"), name_in_pair(folder)) == ("b", "c")


def test_a_damaged_job_is_dropped_or_can_be_used(stored):
    path = stored / "with-report/.report.json"
    sound = json.loads(path.read_text())
    for job in damaged(sound["job"]):
        path.write_text(json.dumps(sound | {"job": job}))
        if loaded := SavedReport.load(path.parent).job:
            assert from_stored(loaded["settings"]).source.name == "kernel.cl"


def test_a_name_that_is_not_utf_8_is_no_damage(stored):
    path = stored / "with-report/.report.json"
    path.write_text(path.read_text().replace("kernels/", "kernels\\udce9/"))
    assert list(SavedReport.load(path.parent).sources) == ["kernels\udce9/kernel.cl"]


def test_a_report_is_made_again_from_a_damaged_folder(stored, pocl_3_1):
    folder = stored / "with-report"
    for name, changes in {
        "result.json": {"tokens": [], "rate_measured": {"failures": "x"}},
        ".report.json": {"findings": [3], "lanes": [{}]},
        ".resume.json": {"marks": [["x"]]},
    }.items():
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | changes))
    assert kreduce("report", folder, "--no-experiments").returncode == 0
    assert json.loads((folder / "result.json").read_text())["tokens"]["after"] == 11
    assert '"findings": [3]' in (folder / "previous-1/.report.json").read_text()


def test_a_damaged_cell_of_the_ledger_is_dropped_or_can_be_reported(stored, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    folder, dropped = stored / "batch", []
    with (
        closing(sqlite3.connect(folder / ".batch.sqlite", isolation_level=None)) as database,
        closing(Ledger(folder)) as ledger,
    ):
        database.execute("PRAGMA synchronous = OFF")
        ((sound,),) = database.execute("SELECT record FROM records")
        for cell in (b"\xff", sound[:50], "", *map(json.dumps, damaged(json.loads(sound)))):
            database.execute("UPDATE records SET record = CAST(? AS TEXT)", [cell])
            if record := ledger.get("kernel.cl"):
                summary = replace(summary_of([record], folder=folder), is_taken_in=True)
                BatchFolder(folder).write_reports(summary)
            else:
                dropped.append(cell)
    assert dropped[:3] == [b"\xff", sound[:50], ""]
    assert json.dumps(json.loads(sound) | {"tokens": None}) in dropped
