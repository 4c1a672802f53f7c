import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import case_of

from kreduce.case.case import Case
from kreduce.case.launch import Argument, Launch
from kreduce.case.writer import write_launch
from kreduce.errors import InputError
from kreduce.syntax.types import NUMBERS

STRUCT = "typedef struct { char tag; float2 at; short n[2]; } S;"


def argument(parameter, entry, folder=None):
    source = f"{STRUCT} __kernel void k({parameter}) {{}}"
    launch = f"global = [4]\n[args]\n{entry}"
    return case_of(source, launch, *filter(None, [folder])).launch.arguments[0]


@pytest.mark.parametrize(
    ("parameter", "entry", "expected"),
    [
        ("float x", "x = 0.75", struct.pack("f", 0.75)),
        ("int3 x", "x = [1, 2, 3]", struct.pack("4i", 1, 2, 3, 1)),
        ("short2 x", "x = { value = 7 }", struct.pack("2h", 7, 7)),
        ("global uint *x", "x = { count = 2 }", bytes(8)),
        ("global char *x", "x = [1, -2]", b"\1\xfe"),
        ("global char3 *x", "x = { count = 2, fill = [1, 2, 3] }", b"\1\2\3\1\2\3\1\2"),
        ("global void *x", 'x = { type = "ushort", count = 2, fill = "iota" }', b"\0\0\1\0"),
        ("global int *x", 'x = { hex = "01 02", count = 2 }', b"\1\2\1\2"),
        ("global uchar *x", 'x = { count = 4, fill = "random", seed = 1 }', b"\x25\xf4\xc1\x6a"),
        ("local float4 *x", "x = { count = 3 }", bytes(48)),
        (
            "S x",
            "x = { value = { tag = 1, n = [2, 3] } }",
            b"\1" + bytes(15) + b"\2\0\3\0" + bytes(4),
        ),
        ("global S *x", "x = [{ at = [1, 2] }, {}]", struct.pack("8x2f32x", 1, 2)),
    ],
)
def test_forms_of_data(parameter, entry, expected):
    assert argument(parameter, entry).data == expected


def test_data_files(tmp_path):
    np.save(tmp_path / "a b.npy", np.array([[1, 2]], ">i4"))
    (tmp_path / "raw.bin").write_bytes(b"abcd")
    assert argument("global int *x", 'x = { file = "a b.npy" }', tmp_path).data == struct.pack(
        "2i", 1, 2
    )
    assert argument("global int *x", 'x = { file = "raw.bin" }', tmp_path).data == b"abcd"
    np.save(tmp_path / "wide.npy", np.zeros(2))
    with pytest.raises(InputError, match="holds double, not float"):
        argument("global float *x", 'x = { file = "wide.npy" }', tmp_path)


@pytest.mark.parametrize(
    ("parameter", "entry", "message"),
    [
        ("int gain", "", "args.gain: is missing; add"),
        (
            "int gain",
            "gain = 1\nGian = 2",
            "args.Gian: k has no such parameter; did you mean 'gain'",
        ),
        ("int x", "x = 0.5", "0.5 does not fit int32"),
        ("uchar x", "x = 256", "256 does not fit uint8"),
        ("float x", "x = 1e39", "does not fit float32"),
        ("int x", "x = nan", "does not fit"),
        ("int x", 'x = { type = "long", value = 1 }', "has 8 bytes, but the parameter takes 4"),
        ("S x", 'x = { hex = "00" }', "has 1 bytes, but the parameter takes 24"),
        ("S x", "x = { value = { tga = 1 } }", "did you mean 'tag'"),
        ("int4 x", "x = [1, 2]", "int4 takes 4 numbers, not 2"),
        ("global int *x", "x = 3", "takes more than one value"),
        ("global int *x", "x = { fill = 3 }", "args.x.count: is missing"),
        ("global int *x", "x = { cuont = 3 }", "did you mean 'count'"),
        ("global int *x", "x = { count = 0 }", "must be a whole number"),
        ("global int *x", "x = { count = 4000000000 }", "over 1 GB"),
        ("global int *x", "x = { count = 1, fill = [1, 2] }", "room for 1; raise count"),
        ("global int *x", 'x = { count = 1, type = "flaot" }', "did you mean 'float'"),
        ("global int *x", 'x = { hex = "abc" }', "pairs of hex digits"),
        ("global int *x", 'x = { file = "gone.bin" }', "no such file"),
        ("local int *x", "x = { count = 1, fill = 1 }", "takes only a type and a count"),
    ],
)
def test_bad_arguments_name_the_key(parameter, entry, message):
    with pytest.raises(InputError, match=f"^k.toml: .*{message}"):
        argument(parameter, entry)


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        ("global = [10]\nlocal = [4]", r"local: \[4\] does not divide \[10\]"),
        ("global = [8, 8]\nlocal = [4]", "local: has 1 sizes; give 2"),
        ("global = [0]", "global: must be 1 to 3 whole numbers"),
        ("local = [4]", "global: is missing"),
    ],
)
def test_bad_sizes(launch, message):
    with pytest.raises(InputError, match=message):
        case_of("__kernel void k() {}", launch)


@given(
    type_=st.sampled_from(sorted(NUMBERS.values(), key=str)),
    cycle=st.binary(min_size=1, max_size=24),
    count=st.sampled_from([1, 2, 7, 300]),
    is_value=st.booleans(),
)
def test_written_launches_read_back_bit_for_bit(tmp_path, type_, cycle, count, is_value):
    size = type_.dtype.itemsize * type_.slots * (1 if is_value else count)
    data = np.resize(np.frombuffer(cycle, np.uint8), size).tobytes()
    text = f"__kernel void k({type_ if is_value else f'global {type_} *'} x) {{}}"
    given_argument = Argument("x", "value" if is_value else "buffer", data, type_, type_)
    launch = Launch((8, 2), (4, 1), (given_argument,), (1, 0), 3)
    written = write_launch(Case(case_of(text).source, "k", launch), {"match": 'a"\\b\n'})
    for name, content in written.data_files.items():
        (tmp_path / name).write_bytes(content)
    assert case_of(text, written.text, tmp_path).launch.identity == launch.identity


def test_written_launches_are_short():
    case = case_of(
        "__kernel void k(global float *a, global int *b, local int *c, float2 d) {}",
        "global = [4]\n[args]\na = [0.1, 2, 0.1, 2, 0.1]\nb = [0, 1, 2]\nc.count = 2\nd = 1",
    )
    assert write_launch(case, {"oracle": "hang"}).text == (
        'format = 1\nkernel = "k"\nglobal = [4]\n\n[args]\n'
        'a = { type = "float", count = 5, fill = [0.1, 2.0] }\n'
        'b = { type = "int", count = 3, fill = "iota" }\n'
        'c = { type = "int", count = 2 }\n'
        'd = { type = "float2", value = [1.0, 1.0] }\n\n[failure]\noracle = "hang"\n'
    )


def test_a_buffer_of_unions():
    source = "typedef union { float4 f; int4 i; } U; kernel void k(global U *u) {}"
    assert case_of(source, "global = [1]\nargs.u.count = 4").launch.arguments[0].data == bytes(64)
