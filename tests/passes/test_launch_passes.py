"""The passes that change the launch, alone or together with the source."""

import struct
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import case_of, words

from kreduce.case.facts import Facts
from kreduce.case.writer import write_launch
from kreduce.passes import aggregates, arguments, lanes, outputs, precomputing, sizes, tiles
from kreduce.reducer.pass_list import LAUNCH, Pass

EMPTY = "kernel void k(global int *o, int n) {}"
ARGS = "\n[args]\no = [1, 2, 3, 4]\nn = 5"
PAIR = "typedef struct { int a; float2 b; } S;"


def changed(head, after):
    return (EMPTY, head + ARGS), (EMPTY, after + ARGS)


def refilled(before, after):
    return (EMPTY, f"global = [1]\n[args]\n{before}"), (EMPTY, f"global = [1]\n[args]\n{after}")


# Each: a pass, a source with its launch, and one of its outputs.
EXAMPLES = [
    (sizes.shrink_repeats, *changed("global = [1]\nrepeat = 100", "global = [1]\nrepeat = 33")),
    (sizes.shrink_offset, *changed("global = [1]\noffset = [9]", "global = [1]")),
    (sizes.shrink_offset, *changed("global = [1, 1]\noffset = [9, 9]", "global = [1, 1]\noffset = [9, 4]")),
    (sizes.delete_work_groups, *changed("global = [6000]\nlocal = [6]", "global = [12]\nlocal = [6]")),
    (sizes.shrink_work_sizes, *changed("global = [64]\nlocal = [16]", "global = [3]\nlocal = [3]")),
    (sizes.shrink_work_sizes, *changed("global = [64]\nlocal = [16]", "global = [33]\nlocal = [11]")),
    (sizes.shrink_work_sizes, *changed("global = [64]\nlocal = [16]", "global = [64]\nlocal = [2]")),
    (sizes.shrink_work_sizes, (EMPTY, "global = [5]" + ARGS),
     (EMPTY, "global = [2]" + ARGS.replace("5", "2"))),
    (sizes.delete_dimensions,
     ("kernel void k() { get_local_size(0) + get_global_id(1); }", "global = [4, 6]\nlocal = [2, 3]"),
     ("kernel void k() { 1 + get_global_id(0); }", "global = [6]\nlocal = [3]")),
    (tiles.shrink_tiles,
     ("kernel void k() { local int t[32]; t[31 - get_local_id(0) % 32u] = 7; }", "global = [96]\nlocal = [32]"),
     ("kernel void k() { local int t[2]; t[1 - get_local_id(0) % 2u] = 7; }", "global = [6]\nlocal = [2]")),
    (tiles.shrink_tiles,
     ("kernel void k(int cols) { local int t[16][16]; t[0][0] = 15; }", "global = [64, 16]\nlocal = [16, 16]\nargs.cols = 64"),
     ("kernel void k(int cols) { local int t[4][4]; t[0][0] = 15; }", "global = [16, 4]\nlocal = [4, 4]\nargs.cols = 16")),
    (arguments.shorten_buffers, *refilled("o = [1, 2, 3, 4]\nn = 5", "o = [1, 2, 3]\nn = 5")),
    (arguments.shorten_buffers,
     ("kernel void k(read_only image2d_t i) {}",
      'global = [1]\nargs.i = { size = [3, 2], order = "R", channel = "FLOAT", fill = "iota" }'),
     ("kernel void k(read_only image2d_t i) {}",
      'global = [1]\nargs.i = { size = [2, 2], order = "R", channel = "FLOAT", fill = [0, 1, 3, 4] }')),
    (arguments.shorten_large_buffers, *refilled("o.count = 99999\nn = 5", "o.count = 64\nn = 5")),
    (arguments.zero_arguments, *refilled("o = [1, 2]\nn = 5", "o = [0, 0]\nn = 5")),
    (arguments.simplify_data, *refilled("o = [1, 2, 3, 4]\nn = 5", "o = [1, 2, 1, 2]\nn = 5")),
    (arguments.simplify_data, *refilled("o = [1, 2, 3, 4]\nn = 5", "o = [0, 0, 3, 0]\nn = 5")),
    (arguments.shrink_counts, *refilled("o = [0]\nn = 100", "o = [0]\nn = 16")),
    (arguments.simplify_data, *refilled("o = [0]\nn = -900", "o = [0]\nn = -7")),
    (precomputing.precompute_arguments,
     ("kernel void k(int n) { if (!n) return; }", "global = [1]\nargs.n = 0"),
     ("kernel void k(int n) { if (n) return; }", "global = [1]\nargs.n = 1")),
    (precomputing.precompute_arguments,
     ("kernel void k(global float *a) { sin(1.f - a[1]); }", "global = [1]\nargs.a = [0.25, 3]"),
     ("kernel void k(global float *a) { sin(a[1]); }", "global = [1]\nargs.a = [0.75, -2]")),
    (lanes.neutralize_lanes,
     ("kernel void k(global int2 *v) {}", "global = [1]\nargs.v = { count = 2, fill = 7 }"),
     ("kernel void k(global int2 *v) {}", "global = [1]\nargs.v = { count = 2, fill = [7, 0] }")),
    (lanes.narrow_vectors,
     (PAIR + "kernel void k(global S *s) { s->b *= 2; }", "global = [1]\nargs.s = [{ a = 1, b = [2, 3] }]"),
     (PAIR.replace("float2", "float") + "kernel void k(global S *s) { s->b *= 2; }",
      "global = [1]\nargs.s = [{ a = 1, b = 3 }]")),
    (aggregates.split_variables,
     (PAIR + "kernel void k(global S *s) { s[1].b + s->a; }",
      "global = [1]\nargs.s = [{ a = 1 }, { b = [2, 3] }]"),
     (PAIR + "kernel void k(float2 b, int a) { b + a; }", "global = [1]\nargs = { a = 1, b = [2, 3] }")),
    (aggregates.unwrap_structs,
     ("typedef struct { int a; } S; kernel void k(S s) { s.a; }", "global = [1]\nargs.s.value = { a = 4 }"),
     ("kernel void k(int s) { s; }", "global = [1]\nargs.s = 4")),
    (outputs.store_intermediates,
     ("kernel void k(global int *o) { if (1) { float2 v = 2; v *= v; o[1] = v.x; } *o = 1; }",
      "global = [2]\nargs.o = [5, 5]"),
     ("kernel void k(__global float2 *o) { if (1) { float2 v = 2; o[get_global_id(0)] = v; } }",
      "global = [2]\nargs.o.count = 2")),
    (outputs.store_intermediates,
     ("kernel void k(global int *o) { *o = as_int(sin(1.f)); }", "global = [1]\nargs.o = [5]"),
     ("kernel void k(__global float *o) { *o = sin(1.f); }", "global = [1]\nargs.o = [0]")),
    (outputs.store_intermediates,
     ("kernel void k(global int *o) { int v = get_global_id(0); if (v == 1) o[0] = v * v; }", "global = [2]\nargs.o = [5, 5]"),
     ("kernel void k(global int *o) { int v = get_global_id(0); o[get_global_id(0)] = v; }", "global = [2]\nargs.o = [5, 5]")),
    (outputs.store_intermediates,
     ("int f(int2 v) { return v.x; } kernel void k(global int *o) { int2 a[1]; *a = 3; int b = f(a[0]); *o = b; }", "global = [1]\nargs.o = [5]"),
     ("int f(int2 v) { return v.x; } kernel void k(__global int2 *o) { int2 a[1]; *a = 3; o[get_global_id(0)] = a[0]; }", "global = [1]\nargs.o.count = 1")),
    (sizes.delete_options, None, None),
]  # fmt: skip


def results(pass_, case, facts=None):
    facts = facts or Facts(are_bounds_checked=True)
    return [case.edited(edit) for edit in Pass(pass_).offer(case, lambda _: facts)]


@pytest.mark.parametrize(("pass_", "before", "after"), [each for each in EXAMPLES if each[1]])
def test_before_and_after(pass_, before, after):
    wanted = case_of(*after)
    found = [(case.code, case.launch.identity) for case in results(pass_, case_of(*before))]
    assert (words(after[0]), wanted.launch.identity) in found


@pytest.mark.parametrize(
    "body", ["-n + n;", "n * 0.5f;", "n + o[0] / 2;", "n++;", "o + 1;", "n + 9999999999;"]
)
def test_an_operation_stays_if_the_data_cannot_stand_for_it(body):
    case = case_of(f"kernel void k(global int *o, int n) {{ {body} }}", "global = [1]" + ARGS)
    assert not results(precomputing.precompute_arguments, case)


def test_constants_follow_the_local_size_only_in_a_kernel_with_local_memory():
    case = case_of("kernel void k() { int t[32]; *t = 32; }", "global = [32]\nlocal = [32]")
    assert not results(tiles.shrink_tiles, case)


def test_options_go_one_by_one():
    case = replace(case_of(EMPTY), options=("-cl-mad-enable", "-cl-std=CL1.2"))
    left = [each.options for each in results(sizes.delete_options, case)]
    assert left == [("-cl-std=CL1.2",), ("-cl-mad-enable",)]


def test_buffers_stay_whole_where_nothing_would_see_an_overrun():
    assert not results(arguments.shorten_buffers, case_of(EMPTY, "global = [1]" + ARGS), Facts())


def test_a_float_in_a_struct_never_becomes_a_denormal():
    case = case_of(
        PAIR + "kernel void k(S s) {}", "global = [1]\nargs.s.value = { a = 9, b = [2, 3] }"
    )
    values = {
        x
        for c in results(arguments.simplify_data, case)
        for x in struct.unpack("8x2f", c.launch.arguments[0].data)
    }
    assert values == {0, 2, 3}


@settings(max_examples=20)
@given(
    groups=st.lists(st.tuples(st.integers(1, 40), st.integers(1, 9)), min_size=1, max_size=3),
    data=st.lists(st.integers(-(2**31), 2**31 - 1), min_size=1, max_size=20),
)
def test_every_launch_edit_can_be_launched_written_and_read_again(groups, data):
    whole, local = [count * size for count, size in groups], [size for _, size in groups]
    case = case_of(EMPTY, f"global = {whole}\nlocal = {local}\n[args]\no = {data}\nn = {data[0]}")
    for each in LAUNCH:
        for edited in results(each.edits, case)[::7]:
            launch = edited.launch
            assert all(
                g % size == 0 for g, size in zip(launch.global_size, launch.local_size, strict=True)
            )
            assert case_of(EMPTY, write_launch(edited, {}).text).launch.identity == launch.identity
