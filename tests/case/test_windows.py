"""A window of a launch does what its work-groups do in the whole."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import case_of, validator_on

from kreduce.case.launch import Launch
from kreduce.case.sequences import filled
from kreduce.case.windows import Window, windowed

ASKS_FOR_ALL = """kernel void k(global uint *out) {
    global uint *mine = out + 14 * get_global_linear_id();
    for (int d = 0; d < 2; d++) {
        *mine++ = get_global_id(d); *mine++ = get_group_id(d); *mine++ = get_num_groups(d);
        *mine++ = get_global_size(d); *mine++ = get_global_offset(d);
    }
    *mine++ = get_group_id(0) * get_num_groups(1) + get_group_id(1);
    *mine++ = get_global_id(1) * get_global_size(0) + get_global_offset(1);
    *mine++ = get_local_id(0) + 10 * get_local_size(1);
    *mine = get_global_size(2) + get_group_id(2);
}"""


def items_of(window):
    return {tuple(np.add(window.start, each)) for each in np.ndindex(*window.size)}


@given(
    axes=st.lists(st.tuples(st.integers(1, 12), st.integers(1, 4)), min_size=1, max_size=3),
    count=st.integers(1, 9),
)
def test_parts_and_slices_cover_the_launch_once_with_whole_groups(axes, count):
    launch = Launch(*zip(*axes, strict=True), ())
    whole = Window.of(launch)
    parts = whole.parts(launch, count)
    slices = whole.split(launch, count)
    assert len(parts) <= count
    assert slices[0].groups(launch) <= count
    for windows in (parts, slices):
        assert sum(each.work_items for each in windows) == whole.work_items
        assert set().union(*map(items_of, windows)) == items_of(whole)
        assert [each.in_whole_groups(launch) for each in windows] == windows


@pytest.mark.parametrize("uses_an_offset", [True, False])
@pytest.mark.parametrize("offset", ["", "offset = [5, 7]"])
def test_the_kernel_sees_the_ids_and_sizes_of_the_whole(oclgrind, uses_an_offset, offset):
    case = case_of(ASKS_FOR_ALL, f"global = [6, 4]\nlocal = [2, 2]\n{offset}\nargs.out.count = 336")
    case = replace(case, options=("-cl-std=CL2.0",))
    reference = validator_on(oclgrind).reference
    expected = reference.outputs(case).expected
    for row in Window.of(case.launch).parts(case.launch, 2):
        for window in row.parts(case.launch, 2):
            output = reference.outputs(windowed(case, window, uses_an_offset)).expected
            assert output != expected or window.start == (4, 2)
            case = replace(case, launch=filled(case.launch, output))
    assert output == expected


def test_a_kernel_that_asks_only_for_its_global_id_stays_as_it_is():
    source = "kernel void k(global int *out) { out[get_global_id(0)] = get_local_id(0); }"
    part = windowed(
        case_of(source, "global = 64\nlocal = 4\nargs.out.count = 64"), Window((8,), (4,))
    )
    assert (part.source.text, part.launch.offset, part.launch.global_size) == (source, (8,), (4,))
