"""A check that comes on only when the case is small. The device and the reference are simulated."""

from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from simulation import HANG, Simulation, size_of, sized

from kreduce.api.conclusion import Concluder
from kreduce.examination.results import Behaviour, Examination
from kreduce.inputs.settings import Settings
from kreduce.report.experiments.original import Original
from kreduce.report.options import ReportOptions
from kreduce.report.result import CommandResult
from kreduce.validity.checks import Fault
from kreduce.validity.validator import Validator

STRAY = Fault("bounds", "a simulated stray read")


@dataclass(frozen=True)
class LateValidator(Validator):
    """Can check the bounds of cases up to a size. Those below 10 have a fault."""

    largest: int

    def tightened(self, case, failure=None):
        if size_of(case) > self.largest:
            return self
        return replace(self, dropped={}, inherited=(STRAY,) * (size_of(case) < 10))

    def _offered(self, case):
        return ["bounds"]


@pytest.mark.parametrize(
    ("largest", "size", "status"), [(15, 12, "reduced"), (8, 9, "undecided")], ids=str
)
def test_the_search_goes_back_from_a_fault_that_is_revealed_at_the_end(largest, size, status):
    simulation = Simulation(lambda request: "hangs")
    validator = LateValidator(largest, dropped={"bounds": "it is too large"})
    simulation.tester = simulation.tester.with_validator(validator)
    original = sized(20)
    found = Examination(Behaviour.FAILS, original, simulation.tester, HANG)
    session = SimpleNamespace(
        references=None,
        prober=None,
        settings=Settings(Path()),
        budget=simulation.budget,
        experimenter=lambda *terms: None,
    )
    result = CommandResult(Path(), "hang", simulation.progress, failure=HANG, is_finished=True)
    concluder = Concluder(session, None, result, ReportOptions(), None)
    check = concluder.end_checks(found, Original(None, original))[0]
    best = simulation.start(original, end_check=check.holds).best
    assert all(simulation.consider(18, 15, 12, 9, 6)) and best.confirm()
    assert not best.pass_end_checks()

    result.case = best.case
    concluder.conclude(best.tester, found, 0, None, {})
    assert (size_of(best.case), result.status) == (size, status)
    assert (STRAY.text in result.summary) == (status == "undecided")
