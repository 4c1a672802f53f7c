"""Tests how a batch treats an input whose failure may not be the driver's."""

import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import OUT_16, case_of, failing_record, kernel_with, summary_of

from kreduce.batch import outcomes
from kreduce.batch.baseline import Baseline
from kreduce.batch.folder import BatchFolder
from kreduce.batch.records import InputRecord, InputStatus, Stage
from kreduce.batch.tasks import Step, Task
from kreduce.cli import statuses
from kreduce.errors import InputError
from kreduce.examination.original import Behaviour
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Phase
from kreduce.inputs.settings import Settings
from kreduce.progress import ProgressTracker
from kreduce.report.result import CommandResult, ResultStatus
from kreduce.report.saved_report import SavedReport


def undecided(name, **changes):
    return replace(failing_record(name, stage=None), status=InputStatus.UNDECIDED, **changes)


def written(summary, folder):
    """Returns a finished batch's exit status, and the tags of its JUnit verdicts."""
    summary = replace(summary, folder=folder, has_ended=True)
    BatchFolder(folder).write_reports(summary)
    verdicts = ElementTree.parse(folder / "junit.xml").findall("testcase/*")
    return statuses.after_batch(summary), [each.tag for each in verdicts]


def test_an_undecided_input_is_no_bug_and_is_red_until_the_baseline_has_it(tmp_path):
    first = summary_of([undecided("a.cl")])
    assert written(first, tmp_path) == (7, ["error"])
    stored = json.loads((tmp_path / "summary.json").read_text())
    assert (stored["groups"], stored["undecided"]) == ([], [{"path": "a.cl", "new": True}])
    assert all(
        "Undecided" in (tmp_path / each).read_text() for each in ("index.html", "summary.md")
    )

    (path := tmp_path / "known.json").write_text(Baseline().updated([], first.records).as_json())
    known = Baseline.load(path)
    assert written(summary_of([undecided("a.cl")], known), tmp_path) == (0, ["skipped"])
    for change in ({"content": "edited"}, {"signature": "crash: running"}):
        assert written(summary_of([undecided("a.cl", **change)], known), tmp_path)[0] == 7


def test_a_new_bug_and_a_broken_input_come_before_an_undecided_one():
    others = failing_record("b"), InputRecord("b", status=InputStatus.BROKEN)
    assert [statuses.after_batch(summary_of([undecided("a"), each])) for each in others] == [5, 2]


def test_the_baseline_drops_an_undecided_input_only_once_it_is_decided():
    old = Baseline().updated([], summary_of(map(undecided, "abcd")).records)
    records = InputRecord("a", status=InputStatus.PASSING), InputRecord("b"), failing_record("c")
    tonight = summary_of(records, old)
    assert not tonight.groups[0].is_known
    assert list(old.updated(tonight.groups, tonight.records).undecided) == ["b", "d"]


def test_a_known_bug_that_is_undecided_tonight_is_neither_fixed_nor_new():
    old = summary_of([failing_record("a", "A")])
    tonight = summary_of([undecided("a")], Baseline().updated(old.groups, old.records))
    assert (tonight.fixed, statuses.after_batch(tonight)) == ([], 0)


def test_a_damaged_list_of_undecided_inputs_is_refused(tmp_path):
    (path := tmp_path / "known.json").write_text('{"format": 1, "bugs": [], "undecided": [3]}')
    with pytest.raises(InputError, match="not a baseline"):
        Baseline.load(path)


@pytest.mark.parametrize(
    ("before", "ending", "after", "stage"),
    [
        ("invalid", "reduced", "failing", "reduced"),
        ("undecided", "reduced", "failing", "reduced"),
        ("invalid", "kernel-fault", "invalid", None),
        ("failing", "undecided", "undecided", None),
        ("invalid", "undecided, stopped", "undecided", "stopped"),
        ("invalid", "stopped", "invalid", "stopped"),
        ("undecided", "not-reproduced", "undecided", "given-up"),
    ],
)
def test_a_simulated_reduction_decides_an_input_s_status(before, ending, after, stage):
    record = replace(failing_record("a", "A", stage=Stage.CHECKED), status=InputStatus(before))
    result = CommandResult(Path(), "auto", ProgressTracker(), ResultStatus(ending.split(",")[0]))
    result.case = case_of(kernel_with("out[i] = 1;"), OUT_16)
    result.failure = Failure(Kind.WRONG, Phase.READ)
    result.is_finished = "stopped" not in ending
    result.report = SavedReport() if ending == "reduced" else None
    task = Task(Step.REDUCE, record, Settings(Path()), [], Path(), None, 1)
    outcomes.note_result(task, result, outcomes.ReductionHistory({}))
    assert (record.status, record.stage) == (after, stage)
    assert len(summary_of([record]).groups) == (after == "failing")


@pytest.mark.parametrize(
    ("states", "status"),
    [
        ("UNDECIDED INVALID FAILS", 5),
        ("UNDECIDED INVALID PASSES", 6),
        ("SLOW UNDECIDED", 7),
        ("PASSES SLOW", 4),
    ],
)
def test_the_status_of_a_check_on_all_devices(states, status):
    assert statuses.after_check([None, *(Behaviour[each] for each in states.split())]) == status
