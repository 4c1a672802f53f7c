"""How few candidates the cuts for large kernels need. Every failure here is simulated."""

import re

from support import SimulatedProblem, case_of, compiles, words

from kreduce.case.facts import Facts, branches_of
from kreduce.passes.declarations import delete_unused
from kreduce.passes.fields import delete_unused_fields
from kreduce.passes.filler import delete_call_runs
from kreduce.passes.hoisting import halve_expressions
from kreduce.passes.isolation import isolate_calls, return_intermediates
from kreduce.reducer.engine import shrink
from kreduce.reducer.pass_list import Pass
from kreduce.reducer.sweep import Sweep

LAUNCH = "global = [2, 1]\nargs.out.count = 2"
PADDING = "x += 3 * x;" * 40


def swept(case, pass_, is_failing):
    problem = SimulatedProblem(case, is_failing)
    Sweep(problem, [Pass(pass_)], tidies=False).run()
    return problem


def buried(value, depth):
    """Wraps a value in checked arithmetic, as generators of test programs do."""
    for level in range(depth):
        checked = f"({{ int a = ({value}); int b = (x + {level}); b == 0 ? a : a / b; }})"
        value = checked if level % 2 else f"(x = (short)({value}) ^ {level})"
    return value


def test_a_deep_operand_reaches_the_top_in_few_candidates():
    case = case_of(f"kernel void k(global int *o, int x) {{ *o = {buried('popcount(x)', 40)}; }}")
    problem = swept(case, halve_expressions, lambda case: "popcount" in case.code)
    assert case.tokens > 800 and problem.best.tokens < 50
    assert len(problem.verdicts) <= 10
    assert all(compiles(*(each.source.text for each in problem.accepted)))


def test_one_call_of_a_long_run_is_found_in_few_candidates():
    calls = "".join(f"for (int i = 0; i < 2; i++) {{ add(o, {number}); }}" for number in range(128))
    case = case_of(
        f"void add(global int *o, int x) {{}} kernel void k(global int *o) {{ {calls} }}"
    )
    problem = swept(case, delete_call_runs, lambda case: ", 77 )" in case.code)
    assert problem.best.code.count("for") == 2
    assert len(problem.verdicts) <= 20


def test_a_few_unused_fields_that_matter_are_found_in_few_candidates():
    case = case_of(generated_kernel(32).replace("work(s);", ""))
    case = swept(case, delete_unused, lambda case: True).best
    problem = swept(
        case, delete_unused_fields, lambda case: {"g3", "p29"} <= set(case.code.split())
    )
    assert len(re.findall(r"int (\* p|g)\d", problem.best.code)) <= 12  # of 64
    assert len(problem.verdicts) <= 25
    assert all(compiles(*(each.source.text for each in problem.accepted)))


def in_a_chain_of_calls(value):
    return case_of(
        f"""
        short inner(int x) {{ if (x < 0) return 7; if (x) {{ x = {value}; x++; }} return x; }}
        void outer(int *p) {{ int x = *p; {PADDING} *p = 1 + inner(x); *p += 2; }}
        kernel void k(global ulong *out) {{ int x = 1; outer(&x); out[get_global_id(0)] = x; }}
        """,
        LAUNCH,
    )


def test_a_call_that_needs_no_variable_becomes_the_whole_kernel():
    case = in_a_chain_of_calls("x * ({ int a = cos(2.f) > 0; a + x; })")
    found = [case.edited(edit) for edit in isolate_calls(case, Facts())]
    assert [each.code[each.code.index("kernel") :] for each in found] == [
        words("kernel void k(__global int *out) { out[get_global_id(0)] = cos(2.f) > 0; }"),
        words("kernel void k(__global float *out) { out[get_global_id(0)] = cos(2.f); }"),
    ]
    assert str(found[1].launch.argument("out").declared) == "float"


def test_a_result_is_returned_through_its_callers():
    case = in_a_chain_of_calls("({ float a = cos((float)x); a + 1; })")
    assert not list(isolate_calls(case, Facts()))
    (edit,) = return_intermediates(case, Facts())
    assert case.edited(edit).code == words(
        f"""
        float inner(int x) {{ if (x < 0) return 0; if (x) {{ return cos((float)x); }} return 0; }}
        float outer(int *p) {{ int x = *p; {PADDING} return inner(x); }}
        kernel void k(__global float *out) {{
            int x = 1; {{ out[get_global_id(0)] = outer(&x); return; }} }}
        """
    )


def test_a_call_that_never_runs_is_not_taken_to_the_output():
    case = in_a_chain_of_calls("cos(2.f)")
    facts = Facts(count_visits=lambda: {name: 0 for name, _ in branches_of(case.program)})
    assert not [*isolate_calls(case, facts), *return_intermediates(case, facts)]


def generated_kernel(count):
    """Returns a kernel in the style of a generator: one struct of state, and its checksum."""
    numbers = range(count)
    fields = "".join(f"int g{i}; union U u{i}; short a{i}[2][2]; int *p{i};" for i in numbers)
    items = "".join(f"{i}, {{{i}}}, {{{{1, 2}}, {{3, 4}}}}, &s->g{i}," for i in numbers)
    work = "".join(f"if (s->g{i}) {{ x ^= {buried(f'*s->p{i}', 3)}; }}" for i in numbers)
    sums = "".join(
        f"add(&sum, s->u{i}.f); for (i = 0; i < 2; i++) {{ add(&sum, s->a{i}[i][1]); }}"
        for i in numbers
    )
    return f"""
    union U {{ int f; char c; }};
    struct S {{ {fields} }};
    void add(ulong *sum, ulong value) {{ *sum += value; }}
    int work(struct S *s) {{ int x = 1; {work} return x; }}
    kernel void k(global ulong *out) {{
        int i; ulong sum = 0; struct S state; struct S *s = &state;
        struct S start = {{ {items} }};
        state = start; work(s); {sums} out[get_global_id(0)] = sum;
    }}
    """


def test_a_generated_kernel_reaches_its_minimum_in_few_candidates():
    tried = []

    def is_failing(case):
        tried.append(case.source.text)
        has_the_bug = re.search(r"= \{.*& \w+ (->|\.) g7\b.*state = start", case.code)
        return has_the_bug and "p7 ;" in case.code and compiles(case.source.text)[0]

    case = case_of(generated_kernel(12), LAUNCH)
    problem = SimulatedProblem(case, is_failing)
    shrink(problem)
    assert case.tokens > 1900 and problem.best.tokens <= 40
    assert len(tried) <= 200
    assert sum(compiles(*tried)) >= 0.8 * len(tried)
