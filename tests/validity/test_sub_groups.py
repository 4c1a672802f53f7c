"""Kernels with sub-groups, on the real Oclgrind."""

from dataclasses import replace

import numpy as np
import pytest
from support import case_of, validator_on

from kreduce.validity.checks import PROMISES, UNSUPPORTED, Fault
from kreduce.validity.oclgrind.sub_groups import SubGroupValidator
from kreduce.validity.outputs import differences


def case_with(body, size=12, options=("-cl-std=CL2.0",), start=""):
    source = f"{start} kernel void k(global int *out) {{\nint i = get_global_id(0);\n{body}\n}}\n"
    launch = f"global = [{size}]\nlocal = [{size}]\nargs.out = {{ count = {size} }}"
    return replace(case_of(source, launch), options=options)


def calibrated(oclgrind, case):
    reference = validator_on(oclgrind).reference
    return SubGroupValidator(reference, 0, tolerable=frozenset(PROMISES)).calibrated(case)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("10 * get_sub_group_id() + get_sub_group_local_id()", [0, 1, 2, 3, 10, 11]),
        ("get_sub_group_size() + 10 * get_num_sub_groups()", [24] * 4 + [22] * 2),
        ("sub_group_reduce_add(i) + get_max_sub_group_size()", [10] * 4 + [13] * 2),
        ("sub_group_scan_exclusive_add(2.0f) + work_group_reduce_max(i)", [5, 7, 9, 11, 5, 7]),
        ("sub_group_scan_inclusive_min(3L - i % 3)", [3, 2, 1, 1, 2, 1]),
        ("sub_group_shuffle_xor(i, 1) + 10 * sub_group_broadcast(i, 1)", [11, 10, 13, 12, 55, 54]),
        ("sub_group_all(i > 2) + 2 * sub_group_any(i == 1)", [2] * 4 + [1] * 2),
    ],
)
def test_the_builtins_at_a_size_of_four(oclgrind, value, expected):
    case = case_with(f"out[i] = {value};", 6, start="__attribute__((intel_reqd_sub_group_size(4)))")
    validator, approval = calibrated(oclgrind, case)
    assert not validator.inherited
    assert np.frombuffer(approval.expected["out"], np.int32).tolist() == expected


@pytest.mark.parametrize(
    ("body", "checks"),
    [
        ("out[0] = sub_group_scan_inclusive_add(1);", ["race"]),
        ("out[i + 1] = sub_group_reduce_max(i);", ["bounds"]),
        ("out[i] = sub_group_broadcast(INT_MAX, 0) + i;", ["signed-overflow"]),
        ("out[i] = i; sub_group_barrier(CLK_GLOBAL_MEM_FENCE); if (!i) *out = out[1];", []),
        # These are valid at some size, which may be the device's.
        ("int t[8] = {0}; out[i] = t[get_sub_group_local_id()];", []),
        ("if (!get_sub_group_local_id()) out[0] = i;", []),
    ],
)
def test_a_fault_counts_only_if_every_size_has_it(oclgrind, body, checks):
    assert [each.check for each in calibrated(oclgrind, case_with(body))[0].inherited] == checks


def test_a_call_in_only_some_sub_groups_is_left_to_a_stand_in(oclgrind):
    case = case_with("if (get_sub_group_id() == 0) out[i] = sub_group_reduce_add(1);")
    assert calibrated(oclgrind, case)[1].check == UNSUPPORTED


def test_a_candidate_may_not_gain_a_fault(oclgrind):
    valid = case_with("out[i] = sub_group_scan_inclusive_add(1);", options=())
    validator, _ = calibrated(oclgrind, valid)
    assert not isinstance(validator.check(valid), Fault)
    racing = case_with("out[0] = sub_group_scan_inclusive_add(1);", options=())
    assert validator.check(racing).check == "race"
    at_one_size = case_with("if (!get_sub_group_local_id()) out[0] = i;", options=())
    assert validator.check(at_one_size).check == "race"
    assert "sub-groups of 8" in calibrated(oclgrind, at_one_size)[0].gaps(at_one_size)[0]


def test_only_values_that_change_with_the_size_are_left_open(oclgrind):
    case = case_with("out[i] = sub_group_all(1) * (i ? 1 : get_sub_group_size());", 8)
    _, approval = calibrated(oclgrind, case)

    def is_wrong(*values):
        actual = {"out": np.int32(values).tobytes()}
        return bool(differences(case.launch, actual, approval.expected, 0, approval.alternatives()))

    assert not is_wrong(4, 1, 1, 1, 1, 1, 1, 1)
    assert is_wrong(8, 1, 1, 0, 1, 1, 1, 1)
