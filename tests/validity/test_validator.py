"""The validator on the real Oclgrind."""

from dataclasses import replace

import pytest
from support import OUT_16, REFERENCE_LIMITS, case_of, executor_on, kernel_with, validator_on

from kreduce.execution.process import Limits
from kreduce.execution.requests import Target
from kreduce.validity.oclgrind.reference import Findings
from kreduce.validity.reference import Approval, Reference
from kreduce.validity.running import StandInValidator
from kreduce.validity.validator import Validator

BUSY = "for (int j = 0; j < 40; j++) out[i] += j;"
FENCE = "barrier(CLK_LOCAL_MEM_FENCE);"


def case(body, helpers=""):
    return case_of(kernel_with(body, helpers), OUT_16)


def calibrated(oclgrind, body=BUSY):
    return approving(validator_on(oclgrind), case(body))


def approving(validator, original):
    """Returns the validator calibrated on an original that must be valid."""
    validator, outcome = validator.calibrated(original)
    assert isinstance(outcome, Approval)
    return validator


def sampling(oclgrind, original, tolerance=1e-3):
    validator = validator_on(oclgrind, tolerance=tolerance)
    return approving(validator.sampling(Validator()), original)


@pytest.mark.parametrize(
    ("check", "body", "helpers"),
    [
        ("termination", "for (;;);", ""),
        ("termination", "do out[i] = 1; while (out[i]);", ""),
        ("bounds", "out[i + 1] = 1;", ""),
        ("bounds", "int a[2] = {0}; out[i] = a[i];", ""),
        ("race", "out[0] = i;", ""),
        ("race", "out[0] = 1;", ""),
        ("uninitialized", "int a[2]; a[0] = 1; out[i] = a[i & 1];", ""),
        ("barrier", f"if (i & 1) {FENCE}", ""),
        ("barrier", f"for (int j = 0; j < 2; j++) if (j == i % 2) {FENCE}", ""),
        ("barrier", "if (i & 1) f(); else f();", f"void f(void); void f(void) {{ {FENCE} }}"),
        ("division", "out[i] = 7 / i;", ""),
        ("float-to-int", "out[i] = i * 1e10f;", ""),
        ("division", "out[i] = ((int2)(7) / (int2)(1, i)).x;", ""),
        ("float-to-int", "out[i] = convert_int3((float3)(0, 0, i * 1e10f)).x;", ""),
        ("signed-overflow", "int x = 0x7fffffff; x++;", ""),
        ("signed-overflow", "out[i] = i * 0x20000000;", ""),
        ("signed-overflow", "out[i] = 0x7fffffff; out[i] += i;", ""),
        ("signed-overflow", "out[i] = ((int2)(1, i) * 0x20000000).x;", ""),
        ("signed-overflow", "long x = LONG_MAX - 3; x += i;", ""),
        ("signed-overflow", "long2 x = (long2)(0, LONG_MIN); x = x - i;", ""),
        ("signed-overflow", "out[i] = (i * (1l << 61)) >> 60;", ""),
        ("signed-overflow", "int x = INT_MIN; out[i] = -x;", ""),
        ("division", "int x = INT_MIN; out[i] = x / (-1 - i);", ""),
        ("division", "int x = INT_MIN; x /= -1 - i;", ""),
        ("float-to-int", "out[i] = convert_uint_rtn(i - 0.5f);", ""),
        ("float-to-int", "out[i] = convert_uchar_rte(255.75f - i);", ""),
        ("builtin-domain", "out[i] = mix(0.f, 1.f, (float)i);", ""),
        ("builtin-domain", "out[i] = clamp(1, i, 3);", ""),
        ("builtin-domain", "out[i] = smoothstep(1.f, (float)i, (float2)(0.f)).y;", ""),
        ("builtin-domain", "out[i] = mul24(i << 23, 0);", ""),
        ("pointer-order", "int a[2], b[2]; out[i] = a + 1 < b;", ""),
        ("field-bounds", "struct { int a[2], b[2]; } s = {0}; out[i] = vload4(0, s.a).w;", ""),
        ("pointer-cast", "out[i] = *(long *)&out;", ""),
        ("pointer-cast", "union { int *p; long n; } u; u.p = &i; out[i] = u.n;", ""),
        ("warnings", "f(i);", "int f(int x) { if (x >= 0) return 1; }"),
        ("warnings", "if (i < 0) out[i] = i / 0;", ""),
        ("warnings", "int j = 0; out[i] = j++ + j++;", ""),
        ("warnings", "out[i] = out;", ""),
        ("pointer-cast", "out[i] = (long)(out + 1);", ""),
        ("pointer-cast", "out[i] = as_long(&i);", ""),
        ("too-big", "for (int j = 0; j < 200; j++) out[i] += j;", ""),
        ("termination", "again: if (!out[i]) goto again;", ""),
        ("build", "out[i] = missing;", ""),
    ],
)
def test_invalid_candidates_are_refused(oclgrind, check, body, helpers):
    assert calibrated(oclgrind).check(case(body, helpers)).check == check


@pytest.mark.parametrize(
    ("body", "helpers", "expected"),
    [
        ("int a[2 + 1] = {-1 + 2}; switch (i) { case 1 - 1: out[i] = a[0] - 3; }", "", -2),
        ("for (int j = 0; j < 2; j++) out[i] += f(j);", f"int f(int x) {{ {FENCE} return x; }}", 1),
        ("int j = 3;\n#pragma unroll\nwhile (j--) if (j) continue; else out[i] = 5;", "", 5),
        ("out[i] = (i + 2) * 0x80000001u;", "", 2),
        ("out[i] = (i % 4 - 3l) * (1l << 61) >> 61;", "", -3),
        ("out[i] = ((int3)(i, -7, 2) * -3 + 1).y / (-i - 2);", "", -11),
        ("int a[4]; out[i] = a + 3 - a + (out < out + 1);", "", 4),
        ("out[i] = mad24(i - 3, 2, 1) + clamp(9.f, 1.f, 2.f);", "", -3),
        ("struct { int a[4]; } s = {{0, 1, 2, 3}}; out[i] = vload2(1, s.a).y;", "", 3),
        ("out[i] = convert_uint(-0.5f) + convert_uchar_rtn(255.75f); out[i] /= -1 - i;", "", -255),
        ("union { int a[2]; int4 v; } u; u.v = 6; out[i] = vload4(0, u.a).w;", "", 6),
        ("out[i] = 9 * cospi(i + 1e20f);", "", 9),
        ("out[i] = clamp((int4)(9), i + 1, i + 3).w + min((uint2)(9), 4u).y;", "", 7),
        ("__local int x; if (get_local_id(0) == 0) x = 4; " + FENCE + " out[i] = x;", "", 4),
    ],
)
def test_instrumentation_keeps_the_meaning(oclgrind, body, helpers, expected):
    approval = calibrated(oclgrind).check(case(body, helpers))
    assert int.from_bytes(approval.expected["out"][:4], "little", signed=True) == expected


@pytest.mark.parametrize(
    ("body", "check", "line"),
    [
        ("\nout[i + 1] = 1;", "bounds", 5),
        ("while (!out[i])\nfor (int j = 0; j < 3; j++);", "termination", 4),
    ],
)
def test_the_originals_own_fault_has_its_line(oclgrind, body, check, line):
    _, fault = validator_on(oclgrind, Limits(3, 60, 1 << 30)).calibrated(case(body))
    assert (fault.check, fault.place.line) == (check, line)


def test_an_endless_loop_keeps_its_line_on_a_machine_that_slows_down(oclgrind, monkeypatch):
    """That is simulated by runs that seem to have taken no time."""
    monkeypatch.setattr(Findings, "seconds", 0)
    _, fault = validator_on(oclgrind, Limits(2, 60, 8 << 30)).calibrated(case("while (!out[i]);"))
    assert (fault.check, fault.place.line) == ("termination", 4)


def test_a_long_loop_is_not_called_endless(oclgrind):
    body = "if (i == 0) for (int j = 0; j < 5000; j++) out[i]++;"
    assert isinstance(calibrated(oclgrind, body).check(case(body)), Approval)


def test_what_the_original_has_is_tolerated_until_it_is_gone(oclgrind):
    validator = calibrated(oclgrind, "out[0] = 1; for (int j = 0; j < 40; j++);")
    assert isinstance(validator.check(case("out[0] = 1;")), Approval)
    assert validator.check(case("out[0] = i;")).check == "race"
    assert "uniform-write" not in validator.promises(case(""))
    validator = validator.tightened(case("out[i] = 1;"))
    assert "uniform-write" in validator.promises(case(""))
    assert validator.check(case("out[0] = 1;")).check == "race"


def test_overflow_is_tolerated_only_on_the_originals_line(oclgrind):
    validator = calibrated(oclgrind, f"out[i] = i * 0x20000000;\n{BUSY}")
    assert [(fault.check, fault.place.line) for fault in validator.inherited] == [
        ("signed-overflow", 4)
    ]
    assert isinstance(validator.check(case("out[i] = i * 0x20000000;")), Approval)
    assert validator.check(case("\nout[i] = i * 0x20000000;")).check == "signed-overflow"


def test_a_loop_that_only_counts_is_never_called_endless(oclgrind):
    validator = validator_on(oclgrind, Limits(1, 60, 1 << 30))
    _, fault = validator.calibrated(case("for (int j = 0; j < 1000000000; j++);"))
    assert fault.check == "too-big"


def test_a_warning_is_tolerated_only_where_the_original_has_it(oclgrind):
    validator = calibrated(oclgrind, f"if (i < 0) i /= 0;\n{BUSY}")
    assert isinstance(validator.check(case("if (i < 0) i /= 0;")), Approval)
    assert validator.check(case("\nif (i < 0) i /= 0;")).check == "warnings"


@pytest.mark.parametrize(
    "body",
    [
        "float c; out[i] = sincos((float)i, &c) + c;",
        "int4 q = i; out[i] = ((int8)(q, q + 1)).s5;",
        "short h[2]; vstore_half2((float2)(i), 0, (half *)h); out[i] = h[1];",
        "int16 v = i; out[i] = v.hi.s1;",
    ],
)
def test_a_check_that_misfires_is_dropped_alone(oclgrind, body):
    assert set(calibrated(oclgrind, body).dropped) <= {"uninitialized"}


def test_a_stand_in_refuses_endless_candidates(pocl):
    reference = Reference(executor_on(pocl), Target(pocl.device), REFERENCE_LIMITS)
    validator = approving(StandInValidator(reference, 0), case(BUSY))
    assert "timeout" in validator.check(case("while (!out[i]);")).text


def test_values_are_seen_through_calls_and_loops(oclgrind):
    body = "float3 v = (float3)(1.5f, 2, 3); for (int j = 0; j < 3; j++) out[i] += f(v.zy * 2, j);"
    seen = case(body + " if (i < 0) out[i] = i + 9;", "int f(float2 p, int j) { return p.x + j; }")
    facts = calibrated(oclgrind).facts(seen)
    values = {
        seen.source.text[slice(*span)]: [v.tolist() for v in each]
        for span, each in facts.values.items()
    }
    assert values["v.zy * 2"] == [[6, 4]]
    assert values["p.x + j"] == [[6], [8]]
    assert values["get_global_id(0)"] == [[0], [15]]
    assert "i + 9" not in values
    assert facts.are_bounds_checked


def test_a_launch_that_has_shrunk_is_checked_in_full(oclgrind):
    def racing_in(group, size):
        body = f"if (get_group_id(0) == {group}) out[0] = i;"
        return case_of(kernel_with(body), f"global = [{size}]\nlocal = [4]\nargs.out = [0]")

    validator = sampling(oclgrind, racing_in(-1, 1 << 20))
    assert isinstance(validator.check(racing_in(1, 16)), Approval)
    assert not validator.facts(racing_in(-1, 16)).are_bounds_checked
    validator = validator.tightened(racing_in(-1, 16))
    assert validator.check(racing_in(1, 16)).check == "race"
    assert {"race", "optimization"} <= set(validator.promises(racing_in(-1, 16)))


@pytest.mark.parametrize(
    ("access", "sampler", "is_refused"),
    [
        ("write_imagef(b, AT, (float4)(1))", "", True),
        ("read_imagef(a, AT)", "", True),
        ("read_imagef(a, s, AT)", "NONE", True),
        ("read_imagef(a, s, AT)", "CLAMP", False),
        ("read_imagef(a, given, AT)", "", True),
    ],
)
def test_a_coordinate_past_the_width_is_refused(oclgrind, access, sampler, is_refused):
    def with_width(width):
        return case_of(
            f"""constant sampler_t s = CLK_FILTER_NEAREST | CLK_ADDRESS_{sampler or "CLAMP"};
            kernel void k(read_only image2d_t a, write_only image2d_t b, sampler_t given) {{
                {access.replace("AT", "(int2)(get_global_id(0), 0)")}; }}""",
            f"""global = [2]\n[args]\ngiven.addressing = "none"
            a.size = [{width}, 2]\nb.size = [{width}, 2]""",
        )

    validator = approving(validator_on(oclgrind), with_width(2))
    assert getattr(validator.check(with_width(1)), "check", None) == (
        "image-bounds" if is_refused else None
    )


def test_nan_is_refused_only_under_options_that_rule_it_out(oclgrind):
    validator = calibrated(oclgrind)
    nan = case("float x = i; out[i] = x / x > 0;")
    assert isinstance(validator.check(nan), Approval)
    assert validator.check(replace(nan, options=("-cl-fast-relaxed-math",))).check == "finite-math"


def test_unset_lanes_that_no_result_uses_cost_no_check(oclgrind):
    partly = "int4 v; v.x = i; v = v + 1; out[i] = v.x;"
    validator = calibrated(oclgrind, f"{partly}\n{BUSY}")
    assert not (validator.dropped or validator.inherited)
    assert validator.check(case(f"{partly}\nout[i] += INT_MAX;")).check == "signed-overflow"


def test_a_launch_that_is_no_longer_sampled_still_has_an_expected_output(oclgrind):
    def with_items(count):
        source = "kernel void k(global int *out) { if (!get_global_id(0)) *out = 7; }"
        return case_of(source, f"global = {count}\nlocal = 4\nargs.out.count = 1")

    validator = sampling(oclgrind, with_items(1 << 17), tolerance=0)
    validator = validator.tightened(with_items(4))
    assert validator.check(with_items(4)).expected == {"out": (7).to_bytes(4, "little")}


def test_a_run_that_is_ended_at_a_finding_leaves_nothing_for_the_next(oclgrind):
    """The lengths vary, so that the worker's kill comes at any time, even as the run ends."""
    validator = calibrated(oclgrind, "for (int j = 0; j < 250; j++) out[i] += j;")
    for trips in range(0, 240, 8):
        loop = f"for (int j = 0; j < {trips}; j++) out[i] += j;"
        assert validator.check(case(f"if (!i) out[16] = out[17]; {loop}")).check == "bounds"
        assert validator.check(case(f"*(out + i) = {trips};")).expected["out"][0] == trips
