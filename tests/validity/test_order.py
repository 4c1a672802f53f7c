"""The reference, which is the real Oclgrind, runs work-items in other orders."""

from dataclasses import replace

import numpy as np
import pytest
from support import case_of, validator_on

from kreduce.validity.variants.order import other_orders

IDS = """
kernel void k(global uint *ids, global uint *turns, global uint *clock) {
    size_t me = 0;
    for (uint d = get_work_dim(); d--;)
        me = me * get_global_size(d) + get_global_id(d) - get_global_offset(d);
    for (uint d = 0; d < 3; d++)
        ids[me] = ids[me] * 1000 + get_group_id(d) * 100 + get_local_id(d) * 10 + get_local_size(d);
    ids[me] += get_global_linear_id() * 7 + get_local_linear_id() * 1013;
    turns[me] = atomic_inc(clock);
}
"""


@pytest.mark.parametrize(
    ("sizes", "items", "options"),
    [
        ("global = [12]\nlocal = [4]", 12, ()),
        ("global = [6, 4]\nlocal = [3, 2]\noffset = [5, 9]", 24, ()),
        ("global = [4, 2, 6]\nlocal = [2, 2, 3]", 48, ("-cl-std=CL2.0",)),
        ("global = [11]\nlocal = [4]\noptions = '-cl-std=CL2.0'", 11, ("-cl-std=CL2.0",)),
    ],
)
def test_each_work_item_runs_once_with_its_own_ids_but_at_another_time(
    oclgrind, sizes, items, options
):
    source = "\n".join(line for line in IDS.splitlines() if options or "linear" not in line)
    launch = f"{sizes}\n[args]\nids.count = {items}\nturns.count = {items}\nclock = [0]"
    case = replace(case_of(source, launch), options=options)
    run = validator_on(oclgrind).variant
    plain, backward, shuffled = (run(case, each).expected for each in ([], *other_orders(case)))
    assert plain["ids"] == backward["ids"] == shuffled["ids"]
    assert len({each["turns"] for each in (plain, backward, shuffled)}) == 3
    if case.launch.is_uniform:
        turns = [np.frombuffer(each["turns"], np.uint32) for each in (plain, backward)]
        assert set(sum(turns)) == {items - 1}


def test_one_work_item_has_no_other_order():
    assert not list(other_orders(case_of("kernel void k(void) {}", "global = [1]")))
