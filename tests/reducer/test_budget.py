"""What a budget leaves of a real hang. The clock is simulated, so any machine gives one answer."""

import json

import pytest
from support import copy_case, judge

from kreduce.api.reduction import reduce
from kreduce.execution.budget import Budget
from kreduce.inputs.settings import Settings
from kreduce.progress import ProgressTracker
from kreduce.report.options import ReportOptions

pytestmark = pytest.mark.usefixtures("pocl_3_1")
HANG = "triggers/hang-guard-return-between-barriers"
LARGE_CUT = f"int spare(int x) {{ {'x += 1;' * 20} return x; }}\n"  # for an early win


def reduced_within(folder, budget, seconds_at):
    progress = ProgressTracker()
    progress.clock = lambda: seconds_at(progress)
    progress.restart()
    kernel = copy_case(HANG, folder / "case")
    kernel.write_text(LARGE_CUT + kernel.read_text())
    settings = Settings(kernel, device="pocl", oracle="hang")
    limits = progress, Budget(progress, budget)
    reduce(settings, folder / "out", ReportOptions(), *limits, skips_long_wait=True)
    result = json.loads((folder / "out/result.json").read_text())
    assert (result["status"], result["minimal"]) == ("stopped", False)
    assert "long-wait" not in result["checks"]
    return result


def test_a_budget_too_short_for_the_last_wait_ends_with_the_best_case_and_says_so(tmp_path):
    result = reduced_within(tmp_path, 40, lambda progress: 35 * bool(progress.sizes))
    assert result["tokens"]["after"] < result["tokens"]["before"]
    assert "there was no time to wait" in (tmp_path / "out/report.md").read_text()
    assert judge(HANG, tmp_path / "out").startswith("valid, hang")


def test_a_budget_that_ends_in_the_first_wait_keeps_the_original(tmp_path):
    result = reduced_within(
        tmp_path, 40, lambda progress: 40 * ("a launch gets" in progress.activity)
    )
    assert result["summary"].startswith("The budget ran out while running the original. Run")
    assert result["tokens"]["after"] == result["tokens"]["before"]
    assert "barrier" in (tmp_path / "out/kernel.cl").read_text()
