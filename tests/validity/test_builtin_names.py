"""Decisions that go by a builtin's name: atomics, and the user's own names that look like one."""

import pytest
from support import OUT_16, case_of, kernel_with, validator_on

from kreduce.validity.atomics import order_dependent_atomic
from kreduce.validity.reference import Approval
from kreduce.validity.static import reads_the_group_shape

HEAD = "kernel void k(global int *p, global atomic_int *a, global atomic_float *f) {\n"
LAUNCH = (
    "global = [{}]\nlocal = [1]\n[args]\np.count = 4\na = {}\nf = {{ type = 'float', count = 4 }}\n"
)
FENCE = "barrier(CLK_LOCAL_MEM_FENCE);"
RELAXED = "memory_order_relaxed"


def line_of_doubt(body, work_items=4, a="{ type = 'int', count = 4 }", helpers=""):
    source = f"{helpers}{HEAD}int i = get_global_id(0);\n{body}\n}}"
    place = order_dependent_atomic(case_of(source, LAUNCH.format(work_items, a)))
    return place and place.line


@pytest.mark.parametrize(
    "body",
    [
        "atomic_fetch_add(a, i);",
        f"atomic_fetch_max_explicit(a, i, {RELAXED});",
        "atomic_inc(p); atom_sub(p + 1, i);",
        "(void)atomic_or(p, i);",
        "for (int j = 0; j < 2; atomic_inc(p), j++);",
        "i && atomic_inc(p);",
        "int unread = atomic_inc(p);",
        "atomic_add(&p[1], i); atomic_fetch_max(a, i);",
        "local int n[2]; atomic_min(&n[0], i); atomic_max(p, i);",
        "p[i] = atomic_load(a);",
        "atomic_store(a, 1); atomic_exchange(a, 1);",
        f"local atomic_int n[1]; atomic_store(n, 0); {FENCE} atomic_fetch_add(&n[0], i); {FENCE}"
        "p[i] = atomic_load(n);",
        "atomic_cmpxchg(p, 0, 1);",
        "atomic_flag_test_and_set((global atomic_flag *)a);",
        f"atomic_init(a + i, i); atomic_work_item_fence(1, {RELAXED}, memory_scope_device);",
    ],
)
def test_atomics_that_give_one_output_in_any_order(body):
    assert line_of_doubt(body) is None


@pytest.mark.parametrize(
    "body",
    [
        "p[i] = atomic_fetch_add(a, 1);",
        "int slot = atomic_inc(p); p[slot] = i;",
        "if ((uint)atom_dec(p)) p[1] = i;",
        "while (atomic_inc(p) < 3);",
        "atomic_inc(p) && (p[1] = i);",
        "atomic_xchg(p, i);",
        f"atomic_store_explicit(a, i, {RELAXED});",
        "atomic_store(a, 1); atomic_store(a, 2);",
        "atomic_cmpxchg(p, 0, i);",
        f"atomic_fetch_add(a, i); {FENCE} p[i] = atomic_load(a);",  # in another work-group
        "int seen = 0; atomic_compare_exchange_strong(a, &seen, 1);",
        "p[i] = atomic_load(a);\natomic_fetch_add(a, 1);",
        "atomic_add(p, i); atomic_max(&p[0], i);",
        "global int *q = p; atomic_add(p, i); atomic_xor(q, i);",
        "atomic_fetch_add(f, 0.1f * i);",
        "p[i] = atomic_flag_test_and_set((global atomic_flag *)a);",
        "p[i] = ({ atomic_inc(p); });",
    ],
)
def test_atomics_whose_order_can_show(body):
    assert line_of_doubt(body) == 3
    assert line_of_doubt(body, work_items=1) is None


def test_two_parameters_may_be_one_buffer():
    assert line_of_doubt("atomic_add(p, i); atomic_fetch_max(a, i);", a="{ same_as = 'p' }") == 3


def test_a_function_of_the_user_s_is_no_atomic():
    helpers = "int atomic_exchange(global int *p, int i) { return i; } "
    assert line_of_doubt("p[i] = atomic_exchange(p, i);", helpers=helpers) is None


@pytest.mark.parametrize(
    ("body", "is_read"),
    [
        ("int work_group_count = 2; out[i] = work_group_count;", False),
        ("out[i] = get_color_group(i);", False),
        ("out[i] = get_group_id(0);", True),
        ("out[i] = ({ get_local_size(0); });", True),
    ],
)
def test_only_builtins_read_the_group_shape(body, is_read):
    source = kernel_with(body, "int get_color_group(int i) { return i; }")
    assert reads_the_group_shape(case_of(source).program) == is_read


@pytest.mark.parametrize(
    ("body", "helpers"),
    [
        ("out[i] = convert_sign(i * 1e10f);", "int convert_sign(float x) { return x > 0; }"),
        (
            "struct { int a[2]; } s = {{1, 2}}; out[i] = vload_wrapped(i, s.a);",
            "int vload_wrapped(int at, int *a) { return a[at % 2]; }",
        ),
    ],
)
def test_a_function_of_the_user_s_is_not_checked_as_a_builtin(oclgrind, body, helpers):
    case = case_of(kernel_with(body, helpers), OUT_16)
    validator, outcome = validator_on(oclgrind).calibrated(case)
    assert isinstance(outcome, Approval)
    assert not validator.inherited
