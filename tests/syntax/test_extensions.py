"""GNU C, designators and the words of OpenCL C 2.0."""

import pytest
from support import case_of, compiles, program_of, words

from kreduce.case.facts import Facts
from kreduce.passes import (
    aggregates,
    expressions,
    fields,
    initializers,
    lanes,
    statements,
)
from kreduce.reducer.pass_list import PASSES
from kreduce.syntax import nodes as n
from kreduce.syntax.formatter import format_source
from kreduce.syntax.initializers import placement_of
from kreduce.syntax.types import INT, VOID, Array, Number, Other, Pointer
from kreduce.validity.static import opaque_places

TYPES = "typedef struct { int a[2]; union { char c; float2 f; } u; int z; } S;"


def kernel(body, head=""):
    return f"{head} kernel void k(global int *o, int n) {{ {body} }}"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("({ float2 n = 1; n * 2; })", Number("float", 2)),
        ("({ char c = 1; c;; })", Number("char")),
        ("({ if (n) n++; })", VOID),
        ("({ o; })", Pointer(INT, "global")),
        ("({ __typeof__(*o + 1L) x = 1; x; })", Number("long")),
        ("n ?: 1.f", Number("float")),
        ("__builtin_astype(n, uchar4).lo", Number("uchar", 2)),
        ("(int[]){[4] = 1, 2}", Array(INT, 6)),
        ("(generic int *)o", Pointer(INT, "generic")),
        ("get_sub_group_eq_mask()", Number("uint", 4)),
        ("intel_sub_group_block_read_us8(o)", Number("ushort", 8)),
        ("sub_group_reduce_add(1.f)", Number("float")),
    ],
)
def test_types(expression, expected):
    program = program_of(kernel(f"{expression};"))
    assert program.kernels["k"].body.items[0].expression.type == expected
    assert not opaque_places(program)


def test_a_statement_expression_has_its_own_scope():
    program = program_of(kernel("*o = ({ int n = 1; n + n; }) + n;"))
    assert [len(symbol.uses) for symbol in program.symbols if symbol.name == "n"] == [1, 2]


def test_newer_qualifiers_are_names_where_they_are_declared():
    newer = program_of("kernel void k(read_only pipe int in) { int generic *p; }")
    assert [each.type for each in newer.symbols[1:]] == [Other("pipe"), Pointer(INT, "generic")]
    older = program_of(kernel("int generic = 2, pipe[1]; *o = generic * n + pipe[0];"))
    assert [len(each.uses) for each in older.symbols[3:]] == [1, 1]
    assert not opaque_places(newer) + opaque_places(older)


@pytest.mark.parametrize(
    ("values", "paths"),
    [
        ("{1, 2, 3, 4}", ["a0", "a1", "uc", "z"]),
        ("{.a[1] = 1, 2, .a = {3}}", ["a1", "uc", "a0"]),
        ("{.u.f = {1, 2}, 3}", ["uf", "z"]),
        ("{{1}, {.f = 2}}", ["a0", "uf"]),
        ("{.z = 1, 2}", None),
    ],
)
def test_where_values_go(values, paths):
    declarator = program_of(f"{TYPES} S s = {values};").declarators[-1]
    placement = placement_of(declarator.symbol.type, declarator.initializer)
    assert (placement and ["".join(map(str, each.path)) for each in placement.values]) == paths


def test_only_unread_code_that_can_run_is_opaque():
    lines = (
        "vendor_t x;",
        "void f(int n) {",
        "case 1 ... 2: n++;",
        "^{ n; }();",
        "}",
        "int g() [[;]] ? () {}",
    )
    assert [place.line for place in opaque_places(program_of("\n".join(lines)))] == [4, 6]
    assert opaque_places(program_of("int (^b)(void) = ^(void) { return 1; };"))


def test_formatting():
    text = (
        "void f(int n)\n{\n    ({\n        int a[] = {[1] = n ?: 2};\n        *a;\n    }) + 1;\n}\n"
    )
    assert format_source(program_of(words(text))).text == text


PAIR = "struct P { int a; int b; };"
ONE = "struct P { int a; };"


@pytest.mark.parametrize(
    ("pass_", "before", "after"),
    [
        (
            statements.unwrap_blocks,
            ("*o = 2 * ({ int a = n; a + 1; });",),
            ("int a = n; *o = 2 * (a + 1);",),
        ),
        (statements.unwrap_blocks, ("if (n) ({ n++; n--; });",), ("if (n) { n++; n--; }",)),
        (expressions.replace_expressions, ("*o = ({ n + 2; });",), ("*o = ({ 0; });",)),
        (initializers.delete_initializers, ("int a[2] = {[1] = n};",), ("int a[2] = {n};",)),
        (
            aggregates.split_variables,
            ("int a[3] = {[2] = n}; *o = a[0] + a[2];",),
            ("int a0 = 0; int a2 = n; *o = a0 + a2;",),
        ),
        (aggregates.unwrap_structs, ("struct P p = {.a = n};", ONE), ("int p = n;",)),
        (
            fields.delete_fields,
            ("struct P p = {.b = 1, .a = n};", PAIR),
            ("struct P p = {.a = n};", ONE),
        ),
        (
            fields.merge_fields,
            ("struct P p = {.b = 1};", PAIR),
            ("struct P p = {.a = 1};", ONE),
        ),
        (
            lanes.narrow_vectors,
            ("int4 v = ({ int4 w = n; w; }); *o = v.x;",),
            ("int2 v = ({ int2 w = n; w; }); *o = v.x;",),
        ),
    ],
)
def test_passes(pass_, before, after):
    case = case_of(kernel(*before))
    assert words(kernel(*after)) in [case.edited(edit).code for edit in pass_(case)]


def test_no_pass_breaks_the_syntax():
    body = (
        "S s = {.u.f = n, .a = {[1] = 2}}; switch (n) { case 1 ... 3: n = n ?: 4; }"
        "*o = ({ __typeof__(n) m = s.a[1]; while (m) m--; m + __builtin_astype(s.u.f.x, int); });"
    )
    case = case_of(kernel(body, TYPES), "global = [1]\nargs = { o = [0], n = 2 }")
    assert compiles(case.source.text) == [True]
    edited = [case.edited(edit) for each in PASSES for edit in each.offer(case, lambda _: Facts())]
    unread = [each.code for each in edited if each.program.all(n.OpaqueStatement)]
    assert (len(edited) > 100, unread) == (True, [])


def test_an_unnamed_member_is_followed():
    program = program_of(kernel("struct { int a; union { float b; }; } s = {.b = 1}; s.b;"))
    declarator = program.declarators[-1]
    (placed,) = placement_of(declarator.symbol.type, declarator.initializer).values
    assert (placed.path, program.all(n.Member)[0].type) == (("1", "b"), Number("float"))
