import struct

import pytest
from support import case_of, source_of, words

from kreduce.case.case import Case, Edit, Form
from kreduce.passes import text as text_passes
from kreduce.passes.declarations import (
    delete_annotations,
    delete_fields,
    delete_functions,
    delete_parameters,
    delete_unused,
    delete_unused_parameters,
    delete_variables,
)
from kreduce.passes.expressions import (
    delete_initializers,
    replace_expressions,
    replace_large_expressions,
    simplify_accesses,
    unwrap_parentheses,
)
from kreduce.passes.inlining import inline_functions, inline_typedefs, inline_variables
from kreduce.passes.statements import (
    delete_statements,
    hoist_calls,
    unwrap_blocks,
    unwrap_branches,
    unwrap_loops,
)
from kreduce.search.schedule import PASSES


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
    (delete_functions, "int2 f(); int2 f() { return 2; } | f(); *o = f().x;", "*o = 1;"),
    (delete_functions, "int2 f() { return 2; } | int2 a = f();", "int2 a = (int2)(1);"),
    (delete_variables, "int a[2]; a[0] = 3; *o = a[1] + n;", "*o = 0 + n;"),
    (delete_parameters, "void f(int a, int b) { b; } | f(1, 2);", "void f(int b) { b; } | f(2);"),
    (delete_unused_parameters, "void f(int a) {} | f(*o + n);", "void f() {} | f();"),
    (replace_large_expressions, "*o = (n + 1) * (n + 2);", "*o = 1;"),
    (delete_fields, "struct S { int a, b; }; | struct S s; *o = s.b;",
     "struct S { int a; }; | struct S s; *o = 0;"),
    (delete_annotations, "\n#pragma unroll\nfor (;;);", "for (;;);"),
    (delete_annotations, "const int a = 1;", "int a = 1;"),
    (unwrap_branches, "if (n) n++; else n--;", "n--;"),
    (unwrap_branches, "switch (n) { case 1: n++; break; }", "{ n++; }"),
    (unwrap_loops, "for (int i = 0; i < n; i++) { if (i) break; while (n) break; }",
     "{ int i = 0; { if (i); while (n) break; } }"),
    (unwrap_blocks, "if (n) { n++; }", "if (n) n++;"),
    (hoist_calls, "int f() { return 1; } | int a = 2 * f(); *o = a;",
     "int f() { return 1; } | f(); *o = 0;"),
    (unwrap_parentheses, "*o = (n * 2) + (n + 1);", "*o = n * 2 + (n + 1);"),
    (replace_expressions, "*o = 2 * max(n + 1, 3);", "*o = 2 * (n + 1);"),
    (replace_expressions, "*o = n / (n + 1);", "*o = n / 1;"),
    (simplify_accesses, "o[n]++;", "(*o)++;"),
    (simplify_accesses, "n += 2;", "n = 2;"),
    (delete_initializers, "int a[] = {1, 2};", "int a[] = {1};"),
    (inline_variables, "int a = n + 1; *o = a * 2;", "*o = (n + 1) * 2;"),
    (inline_typedefs, "typedef uint4 T; | T a = (T)(1);", "uint4 a = (uint4)(1);"),
    (inline_functions, "int f(int n, int m) { n++; return n + m; } | *o = 2 * f(3, n);",
     "int n2 = 3; n2++; *o = 2 * (n2 + n);"),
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


def test_every_scheduled_pass_has_an_example():
    assert {p.edits for p in PASSES} == {example[0] for example in EXAMPLES + TEXT_EXAMPLES}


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
        case.edited(edit) for edit in delete_parameters(case) if edit.dropped_arguments == {"n"}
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
