"""What the journal gives back to a later command, and what it does about damage."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from simulation import boot, sized
from support import GPU

from kreduce.errors import StorageError, UserError
from kreduce.execution.executor import timing_in
from kreduce.storage.journal import CHOICE, TIMING, Journal


@pytest.fixture
def opened(tmp_path):
    """Opens the same journal, each time as a new command would."""
    return lambda job="job": closing(Journal(tmp_path / "journal", job, "boot"))


def test_a_key_s_entries_come_back_in_order_and_only_to_the_same_job(opened):
    with opened() as journal:
        journal.record("key", {"n": 1})
        journal.record("key", {"n": 2})
        assert journal.recall("key") is None
    with opened("another job") as journal:
        assert journal.recall("key") is None
    with opened() as journal:
        assert journal.peek("key") == {"n": 1}
        assert [journal.recall("key") for _ in range(3)] == [{"n": 1}, {"n": 2}, None]


def test_an_entry_for_later_is_on_the_disk_with_the_next_one(opened):
    with opened() as journal:
        journal.record_later("first", {"n": 1})
        journal.record("second", {"n": 2})
        with opened() as after_a_kill:
            assert after_a_kill.recall("first") == {"n": 1}


def test_choices_are_made_again_whatever_the_clock_says_now(opened):
    with opened() as journal:
        assert [journal.choice("x", is_due) for is_due in (True, False)] == [True, False]
        journal.record("what followed", {"n": 1})
    with opened() as journal:
        assert [journal.choice("x", is_due) for is_due in (False, True, True)] == [
            True,
            False,
            True,
        ]


SOUND = {
    CHOICE: {"is_taken": True},
    TIMING: {"ending": "done", "phase": "read", "seconds": {"running": 1.5}},
}


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (CHOICE, "{}"),
        (CHOICE, '{"is_taken": "yes"}'),
        (CHOICE, '{"is_tak'),
        (TIMING, "[]"),
        (TIMING, '{"ending": "done"}'),
        (TIMING, '{"ending": "exploded", "phase": "read"}'),
        (TIMING, '{"ending": "done", "phase": "read", "seconds": {"running": "long"}}'),
    ],
)
def test_a_damaged_timing_or_choice_is_dropped_and_a_sound_one_stays(opened, tmp_path, kind, text):
    with opened() as journal:
        journal.record(f"{kind} damaged", SOUND[kind])
        journal.record(f"{kind} sound", SOUND[kind])
    with closing(sqlite3.connect(tmp_path / "journal")) as database, database:  # simulated
        database.execute("UPDATE entries SET answer = ? WHERE question LIKE '% damaged'", [text])
    with opened() as journal:
        assert journal.drop_damaged({TIMING: timing_in}) == 1
        assert journal.recall(f"{kind} damaged") is None
        assert journal.recall(f"{kind} sound") == SOUND[kind]


@pytest.mark.parametrize(
    ("damage", "message"),
    [("PRAGMA user_version = 2", "a newer kreduce"), (None, "not a database; delete it")],
)
def test_a_journal_that_cannot_be_read_is_named(tmp_path, damage, message):
    path = tmp_path / "journal"
    with closing(Journal(path)) as journal:
        journal._execute(damage or "SELECT 1")
    if not damage:
        path.write_text("scribbles" * 100)
    with pytest.raises(UserError, match=message):
        Journal(path)


def test_a_full_disk_is_named(tmp_path):
    with closing(Journal(tmp_path / "journal")) as journal:
        journal._execute("PRAGMA max_page_count = 3")  # simulated
        with pytest.raises(StorageError, match=r"disk is full; .* free space"):
            journal.record("question", {"text": "x" * 99_999})


def test_the_journal_waits_for_the_disk(tmp_path):
    """No test can cut the power, so this holds SQLite to its strictest setting."""
    with closing(Journal(tmp_path / "journal")) as journal:
        assert journal._execute("PRAGMA synchronous") == [(3,)]


def test_a_kill_loses_nothing_of_a_journal_that_syncs_lazily(tmp_path):
    script = """
import os, pathlib, sys
from kreduce.storage.journal import Journal
journal = Journal(pathlib.Path(sys.argv[1]), "job", "a")
journal.sync_lazily()
journal.record("key", {"n": 1})
os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "journal"]).returncode == 9
    with closing(Journal(tmp_path / "journal", "job", "a")) as journal:
        assert journal.recall("key") == {"n": 1}
        journal.sync_lazily()
    assert [each.name for each in tmp_path.iterdir()] == ["journal"]


def test_a_run_on_a_gpu_finds_all_earlier_entries_in_the_journal_s_own_file(tmp_path):
    with boot(
        tmp_path / "journal", "a", lambda request: "cuts the power", device=GPU
    ) as simulation:
        simulation.journal.sync_lazily()
        simulation.journal.record("key", {"n": 1})
        simulation.tester.test(sized(1))
    with closing(Journal(tmp_path / "journal", "job", "b")) as journal:
        assert (journal.recall("key"), journal.went_down) == ({"n": 1}, True)
