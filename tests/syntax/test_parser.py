import pytest
from support import program_of, words

from kreduce.syntax import nodes as n
from kreduce.syntax.dependencies import dependencies_of
from kreduce.syntax.formatter import WIDTH, format_source
from kreduce.syntax.layout import layout_of
from kreduce.syntax.types import UNKNOWN, Number, Pointer


def text_of(program, node):
    return program.source.text[node.start : node.end]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("v.xy", "float2"),
        ("v.s3", "float"),
        ("v.hi", "float2"),
        ("v * 2", "float4"),
        ("v > 0.f", "int4"),
        ("c + c", "int"),
        ("1u + c", "uint"),
        ("0xffffffff", "uint"),
        ("4294967295", "long"),
        ("c << 1L", "int"),
        ("(int2)(1, 2).y", "int"),
        ("p[1].w.x", "float"),
        ("p->a[0]", "ushort"),
        ("p - p", "long"),
        ("sizeof(S)", "ulong"),
        ("clamp(v, 0.f, 1.f)", "float4"),
        ("dot(v, v)", "float"),
        ("convert_uchar4_sat_rte(v)", "uchar4"),
        ("vload2(0, p->a)", "ushort2"),
        ("abs(c)", "uchar"),
        ("v > 0 ? 1 : 2", "int4"),
    ],
)
def test_types(expression, expected):
    program = program_of(
        "typedef struct { unsigned short a[2]; float4 w; } S;"
        f"void f(float4 v, char c, __global S *p) {{ {expression}; }}"
    )
    node = program.all(n.ExpressionStatement)[0].expression
    assert (text_of(program, node), str(node.type)) == (expression, expected)


def test_what_is_not_certain_is_unknown():
    program = program_of("void f(int x) { x + VENDOR_CONSTANT * vendor_call(x); }")
    assert program.all(n.ExpressionStatement)[0].expression.type == UNKNOWN


def test_address_spaces_and_attributes():
    program = program_of(
        "typedef local float *tile;\nkernel __attribute__((reqd_work_group_size(8, 1, 1))) void "
        "k(global const int *restrict a, tile b, __constant uint c[]) {\n#pragma unroll\nfor (;;);}"
    )
    assert [p.symbol.type for p in program.kernels["k"].declarator.parameters] == [
        Pointer(Number("int"), "global"),
        Pointer(Number("float"), "local"),
        Pointer(Number("uint"), "constant"),
    ]
    assert text_of(program, program.all(n.Loop)[0]) == "#pragma unroll\nfor (;;);"


def test_names_resolve_by_scope():
    program = program_of("int x; void f(int y) { x; { int x = y; x; x; } for (int x;;) x; x; }")
    declared = [d.symbol for d in program.all(n.Declarator) if d.symbol.name == "x"]
    assert [len(symbol.uses) for symbol in declared] == [2, 2, 1]


def test_unreadable_statements_are_opaque_and_keep_their_names_alive():
    program = program_of("void f() { int a = 1, b; int c = ^{ a; }; b = 3; }")
    (opaque,) = program.all(n.OpaqueStatement)
    assert text_of(program, opaque) == "int c = ^{ a; };"
    unneeded = dependencies_of(program).unneeded([program.functions["f"].declarator.symbol])
    assert [symbol.name for symbol in unneeded] == ["b"]


def test_the_deepest_allowed_nesting_and_long_chains_parse():
    body = (
        f"x = {'(' * 254}x{')' * 254}; x = {' + '.join('x' * 2000)}; {'if (x) x++; else ' * 500};"
    )
    program = program_of(f"void f(int x) {{ {body} }}")
    assert not program.all(n.OpaqueStatement)
    assert words(format_source(program).text) == words(program.source.text)


@pytest.mark.parametrize(
    ("members", "size"),
    [
        ("char a; int b;", 8),
        ("char a; float3 b;", 32),
        ("short a[N + 1]; char b;", 10),
        ("union { char a; long b; } u; char c;", 16),
        ("char a; int b __attribute__((packed));", None),
    ],
)
def test_struct_sizes(members, size):
    program = program_of(f"enum {{ M = 2, N }}; typedef struct {{ {members} }} S;")
    layout = layout_of(program.tree.items[1].declarators[0].symbol.type)
    assert (layout and layout.size) == size


FORMATTED = """\
typedef struct {
    float4 a, b[2];
} S;

__kernel void k(__global S *s, int n)
{
    #pragma unroll
    for (int i = 0; i < n; i++) {
        if (i & 1)
            s->a = (float4)(-1.f, 0, 0, 0) * *&s[i].a;
        else if (!n) {
            n = n > 2 ? - -n : (int)s->a.x;
        } else
            continue;
    }
    switch (n) {
    case 1:
        do
            n--;
        while (n);
    }
    for (;;)
        ;
}
"""


def test_formatting():
    squeezed = words(FORMATTED).replace("#pragma unroll", "\n#pragma unroll\n")
    assert format_source(program_of(squeezed)).text == FORMATTED


def test_long_lines_are_wrapped():
    text = f"void f(int value) {{ g({', '.join(['value * (value + 1)'] * 20)}); }}"
    assert max(map(len, format_source(program_of(text)).text.splitlines())) <= WIDTH


def test_a_declaration_that_lacks_its_semicolon_is_opaque():
    program = program_of("int f(int a) int b; kernel void k() {}")
    assert (len(program.all(n.OpaqueStatement)), list(program.kernels)) == (1, ["k"])


@pytest.mark.parametrize(
    "odd", ['_Pragma("unroll") for (;;);', 'if (1) _Pragma("x") f();', '_Static_assert(1, "");']
)
def test_what_is_no_expression_is_opaque(odd):
    assert program_of(f"void f() {{ {odd} }}").functions["f"].body.items
