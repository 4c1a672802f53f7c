import random
import re
import sys
from collections import Counter

from support import BENCHMARKS, program_of

from kreduce.syntax import nodes as n

sys.path.append(str(BENCHMARKS))
from check_types import ClangTypes, causes, describe, verdicts

DECLARATIONS = """
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef struct { ushort a[2]; float4 w; } S;
typedef __global int global_int;
typedef float vector __attribute__((ext_vector_type(4)));
typedef enum { ZERO, ONE } Natural;
enum Signed { MINUS = -1, NOUGHT };
enum Wide { HIGH = 0x80000000 };
enum Mixed { MIXED_LOW = -1, MIXED_HIGH = 0x80000000 };
enum Unsure { UNSURE = ~1 };
__constant int table[] = {1, 2, 3};
__constant int sparse[] = {[4] = 1};
__constant int2 rows[][2] = {{1, 2}, {3, 4}, {5, 6}};
__constant int flat[][2] = {1, 2, 3, 4};
__constant char word[] = "ab\\n";
__attribute__((overloadable)) int twice(int x);
__attribute__((overloadable)) float twice(float x);
__attribute__((overloadable)) S hypot(S x);
void nothing(void);
kernel void k(global S *p, global_int *g, constant half *hp, image2d_t flat_image, image3d_t cube,
              image2d_depth_t depth, sampler_t sampler, global atomic_uint *counter) {
bool b; char c; uchar uc; short s; ushort us; int i; uint u; long l; ulong ul; size_t z;
half h; float f; double d; char4 c4; uchar4 uc4; short2 s2; int4 i4; uint2 u2; uint4 u4; long4 l4;
float3 f3; float4 f4; double4 d4; uchar16 uc16;
Natural natural; enum Signed sign_; enum Unsure unsure; vector extended; long long reserved;
S pair[2]; local int tile[4][8]; local int shared; global int **pp; global int *local *lp;
"""

# An expression and its type; `?` where kreduce must not claim to know.
TABLE = """
1u + c : uint | 0xffffffff : uint | 4294967295 : long | 1.h : half | 0x1p3f : float | 1e3 : double
1LL : ? | 1.L : ? | reserved : ? | 'a' : int | "ab" "c" : char[4] | "\\1" "2" : char[3]
M_PI_F : float | M_PI : double | M_SQRT1_2_H : half | NAN : float | INFINITY : float | true : uchar
INT_MIN : int | UINT_MAX : uint | LONG_MAX : long | UCHAR_MAX : int | FLT_MAX_EXP : int
CLK_ADDRESS_CLAMP : int | CLK_UNORM_SHORT_565 : int | CLK_RGBA : int | NULL : void private*
f3.hi : float2 | uc16.sAb : uchar2 | f4.wzy : float3 | f4[1] : float | (int2)(1, 2).y : int
pair->w : float4 | 1[g] : int | extended : ? | sizeof f : ulong | __alignof__(S) : ulong
vec_step(f4) : ? | table : int[3] | sparse : int[5] | rows : int2[2][3] | flat : int[2][2]
word : char[4] | (int[]){1, 2} : int[2]
&p->w : float4 global* | p->a + 1 : ushort global* | &tile[1] : int[8] local* | g : int global*
*tile + 1 : int local* | &shared : int local* | &table[1] : int constant* | &i : int private*
pp : int global* private* | lp : int global* local* | &g : int global* private* | g - g : long
(i, tile[0]) : int local* | (global_int *)p : int global* | "a" + 1 : char constant*
-c : int | -c4 : char4 | !d4 : long4 | c4 < c4 : char4 | c << l : int | h + l : half | !p : int
natural : int | natural + 1 : uint | sign_ + 1 : int | unsure + 1 : ? | NOUGHT : int
HIGH : uint | MIXED_HIGH : ? | UNSURE : int | (float4)(0) + 1 : float4
c4 ? c : c : char4 | i4 ? 1 : f : float4 | i ? c : c : int | i ? NULL : g : int global*
i ? g : 0 : int global* | i ? nothing() : nothing() : void | i ? *p : *p : struct {a, w}
i ? g : (global void *)p : ? global* | twice(f) : ? | hypot(*p) : struct {a, w}
pow(2, f) : float | fmax(i, d) : double | mad24(s, s, s) : int | mul24(z, u) : uint
max(c, c) : char | max(b, b) : int | abs(b) : uint | abs(c4) : uchar4 | clamp(f4, 0, 1) : float4
select(0.f, f4, i4) : float4 | select(c, c, uc) : char | step(f, 1) : float | dot(1, f4) : float
ldexp(f, i) : float | pown(d4, i4) : double4 | fract(1, &f) : float | isless(f, f4) : int4
isnan(d) : int | isnan(d4) : long4 | native_sqrt(i) : float | native_sqrt(d) : ? | any(i4) : int
shuffle(f4, u2) : float2 | shuffle2(c4, c4, uc16) : char16 | upsample(c4, uc4) : short4
upsample(u, u) : ulong | ilogb(d4) : int4 | nan(u2) : float2 | nan(ul) : double
vload_half(0, hp) : float | vloada_half3(0, hp) : float3 | vload2(0, p->a) : ushort2
as_uint4(f4) : uint4 | as_size_t(l) : ulong | convert_uchar4_sat_rte(f4) : uchar4
get_image_dim(flat_image) : int2 | get_image_dim(cube) : int4 | read_imageh(cube, i4) : half4
read_imagef(depth, sampler, f4.xy) : float | read_imagef(cube, sampler, f4) : float4
barrier(CLK_LOCAL_MEM_FENCE) : void | vstore4(i4, 0, g) : void | printf("a") : int
async_work_group_copy(tile[0], g, 1, 0) : event_t | atomic_inc(g) : int | get_local_id(0) : ulong
atomic_fetch_add(counter, 1) : uint | atomic_store(counter, 1) : void | "\\05\\x4" : char[3]
work_group_reduce_add(c) : int | sub_group_broadcast(f, 0) : float | sub_group_reduce_add(c) : ?
"""
# Only some compilers take these, or clang's tree does not show them.
UNCHECKED = """
VENDOR + 1 : ? | VENDOR * f4 : float4 | g - VENDOR : ? | min(VENDOR, i) : ? | sqrt(i) : ?
hypot(f, f) : ? | shuffle2(i, u2, u2) : ? | to_local(&i) : int local*
select(i, i, VENDOR) : ? | amd_bitalign(i, i, i) : uint | amd_max3(f, f, f) : float
bitfield_extract_signed(u4, 0, 1) : int4 | dot(uc4, uc4) : ? | sub_group_ballot(i) : uint4
"""


def rows_of(table):
    return [row.rsplit(" : ", 1) for row in re.split(r" \| |\n", table.strip())]


def program_with(expressions):
    program = program_of(DECLARATIONS + "".join(f"{each};\n" for each in expressions) + "}")
    return program, [statement.expression for statement in program.all(n.ExpressionStatement)]


def test_each_rule():
    expected = dict(rows_of(TABLE) + rows_of(UNCHECKED))
    _, nodes = program_with(expected)
    found = {text: describe(node.type) for text, node in zip(expected, nodes, strict=True)}
    assert found == expected


def test_clang_agrees_with_the_table():
    program, nodes = program_with(text for text, _ in rows_of(TABLE))
    answer = ClangTypes(program.tokens, "-cl-std=CL2.0", "--target=spir64")
    assert not answer.errors
    found = verdicts(program, answer.by_span)
    assert [node for node in nodes if found[node] == "unmatched"] == []
    assert wrong_types(program, found, answer) == []


def wrong_types(program, found, answer):
    return [
        f"{program.source.text[node.start : node.end]} is {label}"
        for verdict, label, node in causes(found, answer.by_span)
        if verdict == "wrong"
    ]


SCALARS = "b c uc s us i u l ul z h f d natural sign_ ONE 1 2u 1.f 0.5 INT_MAX M_PI_F true"
VECTORS = "c4 uc4 i4 u4 l4 f4 d4 f3 u2"
OPERATORS = "+ - * / % & ^ << >> < == && || , = +="
BUILTINS = {
    1: "abs clz popcount sqrt native_exp half_sin length fast_length isnan ilogb nan sign any",
    2: "min max fmin pow pown ldexp step dot mul24 hadd abs_diff rotate upsample shuffle isless",
    3: "clamp mix fma mad24 mad_sat select bitselect smoothstep shuffle2",
}


def generated(rng, depth):
    """Most types are mixed at random, so a good part of these do not compile."""
    if depth == 0:
        return rng.choice(rng.choice([SCALARS, SCALARS, VECTORS]).split())
    pool = [generated(rng, rng.randrange(depth)) for _ in range(3)]
    operands = a, b, c = rng.choices(pool, k=3)
    count = rng.choice(list(BUILTINS))
    call = f"{rng.choice(BUILTINS[count].split())}({', '.join(operands[:count])})"
    binary = f"({a} {rng.choice(OPERATORS.split())} {b})"
    unary = f"({rng.choice('-~!')}{a})"
    swizzle = f"{rng.choice(VECTORS.split())}.{rng.choice(['x', 'lo', 'odd', 's10', 'xxyy'])}"
    return rng.choice([call, call, call, call, binary, binary, unary, swizzle, f"({a}?{b}:{c})"])


def test_clang_agrees_on_generated_expressions():
    rng = random.Random(0)
    program, _ = program_with(sorted({generated(rng, 2) for _ in range(2000)}))
    options = "-cl-std=CL2.0", "-ferror-limit=0", "-fno-caret-diagnostics"
    answer = ClangTypes(program.tokens, *options)
    # clang is given one token on each line.
    lines = re.findall(r"^<stdin>:(\d+):\d+: error", answer.errors, re.MULTILINE)
    refused = {program.source.place(program.tokens[int(line) - 1].start) for line in lines}
    found = {
        node: verdict
        for node, verdict in verdicts(program, answer.by_span).items()
        if program.source.place(node.start) not in refused
    }
    assert wrong_types(program, found, answer) == []
    counts = Counter(found.values())
    assert counts["agree"] > max(2000, 0.97 * counts.total())
