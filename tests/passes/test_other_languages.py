"""Texts in other languages under a simulated script. All are model-written."""

import pytest
from support import SimulatedProblem, source_of, words

from kreduce.case.case import Case, Form
from kreduce.passes import items
from kreduce.passes.text import delete_top_level
from kreduce.reducer.engine import shrink
from kreduce.syntax import program
from kreduce.syntax.lexer import code_tokens

# Each line is one item, but those that begin with a space only open or close a scope.
OUTLINES = {
    "cuda": """
#include <cuda_runtime.h>
typedef struct { float x, y; } Point;
__constant__ float taps[2] = {1.f, 2.f}, gain = 2.f;
 extern "C" {
__global__ void __launch_bounds__(32) scan(int *v) { v[0] = 1; }
 }
extern "C" __global__ void fill(int *v) { v[0] = 1; }
template <typename T> __global__ void total(T *out) { *out = T(0); }
int main() { scan<<<1, 32>>>(nullptr); }
""",
    "c++": """
 namespace outer::inner { inline namespace v1 {
class Pool final : public Base<int> { public: int size() const { return 0; } } pool, *other;
Pool::Pool() : first{1}, second{2} { start(); }
 } }
namespace alias = outer::inner;
auto twice = [](int x) { return 2 * x; };
struct Pair make() try { return {}; } catch (...) { throw; }
int last;
""",
    "glsl": """
#version 450
layout(local_size_x = 64) in;
layout(std430, binding = 0) buffer Data { float values[]; } data[2];
uniform Light { vec3 colour; } light;
void main() { data[0].values[0] = light.colour.x; }
""",
    "hlsl": """
cbuffer Frame : register(b0) { float4x4 view; }
RWTexture2D<float4> target : register(u0);
[numthreads(8, 8, 1)] void clear(uint3 id : SV_DispatchThreadID) { target[id.xy] = 0; }
float4 shade(in float4 at : SV_Position) : SV_Target { return at; }
""",
    "metal": """
using namespace metal;
kernel void add(device float *out [[buffer(0)]], uint i [[thread_position_in_grid]]) { out[i]++; }
[[kernel]] void clear(device float *out) { *out = 0; }
""",
    "wgsl": """
struct Cell { @align(16) value: f32, }
@group(0) @binding(0) var<storage, read_write> cells: array<Cell>;
fn half(x: f32) -> f32 { return x / 2; }
@compute @workgroup_size(64) fn main() { cells[0].value = half(1); }
""",
}
# The parser takes `spare` and SIDE for unused, but the script needs both.
KERNELS = [
    f"__global__ void k{n}(int *out, int spare) {{ out[{n}] = TILE + threadIdx.x * {n}; }}"
    for n in range(7)
]
PRELUDE = "const int SIDE = 16;\n#define TILE SIDE\n"


def text_case(text):
    return Case(source_of(text), "", None, form=Form.TEXT)


@pytest.mark.parametrize("language", OUTLINES)
def test_the_top_level_is_cut_into_whole_items(language):
    text = OUTLINES[language]
    found = [text[i[0].start : i[-1].end] for i in items.top_level(code_tokens(text))]
    assert found == [line for line in text.splitlines() if line and line[0] != " "]


def test_statements_keep_their_later_parts():
    lines = ["do { a(); } while (b);", "while (c) {}", "if d { e(); } else { f(); }", "g = 1;"]
    found = items.statements(code_tokens(" ".join(lines)))
    assert [" ".join(token.text for token in each) for each in found] == [*map(words, lines)]


@pytest.mark.parametrize(
    ("language", "waiting"),
    [("cuda", ["scan(int"]), ("wgsl", ["fn half", "cells: array", "struct Cell"])],
)
def test_an_item_waits_until_its_users_have_gone(language, waiting):
    case = text_case(OUTLINES[language])
    spans = (edit.splices[0] for edit in delete_top_level(case))
    offered = [case.source.text[each.start : each.end] for each in spans]
    lines = (line for line in reversed(case.source.text.splitlines()) if line[:1] not in " #")
    assert offered == [line for line in lines if not any(part in line for part in waiting)]


@pytest.mark.parametrize("needed", range(len(KERNELS)))
def test_the_other_kernels_go_in_few_tests(needed):
    def is_interesting(case):
        return all(words(each) in words(case.source.text) for each in (PRELUDE, KERNELS[needed]))

    class AloneError(Exception):
        pass

    class Problem(SimulatedProblem):
        def consider(self, candidate, pass_name):
            is_accepted = super().consider(candidate, pass_name)
            if self.best.source.text.count("__global__") == 1:
                raise AloneError
            return is_accepted

    problem = Problem(text_case(PRELUDE + "\n// A kernel.\n".join(KERNELS)), is_interesting)
    with pytest.raises(AloneError):
        shrink(problem)
    assert len(problem.verdicts) <= 10


def test_a_refused_candidate_is_not_parsed(monkeypatch):
    parsed = []
    build_tree = program.build_tree

    def noting(tokens, *rest):
        parsed.append(tokens)
        return build_tree(tokens, *rest)

    monkeypatch.setattr(program, "build_tree", noting)
    problem = SimulatedProblem(text_case(KERNELS[1].replace(", int spare", "")), lambda case: False)
    shrink(problem)
    assert len(problem.verdicts) > 50
    assert len(parsed) == 1
