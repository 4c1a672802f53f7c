"""From the examined original to the start of the search, on a simulated device."""

from pathlib import Path

import pytest
from simulation import HANG, Simulation, sized

from kreduce.api.conclusion import noting_a_stop
from kreduce.errors import OutOfTimeError
from kreduce.examination.original import Examiner
from kreduce.examination.results import Behaviour, Examination
from kreduce.examination.starting_point import starting_point
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Phase
from kreduce.execution.runs import Run
from kreduce.inputs.files import Inputs
from kreduce.inputs.settings import Settings
from kreduce.oracle.flakiness import Rate
from kreduce.progress import ProgressTracker
from kreduce.report.result import CommandResult

CRASH = Failure(Kind.CRASH, Phase.RUNNING, "SIGSEGV")


@pytest.mark.parametrize(
    ("early", "failure", "does", "runs"),
    [(HANG, HANG, "hangs", 1), (HANG, CRASH, "crashes", 2), (CRASH, CRASH, "crashes", 1)],
)
def test_an_early_run_vouches_for_the_preprocessed_case_only_if_it_shows_the_same_failure(
    early, failure, does, runs
):
    """A kernel that crashes late looks hung under the early run's short limit."""
    simulation = Simulation(lambda request: does)
    case = sized(5)
    tester = simulation.tester.pinning(failure)
    inputs = Inputs(Settings(Path("k.cl")), None, None, (), "")
    examiner = Examiner(inputs, [case], tester, simulation.progress)
    found = Examination(Behaviour.FAILS, case, tester, failure, early=Run(early))
    tester, _ = starting_point(examiner, found, failure, simulation.store)
    assert (tester.flakiness.original, len(simulation.runner.launched)) == (Rate(3, 3), runs)


@pytest.mark.parametrize("failure", [None, HANG, CRASH, Failure(Kind.WRONG, Phase.RUNNING, "")])
@pytest.mark.parametrize(
    ("activity", "doing"),
    [
        ("running the original; a launch gets 20 s", "running the original"),
        ("measuring how often it fails", "measuring how often it fails"),
        ("delete statements", "reducing"),
    ],
)
def test_a_budget_that_ends_early_says_what_was_being_done(failure, activity, doing):
    result = CommandResult(Path(), "auto", ProgressTracker(activity=activity), failure=failure)
    with noting_a_stop(result, "it failed"):
        raise OutOfTimeError("the budget")
    doing += "" if failure else ", before it failed"
    remedy = "Run it again with a higher --budget."
    assert result.summary == f"The budget ran out while {doing}. {remedy}"


def test_the_summary_names_the_limit_that_ran_out():
    simulation = Simulation(lambda request: "crashes", max_failures=2)
    result = CommandResult(Path(), "auto", simulation.progress, failure=CRASH)
    with noting_a_stop(result, "it began"):
        for size in range(3):
            simulation.tester.test(sized(size))
    assert result.summary.startswith("--max-failures ran out while")
    assert result.summary.endswith("a higher --max-failures.")
