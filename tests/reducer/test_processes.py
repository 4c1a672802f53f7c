"""Making and validating candidates in other processes, with the real Oclgrind."""

import os
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
from simulation import DELETING, Simulation
from support import OUT_16, case_of, kernel_with, validator_on

from kreduce.case.case import Edit
from kreduce.errors import OutOfTimeError
from kreduce.oracle.tester import validation_of
from kreduce.reducer.candidate import Candidate, tidied
from kreduce.reducer.pass_list import CLEAN_UP
from kreduce.reducer.prefetch import Plan, Prefetcher
from kreduce.reducer.processes import ProcessLostError, SearchProcess

CASE = case_of(kernel_with("int unused = 1; if (i) out[i] = 7 / i;"), OUT_16)


@pytest.fixture(scope="module")
def validator(oclgrind):
    return validator_on(oclgrind).calibrated(CASE)[0]


@pytest.fixture(scope="module")
def process(validator):
    with closing(SearchProcess(validator.reference.executor)) as process:
        yield process


def test_another_process_gives_what_this_one_would(validator, process):
    there = process.call(tidied, CASE, CLEAN_UP)
    assert there.source == tidied(CASE, CLEAN_UP).source != CASE.source
    assert there.launch.arguments[0] is CASE.launch.arguments[0]
    approval = process.call(validation_of, there, validator)
    assert replace(approval, seconds=0) == replace(validator.check(there), seconds=0)
    assert approval.alternatives() == validator.check(there).alternatives()
    invalid = case_of(kernel_with("out[i] = 7 / i;"), OUT_16)
    assert process.call(validation_of, invalid, validator).check == "division"


def test_an_error_on_either_side_reaches_the_caller_and_the_process_goes_on(
    validator, process, monkeypatch
):
    def observe(*terms):
        raise OutOfTimeError("the budget")

    pid = process.call(os.getpid)
    with pytest.raises(ValueError, match="invalid literal"):
        process.call(int, "x")
    monkeypatch.setattr(validator.reference.executor, "observe", observe)
    with pytest.raises(OutOfTimeError):
        process.call(validation_of, CASE, validator)
    assert process.call(os.getpid) == pid != os.getpid()


def test_a_killed_process_is_reported_and_then_replaced(process):
    psutil.Process(pid := process.call(os.getpid)).kill()
    with pytest.raises(ProcessLostError):
        process.call(os.getpid)
    assert process.call(os.getpid) != pid


def test_the_controller_does_the_work_of_a_process_that_is_lost(monkeypatch):
    def call(*terms):
        lost.append(terms)
        raise ProcessLostError

    lost = []
    monkeypatch.setattr(SearchProcess, "call", call)
    simulation = Simulation(lambda request: "passes")
    large = case_of(kernel_with("int unused = 1;" + "out[i] = 1;" * 150), OUT_16)
    candidate = Candidate(large, Edit(), DELETING[0], CLEAN_UP)
    with closing(Prefetcher(2, simulation.budget, SimpleNamespace())) as prefetcher:
        prefetcher.make(candidate)
        prefetcher.begin(simulation.tester, [candidate], Plan(bool, lambda *terms: None, max))
        assert "unused" not in prefetcher.make(candidate).code
    assert lost
