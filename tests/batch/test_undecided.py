"""Tests how a batch treats an input whose failure may not be the driver's."""

import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import OUT_16, case_of, failing_record, kernel_with, summary_of, write_case

import kreduce
from kreduce.batch import outcomes
from kreduce.batch.baseline import Baseline
from kreduce.batch.folder import BatchFolder
from kreduce.batch.records import InputRecord, InputStatus, Stage
from kreduce.batch.tasks import Step, Task
from kreduce.cli import statuses
from kreduce.cli.main import run
from kreduce.errors import InputError
from kreduce.examination.results import Behaviour
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Phase
from kreduce.inputs.settings import Settings
from kreduce.progress import ProgressTracker
from kreduce.report.result import CommandResult, ResultStatus
from kreduce.report.saved_report import SavedReport

# Oclgrind cannot run assembly, and PoCL 3.1 gets this sine wrong with and without optimisation.
SINE = 'kernel void k(global float2 *out) { __asm__ volatile("nop"); *out = sin(*out); }'
SINE_LAUNCH = "global = [1]\nlocal = [1]\nargs.out = [3e7, 1e-4]"


def statuses_in(folder):
    return [each["status"] for each in json.loads((folder / "summary.json").read_text())["inputs"]]


def test_a_real_input_is_undecided_until_a_reference_is_named(tmp_path, prefix_of, pocl_3_1):
    kernel = write_case(tmp_path / "in", SINE, SINE_LAUNCH)
    intel = str(prefix_of("intel-2026.2"))
    command = ["batch", str(kernel.parent), "--check-only", "--device", "pocl", "--also", intel]
    assert (run(command), statuses_in(tmp_path / "in.reduced")) == (7, ["undecided"])
    assert run([*command, "--baseline", str(tmp_path / "known.json"), "--update-baseline"]) == 0
    assert run([*command, "--reference", intel]) == 5
    assert statuses_in(tmp_path / "in.reduced") == ["failing"]


@pytest.mark.slow
def test_check_and_the_api_agree_with_the_batch(tmp_path, prefix_of, pocl_3_1):
    kernel = write_case(tmp_path, SINE, SINE_LAUNCH)
    case = kreduce.Case.from_files(kernel)
    intel = prefix_of("intel-2026.2")
    assert run(["check", str(kernel), "--device", "pocl", "--also", str(intel)]) == 7
    assert kreduce.check(case, device="pocl", also=intel).status == "undecided"
    assert kreduce.check(case, device="pocl", reference=str(intel)).status == "fails"


@pytest.mark.slow
def test_a_racy_input_that_shows_a_real_bug_ends_as_that_bug(tmp_path, pocl_3_1):
    source = """kernel void k(global float4 *out, global int *last) {
        *last = get_global_id(0);
        out[get_global_id(0)] = sin(out[get_global_id(0)]);
    }"""
    launch = """global = [2]
    local = [2]
    args.last = { count = 1 }
    args.out = { type = "float", count = 8, fill = [0.001, 1e10, 0.5, 0.0001] }"""
    command = ["batch", str(write_case(tmp_path / "in", source, launch).parent)]
    assert (run([*command, "--check-only"]), statuses_in(tmp_path / "in.reduced")) == (
        0,
        ["invalid"],
    )
    assert run([*command, "--no-experiments"]) == 5
    assert "data race" in (tmp_path / "in.reduced/index.html").read_text()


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
