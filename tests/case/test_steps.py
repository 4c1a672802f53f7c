"""Sequences: [[step]] tables, their runs on real drivers, and their passes."""

import subprocess
import tomllib

import numpy as np
import pytest
from hypothesis import Phase as HypothesisPhase
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    SimulatedProblem,
    case_of,
    compiles,
    kreduce,
    prober_on,
    source_of,
    validator_on,
    words,
    write_case,
)

from kreduce.case.facts import Facts
from kreduce.case.launch import KernelCall, Write
from kreduce.case.sequences import as_a_call
from kreduce.case.writer import write_launch
from kreduce.errors import InputError
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Phase
from kreduce.execution.requests import Request
from kreduce.inputs.files import Inputs
from kreduce.inputs.settings import Settings
from kreduce.passes import steps
from kreduce.reducer.engine import shrink
from kreduce.reducer.pass_list import Pass
from kreduce.report.experiments import names
from kreduce.report.repro import FailureCriteria, repro_files
from kreduce.syntax.linking import joined

LIMITS = Limits(20, 60, 4 << 30)
SOURCE = """
kernel void blend(global uint *a, global uint *b)
{ a[get_global_id(0)] += 3 * b[get_global_id(0)]; }
kernel void bump(global uint *b, uint by) { b[get_global_id(0)] += by; }
"""
BUFFERS = "[buffers]\na = [1, 2, 3, 4]\nb = [5, 6, 7, 8]\nc.count = 4\n"
NAMES = st.sampled_from("abc")
CALLS = st.tuples(st.just("blend"), NAMES, NAMES) | st.tuples(
    st.just("bump"), NAMES, st.integers(1, 9)
)
STEPS = st.lists(CALLS | st.tuples(st.just("write"), NAMES, st.integers(0, 3)), max_size=6)


def text_of(listed):
    forms = {
        "blend": 'kernel = "blend"\nglobal = 4\nargs = {{ a.buffer = "{}", b.buffer = "{}" }}',
        "bump": 'kernel = "bump"\nglobal = 4\nlocal = 4\nargs = {{ b.buffer = "{}", by = {} }}',
        "write": 'write = "{}"\nstart = {}\nfill = 77',
    }
    terms = ((kind, name, 4 * x if kind == "write" else x) for kind, name, x in listed)
    return BUFFERS + "".join(f"[[step]]\n{forms[kind].format(*rest)}\n" for kind, *rest in terms)


def modelled(listed):
    """The first buffer of the last launch."""
    data = {"a": np.arange(1, 5), "b": np.arange(5, 9), "c": np.zeros(4, int)}
    for kind, name, other in listed:
        if kind == "write":
            data[name][other:] = 77
        else:
            data[name] += 3 * data[other] if kind == "blend" else other
    return data[listed[-1][1]].tolist()


def output(runner, case):
    seen = runner.run(Request(case.source.text, case.kernel, case.launch), LIMITS)
    return np.frombuffer(seen.buffers[case.launch.arguments[0].name], np.uint32).tolist()


@given(STEPS, CALLS)
@settings(max_examples=15)
def test_a_sequence_runs_as_written_and_is_written_as_read(pocl, before, last):
    case = case_of(SOURCE, text_of([*before, last]))
    assert output(pocl, case) == modelled([*before, last])
    text = write_launch(case, {}).text
    assert case_of(SOURCE, text).digest == case.digest
    assert tomllib.loads(text)["format"] == (2 if case.launch.steps else 1)


@given(STEPS, CALLS, st.randoms())
@settings(max_examples=8, phases=[HypothesisPhase.generate])
def test_a_search_leaves_sequences_that_can_be_read_back(before, last, random):
    problem = SimulatedProblem(
        case_of(SOURCE, text_of([*before, last])),
        lambda case: (
            len(case.entries) > 0
            and all(k.is_kernel for k in case.entries)
            and random.random() < 0.3
        ),
    )
    shrink(problem)
    for case in problem.accepted:
        assert case_of(case.source.text, write_launch(case, {}).text).digest == case.digest


def test_a_write_to_part_of_a_buffer_leaves_the_rest_initialised(oclgrind):
    case = case_of(SOURCE, text_of([("write", "b", 3), ("bump", "b", 1)]))
    _, approval = validator_on(oclgrind, LIMITS, 0).calibrated(case)
    assert approval.expected == {"b": np.uint32([6, 7, 8, 78]).tobytes()}


def test_a_step_is_replaced_by_its_data(oclgrind):
    listed = [("bump", "b", 2), ("write", "a", 1), ("blend", "c", "b"), ("blend", "a", "c")]
    case = case_of(SOURCE, text_of(listed))
    validator, _ = validator_on(oclgrind, LIMITS, 0).calibrated(case)
    assert validator.facts(case).values
    edited = [case.edited(e) for e in steps.replace_steps_by_data(case, validator.facts(case))]
    kinds = [[type(step) for step in each.launch.steps] for each in edited]
    assert kinds[0] == [Write, KernelCall]
    assert kinds[3] == [Write, Write, KernelCall]
    for each in (edited[0], edited[1], edited[3], edited[4]):
        assert output(oclgrind, each) == modelled(listed)


def outline(case):
    """Each step in a few words."""
    steps = [*case.launch.steps, as_a_call(case.launch, case.kernel)]
    return ", ".join(
        f"{step.kernel} {step.launch.work_items}{' apart' * bool(step.program)}"
        if isinstance(step, KernelCall)
        else "write"
        for step in steps
    )


EXAMPLES = {
    steps.delete_steps: "bump 4, blend 4 apart, blend 4",
    steps.delete_last_steps: "write, bump 4",
    steps.merge_programs: "write, bump 4, blend 4, blend 4",
    steps.shrink_steps: "write, bump 1, blend 4 apart, blend 4",
    steps.replace_steps_by_data: "write, write, blend 4 apart, blend 4",
}


@pytest.mark.parametrize("edits", EXAMPLES)
def test_a_pass_offers_its_example(edits):
    text = text_of([("write", "b", 2), ("bump", "b", 2), ("blend", "a", "b"), ("blend", "a", "c")])
    case = case_of(SOURCE, text.replace('"blend"', '"blend"\nprogram = 2', 1))
    facts = Facts(buffers_after=lambda call: dict.fromkeys(call.touched, bytes(16)))
    offered = Pass(edits).offer(case, lambda _: facts)
    assert EXAMPLES[edits] in [outline(case.edited(edit)) for edit in offered]


def test_no_name_survives_anonymizing(pocl):
    listed = [("write", "c", 1), ("blend", "b", "c"), ("bump", "b", 2)]
    case = case_of(SOURCE, text_of(listed).replace('"c"', '"secret"').replace("\nc.", "\nsecret."))
    renamed = names.renamed(case, names.substitutes(case))
    text = write_launch(renamed, {}).text
    assert not any(word in text for word in ("secret", "blend", "bump"))
    assert output(pocl, case_of(renamed.source.text, text)) == modelled(listed)


def test_repro_c_runs_every_step(tmp_path, pocl):
    """The failure is simulated by a false expectation."""
    listed = [("bump", "c", 2), ("write", "c", 3), ("blend", "a", "c"), ("bump", "a", 1)]
    text = text_of(listed).replace('"blend"', '"blend"\nrepeat = 1\noptions = "-cl-opt-disable"')
    case, statuses = case_of(SOURCE, text), []
    failure = Failure(Kind.WRONG, Phase.READ, buffers=frozenset("b"))
    for error in (0, 1):
        expected = {"b": (np.uint32(modelled(listed)) + error).tobytes()}
        files = repro_files(case, FailureCriteria(failure, pocl.device, expected, 0, 20, 1, False))
        (tmp_path / "repro.c").write_bytes(files["repro.c"])
        flags = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"
        subprocess.run(["cc", *flags, "repro.c", "-lOpenCL"], cwd=tmp_path, check=True)
        statuses.append(subprocess.run(["./a.out", "Portable"], cwd=tmp_path).returncode)
    assert (statuses, b"program_2" in files["repro.c"]) == ([0, 1], True)


def test_sources_are_joined_without_clashes():
    shared = "typedef struct P { int x; } P; int f(P p); enum { ONE = 1 };\n"
    first = (
        shared
        + "static int g(int x) { return x; } struct Q { int a; }; int f(P p) { return g(p.x); }"
    )
    second = shared + "static int g(int); struct Q { float a; }; static int g(int x) { return -x; }"
    second += (
        "kernel void k(global int *o) { struct Q q = {2}; int2 v = 1; *o = f((P){g(ONE)}) + q.a; }"
    )
    source, renamed = joined([source_of(first), source_of(second)])
    assert renamed == [{}, {"Q": "Q_2", "g": "g_2"}]
    assert (words(source.text).count("typedef"), compiles(source.text)) == (1, [True])
    assert source.place(source.text.index("kernel")).line == 2


def test_steps_come_from_other_files(tmp_path):
    launch = """options = "-DN=2"
    [buffers]
    data = [1, 1]
    [[step]]
    source = "other file.cl"
    options = "-DN=5"
    kernel = "k"
    global = 2
    args.out.buffer = "data"
    [[step]]
    kernel = "k"
    global = 2
    args.out.buffer = "data"
    """
    kernel = write_case(
        tmp_path, "kernel void k(global int *out) { out[N + get_global_id(0)] = 0; }", launch
    )
    other = "kernel void k(global int *out) {\n out[get_global_id(0)] /= N - 5 + out[9]; }"
    (tmp_path / "other file.cl").write_text(other)
    done = kreduce("check", kernel)
    assert (done.returncode, "other file.cl:2" in done.stdout) == (6, True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('b.buffer = "b"', 'b.buffer = "bb"', "step 2.args.b.buffer: 'bb' is not under [buffers]"),
        ("by = 2", 'by.buffer = "a"', "step 2.args.by.buffer: this parameter takes no buffer"),
        ("start = 4", "start = 16", "step 1.write: 4 bytes from byte 16 do not fit the 16"),
        ('"bump"', '"bumb"', "step 2.kernel: the source has no kernel 'bumb'; did you mean"),
        ("[buffers]", "global = 4\n[buffers]", "global: with steps, each launch has its own"),
        ('kernel = "blend"', 'kernel = "blend"\noptions = ""', "step 3.options: the last step is"),
        ("c.count = 4", "c.null = true", "buffers.c: has no data"),
    ],
)
def test_a_bad_step_is_named(old, new, message):
    text = text_of([("write", "a", 1), ("bump", "b", 2), ("blend", "a", "c")])
    with pytest.raises(InputError) as error:
        case_of(SOURCE, text.replace(old, new))
    assert message in str(error.value)


def test_each_program_calls_its_own_linked_function(tmp_path, pocl):
    step = '[[step]]\nglobal = 1\nkernel = "k"\nargs = {{ out.buffer = "data", at = {} }}\n'.format
    link = 'link = [{{ source = "f.cl", options = "-DV={}" }}]\n'.format
    launch = f"{link(1)}buffers.data.count = 2\n{step(0)}{link(2)}{step(1)}"
    source = "int f(void); kernel void k(global int *out, int at) { out[at] = f(); }"
    kernel = write_case(tmp_path, source, launch)
    (tmp_path / "f.cl").write_text("int f(void) { return V; }")
    (case,) = Inputs.read(Settings(kernel)).cases(prober_on(pocl))
    assert output(pocl, case) == [2, 1]
