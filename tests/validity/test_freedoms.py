"""What OpenCL leaves open is excused, and nothing else is.

The reference is the real Oclgrind. Most devices are simulated: by a kernel that spells out another
legal choice, or by a wrong value put into the output.
"""

from dataclasses import replace

import numpy as np
import pytest
from support import REFERENCE_LIMITS, case_of, compiles, executor_on, prober_on, validator_on

from kreduce.execution.process import Limits
from kreduce.execution.requests import Request, Target
from kreduce.validity.checks import Fault
from kreduce.validity.outputs import differences
from kreduce.validity.reference import Reference
from kreduce.validity.variants.accuracy import Accuracy
from kreduce.validity.variants.float_functions import Sample
from kreduce.validity.variants.freedoms import alternatives, extremes
from kreduce.validity.variants.rounding import Rounding

UNSAFE = "-cl-unsafe-math-optimizations"
RELAXED = "-cl-fast-relaxed-math"
FLUSHING = "-cl-denorms-are-zero"
EXACT_ROOTS = "-cl-fp32-correctly-rounded-divide-sqrt"
HELPERS = """
typedef struct { char c; int v; } padded;
float square(float v) { return v * v; }
int next(int *n) { return ++*n; }
"""
DEVICE_LIMITS = Limits(REFERENCE_LIMITS.running, REFERENCE_LIMITS.other, 4 << 30)


def kernel(body, x=0, y=0, options="", out="float", items=1, helpers=""):
    source = (
        f"{helpers} kernel void k(global {out} *out, global int *count, float x, float y)"
        f"{{ int i = get_global_id(0);\n{body} }}"
    )
    launch = f"global = [{items}]\nlocal = [{min(items, 8)}]\n[args]\nout.count = {max(items, 4)}\n"
    case = case_of(source, f"{launch}count = [0, 0]\nx = {x}\ny = {y}")
    return replace(case, options=tuple(options.split()))


def judge_of(run, case, has_denormals=True):
    """Returns the reference's output, and a function that names the wrong buffers of another."""
    expected = run(case, []).expected
    others = list(alternatives(run, case, has_denormals))
    assert not [each for each in others if each.fault or each.obstacle]

    def wrong(actual):
        return [each.buffer for each in differences(case.launch, actual, expected, 1e-3, others)]

    return expected, wrong


def with_value(buffers, value, dtype=np.float32, index=0, name="out"):
    numbers = np.frombuffer(buffers[name], dtype).copy()
    numbers[index] = value
    return buffers | {name: numbers.tobytes()}


@pytest.fixture
def run(oclgrind):
    return validator_on(oclgrind).variant


# The first value is one that a correct device may give, and the second is one that none may.
@pytest.mark.parametrize(
    ("value", "x", "y", "options", "legal", "wrong"),
    [
        ("(x + y) - y", 0.75, 1e8, UNSAFE, 0.75, 1e4),
        ("(x + y) - y == x", 0.75, 1e8, UNSAFE, 1, 9),
        ("x * x * y * y", 1e-25, 1e25, UNSAFE, 1, "nan"),
        ("mad(x, x, y)", 4097, -16785408, "", {0, 1}, 9),
        ("x * x + y", 4097, -16785408, "", {0, 1}, 99),
        ("square(x) + y", 4097, -16785408, "", 1, 99),
        ("dot((float4)(x, 1, -x, 1), (float4)(1))", 1e4, 0, "", 80, 1e30),
        ("cross((float3)(x), (float3)(x)).x", 1e4, 0, "", -30, "nan"),
        ("1e3f * mix(x, y, 0.5f)", 0, 1, "", 500.9, 510),
        ("1e6f * (smoothstep(x, y, 0.5f) - 0.5f)", 0, 1, "", 9, 100),
        ("1e7f * (length((float2)(x, y)) - 5)", 3, 4, "", 14, 100),
        ("1e7f * (sin(x) - sin(y))", 1, 1, "", 2, 20),
        ("(sincos(x, &y), 1e8f * (y - 0.5403023f))", 1, 0, "", 20, 200),
        ("1e4f * (half_exp(x) - M_E_F)", 1, 0, "", 15, 200),
        ("1e4f * native_sin(x)", 0, 0, "", 4, 50),
        ("1e4f * sin(x)", 0, 0, RELAXED, 4, 50),
        ("1e4f * (exp(x) - M_E_F)", 1, 0, RELAXED, 10, 200),
        ("1e4f * (exp(x) - M_E_F)", 1, 0, f"{RELAXED} -cl-std=CL2.0", 0.01, 10),
        ("x * x > 0", 1e-20, 0, FLUSHING, 0, 9),
        ("signbit(x + 0.f)", -0.0, 0, "-cl-no-signed-zeros", 1, 9),
        ("isnan(x)", "nan", 0, "-cl-finite-math-only", 0, 9),
        ("atan2(fmax(x, y), -1.f)", -0.0, 0.0, "", {np.pi, -np.pi}, 99),
        ("copysign(1.f, sqrt(x))", -1, 0, "", {1, -1}, 99),
        ("ilogb(x) == INT_MIN", 0, 0, "", {0, 1}, None),
        ("(remquo(x, y, &i), i)", 1000, 1, "", {1000, 104}, None),
        ("sizeof(size_t)", 0, 0, "", 4, None),
        ("next(&i) * 10 + next(&i)", 0, 0, "", {12, 21}, None),
    ],
)
def test_a_legal_value_is_excused_and_one_far_off_is_not(run, value, x, y, options, legal, wrong):
    case = kernel(f"*out = {value};", x, y, options, helpers=HELPERS)
    expected, wrong_in = judge_of(run, case)
    outputs = [with_value(expected, each) for each in (legal if type(legal) is set else [legal])]
    assert any(differences(case.launch, each, expected, 1e-3) for each in outputs)
    assert not any(map(wrong_in, outputs))
    assert wrong_in(with_value(expected, 7, index=1))
    assert wrong is None or wrong_in(with_value(expected, float(wrong)))


@pytest.mark.parametrize(
    ("body", "x", "y", "options", "wrong"),
    [
        ("*out = (x + y) - y;", 0.75, 1e8, f"-cl-mad-enable {FLUSHING} -cl-no-signed-zeros", 0.75),
        ("*out = x * x > 0;", 1e-20, 0, "-cl-mad-enable -cl-finite-math-only", 0),
        ("*out = signbit(x + 0.f);", -0.0, 0, FLUSHING, 1),
        ("*out = isnan(x);", "nan", 0, "-cl-no-signed-zeros", 0),
        ("{\n#pragma OPENCL FP_CONTRACT OFF\n*out = x * x + y; }", 4097, -16785408, "", 1),
        ("*out = 1e8f * (sqrt(x) - x / y);", 4, 2, EXACT_ROOTS, 12),
        ("*out = 1e8f * (cos(x) - pow(y, x) + sin(x) + sinpi(y));", 0, 3, "", 6),
        ("for (float n = 0; n < y; n += 1) *out += 1;", 0, 9, UNSAFE, 10),
        ("*out = (int)(x / 2.f);", 6, 0, "", 2),
    ],
)
def test_an_option_loosens_only_what_it_says(run, body, x, y, options, wrong):
    expected, wrong_in = judge_of(run, kernel(body, x, y, options))
    assert wrong_in(with_value(expected, wrong))


def test_a_device_without_denormals_may_flush_them(run):
    expected, wrong_in = judge_of(run, kernel("*out = x * x > 0;", 1e-20), has_denormals=False)
    assert not wrong_in(with_value(expected, 0))


@pytest.mark.parametrize(
    ("body", "padding", "used"),
    [
        ("padded s = {1, 2}; *(global padded *)out = s;", 3, 4),
        ("padded s[2] = {{1, 2}, {3, 4}}; vstore16(vload16(0, (uchar *)s), 0, out);", 9, 8),
        ("((global uchar3 *)out)[0].xy = 1;", 3, 2),
        ("vstore4(as_uchar4((char3)(1)), 0, out);", 3, 0),
    ],
)
def test_padding_may_hold_anything(run, body, padding, used):
    body = f"if (i == 0) {{ {body} }}"
    expected, wrong_in = judge_of(run, kernel(body, out="uchar", items=16, helpers=HELPERS))
    assert not wrong_in(with_value(expected, 99, np.uint8, padding))
    assert wrong_in(with_value(expected, 99, np.uint8, used))


@pytest.mark.parametrize(("sampler", "is_open"), [("linear", True), ("nearest", False)])
def test_a_filtered_read_has_no_defined_precision(run, sampler, is_open):
    source = """kernel void k(global float *out, read_only image2d_t image, sampler_t s) {
        *out = read_imagef(image, s, (float2)(0.7f, 0.5f)).x;
    }"""
    launch = f"""global = [1]
        args.out = [0]
        args.image = {{ size = [2, 1], order = "R", fill = [0, 1000] }}
        args.s = {{ filter = "{sampler}" }}"""
    expected, wrong_in = judge_of(run, case_of(source, launch))
    (value,) = np.frombuffer(expected["out"], np.float32)
    assert bool(wrong_in(with_value(expected, value + 3))) != is_open
    assert wrong_in(with_value(expected, value + 100))


@pytest.mark.parametrize(
    ("result", "items"),
    [
        ("x > 0.9f", 64),
        pytest.param("x > 0", 2048, marks=pytest.mark.slow),
        pytest.param("tan(50 * x)", 2048, marks=pytest.mark.slow),
    ],
)
def test_chaos_on_a_real_device_is_no_bug(run, pocl, result, items):
    body = f"x += i; for (int j = 0; j < 8; j++) x = sin(x * 100 + y); out[i] = {result};"
    case = kernel(body, 0.3, 0.1, items=items)
    expected, wrong_in = judge_of(run, case)
    request = Request.of(case, ())
    actual = executor_on(pocl).observe(Target(pocl.device), request, DEVICE_LIMITS).buffers
    assert differences(case.launch, actual, expected, 1e-3)
    assert not wrong_in(actual)
    assert wrong_in(with_value(actual, 1e30))


@pytest.mark.parametrize(
    "body",
    [
        "out[atomic_inc(count)] = i;",
        "if (i % 3) out[atomic_inc(count)] = i % 2;",
        "if (atomic_inc(count) == 9) out[i] = i + 1;",
        "atomic_xchg(out, i); atomic_inc(count);",
        """int seen;
        do seen = atomic_or(out, 0);
        while (atomic_cmpxchg(out, seen, as_int(as_float(seen) + i * i * 1234.5f)) != seen);
        atomic_inc(count);""",
    ],
)
def test_atomics_may_come_in_any_order_but_their_total_is_fixed(run, body):
    case = kernel(body, out="int", items=256)
    expected, wrong_in = judge_of(run, case)
    for order in ("i * 37 + 101", "i * i * 2 + i * 75 + 3"):
        actual = run(kernel(f"i = ({order}) % 256; {body}", out="int", items=256), []).expected
        assert actual != expected
        assert not wrong_in(actual)
    total = np.frombuffer(expected["count"], np.int32)[0]
    assert wrong_in(with_value(actual, total - 1, np.int32, name="count")) == ["count"]


def test_losing_an_element_that_every_order_keeps_is_wrong(run):
    expected, wrong_in = judge_of(run, kernel("out[atomic_inc(count)] = i;", out="int", items=64))
    assert wrong_in(with_value(expected, 5, np.int32, index=40))


def test_other_work_items_may_come_between_two_atomics(run):
    body = "int first = atomic_inc(count); out[i] = atomic_inc(count) - first;"
    expected, wrong_in = judge_of(run, kernel(body, out="int", items=8))
    assert not wrong_in(with_value(expected, 8, np.int32))
    assert wrong_in(with_value(expected, 15, np.int32, name="count"))


def test_a_kernel_that_leaves_nothing_open_costs_no_run():
    case = kernel("out[i] = (x + y) * fabs(x) / 4.f; atomic_inc(count);", items=8)
    assert not list(alternatives(None, case, has_denormals=True))


def test_rounding_that_makes_the_kernel_stray_is_a_fault(run):
    case = kernel("out[(int)ceil(x / y)] = 1;", 9, 3)
    assert "bounds" in {each.fault.check for each in extremes(run, case) if each.fault}


def test_a_copy_that_the_reference_cannot_build_is_not_lost():
    refusal = Fault("build", "simulated")
    found = alternatives(lambda case, splices: refusal, kernel("*out = sin(x);"))
    assert [each.obstacle for each in found] == [refusal]


@pytest.mark.slow
def test_an_ordinary_driver_runs_the_variants_too(pocl):
    reference = Reference(executor_on(pocl), Target(pocl.device), DEVICE_LIMITS)
    expected, wrong_in = judge_of(reference.variant, kernel("*out = 1e5f * sin(x);", 1))
    assert wrong_in(with_value(expected, 0))
    assert not wrong_in(with_value(expected, 84147.1 * 1.001))


@pytest.mark.parametrize("options", [(), (RELAXED,)])
def test_every_bound_compiles_at_every_type(options):
    unary = "acos acosh asinh atanh cosh tanh tan tanpi sinpi exp expm1 log log1p lgamma sqrt"
    calls = [f"{name}(x)" for name in unary.split()]
    calls += [f"{name}(x, x)" for name in ("pow", "atan2pi", "hypot", "fmax", "min")]
    calls += [f"{name}(x, x, x)" for name in ("mix", "smoothstep", "clamp", "mad", "fma")]
    calls += "sincos(x, &x)", "x * x - x / x", "p[count[0]++] *= x", "ldexp(x, 2)"
    geometric = "dot(x, x)", "length(x)", "normalize(x)", "distance(x, x)"
    sources = []
    for scalar in ("half", "float", "double"):
        for lanes in ("", "3", "16"):
            used = [*calls, *(geometric if lanes != "16" else ())]
            used += ["cross(x, x)"] * (lanes == "3")
            used += ["fast_normalize(x)", "native_tan(x)"] * (scalar + lanes == "float3")
            case = case_of(
                "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
                f"kernel void k(global {scalar}{lanes} *p, global int *count) {{"
                f"{scalar}{lanes} x = *p; *count = sizeof(signbit(x));"
                + "".join(f"*p = {call};" for call in used)
                + "}"
            )
            rounding = Rounding(replace(case, options=options), Accuracy(options, False))
            sources.append(case.source.spliced(rounding.under(Sample())).text)
    assert all(compiles(*sources))


def test_macros_get_the_values_of_the_tested_device(run, pocl):
    body = "out[0] = __OPENCL_VERSION__; out[1] = __SIZEOF_POINTER__; out[2] = __FLT_MAX__ > 1;"
    case = kernel(body, out="int")
    expanded = replace(case, source=prober_on(pocl).with_macros_expanded(case.source))
    request = Request.of(case, ())
    actual = executor_on(pocl).observe(Target(pocl.device), request, DEVICE_LIMITS).buffers
    assert run(case, []).expected != actual
    assert run(expanded, []).expected == actual
    assert "__SIZEOF" not in expanded.code
