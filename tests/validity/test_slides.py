"""Each check of the validator, against a reduction that slides into nonsense without it.

The device is simulated. It fails on the kernel's real trigger, a call of `rotate`, and, as any
device may, on whatever OpenCL leaves open. The reference is the real Oclgrind.
"""

import re

import numpy as np
import pytest
from support import SimulatedProblem, case_of, validator_on, words

from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Phase
from kreduce.reducer.engine import shrink
from kreduce.reducer.pass_list import PASSES
from kreduce.validity.outputs import differences
from kreduce.validity.reference import Approval

LAUNCH = "global = [2]\nlocal = [2]\nargs.out = [0, 0]"
FENCE = "barrier(CLK_LOCAL_MEM_FENCE);"
DELETING = [each for each in PASSES if each.name == "delete-statements"]


def kernel(body, helpers=""):
    return case_of(
        f"{helpers} kernel void k(global int *out) {{ int i = get_global_id(0); {body} }}", LAUNCH
    )


def calibrated(oclgrind, case):
    validator, outcome = validator_on(oclgrind).calibrated(case)
    assert isinstance(outcome, Approval)
    assert not validator.inherited and not validator.dropped
    return validator


def with_trigger(body, helpers=""):
    return kernel(re.sub(r"SAFE\((.*?)\);", r"\1, rotate(i, 1);", body), helpers)


def is_valid(validator, case):
    return isinstance(validator.check(case), Approval)


def reduced(original, is_accepted, helpers=""):
    """Deletes statements while all that follows the trigger stays."""
    rest = original.code.partition("rotate ( i , 1 ) ;")[2]

    def is_failing(case):
        return case.code.endswith(rest) and words(helpers) in case.code and is_accepted(case)

    assert is_failing(original)
    problem = SimulatedProblem(original, is_failing)
    shrink(problem, DELETING)
    return problem.best.code


# The statement marked SAFE holds the trigger, and is all that keeps the rest valid.
@pytest.mark.parametrize(
    ("check", "body", "helpers"),
    [
        ("signed-overflow", "int x = INT_MAX; SAFE(x = 0); out[i] = x + 1;", ""),
        ("signed-overflow", "long4 x = LONG_MAX; SAFE(x = 0); out[i] = (x * 2).w;", ""),
        ("division", "int x = 0; SAFE(x = 1); out[i] = 7 / x;", ""),
        ("float-to-int", "float x = 1e20f; SAFE(x = 1); out[i] = (int)x;", ""),
        ("builtin-domain", "int x = 9; SAFE(x = 0); out[i] = clamp(i, x, 1);", ""),
        ("barrier-path", f"int x = i; SAFE(x = 0); for (int j = 0; j < 2; j++) if (j == x) {FENCE}", ""),
        ("barrier-path", "int x = i; SAFE(x = 0); if (x) f(); else f();", f"void f() {{ {FENCE} }}"),
        ("pointer-order", "int a[1], b[1], *x = b; SAFE(x = a); out[i] = x < a;", ""),
        ("field-bounds", "struct { int a[2], b[2]; } s = {0}; int x = 1; SAFE(x = 0); out[i] = vload2(x, s.a).y;", ""),
        ("dangling", "int *p; { int t = 1; p = &t; SAFE(p = &i); } out[i] = *p;", ""),
        ("index", "int4 v = 1; int x = 4; SAFE(x = 0); out[i] = v[x] & 0;", ""),
    ],
)  # fmt: skip
def test_without_the_check_the_trigger_is_lost(oclgrind, check, body, helpers):
    original = with_trigger(body, helpers)
    validator = calibrated(oclgrind, original)
    lenient = validator.without("to see the slide", check)
    assert "rotate" not in reduced(original, lambda case: is_valid(lenient, case), helpers)
    assert "rotate" in reduced(original, lambda case: is_valid(validator, case), helpers)


@pytest.mark.parametrize(
    "body",
    [
        "float x = 1e7f; SAFE(x = 0); out[i] = x * sin(1.f);",
        "float x = 0; SAFE(x = 1); while (native_exp(0.f) + x < 1.f);",
        "float x = 3; SAFE(x = INFINITY); out[i] = as_int(1.f / sqrt(x));",
        "float x = 3; SAFE(x = 4); out[i] = 6.f / x;",
        "float x = 1.1f, y = x * x; SAFE(x = 1); out[i] = x * x - y != 0;",
    ],
)
def test_without_other_rounding_the_trigger_is_lost(oclgrind, body):
    original = with_trigger(body)
    validator = calibrated(oclgrind, original)

    def is_wrong_beyond_rounding(case):
        if not isinstance(seen := validator.check(case), Approval):
            return False
        wrong = {"out": (np.frombuffer(seen.expected["out"], np.int32) ^ 1).tobytes()}
        failure = Failure(Kind.WRONG, Phase.READ, output=wrong)
        left = differences(case.launch, wrong, seen.expected, 0, seen.alternatives())
        return left and validator.second_opinion(case, seen, failure) is None

    assert "rotate" not in reduced(original, lambda case: is_valid(validator, case))
    assert "rotate" in reduced(original, is_wrong_beyond_rounding)
