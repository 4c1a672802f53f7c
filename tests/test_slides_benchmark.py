"""Shows that the benchmark of slides can fail, and that its hosts are valid."""

import random
import re
import subprocess
import sys

import hosts
import pytest
from support import BENCHMARKS, case_of, validator_on, write_case

from kreduce.validity.reference import Approval
from kreduce.validity.variants.unset import unset_fault

STEPS = (*hosts.UNIONS, *hosts.LOCAL_MEMORY, *hosts.UNSET_VARIABLES)
TRIGGER = BENCHMARKS / "triggers/wrong-struct-arg-shared"


def judge_unset(folder):
    pair = folder / "kernel.cl", folder / "kernel.toml"
    command = [sys.executable, BENCHMARKS / "judge_unset.py", *pair]
    return subprocess.run(command, capture_output=True, text=True).stdout


@pytest.mark.parametrize("name", ["partly-set-union", "unwritten-local-memory"])
def test_a_known_slide_is_refused_by_the_judge_and_by_kreduce(oclgrind, name):
    folder = BENCHMARKS / "slid" / name
    assert "its output changes" in judge_unset(folder)
    case = case_of(*((folder / file).read_text() for file in ("kernel.cl", "kernel.toml")))
    run = validator_on(oclgrind).variant
    assert unset_fault(run, case, run(case, [])).check == "uninitialized"


@pytest.mark.slow
@pytest.mark.parametrize("step", STEPS)
def test_a_host_is_valid_until_it_loses_a_store(oclgrind, tmp_path, step):
    carrier = hosts.CARRIERS[STEPS.index(step) % len(hosts.CARRIERS)]
    source, launch = hosts.host_with(TRIGGER, [step], carrier, random.Random(0))
    validator = validator_on(oclgrind).without("uninitialized", "it misfires on these")
    assert isinstance(validator.calibrated(case_of(source, launch))[1], Approval)
    assert "nothing depends" in judge_unset(write_case(tmp_path, source, launch).parent)
    declaration, store, *rest = step.split("\n")
    if step.startswith("room"):
        careless = [store, *rest]
    else:
        careless = [declaration, re.sub(r"[^ ]+ = [^;]*;$", ";", store), *rest]
    source, launch = hosts.host_with(TRIGGER, ["\n".join(careless)], carrier, random.Random(0))
    assert "in unset bytes" in judge_unset(write_case(tmp_path, source, launch).parent)
