"""Long chains and lists get all checks, for work in proportion to their length."""

import cProfile
import pstats
import struct

import pytest
from support import case_of, validator_on

from kreduce.validity.checks import PROMISES
from kreduce.validity.oclgrind.inspection import Checklist, Inspection
from kreduce.validity.reference import Approval
from kreduce.validity.static import source_faults
from kreduce.validity.variants import freedoms, unset

SHAPES = {
    "sum": lambda count: f"out[0] = {' + '.join(['a'] * count)};",
    "constants": lambda count: f"out[0] = a{' + 1' * count};",
    "products": lambda count: f"out[0] = {' + '.join(['a * out[1]'] * count)};",
    "statements": lambda count: f"int x; x = 0; {'x = x + a;' * count} out[0] = x;",
    "steps": lambda count: f"int x = 0; {'out[x++] = a;' * count}",
    "commas": lambda count: f"int x = 0; out[0] = ({'x++, ' * count} a);",
    "choices": lambda count: " else ".join(f"if (a == {i}) out[0] = {i};" for i in range(count)),
    "list": lambda count: f"int t[] = {{{'a + 1, ' * count}}}; out[0] = t[1];",
}


def case(body, type_="int", a=3):
    source = f"kernel void k(global {type_} *out, {type_} a) {{\n{body}\n}}\n"
    return case_of(source, f"global = [1]\nargs.out = {{ count = 2 }}\nargs.a = {a}")


def calls_to_check(body, type_):
    """Counts Python's calls for parsing, and for the rewrites of a check and of its variants."""
    with cProfile.Profile() as profile:
        made = case(body, type_)
        source_faults(made)
        Inspection.of(made, Checklist(frozenset(PROMISES), 256))
        list(freedoms.alternatives(lambda *_: Approval({"out": bytes(8)}), made))
        unset.FillingRewrite(made)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("type_", ["int", "float"])
@pytest.mark.parametrize("shape", SHAPES)
def test_four_times_the_length_is_about_four_times_the_work(shape, type_):
    calls_to_check(SHAPES[shape](1), type_)  # this fills the caches
    short, long = (calls_to_check(SHAPES[shape](count), type_) for count in (50, 200))
    assert long < 4.6 * short


def calibrated(oclgrind, original):
    validator, approval = validator_on(oclgrind).calibrated(original)
    assert validator.promises(original) == list(PROMISES)
    return validator, approval


def test_each_operator_of_a_long_sum_has_its_trap(oclgrind):
    terms = "out[0] =\na" + "\n+ a" * 150 + " + {} - {} + a * 2 / a" * 2 + "\n+ a" * 150 + ";"
    validator, approval = calibrated(oclgrind, case(terms.format(*["a"] * 4)))
    assert approval.expected["out"] == struct.pack("2i", 3 * 301 + 4, 0)
    fault = validator.check(case(terms.format("a", "a", "INT_MAX", "INT_MAX")))
    assert (fault.check, fault.place.line) == ("signed-overflow", 3)


def test_a_long_sum_of_floats_is_run_with_other_rounding(oclgrind):
    _, approval = calibrated(oclgrind, case(f"out[0] = a{' + a * a' * 300};", "float", 0.1))
    sums = [struct.unpack("2f", each.buffers["out"])[0] for each in approval.alternatives()]
    assert len(set(sums)) > 1
    assert sums == pytest.approx([3.1] * len(sums), rel=1e-3)


def test_each_arm_of_a_long_choice_is_counted(oclgrind):
    _, approval = calibrated(oclgrind, case(SHAPES["choices"](300), a=299))
    assert sum(approval.visits.values()) == 300
