import struct

from piglit_cases import case_of, read_tests
from support import program_of

SOURCE = """/*!
[config]
name: shared   # a remark
dimensions: 2
global_size: 4 2 0
kernel_name: k

[test]
name: first
local_size: 2 1 0
arg_in:  1 buffer int3[2] repeat 1 0XFFFFFFFF \\  # continued
                                 3
arg_in:  2 float -0x1p2
arg_in:  3 buffer int[4] NULL
arg_in:  4 buffer int[4] NULL
arg_out: 0 buffer float[2] 1.0 nan tolerance 2 ulp

[test]
name: second
!*/
kernel void k(global float *out, global int3 *in, float x, local int *tile, global int *none) {}
"""


def test_tests_become_cases(tmp_path):
    (tmp_path / "t.cl").write_text(SOURCE)
    tests = read_tests(tmp_path / "t.cl")
    assert [test.name for test in tests] == ["first", "second"]
    case, expected = case_of(tests[0], program_of(SOURCE))
    assert (case.launch.global_size, case.launch.local_size) == ((4, 2), (2, 1))
    assert [(argument.kind, argument.data) for argument in case.launch.arguments] == [
        ("buffer", bytes(8)),
        ("buffer", struct.pack("8i", 1, -1, 3, 0, 1, -1, 3, 0)),
        ("value", struct.pack("f", -4)),
        ("local", bytes(16)),
        ("null", b""),
    ]
    outputs = [struct.pack("2f", 1 + ulps * 2**-23, float("nan")) for ulps in (2, 3)]
    assert [expected["out"].is_met_by(output) for output in outputs] == [True, False]
