"""Overflow is trapped at exactly its bounds, and gets no trap where it cannot happen."""

import itertools
import operator

import pytest
from support import OUT_16, case_of, kernel_with, validator_on

from kreduce.validity.oclgrind.inspection import traps_in
from kreduce.validity.undefined.finding import operations_in

DECLARATIONS = "int x; long l; uint u; char c; short s; ushort w; bool b; int2 v;"


def is_trapped(expression):
    """Tells whether the outermost operation gets a trap."""
    case = case_of(kernel_with(f"{DECLARATIONS} {expression};"), OUT_16)
    whole = case.function.body.items[-1].expression
    return any((splice.start, splice.end) == whole.span for _, splice in traps_in(case))


@pytest.mark.parametrize(
    "expression",
    [
        *("s * s", "c * c * s", "c += 9", "w + 1", "b * 9", "x * 1", "x - 0", "(long)x * x"),
        *("(x >> 1) + (x >> 1)", "x / 3 * 2", "x % 9 * s", "(x & 255) * s", "(x < l) + 9"),
        *("-(x / 2)", "(short)x * 65536", "(long)u + u", "(int)(u >> 1) - 1"),
    ],
)
def test_what_cannot_overflow_has_no_trap(expression):
    assert not is_trapped(expression)


@pytest.mark.parametrize(
    "expression",
    [
        *("w * w", "s * s * 2", "c += x", "x + 1", "x++", "-x", "0 - x", "v + 1"),
        *("(x >> 1) - (x >> 1) + 1", "x / 2 * 3", "x / -1 + 1", "(x >> 32) + 1", "(x >> s) + 1"),
        *("(x & s) + 1", "(x | 1) + 1", "(int)u + 1", "(int)(c + 0u) * x", "(long)u * u"),
        *("(int)(c / 2u) * 2", "(int)(float)x + 1", "(short)x * 65537", "(s << 16) * 2"),
    ],
)
def test_what_may_overflow_has_one(expression):
    assert is_trapped(expression)


@pytest.mark.parametrize(("type_", "bits"), [("int", 32), ("long", 64)])
def test_the_condition_beside_a_constant_is_exact(type_, bits):
    most = 2 ** (bits - 1) - 1
    operators = {"+": operator.add, "-": operator.sub, "*": operator.mul}
    for sign, constant, step in itertools.product(operators, (0, 1, 2, 3, 7, most), (1, -1)):
        text = f" {sign} ".join(["x", str(constant)][::step])
        (found,) = operations_in(case_of(kernel_with(f"{type_} x; {text};"), OUT_16))
        condition = found.is_undefined.replace("||", "or")
        edges = 0, most, most - constant, most // (constant or 1)
        for x in {
            side * edge + near for edge in edges for side in (1, -1) for near in range(-2, 3)
        }:
            if -most - 1 <= x <= most:
                exact = operators[sign](*[x, constant][::step])
                assert eval(condition, {"kreduce_value0": x}) == (not -most - 1 <= exact <= most)


def test_operations_with_a_constant_keep_their_values(oclgrind):
    body = "long x = LONG_MIN + 9; x -= 8; out[0] = x-- == -LONG_MAX; out[1] = 5 - -i * 3 + ++i2;"
    case = case_of(kernel_with(f"int i2 = 4; if (i == 2) {{ {body} }}"), OUT_16)
    _, approval = validator_on(oclgrind).calibrated(case)
    assert list(approval.expected["out"][:8:4]) == [1, 16]
