import struct

import numpy as np
import pytest
from support import ROOT, case_of, source_of, validator_on, words

from kreduce.case.case import Case, Edit, Form
from kreduce.case.facts import Facts
from kreduce.passes import (
    aggregates,
    calls,
    declarations,
    expressions,
    flow,
    inlining,
    lanes,
    loops,
    pictures,
    sizes,
    statements,
    values,
)
from kreduce.passes import text as text_passes
from kreduce.passes.declarations import (
    delete_annotations,
    delete_functions,
    delete_parameters,
    delete_unused,
    delete_unused_parameters,
    delete_variables,
)
from kreduce.passes.expressions import (
    replace_expressions,
    replace_large_expressions,
    simplify_accesses,
    simplify_operators,
    unwrap_parentheses,
)
from kreduce.passes.fields import delete_fields, delete_unused_fields, merge_fields
from kreduce.passes.filler import delete_call_runs, delete_empty_statements
from kreduce.passes.hoisting import halve_expressions
from kreduce.passes.initializers import delete_initializers, zero_initializers
from kreduce.passes.inlining import inline_functions, inline_typedefs, inline_variables
from kreduce.passes.isolation import isolate_calls, return_intermediates
from kreduce.passes.pointers import unwrap_pointers
from kreduce.passes.statements import delete_statements, unwrap_blocks, unwrap_branches
from kreduce.reducer.pass_list import PASSES
from kreduce.syntax import nodes
from kreduce.syntax import nodes as n
from tests.case.test_steps import EXAMPLES as STEP_EXAMPLES
from tests.passes.test_launch_passes import EXAMPLES as LAUNCH_EXAMPLES


def whole(text):
    """`helpers | body` as a source."""
    helpers, _, body = text.rpartition(" | ")
    return f"{helpers} kernel void k(global int *o, int n) {{ {body} }}"


# Each: a pass, its input, and one of its outputs.
EXAMPLES = [
    (delete_unused, "int f() { return 1; } | ", ""),
    (delete_unused, "int a, b = n; a = b; a++; *o = b;", "int b = n; *o = b;"),
    (delete_statements, "if (n) n++; else n--;", "if (n) n++;"),
    (delete_statements, "while (n) n--;", "while (n);"),
    (delete_call_runs, "void f() {} | f(); f(); while (n--) { f(); } f(); *o = 1;",
     "void f() {} | *o = 1;"),
    (delete_call_runs, "void f(int a) {} | f(1); f(2); f(3); f(4);",
     "void f(int a) {} | f(3); f(4);"),
    (delete_empty_statements, "n++; ; {} if (n) { 1; } for (n = 0; n < 3; n++); end: ;", "n++;"),
    (delete_empty_statements, "if (n) n++; else {}", "if (n) n++;"),
    (delete_empty_statements, "if (n++);", "n++;"),
    (delete_empty_statements, "goto end; end: ; {}", "goto end; end: ;"),
    (delete_empty_statements, "goto end; end: ; n++;", "goto end; end: n++;"),
    (replace_expressions, "*o = 2 * ({ int a = (n + 1); int b = a; b ? a : b; });",
     "*o = 2 * (n + 1);"),
    (unwrap_blocks, "*o = 2 * ({ n + 1; });", "*o = 2 * (n + 1);"),
    (delete_functions, "int2 f(); int2 f() { return 2; } | f(); *o = f().x;", "*o = 1;"),
    (delete_functions, "int2 f() { return 2; } | int2 a = f();", "int2 a = (int2)(1);"),
    (delete_variables, "int a[2]; a[0] = 3; *o = a[1] + n;", "*o = 0 + n;"),
    (delete_parameters, "void f(int a, int b) { b; } | f(1, 2);", "void f(int b) { b; } | f(2);"),
    (delete_unused_parameters, "void f(int a) {} | f(*o + n);", "void f() {} | f();"),
    (replace_large_expressions, "*o = (n + 1) * (n + 2);", "*o = 1;"),
    (delete_fields, "struct S { int a, b; }; | struct S s; *o = s.b;",
     "struct S { int a; }; | struct S s; *o = 0;"),
    (delete_annotations, "\n#pragma unroll\nfor (;;);", "for (;;);"),
    (delete_unused_fields, "struct S { int a, *b; int c; }; | struct S s = {1, &s.a, 3}; *o = s.c;",
     "struct S { int c; }; | struct S s = {3}; *o = s.c;"),
    (zero_initializers, "int a[2][2] = {{1, 2}, {3, 4}};", "int a[2][2] = {{1, 2}, {0}};"),
    (delete_annotations, "const int a = 1;", "int a = 1;"),
    (unwrap_branches, "if (n) n++; else n--;", "n--;"),
    (unwrap_branches, "switch (n) { case 1: n++; break; }", "{ n++; }"),
    (loops.unwrap_loops, "for (int i = 0; i < n; i++) { if (i) break; while (n) break; }",
     "{ int i = 0; { if (i); while (n) break; } }"),
    (unwrap_blocks, "if (n) { n++; }", "if (n) n++;"),
    (calls.hoist_calls, "int f() { return 1; } | int a = 2 * f(); *o = a;",
     "int f() { return 1; } | f(); *o = 0;"),
    (unwrap_parentheses, "*o = (n * 2) + (n + 1);", "*o = n * 2 + (n + 1);"),
    (replace_expressions, "*o = 2 * max(n + 1, 3);", "*o = 2 * (n + 1);"),
    (replace_expressions, "*o = n / (n + 1);", "*o = n / 1;"),
    (simplify_accesses, "o[n]++;", "(*o)++;"),
    (simplify_accesses, "n += 2;", "n = 2;"),
    (delete_initializers, "int a[] = {1, 2};", "int a[] = {1};"),
    (delete_initializers, "int a[] = {1,};", "int a[] = {1};"),
    (inline_variables, "int a = n + 1; *o = a * 2;", "*o = (n + 1) * 2;"),
    (inline_typedefs, "typedef uint4 T; | T a = (T)(1);", "uint4 a = (uint4)(1);"),
    (inline_functions, "int f(int n, int m) { n++; return n + m; } | *o = 2 * f(3, n);",
     "int n2 = 3; n2++; *o = 2 * (n2 + n);"),
    (inline_functions, "void f(int a) { a++; } | f(1); f(2);",
     "void f(int a) { a++; } | int a = 1; a++; f(2);"),
    (inline_typedefs, "struct S { int a; }; typedef struct S T; | T a;",
     "struct S { int a; }; | struct S a;"),
    (inlining.inline_formulas, "int f(int a) { return a * 2; } | *o = f(n + 1) / f(3);",
     "*o = (n + 1) * 2 / (3 * 2);"),
    (unwrap_branches, "if (n < 1) n++; else n--;", "if (n >= 1) n--;"),
    (replace_expressions, "*o = convert_int2((float2)(n)).x + ((int2)(n)).y;",
     "*o = convert_int2((float2)(n)).x + n;"),
    (simplify_operators, "struct S { int a; }; | struct S s; *o = (&s)->a;",
     "struct S { int a; }; | struct S s; *o = s.a;"),
    (simplify_operators, "struct S { int a; }; | struct S *s; *o = (*s).a;",
     "struct S { int a; }; | struct S *s; *o = s->a;"),
    (simplify_operators, "n = n - *o;", "n -= *o;"),
    (simplify_operators, "n = *(o + n * 2);", "n = o[n * 2];"),
    (simplify_operators, "(*o)++;", "++*o;"),
    (simplify_operators, "n += 1;", "n++;"),
    (simplify_operators, "*o = n == 0;", "*o = !n;"),
    (values.fold_constants, "enum { A = 3 }; | *o = n * (A + 4);", "enum { A = 3 }; | *o = n * 7;"),
    (values.round_constants, "*o = 28123456.f;", "*o = 3e7f;"),
    (calls.delete_results, "int f(); int f() { return 1; } | f();",
     "void f(); void f() { return; } | f();"),
    (calls.simplify_builtins, "*o = convert_int_sat_rte(1.f);", "*o = convert_int_sat(1.f);"),
    (calls.simplify_builtins, "*o = native_sin(1.f);", "*o = sin(1.f);"),
    (flow.propagate_assignments, "int a; a = n + 1; *o = a * 2; a = a - 1; o[1] = a;",
     "int a; *o = (n + 1) * 2; a = n + 1 - 1; o[1] = a;"),
    (flow.reuse_vectors, "int2 *p; *p = abs((int2)(0)).x;", "int2 *p; *p = abs(*p).x;"),
    (flow.merge_declarations, "int a = 0; if (n) { a = n; *o = a; }",
     "if (n) { int a = n; *o = a; }"),
    (flow.merge_variables, "int a = 0; if (n) { int b = 1; b++; a = b; }",
     "int a = 0; if (n) { a = 1; a++; a = a; }"),
    (merge_fields, "struct S { int a; int b; }; | struct S s; s.a = s.b;",
     "struct S { int a; }; | struct S s; s.a = s.a;"),
    (aggregates.unwrap_structs, "typedef struct { int2 v; } S; | S s = {n}, *p = &s; s.v = p->v;",
     "int2 s = n, *p = &s; s = *p;"),
    (aggregates.unwrap_arrays, "local int t[2][8]; t[0][n] = **t;", "local int t[8]; t[n] = *t;"),
    (aggregates.unwrap_arrays, "int t[2] = {3, 4}; *o = t[n];", "int t = 3; *o = t;"),
    (aggregates.shorten_arrays, "int t[64]; *o = t[n];", "int t[2]; *o = t[n];"),
    (aggregates.split_variables, "struct S { int a, n[2]; }; | struct S s = {1, {2}}; s.a = s.n[1];",
     "struct S { int a, n[2]; }; | int a = 1; int s1 = 0; a = s1;"),
    (unwrap_pointers, "int *a = &n; int **b = &a; b = 0; *o = **b + !b;",
     "int *a = &n; int *b = a; b = 0; *o = *b + !&b;"),
    (unwrap_pointers, "struct { int x, **p; } s = {1, (void *)0}; int **q; s.p = q;",
     "struct { int x, *p; } s = {1, 0}; int **q; s.p = *q;"),
    (loops.shorten_loops, "for (int i = 0; i < n; i++);", "for (int i = 0; i < 2; i++);"),
    (loops.peel_loops, "for (int i = 0; i < n; i++) *o += i;",
     "{ int i = 0; *o += i; i++; for (; i < n; i++) *o += i; }"),
    (loops.hoist_exits, "for (;;) { if (n < 2) break; n--; }", "while (n >= 2) { n--; }"),
    (loops.hoist_exits, "while (1) { n--; if (*o) break; }", "do { n--; } while (!*o);"),
    (lanes.narrow_vectors, "int4 v = (int4)(n, 1, 2, 3); *o = abs(v).w;",
     "int2 v = (int2)(1, 3); *o = abs(v).y;"),
    (lanes.neutralize_lanes, "int2 v = (int2)(n, 3);", "int2 v = (int2)(0, 3);"),
    (lanes.split_calls, "float2 v; v = fmax(v * 2, 1.f);",
     "float2 v; v = (float2)(fmax((v * 2).s0, 1.f), fmax((v * 2).s1, 1.f));"),
    (lanes.join_lanes, "float2 v = (float2)(round(1.f), round(2.f));",
     "float2 v = round((float2)(1.f, 2.f));"),
    (lanes.join_lanes, "int4 v; int2 w = (int2)(v.x, v.z);", "int4 v; int2 w = v.s02;"),
]  # fmt: skip


def outputs(pass_, case):
    return [words(case.edited(edit).source.text) for edit in pass_(case)]


@pytest.mark.parametrize(("pass_", "before", "after"), EXAMPLES)
def test_before_and_after(pass_, before, after):
    assert words(whole(after)) in outputs(pass_, case_of(whole(before)))


TEXT_EXAMPLES = [
    (text_passes.delete_comments, "a/* b */c", "a c"),
    (text_passes.delete_blanks, "a\n\nb", "a\nb"),
    (text_passes.delete_chunks, "ns { class A { f() {} }; b; }", "ns {  b; }"),
    (text_passes.delete_conditionals, "#if A\nb\n#endif\n", "\nb\n\n"),
    (text_passes.delete_list_items, "f<a, g(b, c)>", "f<a>"),
    (text_passes.delete_brackets, "x = f(a + b);", "x = a + b;"),
    (text_passes.delete_lines, "a\nb\nc\n", "a\nc\n"),
    (text_passes.delete_words, "a(b) + a(c)", "(b) + (c)"),
    (text_passes.delete_tokens, "#define A std::x", "#define A x"),
]


@pytest.mark.parametrize(("pass_", "before", "after"), TEXT_EXAMPLES)
def test_before_and_after_without_a_grammar(pass_, before, after):
    case = Case(source_of(before), "", None, form=Form.TEXT)
    assert after in [case.edited(edit).source.text for edit in pass_(case)]


def test_a_case_that_is_only_built_can_move_to_another_kernel():
    case = case_of("kernel void a() {} kernel void b() {} kernel void c() {}")
    moved = [case.edited(edit) for edit in declarations.keep_another_kernel(case)]
    assert [(each.kernel, *each.program.kernels) for each in moved] == [("a", "a"), ("b", "b")]
    assert not list(declarations.keep_another_kernel(case_of(case.source.text, "global = [1]")))


def test_every_scheduled_pass_has_an_example():
    tested = {example[0] for example in EXAMPLES + TEXT_EXAMPLES + LAUNCH_EXAMPLES}
    tested |= {values.replace_by_values, statements.delete_unvisited, sizes.keep_one_work_item}
    tested |= {declarations.keep_another_kernel}
    tested |= {text_passes.delete_top_level}  # in test_other_languages.py
    tested |= {halve_expressions, isolate_calls, return_intermediates}  # in test_large_kernels.py
    tested |= {pictures.shrink_pictures, sizes.keep_later_work_items}  # in test_pictures.py
    assert {p.edits for p in PASSES} == tested | STEP_EXAMPLES.keys()


def test_what_the_reference_never_enters_goes(oclgrind):
    dead = "if (n > 5) *o = 1; else *o = 2; while (n > 9) n--; for (; n; n--) if (n) *o += 3;"
    case = case_of(
        f"kernel void k(global int *o, int n) {{ {dead} }}",
        "global = [1]\nargs = { o = [0], n = 2 }",
    )
    _, approval = validator_on(oclgrind).calibrated(case)
    visits = approval.visits
    assert sorted(visits.values()) == [0, 0, 1, 2, 2]
    edits = statements.delete_unvisited(case, Facts(count_visits=lambda: visits))
    assert (
        words("{ *o = 2; for (; n; n--) if (n) *o += 3; }") in case.edited(Edit.merge(edits)).code
    )


def test_only_a_large_source_is_tried_early_with_one_work_item():
    def launches(statements):
        case = case_of(
            f"kernel void k() {{ {';' * statements} }}", "global = [4, 2]\nlocal = [2, 2]"
        )
        return [case.edited(edit).launch.global_size for edit in sizes.keep_one_work_item(case)]

    assert (launches(300), launches(3)) == ([(1, 1)], [])


@pytest.mark.parametrize(
    ("call", "seen", "after"),
    [
        ("sin(n)", np.float32([-0.25]), "-0.25f"),
        ("sin(n)", np.float32([np.inf]), "INFINITY"),
        ("abs(n)", np.uint32([2**31]), "2147483648u"),
        ("sin((float2)(n))", np.float32([2.8e7, 1e-4]), "(float2)(2.8e7f, 1e-4f)"),
        ("abs((int3)(n))", np.uint32([7, 7, 7]), "(uint3)(7)"),
    ],
)
def test_a_call_gives_way_to_the_value_that_was_seen(call, seen, after):
    case = case_of(whole(f"(void){call.replace('sin(n)', 'sin(1.f)')};"))
    facts = Facts(lambda: {case.program.all(n.Call)[0].span: (seen,)})
    assert outputs(lambda c: values.replace_by_values(c, facts), case) == [
        words(whole(f"(void){after};"))
    ]


@pytest.mark.parametrize(
    ("pass_", "before"),
    [
        (flow.merge_variables, "int a = 0; for (int i = 0; i < n; i++) a += 2; *o = a;"),
        (flow.propagate_assignments, "int a; { int b = n; a = b; } *o = a;"),
        (inline_functions, "int f(int a) { if (a) return 1; return 2; } | *o = f(n);"),
        (unwrap_blocks, "*o = ({ int a = n; a; }) + ({ int a = n; a; });"),
        (delete_statements, "int f(); int g() { return f(); } int f() { return 1; } | "),
        (delete_empty_statements, "while (n--);"),
        (inline_variables, "int t = o[0]++; if (t) o[1] = 1;"),
        (inline_variables, "int t = atomic_inc(o); o[1] = n && t;"),
        (inline_variables, "int t = n++; o[t] = t;"),
        (inlining.inline_formulas, "int f(global int *p) { return ++*p; } | while (f(o));"),
        (aggregates.shorten_arrays, "struct { int a[8], b; } s; int *p = s.a;"),
        (aggregates.unwrap_arrays, "int t[2] = {0}; *o = vload2(0, t).y;"),
        (aggregates.split_variables, "int t[2] = {0}; *o = t[0] + t[n];"),
    ],
)
def test_what_would_mislead_or_break_is_not_offered(pass_, before):
    assert outputs(pass_, case_of(whole(before))) == []


@pytest.mark.parametrize("pass_", [expressions.replace_expressions, delete_variables])
def test_no_zero_is_put_in_for_a_divisor(pass_):
    found = outputs(pass_, case_of(whole("float x = n; *o = 2.f / x;")))
    assert any("/ 1.f" in text for text in found)
    assert not any("/ 0.f" in text for text in found)


def test_a_flag_keeps_its_name():
    case = case_of(whole("barrier(CLK_LOCAL_MEM_FENCE);"))
    assert all("CLK_LOCAL_MEM_FENCE" in text for text in outputs(replace_expressions, case))


def test_all_unused_code_goes_at_once():
    case = case_of(whole("typedef int T; T g() { T x; } T f() { g(); } | int a = n, b = a; b = 2;"))
    left = case.edited(Edit.merge(delete_unused(case)))
    assert words(left.source.text) == words(whole(""))


def test_used_declarations_and_final_returns_are_not_offered():
    case = case_of(whole("int f() { return 1; } | int a = f(); *o = a;"))
    assert outputs(delete_statements, case) == [
        words(whole("int f() { return 1; } | int a = f();"))
    ]


def test_a_kernel_parameter_leaves_the_launch_and_gives_its_value():
    case = case_of(whole("*o = -n;"), "global = [1]\n[args]\no = [0]\nn = -7")
    edited = next(
        c for c in map(case.edited, delete_parameters(case)) if not c.launch.argument("n")
    )
    assert words(edited.source.text) == words("kernel void k(global int *o) { *o = - -7; }")
    assert [argument.name for argument in edited.launch.arguments] == ["o"]


def test_fields_that_remain_keep_their_data():
    case = case_of(
        "typedef struct { int a; float2 b; short c; } S; kernel void k(global S *s) {}",
        "global = [1]\n[args]\ns = [{ a = 1, b = 2, c = 3 }, { a = 4, c = 5 }]",
    )
    without_b = case.edited(list(delete_fields(case))[1])
    assert without_b.launch.arguments[0].data == struct.pack("ih2xih2x", 1, 3, 4, 5)


def test_an_extension_pragma_outlives_the_function_after_it():
    pragma = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
    assert outputs(delete_unused, case_of(whole(pragma + "void f() {} | "))) == [
        words(pragma + whole(""))
    ]


def test_the_manual_names_every_pass():
    manual = (ROOT / "docs/passes.md").read_text()
    assert [each.name for each in PASSES if f"`{each.name}`" not in manual] == []


@pytest.mark.parametrize(
    "then",
    ["{ if (n > 1) n++; }", "{ while (n) { if (--n) n--; } }", "while (n) { if (--n) n--; }"],
)
def test_braces_stay_where_an_else_would_go_to_another_if(then):
    case = case_of(whole(f"if (n) {then} else *o = 1;"))
    unwrapped = case.edited(Edit.merge(unwrap_blocks(case)))
    outer, inner = sorted(unwrapped.program.all(nodes.If), key=lambda each: each.start)
    assert outer.otherwise and not inner.otherwise
