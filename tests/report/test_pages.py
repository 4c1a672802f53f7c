"""The pages name only a device that has run the case."""

from dataclasses import replace

import pytest
from support import CPU, case_of

from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import OCLGRIND, Device, Phase
from kreduce.oracle.flakiness import Rate
from kreduce.report.pages import ReportData, page_files
from kreduce.report.saved_report import SavedReport

SIMULATOR = Device("Oclgrind Simulator", OCLGRIND, "21.10", "other")
OTHER = Device("Other", "another family", "1", "CPU")
WRONG = Failure(Kind.WRONG, Phase.READ, detail="out[0] is 1, not 2")
CASE = case_of("kernel void k() {}", "global = [1]")
DATA = ReportData(CASE, WRONG, {}, CPU, None, Rate(1, 1), [], [], [], 99, True, SavedReport())


def pages(**changes):
    return [page.decode() for page in page_files(replace(DATA, **changes)).values()]


def test_each_guarantee_stands_under_what_showed_it():
    checks = ["build", "race:sampled", "pointer-cast", "long-wait"]
    assert replace(DATA, checks=checks, reference=SIMULATOR).guarantees == {
        "These hold for the kernel above, by Oclgrind": [
            "builds there",
            "no data race (in the first and last work-group)",
        ],
        "These hold for the kernel above, by its source alone": ["no pointer read as a number"],
        "This was seen on none 1 (simulated)": [
            "hung, and not just slow: it was given the long limit"
        ],
    }
    for page in pages(checks=checks):
        assert "by its source alone" in page
        assert "Oclgrind" not in page and "no data race" not in page


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (SIMULATOR, "agrees with that of Oclgrind."),
        (OTHER, "agrees with that of another family 1 (Other), unoptimised."),
        (CPU, "unoptimised build."),
        (None, "The output is right."),
    ],
)
def test_the_expectation_names_its_source_and_no_reference(source, said):
    for page in pages(reference=source, expected_from=source, checks=["build", "termination"]):
        assert said in page
        assert "reference" not in page


def test_a_slow_compile_is_not_called_a_hang_and_the_kernel_comes_before_the_evidence():
    failure = Failure(
        Kind.HANG, Phase.QUEUED, detail="it takes 31 s", compile_seconds=31, compile_limit=3
    )
    for page in pages(failure=failure, evidence=["Two <b>drivers</b> agree."]):
        text = page.partition("</style>")[2] or page
        assert "is slow to compile" in text and "it takes 31 s" in text
        assert "hang" not in text and "Every run" not in text and "<b>" not in text
        assert 0 < text.find("kernel void k") < text.find("agree.")
