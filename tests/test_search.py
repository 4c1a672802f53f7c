import random

from hypothesis import given, settings
from hypothesis import strategies as st
from support import case_of, words

from kreduce.search.engine import shrink
from kreduce.search.schedule import PASSES

SOURCE = """
typedef struct { int a; float4 b; } S;
enum { LOW, HIGH = 3 };
int twice(int x, int unused) { return 2 * x; }
void fill(S *s, float v) { s->a = twice(HIGH, 0); s->b = (float4)(v, 1.f, v, 2.f); }
__kernel void k(__global int *out, const int n)
{
    S s;
    int total = 0, table[] = {1, 2, 3};
    fill(&s, 0.5f);
    for (int i = 0; i < n; i++) {
        if (i & 1) total += table[i % 3]; else { total -= round(s.b.w); continue; }
        switch (i) { case 0: total++; break; default: total ^= s.a; }
    }
    out[get_global_id(0)] = n > 2 ? total : -total;
}
"""
LAUNCH = "global = [1]\n[args]\nout = [0]\nn = 3"


class Arbiter:
    def __init__(self, case, is_failing):
        self.best, self.is_failing = case, is_failing
        self.accepted, self.tested = [case], set()

    def attempt(self, candidate, pass_name):
        assert candidate.rank < self.best.rank
        self.tested.add(candidate.digest)
        if self.is_failing(candidate):
            self.best = candidate
            self.accepted.append(candidate)
        return self.best is candidate


@settings(max_examples=15)
@given(seed=st.integers(), rate=st.sampled_from([0, 0.02, 0.2, 0.6, 1]))
def test_under_a_random_oracle_it_ends_never_grows_and_is_minimal(seed, rate):
    def is_failing(case):
        return case.function and random.Random(f"{seed}{case.digest}").random() < rate

    original = case_of(SOURCE, LAUNCH)
    arbiter = Arbiter(original, is_failing)
    shrink(arbiter)
    best, sizes = arbiter.best, [case.tokens for case in arbiter.accepted]
    assert sizes == sorted(sizes, reverse=True)
    assert best is original or is_failing(best)
    neighbours = (best.edited(e) for each in PASSES for e in each.edits(best))
    assert not any(case.rank < best.rank and is_failing(case) for case in neighbours)
    parameters = [p.symbol.name for p in best.function.declarator.parameters]
    assert [argument.name for argument in best.launch.arguments] == parameters


def test_it_finds_one_call_in_few_tests_and_knows_its_line():
    arbiter = Arbiter(case_of(SOURCE, LAUNCH), lambda case: "round" in case.source.text)
    shrink(arbiter)
    source = arbiter.best.source
    assert words(source.text) == words("__kernel void k() { round(0.f); }")
    assert source.place(source.text.index("round")).line == 12
    assert len(arbiter.tested) < 80


def test_chunks_make_long_lists_cheap():
    body = "".join(f"out[{i}] = {i};" for i in range(1000))
    case = case_of(f"__kernel void k(__global int *out) {{ {body} }}")
    arbiter = Arbiter(case, lambda case: "[617]" in words(case.source.text).replace(" ", ""))
    shrink(arbiter)
    assert arbiter.best.tokens < 20
    assert len(arbiter.tested) < 80
