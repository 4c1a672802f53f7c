"""Validators and what they give can go to another process, which has an executor of its own."""

import io
import pickle

import pytest
from support import OUT_16, REFERENCE_LIMITS, case_of, executor_on, kernel_with

from kreduce.execution.requests import Target
from kreduce.validity.references import References


class Observer:
    """Has only the one method of an executor that a validator may call."""

    def __init__(self, executor):
        self._executor = executor
        self.runs = 0

    def observe(self, *terms):
        self.runs += 1
        return self._executor.observe(*terms)


def sent(value, observer):
    """Returns a copy by way of pickle, with this observer in the place of any other."""
    file = io.BytesIO()
    pickler = pickle.Pickler(file)
    pickler.persistent_id = lambda each: "executor" if isinstance(each, Observer) else None
    pickler.dump(value)
    unpickler = pickle.Unpickler(io.BytesIO(file.getvalue()))
    unpickler.persistent_load = lambda _: observer
    return unpickler.load()


@pytest.mark.parametrize("value", ["i", "sub_group_reduce_add(i)"])
def test_an_approval_finds_its_alternatives_once_wherever_it_is(oclgrind, value):
    here, there = (Observer(executor_on(oclgrind)) for _ in range(2))
    target = Target(oclgrind.device)
    references = References(here, target, None, REFERENCE_LIMITS, 0, frozenset(), lambda text: None)
    case = case_of(kernel_with(f"out[i] = {value} + sizeof(size_t);"), OUT_16)
    validator, first = references.calibrated(case, needs_output=True)
    approval = sent(sent(validator, there).check(case), here)
    assert approval.expected == first.expected

    before = here.runs, there.runs
    found = approval.alternatives()
    assert "with other sizes of types" in {each.choice for each in found}
    assert here.runs > before[0]
    assert sent(approval, there).alternatives() == found
    assert there.runs == before[1]
