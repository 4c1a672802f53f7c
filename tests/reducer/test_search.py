"""What the sweeps find, and in how many tests, under a simulated oracle."""

import random
import re
import threading

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from simulation import Simulation
from support import SimulatedProblem, case_of, words

from kreduce.case.facts import branches_of
from kreduce.passes.inlining import inline_formulas
from kreduce.passes.statements import delete_statements
from kreduce.reducer.candidate import tidied
from kreduce.reducer.engine import shrink
from kreduce.reducer.gains import Gains
from kreduce.reducer.pass_list import CLEAN_UP, PASSES
from kreduce.reducer.rounds import SearchEnd
from kreduce.reducer.sweep import Sweep
from kreduce.validity.checks import Fault
from kreduce.validity.reference import Approval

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
SHORT = "kernel void k(global int *out, int n) { int a = n + 1; if (a > 2) out[0] = abs(a) * n; }"
LAUNCH = "global = [1]\n[args]\nout = [0]\nn = 3"


@pytest.mark.parametrize(
    "source",
    [pytest.param(SHORT, id="short"), pytest.param(SOURCE, id="long", marks=pytest.mark.slow)],
)
@settings(max_examples=4)
@given(seed=st.integers(), rate=st.sampled_from([0.2, 0.02, 0.6, 0, 1]))
def test_under_a_random_oracle_it_ends_never_grows_and_is_minimal(source, seed, rate):
    def is_failing(case):
        return case.function and random.Random(f"{seed}{case.digest}").random() < rate

    original = case_of(source, LAUNCH)
    problem = SimulatedProblem(original, is_failing)
    shrink(problem)
    best, sizes = problem.best, [case.tokens for case in problem.accepted]
    assert sizes == sorted(sizes, reverse=True)
    assert best is original or is_failing(best)
    neighbours = (best.edited(e) for each in PASSES for e in each.offer(best, problem.facts))
    assert not any(case.rank < best.rank and is_failing(case) for case in neighbours)
    parameters = [p.symbol.name for p in best.function.declarator.parameters]
    assert [argument.name for argument in best.launch.arguments] == parameters


def test_it_finds_one_call_in_few_tests_and_knows_its_line():
    problem = SimulatedProblem(case_of(SOURCE, LAUNCH), lambda case: "round" in case.source.text)
    shrink(problem)
    source = problem.best.source
    assert words(source.text) == words("__kernel void k() { round(0.f); }")
    assert source.place(source.text.index("round")).line == 12
    assert len(problem.verdicts) < 80


def test_chunks_make_long_lists_cheap():
    body = "".join(f"out[{i}] = {i};" for i in range(1000))
    case = case_of(f"__kernel void k(__global int *out) {{ {body} }}")
    problem = SimulatedProblem(
        case, lambda case: "[617]" in words(case.source.text).replace(" ", "")
    )
    shrink(problem)
    assert problem.best.tokens < 20
    assert len(problem.verdicts) < 80


@settings(max_examples=4, phases=[Phase.generate])  # a smaller seed would explain nothing
@given(seed=st.integers(), jobs=st.integers(2, 5))
def test_the_way_down_is_the_same_however_many_candidates_are_tested_at_once(seed, jobs):
    def dice(*terms):
        return random.Random(repr((seed, terms))).random()

    threads = set()

    def decide(case):
        threads.add(threading.current_thread())
        if not case.function or dice("valid", case.digest) < 0.1:
            return Fault("build", "simulated")
        names = (name for name, _ in branches_of(case.program))
        return Approval(visits={name: int(dice(name, case.digest) < 0.9) for name in names})

    def behave(request):
        chance = dice(words(request.source), request.launch.identity)
        return "hangs" if chance < 0.2 else "crashes" if chance < 0.3 else "passes"

    def way_down(jobs):
        threads.clear()
        simulation = Simulation(behave, decide, jobs=jobs).start(case_of(SOURCE, LAUNCH))
        assert simulation.search(PASSES) == SearchEnd.FINISHED
        assert (len(threads) > 1) == (jobs > 1)
        others = {family: case.digest for family, case in simulation.best.others.items()}
        return [case.digest for case in simulation.accepted], others, simulation.progress.tries

    assert way_down(jobs) == way_down(1)


def test_copies_of_one_span_are_edited_apart():
    case = case_of("kernel void k(global int *o) { int a = 7 + 8; o[a] = a; }")
    needs = re.compile(r"o \[ (a|7 \+ 8|7) \] = (a|7 \+ 8|8) ;")
    problem = SimulatedProblem(
        case, lambda c: needs.search(c.code) and "7" in c.code and "8" in c.code
    )
    shrink(problem)
    assert "o [ 7 ] = 8 ;" in problem.best.code


def test_a_size_that_fails_alone_among_its_neighbours_is_found():
    case = case_of("kernel void k() {}", "global = [9216, 9216]\nlocal = [16, 16]")
    sizes = {(9216, 9216), (8192, 8192)}
    problem = SimulatedProblem(case, lambda c: c.launch.global_size in sizes)
    shrink(problem)
    assert (problem.best.launch.global_size, problem.best.launch.local_size) == (
        (8192, 8192),
        (1, 1),
    )


def test_it_goes_back_to_a_larger_launch_when_the_small_one_blocks_the_source():
    # `sin` can go only with one work-item; `exp`, only after `tan` and with eight.
    failing = {("exp tan cos sin", 8), ("exp tan cos sin", 1), ("exp tan cos", 1)}
    failing |= {("exp cos", 1), ("exp cos", 8), ("cos", 8)}

    def is_failing(case):
        return (
            " ".join(re.findall("sin|cos|tan|exp", case.code)),
            case.launch.work_items,
        ) in failing

    source = "kernel void k() { exp(0.f); tan(0.f); cos(0.f); sin(0.f); }"
    problem = SimulatedProblem(case_of(source, "global = [8]"), is_failing)
    shrink(
        problem,
        [each for each in PASSES if each.name in ("delete-statements", "shrink-work-sizes")],
    )
    assert problem.best.code == words("kernel void k() { cos(0.f); }")
    assert "larger-launch" in problem.winners


def test_an_edit_that_was_run_in_vain_is_not_run_again_after_each_late_win():
    statements = [f"o[{index}] = 1;" for index in range(30)]
    runs_without_it = []

    class Problem(SimulatedProblem):
        """Simulated: the stores can go only one by one from the first, and `sin` is needed."""

        def validate(self, case, pass_name=""):
            left = [each for each in statements if words(each) in case.code]
            is_next = len(left) >= self.best.code.count("=") - 1
            return {} if is_next and left == statements[len(statements) - len(left) :] else None

        def was_run(self, case):
            return self.validate(case) is not None and super().was_run(case)

    def is_failing(case):
        is_valid = problem.validate(case) is not None
        runs_without_it.extend([case] * (is_valid and "sin" not in case.code))
        return is_valid and "sin" in case.code

    source = f"kernel void k(global int *o) {{ {' '.join(statements)} sin(1.f); }}"
    problem = Problem(case_of(source), is_failing)
    shrink(problem, [each for each in PASSES if each.name == "delete-statements"])
    assert "=" not in problem.best.code
    assert len(runs_without_it) < 10


def test_a_call_is_split_on_the_side_when_only_one_lane_needs_it():
    def is_failing(case):
        """Simulated: it takes a stored float2 whose last lane is rounded from 7."""
        forms = r"round \( \( float2 \) \( n \* n \+ n \* n , 7.f|, round \( [^,]*(, )?7.f"
        return re.search(forms, case.code) and "* o =" in case.code

    source = (
        "kernel void k(global float2 *o, float n) { *o = round((float2)(n * n + n * n, 7.f)); }"
    )
    problem = SimulatedProblem(case_of(source), is_failing)
    shrink(problem)
    assert "split-calls" in problem.winners
    assert "n * n" not in problem.best.code


def needle_among(count):
    helpers = "".join(f"int f{i}(int x) {{ return x * {i} + (x >> 2); }}" for i in range(count))
    calls = [f"if (n > {i}) out[{i}] = f{i}(n);" for i in range(count)]
    calls.insert(count // 3, "out[0] = rotate(n, 3);")
    return case_of(f"{helpers} kernel void k(global int *out, int n) {{ {''.join(calls)} }}")


def test_ten_times_the_source_takes_few_more_runs():
    def runs(count):
        problem = SimulatedProblem(needle_among(count), lambda case: "rotate" in case.code)
        shrink(problem)
        assert problem.best.tokens < 16
        return len(problem.verdicts), sum(problem.verdicts.values())

    (few, _), (many, failing) = runs(15), runs(150)
    assert many <= 3 * few and failing <= 15


def test_a_pass_that_keeps_losing_lets_the_next_go_first_but_is_tried_in_the_end():
    body = "".join(f"o[{i}] = ({i});" for i in range(150))
    case = case_of(f"kernel void k(global int *o) {{ {body} }}")
    problem = SimulatedProblem(case, lambda case: case.code.count("=") == 150)
    passes = [each for each in PASSES if each.name in ("delete-statements", "unwrap-parentheses")]
    tried = []
    Sweep(problem, passes, False, on_success=lambda *_: tried.append(len(problem.verdicts))).run()
    assert tried == [21]
    assert len(problem.verdicts) > 150


def test_a_large_cut_is_found_in_the_far_half_of_many_small_edits():
    body = "".join(f"o[{i}] = 0;" for i in range(200))
    case = case_of(f"kernel void k(global int *o) {{ {body} }}")
    problem = SimulatedProblem(case, lambda case: "[ 199 ]" in case.code)
    passes = [each for each in PASSES if each.name == "delete-statements"]
    Sweep(problem, passes, tidies=False, least_share=0.2).run()
    assert problem.best.tokens < case.tokens / 2


def test_harmless_edits_share_a_failing_run():
    body = "int a = (n); int b = (a); { const int c = b; { out[0] = (rotate(c, n)); } }"
    case = case_of(f"typedef int T; kernel void k(global T *out, T n) {{ {body} }}")
    problem = SimulatedProblem(case, lambda case: "out [ 0 ] =" in case.code)
    shrink(problem, [each for each in PASSES if each.keeps_meaning])
    assert words("{ out[0] = rotate(n, n); }") in problem.best.code
    assert (sum(problem.verdicts.values()), len(problem.winners) > 4) == (1, True)


def test_a_gain_is_what_tidying_takes():
    case = needle_among(4)
    gains = Gains(case.program)
    for edit in list(delete_statements(case))[:3]:
        smaller = tidied(case.edited(edit), CLEAN_UP)
        assert gains.of(edit) == case.tokens - smaller.tokens
        assert case.edited(gains.with_dead_functions(edit)).code == smaller.code


def test_an_inlined_body_keeps_the_functions_that_it_calls():
    case = case_of(
        "int g(int x) { x++; return x; } int f(int y) { return g(y) + 1; }"
        "kernel void k(global int *out) { *out = f(*out); }"
    )
    edits = [Gains(case.program).with_dead_functions(edit) for edit in inline_formulas(case)]
    assert [list(case.edited(edit).program.functions) for edit in edits] == [["g", "k"]]
