"""Tests the check that fills unset memory. The kernels are model-written."""

from dataclasses import replace

import pytest
from support import OUT_16, REFERENCE_LIMITS, case_of, executor_on, kernel_with, validator_on

from kreduce.execution.background import side_by_side
from kreduce.execution.budget import Budget
from kreduce.execution.requests import Target
from kreduce.progress import ProgressTracker
from kreduce.syntax.source import Splice
from kreduce.validity.checks import UNSUPPORTED, Fault
from kreduce.validity.reference import Approval, Reference
from kreduce.validity.variants.filling import FillingRewrite
from kreduce.validity.variants.unset import other_fillings, unset_fault, unset_faults

TYPES = (
    "typedef struct { char c; int v; } Padded; typedef union { int first; int4 whole; } Cell;"
    "typedef struct { int tag; Cell cell; } Tagged; typedef struct { int *p; float f; } Linked;"
)
LAUNCH = "global = [8]\nlocal = [4]\n[args]\nout = { count = 32 }\nroom = { count = 8 }\n"

# In each of these, the output or the ending depends on what the line with `/**/` leaves unset.
GUILTY = {
    "scalar": "int x; /**/\n if (i) x = 1; out[i] = x;",
    "read by its own store": "int x; /**/\n x = x + 1; out[i] = x;",
    "read by its initializer": "int x = x; /**/\n out[i] = x;",
    "read by its list": "int a[2] = {a[1], 0}; /**/\n out[i] = a[0];",
    "const": "const float x; /**/\n out[i] = x > 3;",
    "bool": "bool b; /**/\n out[i] = b;",
    "lane": "float4 v; /**/\n v.xyz = 1; out[i] = dot(v, v) > 5;",
    "difference": "int x, y; /**/\n out[i] = x - y;",
    "difference in an array": "float a[128]; /**/\n out[i] = fabs(a[0] - a[64]) > 1 && isfinite(a[0]);",
    "one order": "int x, y; /**/\n out[i] = x < y;",
    "the other order": "int x, y; /**/\n out[i] = y < x;",
    "maximum": "int x; /**/\n out[i] = max(x, 2147483000) == 2147483000;",
    "minimum": "float x; /**/\n out[i] = fmin(x, -1e30f) == -1e30f;",
    "only a NaN": "float x; /**/\n out[i] = x != x;",
    "narrow range": "int x; /**/\n out[i] = x > 0 && x < 4;",
    "one number": "int x; /**/\n out[i] = x == 4711;",
    "one case": "int x; /**/\n switch (x) { case 77: out[i] = 1; }",
    "end of a large array": "char a[10001]; /**/\n out[i] = a[10000];",
    "next declarator": "int x __attribute__((aligned(16))), /**/\n y = x; out[i] = y;",
    "for": "for (int x, /**/\n k = 0; k < 1; k++) out[i] = x;",
    "next trip": "for (int k = 0; k < 2; k++) {\n int x; /**/\n if (!k) x = 1; out[i] = x; }",
    "last trip's value": "for (int k = 0; k < 2; k++) {\n int x; /**/\n if (!k) x = i + 50; out[i] = x == i + 50; }",
    "goto": "if (i) goto use;\n int x = 0; /**/\n use: out[i] = x;",
    "goto past a store": "int x; /**/\n if (i) goto use; x = 0; use: out[i] = x;",
    "switch": "switch (i) {\n int x; /**/\n case 0: x = 0; default: out[i] = x; }",
    "statement expression": "out[i] = ({\n int x; /**/\n x; });",
    "index": "int a[2] = {0, 0};\n int x; /**/\n out[i] = a[x];",
    "pointer": "global int *p; /**/\n if (!i) p = out; if (p) *p = 0;",
    "field beside a pointer": "Linked s; /**/\n s.p = &i; out[i] = *s.p + (s.f > 9);",
    "packed field": "struct __attribute__((packed)) { char c; short s; int v; } s; /**/\n out[i] = s.s & 255;",
    "copied struct": "Padded s; /**/\n s.v = 1; ((global Padded *)out)[i] = s;",
    "endless loop": "uint x; /**/\n while (x) x |= 1;",
    "union": "Cell c = {.first = 5}; /**/\n out[i] = c.whole.w;",
    "union without a designator": "const Cell c = {0}; /**/\n out[i] = c.whole.y;",
    "union set twice": "Cell c = {.whole = 0, .first = 5}; /**/\n out[i] = c.whole.w;",
    "union in a struct": "Tagged t = {1, 2}; /**/\n out[i] = t.cell.whole.y;",
    "union in an array": "Tagged t[] = {[1].cell.whole = 0, [2].cell.first = 1}; /**/\n out[i] = t[2].cell.whole.y;",
    "union left out": "Tagged t[2][9] = {{{.cell.whole = 1}}}; /**/\n out[i] = t[1][8].cell.whole.y;",
    "unnamed union": "struct { int tag; union { short s; long l; }; } t = {.s = 1}; /**/\n out[i] = t.l >> 32;",
    "unnamed struct": "union { int4 v; struct { int x, y; }; } u = {0};\n u.x = 1; /**/\n out[i] = u.v.z;",
    "compound literal": "out[i] = (Cell){.first = i}.whole.y; /**/",
    "literal of an array": "out[i] = (Cell[]){{i}, {i}}[1].whole.y; /**/",
    "smaller store": "Cell c = {.whole = 0};\n c.first = 1; /**/\n out[i] = c.whole.y;",
    "smaller store by pointer": "Cell c[1] = {{.whole = 0}}, *p = c;\n p++->first++; /**/\n out[i] = c->whole.y;",
    "smaller store in local memory": "local Cell c[4]; c[l].whole = 0;\n c[l].first = 1; /**/\n out[i] = c[l].whole.y;",
    "local variable": "if (l > 2) return;\n local int t[4]; /**/\n t[l] = 1; out[i] = t[3];",
    "local in the last group": "local int t; /**/\n if (!i) t = 1; barrier(CLK_LOCAL_MEM_FENCE); out[i] = t;",
    "median": "local float t[3]; /**/\n if (l < 2) t[l] = l - 5; barrier(CLK_LOCAL_MEM_FENCE); out[i] = clamp(t[2], t[0], t[1]);",
}  # fmt: skip

# These leave memory unset, but nothing depends on it.
HARMLESS = {
    "lane": "float4 v; v.xyz = i; v = fabs(v); out[i] = v.x + v.z;",
    "lane of a divisor": "int2 v; v.x = 3; out[i] = ((int2)(-2147483647 - 1) / v).x;",
    "field": "Linked s, t; s.f = 2; t = s; out[i] = t.f;",
    "padding": "Padded s; s.c = 1; s.v = i; ((global Padded *)out)[i] = s;",
    "fourth lane": "int3 v; v.x = 1; v.y = 2; v.z = 3; ((global int3 *)out)[i] = v;",
    "masked": "int x; out[i] = x & 0;",
    "both arms": "int x; if (i) x = 1; else x = 2; out[i] = x;",
    "fall through": "switch (i & 1) { case 0:; int x = 4; case 1: if (!(i & 1)) out[i] = x; }",
    "jump within the scope": "if (i) goto end; int x = 4; goto end; end: if (!i) out[i] = x;",
    "jump back": "int a[1], n = 0; again: if (n) goto use; int x = 4; use: out[i] = x; if (!n++) goto again; a[0] = 0;",
    "union's own member": "Cell c = {.first = 5}; c.first += c.whole.x; out[i] = c.first + c.whole.x;",
    "unnamed members": "struct { int tag; union { struct { int x, y; }; int4 v; }; } t = {1, 2, 3}; t.x = 4; out[i] = t.v.x + t.v.y;",
    "store that reads the union": "Cell c = {.whole = 7}; out[i] = c.first = c.whole.w;",
    "unions set whole": "Tagged t[3] = {{.cell.whole = 1}, [2] = {1, (Cell){.whole = 2}}}; out[i] = t[0].cell.whole.w + t[2].cell.whole.w;",
    "local memory": "const int size = 4; local int t[size]; t[l] = i; room[l] = i; barrier(CLK_LOCAL_MEM_FENCE); out[i] = t[3 - l] + room[3];",
    "event": "event_t e; if (out) e = async_work_group_copy(room, out + 16, 4, 0); wait_group_events(1, &e); out[i] = room[l];",
}  # fmt: skip

ALL_SET = [
    "int x = i; out[i] = x;",
    "int x, k, unused[9]; x = 0; for (k = 0; k < 2; k++) x += k; out[i] = x + k;",
    "int x; switch (i) { case 0: x = 1; out[i] = x; break; default: x = 2; out[i] = x; }",
    "union { int w; char b[4]; } u = {i}; u.b[0] = 1; out[i] = u.w;",
    "Cell c = {.whole = 1}; c.whole.x = 2; out[i] = c.first;",
    "((global Cell *)out)[i].first = 1;",
]


def case_with(body, helpers=""):
    head = "kernel void k(global int *out, local int *room) {"
    ids = "int i = get_global_id(0), l = get_local_id(0);"
    return case_of(f"{TYPES}{helpers}\n{head}{ids}\n{body}\n}}\n", LAUNCH)


def marked_lines(case):
    return [at for at, line in enumerate(case.source.text.split("\n"), 1) if "/**/" in line]


@pytest.fixture(scope="module")
def run(oclgrind):
    return validator_on(oclgrind).variant


@pytest.fixture(scope="module")
def run_on_pocl(pocl):
    return Reference(executor_on(pocl), Target(pocl.device), REFERENCE_LIMITS).variant


def faults_in(run, case, **terms):
    approval = run(case, [])
    assert isinstance(approval, Approval), approval
    return list(unset_faults(run, case, approval, **terms))


def assert_blames_marked_lines(run, case):
    found = faults_in(run, case, counts_branches=False)
    assert {fault.check for fault in found} == {"uninitialized"}, found
    assert sorted(fault.place.line for fault in found) == marked_lines(case)


@pytest.mark.parametrize("name", GUILTY)
def test_a_use_of_unset_memory_is_traced_to_its_line(run, name):
    assert_blames_marked_lines(run, case_with(GUILTY[name]))


@pytest.mark.parametrize("name", HARMLESS)
def test_unset_memory_that_nothing_uses_is_no_fault(run, name):
    case = case_with(HARMLESS[name])
    assert FillingRewrite(case).unset
    assert faults_in(run, case) == []


@pytest.mark.parametrize("body", ALL_SET)
def test_nothing_runs_if_nothing_is_unset(body):
    case = case_with(body, "int unused(void) { int x; return x; }")
    assert unset_fault(None, case, Approval()) is None
    assert list(other_fillings(None, case)) == []


@pytest.mark.parametrize(
    "helper",
    [
        "int f(int i) {\n int a[2]; /**/\n a[0] = 0; return a[i & 1]; }",
        "static inline int f(int i) /**/\n { if (i) return 0; }",
        "int g(Cell *c) {\n return c->first = 0; /**/\n } int f(int i) { Cell c = {.whole = 0}; return g(&c) + c.whole.y; }",
    ],
)  # fmt: skip
def test_helpers_are_filled_too(run, helper):
    assert_blames_marked_lines(run, case_with("out[i] = f(i);", helper))


def test_each_guilty_line_is_found_among_harmless_ones(run):
    lines = [f"int a{k}[2]; {'/**/' * (k in (2, 5))}\n a{k}[0] = 0;" for k in range(7)]
    case = case_with("".join(lines) + "out[i] = a2[1]; out[i + 8] = a5[1] + a6[0];")
    assert_blames_marked_lines(run, case)


def test_a_fault_keeps_its_origin_through_an_edit(run):
    case = case_with("int a[2];\n a[0] = 1;\n int x;\n out[i] = x;")
    start = case.source.text.index("int a[2]")
    shorter = case.source.spliced([Splice(start, case.source.text.index("int x;"))])
    (before,), (after,) = (faults_in(run, each) for each in (case, replace(case, source=shorter)))
    assert before.origin == after.origin
    assert before.text == "the output depends on unset bytes of `x`"


def test_a_branch_that_changes_nothing_counts_only_if_asked(run):
    case = case_with("int x; if (x > 0) out[i] = 1; else out[i] = 1;")
    assert "way through the code" in faults_in(run, case)[0].text
    assert faults_in(run, case, counts_branches=False) == []


SEQUENCE = """
kernel void first(global int *out,
    local int *room, /**/
    int last) { room[0] = 1; out[0] += room[last]; }
kernel void second(global int *out, local int *own) { own[1] = 5; first(out, own, 1); }
"""


def sequence_with(last):
    steps = "".join(
        f'[[step]]\nkernel = "{kernel}"\nglobal = [1]\nlocal = [1]\nargs = {{ out.buffer = "out", {rest} }}\n'
        for kernel, rest in (
            ("first", "room = { count = 1 }, last = 0"),
            ("first", f"room = {{ count = 1000 }}, last = {last}"),
            ("second", "own = { count = 2 }"),
        )
    )
    return case_of(SEQUENCE, f'[buffers]\nout = {{ type = "int", count = 1 }}\n{steps}')


def test_a_local_argument_has_each_launchs_size_and_a_call_does_not_fill_it_again(run):
    assert faults_in(run, sequence_with(last=0)) == []
    assert_blames_marked_lines(run, sequence_with(last=999))


def test_an_ordinary_driver_serves_too(run_on_pocl):
    mixed = " ".join(f"{{ {HARMLESS[name]} }}" for name in ("lane", "union's own member"))
    harmless = case_with(f"{HARMLESS['local memory']} {mixed}")
    assert faults_in(run_on_pocl, harmless) == []
    guilty = case_with(GUILTY["local variable"])
    fault = unset_fault(run_on_pocl, guilty, run_on_pocl(guilty, []))
    assert (fault.check, [fault.place.line]) == ("uninitialized", marked_lines(guilty))


def test_a_copy_that_does_not_build_is_not_passed(run):
    case = case_with("int kreduce_fill_private = 0, x; out[i] = x & 0;")
    assert [fault.check for fault in faults_in(run, case)] == [UNSUPPORTED]
    assert {each.fault.check for each in other_fillings(run, case)} == {UNSUPPORTED}


def test_a_simulated_reference_that_is_unsteady_blames_no_line():
    outputs = (bytes([count]) * 128 for count in range(99))
    case = case_with(HARMLESS["masked"])
    fault = unset_fault(lambda *_: Approval({"out": next(outputs)}), case, Approval())
    assert fault == Fault(UNSUPPORTED, fault.text)


def test_other_fillings_change_only_the_values_that_are_unset(run):
    case = case_with("int x; out[0] = 5; out[1] = x;")
    outputs = [each.buffers["out"] for each in other_fillings(run, case)]
    assert len({each[:4] for each in outputs}) == 1
    assert len({each[4:8] for each in outputs}) == len(outputs) > 2


def test_the_runs_that_are_made_ahead_are_those_that_a_clean_case_needs():
    def run(case, splices):
        runs.append(splices)
        return Approval({"out": bytes(64)})

    def ahead(tasks):
        side_by_side(tasks, 2, Budget(ProgressTracker()))
        made_ahead.append(len(runs))

    runs = []
    made_ahead = []
    case = case_of(kernel_with("int a[2]; a[i % 2] = 1; out[i] = a[i % 2];"), OUT_16)
    assert not list(unset_faults(run, case, Approval({"out": bytes(64)}), ahead=ahead))
    assert made_ahead == [len(runs)] > [2]
