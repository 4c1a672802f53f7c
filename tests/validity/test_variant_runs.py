"""The reference runs a variant only if the case leaves that choice, and then only once."""

from collections import Counter
from dataclasses import replace

import pytest
from support import case_of, kernel_with, validator_on

from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Phase
from kreduce.validity.checks import PROMISES
from kreduce.validity.dependence import can_harm_a_gpu

WRONG = Failure(Kind.WRONG, Phase.READ, output={"out": b"\x77" * 8})


@pytest.fixture
def counted(oclgrind, monkeypatch):
    """Gives a lenient validator, and how often each source has run."""
    validator = replace(validator_on(oclgrind), tolerable=frozenset(PROMISES))
    executor = validator.reference.executor
    observe = executor.observe
    runs = Counter()

    def counting(target, request, limits):
        runs[request.source, *request.options, *request.environment.values()] += 1
        return observe(target, request, limits)

    monkeypatch.setattr(executor, "observe", counting)
    return validator, runs


def case(body):
    return case_of(kernel_with(body), "global = [2]\nlocal = [2]\nargs.out = { count = 2 }")


def test_a_case_without_a_choice_takes_only_the_optimised_run(counted):
    plain = case("int x; x = i; out[i] = x * 3;")
    validator, approval = counted[0].calibrated(plain)
    counted[1].clear()
    assert validator.second_opinion(plain, approval, WRONG) is None
    assert counted[1].total() == 1


@pytest.mark.parametrize("dropped", [(), ("optimization",)])
def test_an_error_of_type_is_found_though_a_checks_rewrite_would_hide_it(counted, dropped):
    valid, invalid = (
        case(f"{type_} two = i; out[i] = ((short4)(1, two, 2)).y;")
        for type_ in ("short2", "ushort2")
    )
    assert counted[0].calibrated(invalid)[1].check == "build"
    endless = case("ushort2 two = i; for (;;) out[i] = ((short4)(1, two, 2)).y;")
    assert replace(counted[0], trip_limits=(256,)).calibrated(endless)[1].check == "build"
    validator, approval = counted[0].calibrated(valid)
    validator = validator.without("simulated", *dropped)
    assert validator.second_opinion(valid, approval, WRONG) is None
    assert (
        validator.second_opinion(invalid, approval, Failure(Kind.CRASH, Phase.BUILD)).check
        == "build"
    )


def test_all_questions_about_a_case_share_its_variants(counted):
    faulty = case("int x; out[i] = INT_MAX + i;\nout[i] += x;")
    validator, approval = counted[0].calibrated(faulty)
    own = validator.own_faults(faulty, approval)
    assert {each.check for each in own} == {"signed-overflow", "uninitialized"}
    assert not can_harm_a_gpu(validator.variants_for(approval), faulty, validator.disallowed)
    assert validator.after_failure(WRONG, faulty, approval).suspects
    assert validator.outcomes(faulty, approval)
    assert [run for run, count in counted[1].items() if count > 1] == []


@pytest.mark.parametrize(
    "line", ["int x = INT_MAX + i;", "int x = 7 / i;", "int x = 0; x = x++;", "long x = (long)out;"]
)
def test_a_tolerated_fault_that_a_candidate_has_lost_explains_nothing(counted, line):
    original = case(f"{line}\nout[i] = 1;")
    validator, _ = counted[0].calibrated(original)
    assert validator.inherited
    candidate = case("\nout[i] = 1;")
    approval = validator.check(candidate)
    counted[1].clear()
    assert validator.second_opinion(candidate, approval, WRONG) is None
    assert counted[1].total() == 1
