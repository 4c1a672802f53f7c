"""Fields, arrays and pointers go together with their initializers."""

import struct
from itertools import combinations

import pytest
from support import case_of, compiles, words

from kreduce.case.case import Edit
from kreduce.passes.aggregates import shorten_arrays, unwrap_arrays, unwrap_structs
from kreduce.passes.declarations import delete_functions, delete_variables
from kreduce.passes.expressions import replace_expressions
from kreduce.passes.fields import delete_fields, delete_unused_fields, merge_fields
from kreduce.passes.initializers import delete_initializers, zero_initializers
from kreduce.reducer.edits import independent
from kreduce.syntax import nodes as n
from kreduce.syntax.initializers import placement_of
from tests.passes.test_passes import outputs, whole

S = "struct S { int a; int b; int c; }; | "
AC = "struct S { int a; int c; }; | "
BC = "struct S { int b; int c; }; | "

EXAMPLES = [
    (delete_fields, S + "struct S s = {1, 2, 3};", AC + "struct S s = {1, 3};"),
    (delete_fields, S + "struct S s[2] = {{1, 2, 3}, {4, 5}};",
     AC + "struct S s[2] = {{1, 3}, {4}};"),
    (delete_fields, S + "struct S s[2] = {1, 2, 3, 4, 5};", BC + "struct S s[2] = {2, 3, 5};"),
    (delete_fields, S + "*o = (struct S){1, 2, 3}.c;", BC + "*o = (struct S){2, 3}.c;"),
    (delete_fields, S + "struct S s = {7};", BC + "struct S s = {0};"),
    (delete_fields, S + "struct S s = {.c = 1, .b = 2};", AC + "struct S s = {.c = 1};"),
    (delete_fields, S + "struct S s = {.b = 1, 2};", AC + "struct S s = {0};"),
    (delete_fields, "union U { int a; char b; }; | union U u = {5};",
     "union U { char b; }; | union U u = {5};"),
    (delete_fields, "union U { int a[2]; char b; }; | union U u = {{5, 6}};",
     "union U { char b; }; | union U u = {0};"),
    (delete_fields, "struct S { int a; int *p; }; | struct S s = {1, &s.a}; *o = *s.p + !s.p;",
     "struct S { int *p; }; | struct S s = {0}; *o = 0 + !s.p;"),
    (delete_fields, S + "struct S s; *o = n + (s.b = n * 2) + s.b++;",
     AC + "struct S s; *o = n + (n * 2) + 0;"),
    (delete_fields, S + "struct S s; for (s.b = 0; s.b < 2; s.b++) n++;", AC + "struct S s;"),
    (merge_fields, S + "struct S s = {1, 2, 3}; *o = s.b;", AC + "struct S s = {1, 3}; *o = s.a;"),
    (delete_unused_fields, "struct S { int a; int *p; int **q; int x; }; | "
     "struct S s = {1, &s.a, &s.p, 4}; *o = !s.p;",
     "struct S { int a; int *p; }; | struct S s = {1, &s.a}; *o = !s.p;"),
    (delete_unused_fields, "struct S { int *p; int a; int b; }; | struct S s = {&s.b, 1, 2};",
     "struct S { int a; }; | struct S s = {1};"),
    (delete_variables, "int a; int *p = &a; int **q = &p; *o = *p + !q;",
     "int *p = 0; int **q = &p; *o = 0 + !q;"),
    (delete_variables, "void f(int *p) { *p = 1; } void g(int *p) {} | int a; f(&a); g(&a);",
     "void f(int *p) { *p = 1; } void g(int *p) {} | g(0);"),
    (delete_variables, "int a[4]; *o = *(a + n) + vload2(0, a).x;", "*o = 0 + 0;"),
    (delete_variables, "char a, b; *o = max(a, b);", "char b; *o = max((char)0, b);"),
    (delete_functions, "int *f() { return 0; } | int *p = f(); *o = !p;", "int *p = 0; *o = !p;"),
    (replace_expressions, "int *p = &n; *o = !p;", "int *p = 0; *o = !p;"),
    (unwrap_structs, "struct T { int a, b; }; union U { struct T t; }; | "
     "union U u[1] = {{{1, 2}}};",
     "struct T { int a, b; }; | struct T u[1] = {{1, 2}};"),
    (unwrap_structs, "struct S { int a; }; | *o = (struct S){n + 1}.a;", "*o = (int)(n + 1);"),
    (unwrap_arrays, "int t[2][2] = {{1, 2}, {3, 4}}; *o = t[n][1];",
     "int t[2] = {2, 4}; *o = t[n];"),
    (unwrap_arrays, "struct { int a[2], b; } s = {1, 2, 3}; *o = s.a[n];",
     "struct { int a, b; } s = {1, 3}; *o = s.a;"),
    (shorten_arrays, "struct { int a[4], b; } s = {{1, 2, 3, 4}, 5}; *o = s.a[3];",
     "struct { int a[2], b; } s = {{1, 2}, 5}; *o = s.a[1];"),
]  # fmt: skip


@pytest.mark.parametrize(("pass_", "before", "after"), EXAMPLES)
def test_before_and_after(pass_, before, after):
    assert words(whole(after)) in outputs(pass_, case_of(whole(before)))


@pytest.mark.parametrize(
    ("pass_", "before"),
    [
        (zero_initializers, "int a[] = {1, 2};"),
        (zero_initializers, "int2 v = {1, 2};"),
        (zero_initializers, "struct { int a, *p; } s = {1, &n}; *o = *s.p;"),
        (delete_unused_fields, "union { int a; char b; } u = {1}; *o = u.b;"),
    ],
)
def test_what_would_break_is_not_offered(pass_, before):
    assert outputs(pass_, case_of(whole(before))) == []


def test_no_null_pointer_is_put_where_it_is_followed():
    case = case_of(whole("int f(int *q) { return q[0]; } | int *p = &n; *o = f(p) + *(p + 0);"))
    found = outputs(replace_expressions, case)
    nulls = [words(each) for each in ("p = 0;", "f(0)", "(0 + 0)", "0[0]", "*0")]
    assert found and not [text for text in found if any(null in text for null in nulls)]


@pytest.mark.parametrize("pass_", [replace_expressions, delete_initializers])
def test_every_edit_of_a_structs_list_compiles(pass_):
    types = "struct T { int a, b; }; struct S { int x; int y; struct T t; int2 z; };"
    case = case_of(whole(f"{types} | struct S s = {{1, 2, {{3, 4}}, 5}}; s = (struct S){{6}};"))
    found = outputs(pass_, case)
    assert len(found) >= 5 and all(compiles(*found))
    assert not [text for text in found if words("{1, {3") in text or words("2, 3, 5") in text]


def test_every_chunk_of_fields_compiles_and_fills_its_lists():
    types = """
    struct T { char x; int y[2]; };
    union U { struct T t; int *z; };
    struct S { int a; struct T b[2]; int *p; union U u; };
    """
    body = """
    struct S s = {1, {{2, {3, 4}}, {5}}, &s.b[1].y[0], {{6, {7}}}}, flat = {1, 2, {3, 4}, 5};
    struct S named = {.p = &s.a, .u.z = 0}, part = {1, {0}};
    """
    case = case_of(whole(f"{types} | {body}"))
    edits = dict(enumerate(delete_fields(case)))
    subsets = (keys for count in range(len(edits)) for keys in combinations(edits, count + 1))
    length = len(case.source.text)
    chunks = {tuple(independent({k: edits[k] for k in keys}, 99, length)) for keys in subsets}
    candidates = [case.edited(Edit.merge(map(edits.get, keys))) for keys in sorted(chunks)]
    assert max(map(len, chunks)) >= 3
    for candidate in candidates:
        assert "{ }" not in candidate.code
        for each in candidate.program.declarators:
            if isinstance(each.initializer, n.InitializerList):
                assert placement_of(each.symbol.type, each.initializer), candidate.code
    assert all(compiles(*(each.source.text for each in candidates)))


def test_unused_fields_of_an_argument_go_with_their_data():
    case = case_of(
        "typedef struct { int a; float2 b; short c; } S; kernel void k(global S *s) { s->c++; }",
        "global = [1]\n[args]\ns = [{ a = 1, b = 2, c = 3 }, { a = 4, c = 5 }]",
    )
    (edit,) = delete_unused_fields(case)
    assert case.edited(edit).launch.arguments[0].data == struct.pack("hh", 3, 5)


def test_an_argument_whose_data_cannot_be_refitted_keeps_its_unused_fields():
    case = case_of(
        "typedef struct { int a : 3; int b; } S; kernel void k(global S *s) { s->b++; }",
        'global = [1]\n[args]\ns = { hex = "0100000002000000" }',
    )
    assert not list(delete_unused_fields(case))
