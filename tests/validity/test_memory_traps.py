"""The traps on memory, and the compare-and-swap loop, on the real Oclgrind."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import case_of, source_of, validator_on, words

from kreduce.validity.checks import PROMISES, TOLERATED, Fault
from kreduce.validity.oclgrind.inspection import Checklist, Inspection
from kreduce.validity.variants.outcomes import other_outcomes

ONE = "global = [1]\nargs = { o = [0, 0, 0, 0, 0, 0, 0, 0], one = 1 }"
MANY = "global = [4]\nlocal = [2]\nargs = { o = [0, 0, 0, 0, 0, 0, 0, 0], one = 1 }"
FENCE = "barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);"


def found(oclgrind, source, launch):
    checklist = Checklist(frozenset(PROMISES), 256)
    findings = validator_on(oclgrind).reference.inspect(case_of(source, launch), checklist)
    return [fault.check for fault in findings.faults]


def whole(text):
    """Makes a source of `helpers @ body`."""
    helpers, _, body = text.rpartition("@")
    return f"{helpers} kernel void k(global int *o, int one) {{ {body} }}"


ADD = "void add(int *restrict a, const int *restrict b) { a[0] += b[0]; a[1] += b[1]; }"
ROWS = "typedef struct { int x; } P; struct { P p[2]; int a[2], b; } s = {0};"

# In each text, `$` stands for the first filling in the invalid kernel, and the second in the valid.
PAIRS = [
    ("aliasing", "int t[2] = {0}; (($ *)t)[one] = 9; *o = *t;", "short", "uchar"),
    ("aliasing", "$ v = 1; *o = ((int *)&v)[one];", "float4", "uint4"),
    ("aliasing", "struct { int i; float f; } s = {0}; void *p = &s.$; *o = *(int *)p;", "f", "i"),
    ("aliasing", "struct A { int x; } a = {0}; struct B { int x; }; *o = ((struct $ *)&a)->x;", "B", "A"),
    ("aliasing", "$ u = {0}; *o = *(float *)&u;", "struct { int i; }", "union { int i; float f; }"),
    ("aliasing", "void put(float *p) { *p = 1; } @ float f; int i; put(&f); put(one == $ ? (float *)&i : &f);", "1", "2"),
    ("aliasing", "void put(global float *p) { *p = 1; } @ put((global float *)o + $); o[2] = o[1];", "1", "0"),
    ("aliasing", "*(global float *)o = 1; $ o[1] = *o;", "", "vstore2((int2)(1), 0, o);"),
    ("aliasing", f"void f(void) {{ {FENCE} }} @ *(global long *)o = 1; $ o[2] = o[1];", "", "f();"),
    ("aliasing", "*o = 1; *(global float *)o = *o; o[1] = *(global $ *)o;", "int", "float"),
    ("aliasing", "kernel void put(global int *p) { *p = 1; } @ *(global float *)o = 1; put(o); $ o[1] = *o;", "*(global float *)o = 2;", ""),
    ("restrict", ADD + "@ int t[4] = {0}; add(t, t + $); add(t + 2, t); *o = *t;", "1", "2"),
    ("restrict", "int f(int *restrict a, int *b) { $; return *a + *b; } @ int x = 0; *o = f(&x, &x);", "*b = 1", ""),
    ("restrict", "void put(int2 *p) { p[0].x = 1; } int f(int2 *restrict a, int2 *restrict b) { put(a); return (*b).$; } @ int2 v = 0; *o = f(&v, &v);", "x", "y"),
    ("restrict", "for (int i = 0; i < 2; i++) { global int *restrict p = o + i; *p = o[$]; }", "i", "!i"),
    ("dangling", "int *p = &one; for (int i = 0; i < 2; i++) { *o += *p; p = &i; continue; } *o = $;", "*p", "1"),
    ("dangling", "int *p = &one; do { int t = 0; p = &t; switch (one) { case 1: break; } *o = *p; break; } while (1); *o = $;", "*p", "1"),
    ("index", ROWS + "s.a[one++ + $] += 1;", "1", "0"),
    ("dangling", "int *p; { int t = 0; p = &t; goto on; on: *o = *p; goto end; } end: *o = $;", "*p", "1"),
    ("dangling", "int *p; { int t[2] = {1, 2}; p = t; *o = *p; } $ *o = p[one];", "", "int u[2] = {0}; p = u;"),
    ("dangling", "int x = 0, *p = &x; for (int i = 0; i < 2; i++) { int t = i; *o += *p; p = &$; continue; }", "t", "x"),
    ("dangling", "int *f(int *p) { int t = 1, *q = $; return q; } int g(int *p) { return *p; } @ *o = g(f(&one));", "&t", "p"),
    ("dangling", "void f(int **out, int n) { *out = $; } @ int *p = &one; f(&p, 1); *o = *p;", "&n", "n ? *out : &n"),
    ("dangling", "struct { int *p; } s; if (one) { int t = 1; s.p = &$; } *o = *s.p;", "t", "one"),
    ("dangling", "*o = *({ int t = 1; &$; });", "t", "one"),
    ("index", "int3 v = 1; *o = v[one + $];", "2", "1"),
    ("index", "int4 v = 1; v[one - $] = 2; *o = v.x;", "2", "1"),
    ("index", ROWS + "P p = s.p[one + $]; *o = p.x + (&s.a[2] > s.a);", "1", "0"),
    ("index", ROWS + "*o = *(s.a + one * $);", "2", "1"),
    ("index", "local int t[2][2]; t[0][1] = t[1][0] = 0; atomic_inc(&t[0][one + $]);", "1", "0"),
    ("bounds", "int t[2][2] = {0}; *o = t[0][one + $];", "1", "0"),
    ("bool-value", "union { uchar c; bool b; } u; u.c = one + $; *o = u.b;", "1", "0"),
    ("bool-value", "bool b = true; *(uchar *)&b = $; if (b) *o = 1;", "2", "0"),
    ("bool-value", "*o = $; o[1] = *(global bool *)o;", "2", "1"),
    ("bool-value", "typedef struct { bool on; } S; @ *o = $; S s = *(global S *)o; o[1] = s.on;", "2", "1"),
    ("dangling", "void keep(int **to, int *p) { *to = p; } @ int *p; { int t[2] = {1, 2}; keep(&p, $); } *o = *p;", "t", "&one"),
    ("dangling", "typedef struct { int *at; } V; @ V v; for (int i = 0; i < 2; i++) { int t = i; v = (V){&t}; o[i] = *v.at; if (i) break; } o[2] = $;", "*v.at", "0"),
    ("const-write", "$ int x = 1; *(int *)&x = 2; *o = x;", "const", ""),
    ("const-write", "void f(const int *p) { *(int *)p = 1; } @ const int x = 0; f(one == $ ? &x : &one);", "1", "2"),
    ("alignment", "o[7] = vload2(0, (global int *)((global char *)o + $)).x;", "2", "4"),
    ("alignment", "o[7] = vloada_half4(0, (global half *)o + $).x;", "2", "4"),
    ("bounds", "o[7] = (*(global int4 *)(o + $)).x;", "1", "4"),
    ("assumed-alignment", "int t[4] $ = {0}; *o = (*(int4 *)t).x;", "", "__attribute__((aligned(16)))"),
]  # fmt: skip


@pytest.mark.parametrize(("check", "text", "invalid", "valid"), PAIRS)
def test_only_the_invalid_twin_is_refused(oclgrind, check, text, invalid, valid):
    assert found(oclgrind, whole(text.replace("$", invalid)), ONE) == [check]
    assert found(oclgrind, whole(text.replace("$", valid)), ONE) == []


@pytest.mark.parametrize(
    ("body", "faults"),
    [
        ("a[0] = b[0] + 1;", ["restrict"]),
        ("vstore2(vload2(0, b + 1), 0, a);", ["restrict"]),
        ("a[0] = b[1]; vstore2(vload2(0, b + 1), 2, a);", []),
    ],
)
def test_one_buffer_under_two_restrict_parameters(oclgrind, body, faults):
    source = f"kernel void k(global int *restrict a, global const int *restrict b) {{ {body} }}"
    launch = 'global = [1]\nargs = { a = { count = 8 }, b = { same_as = "a" } }'
    assert found(oclgrind, source, launch) == faults


LOOP = "int old; do { old = *o; $ } while (atomic_cmpxchg(o, old, old + 1) != old);"
ADD_FLOAT = """
void add(volatile local float *p, float x) {
    union { uint u; float f; } old, sum;
    do { old.f = *p; sum.f = old.f + x; }
    while (atomic_cmpxchg((volatile local uint *)p, old.u, sum.u) != old.u);
}"""


@pytest.mark.parametrize(
    ("text", "is_race"),
    [
        (LOOP.replace("$", "") + "o[4 + get_global_id(0)] = old;", False),
        ("int seen = o[one], old; do { old = seen; seen = atomic_cmpxchg(o + one, old, old * 2 + 1); } while (seen != old);", False),
        ("global long *p = (global long *)o; long old = *p, seen; while ((seen = atom_cmpxchg(p, old, old + 1)) != old) old = seen;", False),
        (ADD_FLOAT + f"@ local float s; if (!get_local_id(0)) s = 0; {FENCE} add(&s, 1);", False),
        ("bool swap(global int *p, int a, int b) { return atomic_cmpxchg(p, a, b) == a; } @ for (;;) { int old = o[2]; if (swap(&o[2], old, old + 1)) break; }", False),
        (LOOP.replace("$", "o[4 + get_global_id(0)] = old;"), True),
        (LOOP.replace("$", "") + "o[4 + get_global_id(0)] = *o;", True),
        ("if (get_global_id(0) == 3) *o = 9; else {" + LOOP.replace("$", "") + "}", True),
        ("atomic_cmpxchg(o, o[1], 2); atomic_inc(o + 1);", True),
    ],
)  # fmt: skip
def test_a_read_that_only_seeds_a_swap_is_no_race(oclgrind, text, is_race):
    assert found(oclgrind, whole(text), MANY) == ["race"] * is_race


TEXTS = [text.replace("$", invalid) for _, text, invalid, _ in PAIRS] + [
    LOOP.replace("$", ""),
    "struct S { int a; struct S *next; } s = {.a = 1, 0}; *o = s.a++ / (long)&s + 1.f;",
]


@settings(max_examples=150)
@given(
    st.sampled_from(TEXTS), st.lists(st.tuples(st.integers(0, 999), st.integers(1, 3)), max_size=3)
)
def test_source_that_does_not_compile_is_instrumented_all_the_same(text, cuts):
    case = case_of(whole(text), ONE)
    tokens = words(case.source.text).split()
    for start, length in cuts:
        del tokens[start % len(tokens) : start % len(tokens) + length]
    case = replace(case, source=source_of(" ".join(tokens)))
    copy = Inspection.of(case, Checklist(frozenset(PROMISES), 256)).source.text
    assert "kernel" in copy or "kernel" not in tokens
    for check in (*TOLERATED, "pointer-cast"):
        for splices in other_outcomes(case, Fault(check, "")):
            assert (case.source.spliced(splices).text != case.source.text) == bool(splices)
