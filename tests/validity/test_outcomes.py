"""Whether the output depends on a tolerated fault, on the real Oclgrind."""

from dataclasses import replace

import pytest
from support import case_of, validator_on

from kreduce.validity.checks import Fault
from kreduce.validity.oclgrind.inspection import Checklist
from kreduce.validity.outputs import differences
from kreduce.validity.reference import Approval
from kreduce.validity.static import source_faults
from kreduce.validity.variants.outcomes import other_outcomes

LAUNCH = "global = [1]\nargs = { o = [0, 0, 0, 0], big = 2147483647, zero = 0 }"
UNION = "union { global int *p; ulong n; } u"
FIELDS = "struct { int a[3], b; } s = {{1, 2, 3}, 4};"
FINITE = ("-cl-finite-math-only",)


def kernel(body):
    return case_of(f"kernel void k(global int *o, int big, int zero) {{ {body} }}", LAUNCH)


def faults_of(oclgrind, case, check):
    checklist = Checklist(frozenset({check}), 256)
    findings = validator_on(oclgrind).reference.inspect(case, checklist)
    found = source_faults(case) + findings.faults + findings.warnings
    return [fault for fault in found if fault.check == check]


def matters(oclgrind, case, fault):
    run = validator_on(oclgrind).variant
    rewrites = list(other_outcomes(case, fault))
    outcomes = [run(case, splices) for splices in ([], *rewrites)]
    assert rewrites and all(isinstance(each, Approval) for each in outcomes), outcomes
    return any(differences(case.launch, e.expected, outcomes[0].expected, 0) for e in outcomes)


# In each body, `$` stands for the first text where the fault matters, and the second where not.
@pytest.mark.parametrize(
    ("check", "body", "used", "unused"),
    [
        ("signed-overflow", "int j = 0; int r = (big + (++j)) > big; *o = $;", "r", "j"),
        ("signed-overflow", "int x = big; int y = x++; *o = $;", "x > big", "y"),
        ("signed-overflow", "int j = 0, a[] = {big}; a[j++] += 1; *o = $;", "*a", "j"),
        ("signed-overflow", "char2 v = (char2)(127, 1); v += v; *o = v.$;", "x", "y"),
        ("signed-overflow", "for (int j = 0; j < 2; j++) o[j] = ({ big + j; }) * $;", "j", "!j"),
        ("division", "*o = ((uint2)(0) % (uint2)(zero, 2)).$;", "x", "y"),
        ("division", "short x = 0; x /= 0; *o = $;", "x", "1"),
        ("float-to-int", "*o = convert_int2((float2)(big * 4.f, 1)).$ & 1;", "x", "y"),
        ("float-to-int", "uchar c = big * 1.f; int d = 2.5f; *o = $;", "c", "d"),
        ("float-to-int", "int x = 1; x *= 1e20f; *o = $;", "x", "1"),
        ("builtin-domain", "*o = clamp((int2)(1), (int2)(5, 0), (int2)(2)).$;", "x", "y"),
        ("finite-math", "float2 v = 1; v /= (float2)(zero, 1); *o = v.$ > 0;", "x", "y"),
        ("pointer-order", "int a[1], b[1]; *o = a < b || $;", "0", "1"),
        ("field-bounds", FIELDS + "*o = vload4(0, s.a).$;", "w", "z"),
        ("field-bounds", FIELDS + "vstore2((int2)(9), 1, s.a); *o = s.$;", "b", "a[0]"),
        ("fourth-lane", "int3 v = 1; int2 h = v.hi; *o = h.$;", "y", "x"),
        ("pointer-cast", "*o = (ulong)(o + 1) & $;", "0xffff", "15"),
        ("pointer-cast", "*(global int *)((ulong)o + 4) = $;", "(ulong)o >> 32", "1"),
        ("pointer-cast", UNION + " = {o}; u.n += 4; *u.p = $;", "u.n", "1"),
        ("warnings", 'if ($) printf("%f", 3);', "big", "zero"),
        ("warnings", "int j = 0; if ($) *o = j++ + j++;", "big", "zero"),
    ],
)
def test_only_a_result_that_is_used_matters(oclgrind, check, body, used, unused):
    for text in (used, unused):
        case = kernel(body.replace("$", text))
        case = replace(case, options=FINITE * (check == "finite-math"))
        fault = faults_of(oclgrind, case, check)[0]
        assert matters(oclgrind, case, fault) == (text == used)


def test_only_the_faults_own_line_is_changed(oclgrind):
    case = kernel("int x = big + 1;\n*o = big + 2;")
    (fault,) = faults_of(oclgrind, case, "signed-overflow")
    assert not matters(oclgrind, case, fault)
    assert matters(oclgrind, case, replace(fault, place=None))


def test_what_cannot_be_rewritten_has_no_outcomes():
    case = kernel("*o = *(long *)&o;")
    assert not list(other_outcomes(case, source_faults(case)[0]))
    assert list(other_outcomes(case, Fault("warnings", "type specifier missing"))) == [[]]


@pytest.mark.parametrize(
    ("body", "is_flagged"),
    [
        (UNION + "; u.n = 3; *o = u.n;", False),
        (UNION + "; u.p = o; *u.p = 1; u.n = 3; *o = u.n;", False),
        (UNION + " = {.n = 3}; *o = u.n + (bool)o;", False),
        (UNION + "; u.n = 3; u.p = o; *o = u.n;", True),
        (UNION + " = {o}; *o = u.n;", True),
    ],
)
def test_a_union_shows_an_address_only_after_a_pointer_was_stored(body, is_flagged):
    assert bool(source_faults(kernel(body))) == is_flagged
