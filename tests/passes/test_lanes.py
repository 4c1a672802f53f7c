"""Narrowing: what it writes, that it compiles, and that the lanes that stay keep their values."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SimulatedProblem, case_of, compiles, words

from kreduce.execution.process import Limits
from kreduce.execution.requests import Request
from kreduce.passes.lanes import narrow_vectors, split_calls
from kreduce.passes.narrowing import narrowed
from kreduce.passes.widths import width_groups
from kreduce.reducer.engine import shrink
from kreduce.report.lanes import lane_origins
from kreduce.syntax.source import Source


def whole(text):
    helpers, _, body = text.rpartition(" | ")
    return f"{helpers} kernel void k(global float *p, read_only image2d_t im) {{ {body} }}"


def narrow(case, kept, name="v"):
    (group,) = (g for g in width_groups(case.program) if name in [s.name for s in g.symbols])
    return case.edited(narrowed(case, group, kept))


EXAMPLES = [
    ("float4 v = vload4(1, p); vstore4(v, 0, p);", (0, 2), "float2 v = vload2(1, p); vstore2(v, 0, p);"),
    ("float4 v = vload4(1, p + 2); vstore4(v, 0, p);", (2,), "float v = (p + 2)[1]; p[0] = v;"),
    ("float4 v = 1; int4 i = convert_int4_sat(v) + as_int4(v);", (0, 1, 3),
     "float3 v = 1; int3 i = convert_int3_sat(v) + as_int3(v);"),
    ("float8 v = 1; float2 w = v.hi.odd; *p = v.s7;", (4, 5, 6, 7),
     "float4 v = 1; float2 w = v.odd; *p = v.s3;"),
    ("float2 w; float4 v = (float4)(0.f, w, 1.f);", (2, 3), "float2 w; float2 v = (float2)(w.s1, 1.f);"),
    ("float4 v = (float4)(1, 2, 3, 4);", (1,), "float v = (float)(2);"),
    ("float4 v; v.x = 1; v.w = 2; *p = v.y;", (2, 3), "float2 v; v.y = 2; *p = v.x;"),
    ("float4 v; v = v.yxwz;", (2, 3), "float2 v; v = v.yx;"),
    ("float4 v; float2 w = v.zz;", (2,), "float v; float2 w = (float2)(v);"),
    ("float4 v = read_imagef(im, (int2)(0));", (1, 3), "float2 v = read_imagef(im, (int2)(0)).s13;"),
    ("float4 v; float8 w = (float8)(v, v);", (1, 3), "float2 v; float8 w = (float8)(v.s0001, v.s0001);"),
    ("float4 v; *p = as_double2(v).x + dot(v, v);", (0,),
     "float v; *p = as_double2((float4)(v)).x + dot(v, v);"),
    ("typedef float4 V; V f(V *); V f(V *a) { return a[0]; } | V v[2] = {1, 2}; *v = f(v);", (0, 1),
     "typedef float4 V; float2 f(float2 *); float2 f(float2 *a) { return a[0]; } | "
     "float2 v[2] = {1, 2}; *v = f(v);"),
    ("struct S { int4 f; }; | int4 v = 1; struct S s = {v}; v = s.f ? v : 2;", (0, 3),
     "struct S { int2 f; }; | int2 v = 1; struct S s = {v}; v = s.f ? v : 2;"),
    ("float4 v = vloada_half4(0, (global half *)p);", (0,), "float v = vload_half(0, (global half *)p);"),
    ("uchar4 v = as_uchar4(*p); *p = as_float(v);", (0, 3), "uchar2 v = as_uchar4(*p).s03; *p = as_float(v.s0001);"),
    ("float4 v = *(global float4 *)p;", (0, 1), "float2 v = *(global float2 *)p;"),
]  # fmt: skip


@pytest.mark.parametrize(("before", "kept", "after"), EXAMPLES)
def test_before_and_after(before, kept, after):
    assert narrow(case_of(whole(before)), kept).code == words(whole(after))


def test_every_candidate_of_the_examples_compiles():
    cases = [case_of(whole(before)) for before, _, _ in EXAMPLES]
    edited = (
        c.edited(e)
        for c in cases
        for each in (narrow_vectors, split_calls)
        for e in list(each(c))[::3]
    )
    texts = [case.source.text for case in edited]
    assert len(texts) > 50
    assert [
        text for text, is_good in zip(texts, compiles(*texts), strict=True) if not is_good
    ] == []


@pytest.mark.parametrize(
    "body", ["union { float4 v; int i[4]; } u;", "float4 v = {1, 2, 3, 4};", "float4 v; ^{ v; }();"]
)
def test_what_holds_a_width_is_left(body):
    assert not list(narrow_vectors(case_of(whole(body))))


@pytest.mark.parametrize(("lanes", "needed"), [(4, 3), (8, 3), (16, 4)])
def test_any_few_lanes_are_kept_together_by_some_edit(lanes, needed):
    case = case_of(f"kernel void k(int{lanes} v) {{}}")
    kept = [set(lane_origins(case.edited(edit))[0].lanes) for edit in narrow_vectors(case)]
    assert all(any(set(few) <= each for each in kept) for few in combinations(range(lanes), needed))


@settings(max_examples=20)
@given(data=st.data(), lanes=st.sampled_from([2, 3, 4, 8, 16]))
def test_the_lanes_that_stay_compute_what_they_did(oclgrind, data, lanes):
    size = data.draw(st.sampled_from([size for size in (1, 2, 3, 4, 8) if size < lanes]))
    kept = tuple(sorted(data.draw(st.permutations(range(lanes)))[:size]))
    source = """
        intN twice(intN x) { return x + x; }
        kernel void k(global int *out, global const int *rows, global const floatN *table, intN v) {
            int i = get_global_id(0);
            intN sum = twice(vloadN(i, rows)) * v + convert_intN(table[i]) + (intN)(LIST);
            vstoreN(max(sum, v), i, out);
        }""".replace("N", str(lanes)).replace("LIST", str(list(range(lanes)))[1:-1])
    launch = f"""global = [2]\n[args]\nout.count = {2 * lanes}\nv = {list(range(5, 5 + lanes))}
        rows = {{ count = {2 * lanes}, fill = "iota" }}\ntable = {{ count = 2, fill = "iota" }}"""

    def output(case):
        seen = oclgrind.run(Request(case.source.text, "k", case.launch), Limits(20, 60, 1 << 30))
        assert not seen.stderr
        return np.frombuffer(seen.buffers["out"], np.int32).reshape(2, -1)

    case = case_of(source, launch)
    assert output(narrow(case, kept)).tolist() == output(case)[:, kept].tolist()


def test_origins_follow_lanes_through_two_narrowings_formatting_and_a_resume():
    case = case_of("kernel void k(float8 v) {\nsin(v);\n}")
    case = narrow(narrow(case, (1, 3, 6, 7)).formatted(), (1, 2)).formatted()
    told = [
        "v holds .s3, .s6 of the original's at k.cl:1",
        "sin() holds .s3, .s6 of the original's at k.cl:2",
    ]
    assert list(map(str, lane_origins(case))) == told
    again = Source.from_runs(case.source.text, case.source.runs, case.source.places)
    assert again.lanes(again.text.index("sin")) == (3, 6)


def test_a_search_keeps_just_the_lanes_that_a_simulated_failure_needs():
    def is_failing(case):
        return "round ( v )" in case.code and {2, 5, 11} <= set(case.launch.arguments[0].cycle)

    launch = f"global = [1]\nargs.v = {list(range(16))}"
    problem = SimulatedProblem(
        case_of("kernel void k(float16 v) { round(v); }", launch), is_failing
    )
    shrink(problem)
    assert problem.best.code == words("kernel void k(float3 v) { round(v); }")
    assert lane_origins(problem.best)[0].lanes == (2, 5, 11)
