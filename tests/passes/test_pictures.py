"""Pictures shrink together with all that spells their size."""

import numpy as np
from support import case_of, validator_on

from kreduce.passes.pictures import shrink_pictures
from kreduce.passes.sizes import keep_later_work_items

HALVES = """kernel void halve(global const uchar *src, int src_step, int src_offset,
    int rows, int cols, global uchar *dst, int dst_step, int dst_rows, int dst_cols) {
    int x = get_global_id(0), y = get_global_id(1);
    global const float *in = (global const float *)(src + 2 * y * src_step + src_offset);
    if (x < dst_cols && y < dst_rows)
        ((global float *)(dst + y * dst_step))[x] = in[min(2 * x, cols - 1)] + (rows > 0);
}"""
LAUNCH = """global = [48, 32]\nlocal = [4, 2]\n[args]
src = { type = "float", count = 6144, fill = "iota" }
dst = { type = "float", count = 1536 }
src_step = 384\nsrc_offset = 0\nrows = 64\ncols = 90
dst_step = 192\ndst_rows = 32\ndst_cols = 45"""


def picture(buffers, launch):
    step = int(launch.argument("dst_step").cycle[0])
    columns = int(launch.argument("dst_cols").cycle[0])
    return np.frombuffer(buffers["dst"], np.float32).reshape(-1, step // 4)[:, :columns]


def test_each_edit_is_valid_and_keeps_the_corner_of_the_output(oclgrind):
    case = case_of(HALVES, LAUNCH)
    validator, approval = validator_on(oclgrind).calibrated(case)
    whole = picture(approval.expected, case.launch)
    smaller = [case.edited(each) for each in shrink_pictures(case)]
    assert (smaller[0].launch.work_items, smaller[0].data_bytes < 200) == (8, True)
    for each in smaller:
        assert each.rank < case.rank
        corner = picture(validator.check(each).expected, each.launch)
        assert corner.size and (corner == whole[: len(corner), : corner.shape[1]]).all()


def test_buffers_without_rows_get_no_edit():
    launch = "global = 64\nargs.a.count = 999\nargs.n = 64\nargs.m = 5"
    assert not list(
        shrink_pictures(case_of("kernel void k(global int *a, int n, int m) {}", launch))
    )


def test_later_work_items_keep_their_global_ids():
    source = "kernel void k(global int *out) { out[get_global_id(0)] = 1; }"
    case = case_of(source, "global = [6, 1]\nlocal = [6, 1]\noffset = [10, 3]\nargs.out.count = 16")
    (launch,) = (case.edited(each).launch for each in keep_later_work_items(case))
    assert (launch.global_size, launch.local_size, launch.offset) == ((3, 1), (3, 1), (13, 3))
