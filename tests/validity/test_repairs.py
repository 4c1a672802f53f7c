"""Holds the repaired Oclgrind to values that the OpenCL C specification prescribes."""

from dataclasses import replace

import numpy as np
import pytest
from support import case_of, validator_on

from kreduce.validity.checks import UNSUPPORTED, Fault
from kreduce.validity.oclgrind.prelude import prelude_for

ONE_ITEM = "global = [1]\nlocal = [1]\n"
TWO_GROUPS = "global = [8]\nlocal = [4]\n"


def calibrated(oclgrind, body, sizes=ONE_ITEM, options="", helpers="", count=8, more=("", "")):
    source = f"{helpers}\nkernel void k(global int *out{more[0]}) {{\n{body}\n}}\n"
    case = case_of(
        source, f"options = {options!r}\n{sizes}[args]\nout = {{ count = {count} }}\n{more[1]}"
    )
    case = replace(case, options=tuple(options.split()))
    return validator_on(oclgrind).calibrated(case)


def output_of(oclgrind, body, *arguments, **terms):
    """Returns what the kernel writes, and asserts that no check had to be turned off for it."""
    validator, approval = calibrated(oclgrind, body, *arguments, **terms)
    assert not isinstance(approval, Fault), approval
    assert not validator.dropped
    return np.frombuffer(approval.expected["out"], np.int32).tolist()


FACTS = {
    "integers": [
        "all(max((int4)(1, 9, 2, 8), 5) == (int4)(5, 9, 5, 8))",
        "all(clamp((uchar2)(1, 9), (uchar)2, (uchar)7) == (uchar2)(2, 7))",
        "add_sat(LONG_MIN, LONG_MIN) == LONG_MIN",
        "sub_sat(0L, LONG_MIN) == LONG_MAX",
        "mad_sat(-2L, 3L, 1L) == -5",
        "mad_sat(1L << 62, 2L, -5L) == LONG_MAX - 4",
        "all(mad_sat((long2)(1L << 62), (long2)(-3, 3), (long2)0) == (long2)(LONG_MIN, LONG_MAX))",
    ],
    "conversions": [
        "convert_int_sat(NAN) == 0",
        "all(convert_char2_sat_rtp((double2)(NAN, 1.5)) == (char2)(0, 2))",
        "convert_int_rtp(-1.5f) == -1 && convert_long_rtn(-1.5) == -2",
        "(float)(0x1000001000000001L - 4 + i) == 0x1.000002p60f",
        "convert_float(-0x1000001000000001L) == -0x1.000002p60f",
    ],
    "floats": [
        "!signbit(sign(0.0f)) && signbit(sign(-0.0f)) && sign(NAN) == 0",
        "all(ldexp((float2)(1, 3), 2) == (float2)(4, 12))",
        "!isnormal(0x1p-140f)",
        "as_int(bitselect(0.0f, as_float(0x7f7fffff), as_float(0xff))) == 0xff",
        "as_int(select(0.0f, as_float(0x7f800001), 1)) == 0x7f800001",
        "as_uint(sinpi(1.0f)) == 0 && as_uint(sinpi(-3.0f)) == 0x80000000",
        "as_ulong(cospi(1e15 + 0.5)) == 0",
        "tanpi(0.5f) == INFINITY && tanpi(1.5f) == -INFINITY && signbit(tanpi(1.0f))",
    ],
    "pointers": [
        "fract(INFINITY, &f) == 0 && f == INFINITY",
        "modf(-2.5f, &f) == -0.5f && f == -2",
        "sincos(0.0f, &f) == 0 && f == 1",
        "frexp(0x1p-140f, &i) == 0.5f && i == -139",
        "isinf(lgamma_r(-2.0f, &i)) && i == 0",
        "lgamma_r(-200.5f, &i) < 0 && i == -1",
        "remquo(-1001.0f, 4.0f, &i) == -1 && i == -(250 % 128)",
    ],
    "printing": ['printf("text") == 0'],
    "work-items": ["get_global_size(3) == 1", "get_local_size(7) == 1", "get_num_groups(i) == 1"],
}


@pytest.mark.parametrize("kind", FACTS)
def test_builtins_give_what_the_specification_says(oclgrind, kind):
    facts = FACTS[kind]
    body = "float f; int i = 4;" + "".join(f"out[{i}] = {each};" for i, each in enumerate(facts))
    held = output_of(oclgrind, body, count=len(facts))
    assert [fact for fact, holds in zip(facts, held, strict=True) if not holds] == []


def test_a_literal_of_vectors_is_checked_for_uninitialised_lanes(oclgrind):
    body = """int4 v = 1; int2 w; w.x = 2; SET
        *(global int8 *)out = (int8)((int4)(v.y, v.x, w), (int3)(w, 4).zyx, 5);"""
    assert output_of(oclgrind, body.replace("SET", "w.y = 3;")) == [1, 1, 2, 3, 4, 3, 2, 5]
    assert calibrated(oclgrind, body.replace("SET", ""))[1].check == "uninitialized"


def test_groups_that_call_different_functions_can_be_counted(oclgrind):
    helpers = "".join(f"int f{i}(void) {{ return {i}; }}" for i in range(64))
    cases = "".join(f"case {i}: out[{i}] = f{i}(); break;" for i in range(64))
    body = f"switch (get_global_id(0)) {{ {cases} }}"
    seen = output_of(oclgrind, body, "global = [64]\nlocal = [1]\n", helpers=helpers, count=64)
    assert seen == list(range(64))


def test_a_finding_in_a_repaired_builtin_has_the_line_of_the_call(oclgrind):
    _, fault = calibrated(oclgrind, "\n\nfrexp(3.0f, out + 8);")
    assert (fault.check, fault.place.line) == ("bounds", 5)


@pytest.mark.parametrize("attribute", ["", "__attribute__((overloadable))"])
def test_a_function_of_the_user_stays_theirs(oclgrind, attribute):
    taken = "float x" if attribute else "int x"
    helpers = f"float {attribute} sign({taken}) {{ return 7; }} int ctz(int x) {{ return 9; }}"
    body = f"{taken} = 1; out[0] = sign(x); out[1] = ctz(2);"
    assert output_of(oclgrind, body, helpers=helpers, count=2) == [7, 9]


def test_opencl_1_1_is_repaired_too(oclgrind):
    body = "out[0] = sinpi(1.0f) == 0;"
    assert output_of(oclgrind, body, options="-cl-std=CL1.1", count=1) == [1]


def test_a_source_that_needs_no_repair_gets_no_prelude():
    assert not prelude_for("x = max(get_global_size(0), get_local_size(1)) + sin(y);", "1.2")


def test_constants_are_floats_under_their_option(oclgrind):
    body = "out[0] = 0.1f == 0.1; out[1] = sizeof(1e3) + sizeof(0x1p3); out[2] = sizeof(M_PI);"
    option = "-cl-single-precision-constant"
    assert output_of(oclgrind, body, options=option, count=3) == [1, 8, 4]
    assert output_of(oclgrind, body, count=3) == [0, 16, 8]
    _, fault = calibrated(oclgrind, "float x = 0.1 * 0.2;\nout[8] = x;", options=option)
    assert fault.place.line == 4


def test_the_last_group_of_a_non_uniform_launch_is_smaller(oclgrind):
    body = """int sizes = 100 * get_local_size(0) + 10 * get_enqueued_local_size(0);
        put(&sizes); out[get_global_id(0)] = sizes;"""
    helpers = "void put(int *to) { *to += get_num_groups(0); }"
    seen = output_of(oclgrind, body, "global = [6]\nlocal = [4]\n", "-cl-std=CL2.0", helpers, 6)
    assert seen == [442] * 4 + [242] * 2


@pytest.mark.parametrize("version", ["2.0", "3.0"])
def test_generic_pointers_turn_no_check_off(oclgrind, version):
    helpers = "void put(int *to, int value) { *to = value; }"
    body = "int x; put(&x, __OPENCL_C_VERSION__ + get_global_id(0)); out[{}] = x;"
    terms = TWO_GROUPS, f"-cl-std=CL{version}", helpers
    assert output_of(oclgrind, body.format("get_global_id(0)"), *terms)[1] == int(version[0] + "01")
    assert calibrated(oclgrind, body.format(0), *terms)[1].check == "race"


def test_a_generic_pointer_into_one_space_turns_no_check_off(oclgrind):
    helpers = """typedef struct { int a[2]; } pair;
        int *next(int *at); int *next(int *at) { return at + 1; }
        void put(generic int *to, int value) { *to = value; }
        int sum(const pair *of) { const int *a = of->a; return a[0] + *(int *)&of->a[1]; }"""
    body = """local pair both[4]; int i = get_local_id(0); both[i].a[0] = both[i].a[1] = i;
        int *at, *other; other = out; at = &other[WHERE]; put(next(at) - 1, sum(both + i));"""
    terms = TWO_GROUPS, "-cl-std=CL2.0", helpers
    assert (
        output_of(oclgrind, body.replace("WHERE", "get_global_id(0)"), *terms) == [0, 2, 4, 6] * 2
    )
    assert calibrated(oclgrind, body.replace("WHERE", "0"), *terms)[1].check == "race"


def test_a_function_that_gets_pointers_into_each_space_turns_no_check_off(oclgrind):
    helpers = """int *next(int *at); void put(int *to, const int *from, int *unused) {
            int *at = next(to) - 1;
            for (int i = 0; i < 1; i++) *at = *from + 1;
        }
        int *next(int *at) { return at + 1; }"""
    body = """local int row[4]; int i = get_local_id(0), own[1], *mine = own;
        put(mine, &i, 0); put(&row[i], own, 0); put(out + WHERE, next(row + i) - 1, 0);"""
    terms = TWO_GROUPS, "-cl-std=CL2.0", helpers
    assert (
        output_of(oclgrind, body.replace("WHERE", "get_global_id(0)"), *terms) == [3, 4, 5, 6] * 2
    )
    assert calibrated(oclgrind, body.replace("WHERE", "0"), *terms)[1].check == "race"


@pytest.mark.parametrize(("order", "check"), [("acq_rel", UNSUPPORTED), ("relaxed", "race")])
def test_accesses_that_atomics_order_are_not_called_a_race(oclgrind, order, check):
    body = f"""out[1 + get_global_id(0)] = 1;
        int done = atomic_fetch_add_explicit((global atomic_int *)out, 1, memory_order_{order});
        if (done == 1) out[3] = out[1] + out[2];"""
    sizes = "global = [2]\nlocal = [1]\n"
    assert calibrated(oclgrind, body, sizes, "-cl-std=CL2.0")[1].check == check


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("ctz(i)", [32, 0, 1, 0, 2, 0, 1, 0]),
        ("work_group_reduce_add(i)", [6] * 4 + [22] * 4),
        ("work_group_scan_inclusive_min(5.0f - i % 3)", [5, 4, 3, 3, 4, 3, 3, 3]),
        ("work_group_scan_exclusive_max(-i)", [-(2**31), 0, 0, 0, -(2**31), -4, -4, -4]),
        ("work_group_broadcast(i, 2) + work_group_any(i == 5)", [2] * 4 + [7] * 4),
        ("work_group_all(i) + work_group_all(i < 9)", [1] * 4 + [2] * 4),
    ],
)
def test_builtins_of_opencl_2_run(oclgrind, value, expected):
    body = f"int i = get_global_id(0); out[i] = {value};"
    assert output_of(oclgrind, body, TWO_GROUPS, "-cl-std=CL2.0") == expected


def test_a_collective_hides_no_race(oclgrind):
    body = """local int shared; if (get_local_id(0) == 0) shared = 1;
        int sum = work_group_reduce_add(1); out[get_global_id(0)] = sum + shared;"""
    assert calibrated(oclgrind, body, TWO_GROUPS, "-cl-std=CL2.0")[1].check == "race"


@pytest.mark.parametrize("pointer", ["", "int *unused = &old;"])
def test_c11_atomics_run(oclgrind, pointer):
    body = f"""local atomic_int sum; global atomic_int *all = (global atomic_int *)out;
        if (get_local_id(0) == 0) atomic_store(&sum, 10);
        work_group_barrier(CLK_LOCAL_MEM_FENCE);
        atomic_fetch_add_explicit(&sum, 2, memory_order_relaxed, memory_scope_work_group);
        work_group_barrier(CLK_LOCAL_MEM_FENCE);
        atomic_fetch_max(all, atomic_load(&sum));
        int old = 0; {pointer}
        while (!atomic_compare_exchange_weak(all + 1, &old, old + 3));"""
    assert output_of(oclgrind, body, TWO_GROUPS, "-cl-std=CL3.0", count=2) == [18, 24]


@pytest.mark.parametrize("is_argument", [False, True])
def test_linear_filtering_without_addressing_weighs_the_nearest_pixels(oclgrind, is_argument):
    image = 'image = { size = [2, 2], order = "R", channel = "FLOAT", fill = [0, 8, 16, 24] }\n'
    sampler = 'sampler = { addressing = "NONE", filter = "LINEAR" }'
    more = ", read_only image2d_t image" + ", sampler_t sampler" * is_argument
    body = "" if is_argument else "const sampler_t sampler = CLK_ADDRESS_NONE | CLK_FILTER_LINEAR;"
    body += "*out = read_imagef(image, sampler, (float2)(0.75f, 1)).x;"
    _, approval = calibrated(oclgrind, body, count=1, more=(more, image + sampler * is_argument))
    assert np.frombuffer(approval.expected["out"], np.int32)[0] == 10
