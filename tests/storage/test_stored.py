"""What earlier releases stored still opens, whole."""

import json
from contextlib import closing

import pytest
from support import kreduce, prober_on

import kreduce as api
from kreduce.batch import dedup_keys
from kreduce.batch.baseline import Baseline
from kreduce.batch.records import Ledger, Stage
from kreduce.capture.importing import as_a_case
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Phase
from kreduce.execution.runs import Run
from kreduce.inputs.files import Inputs
from kreduce.inputs.settings import Settings
from kreduce.reducer.store import load_case
from kreduce.report.saved_report import SavedReport
from kreduce.storage.attachments import Attachments
from kreduce.storage.folder import OutputFolder
from kreduce.storage.journal import RUN, Journal


def case_in(folder, runner):
    return Inputs.read(Settings(folder / "kernel.cl")).cases(prober_on(runner))[0]


@pytest.mark.parametrize(("name", "tokens"), [("without-report", 28), ("with-report", 11)])
def test_an_output_folder_gives_its_case_with_its_origins(stored, pocl, name, tokens):
    with OutputFolder.opened(stored / name, []) as folder:
        state = json.loads((folder.path / ".resume.json").read_text())
        folder.begin(state["fingerprint"], False, print)
        case = load_case(folder, case_in(stored / "kernels", pocl))
    assert (folder.can_resume, case.tokens) == (True, tokens)
    assert case.source.place(case.source.text.index("twice")).line == 3


def test_a_journal_gives_its_runs(stored):
    path = stored / "without-report/.journal.sqlite"
    with closing(Journal(path)) as journal:
        (job,) = journal.jobs
    with closing(Journal(path, job, "another boot")) as journal:
        runs = [Run.from_entry(entry) for _, entry in journal.entries(RUN)]
    assert [run.failure.kind for run in runs if run.failure] == [Kind.COMPILE] * 6


def test_a_report_s_files_open(stored):
    assert "INTTYPE" in "".join(SavedReport.load(stored / "with-report").sources.values())
    assert Attachments(stored / "with-report", print).names == [".report.json"]


def test_a_folder_from_before_reports_gets_one(stored, pocl_3_1):
    assert kreduce("report", stored / "without-report", "--no-experiments").returncode == 0
    result = json.loads((stored / "without-report/result.json").read_text())
    assert result["tokens"] == {"before": 40, "after": 28}
    assert "INTTYPE" in (stored / "without-report/report.html").read_text()


def test_a_sequence_and_a_recording_run(stored):
    outcome = api.check(api.Case.from_files(stored / "sequence/kernel.cl"))
    assert [each.tolist() for each in outcome.outputs.values()] == [[2, 8]]
    assert kreduce("import", "recording", cwd=stored).returncode == 0
    case = api.Case.from_files(stored / "recording.imported/kernel.cl")
    assert api.check(case, device="pocl").outputs["sum"].tolist() == list(range(3, 19, 2))


def test_a_stored_case_and_an_imported_one_keep_their_digests(stored, pocl):
    """Or else a report would be made again, and a reduction would not resume."""
    subject = SavedReport.load(stored / "with-report").subject
    assert subject.startswith(case_in(stored / "with-report", pocl).digest)
    imported = as_a_case(Settings(stored / "recording"), stored, print)
    assert imported.source == stored / "input-c4985a76/kernel.cl"


def test_a_batch_s_dedup_keys_keep_their_meaning(stored, pocl):
    with closing(Ledger(stored / "batch")) as ledger:
        record = ledger.get("kernel.cl")
    (bug,) = Baseline.load(stored / "baseline.json").bugs
    assert (record.stage, record.tokens, sorted(record.clues)) == (
        Stage.REDUCED,
        11,
        bug.dedup_keys,
    )
    failure = Failure(Kind.COMPILE, Phase.BUILD, bug.signature.removeprefix("compile: build: "))
    today = dedup_keys.of_any_case(case_in(stored / "kernels", pocl), failure)
    today |= dedup_keys.of_a_result(case_in(stored / "with-report", pocl), failure)
    assert sorted(today) == bug.dedup_keys
