"""A data file is read as what it is, or refused with the remedy."""

import gzip
import io
import pickle
import struct

import numpy as np
import pytest
from support import case_of

from kreduce import Case, InputError
from kreduce.api.public_case import on_disk
from kreduce.case.writer import write_launch

TYPES = """
typedef struct { char tag; float x; } S;
typedef struct { float x, y; } P;
typedef union { float f; int i; } U;
"""
FLOATS = "global float *x"
IMAGE = "read_only image2d_t x"
PICTURE = ', size = [2, 1], order = "R"'


def saved(array, save=np.save):
    save(stream := io.BytesIO(), array)
    return stream.getvalue()


def case_with(folder, parameter, name, content, more=""):
    (folder / name).write_bytes(content if isinstance(content, bytes) else saved(content))
    launch = f'global = [1]\nargs.x = {{ file = "{name}"{more} }}'
    return case_of(f"{TYPES} kernel void k({parameter}) {{}}", launch, folder)


def floats(*numbers):
    return struct.pack(f"{len(numbers)}f", *numbers)


PACKED = np.array([(1, 2.5)], [("tag", "i1"), ("x", "f4")])
ALIGNED = struct.pack("bf", 1, 2.5)


@pytest.mark.parametrize(
    ("parameter", "name", "content", "more", "expected"),
    [
        (FLOATS, "a.NPY", np.array([1, 2], ">f4"), "", floats(1, 2)),
        (FLOATS, "a.bin", np.float32([1, 2]), "", floats(1, 2)),
        (FLOATS, "a.npy", np.asfortranarray(np.float32([[1, 2], [3, 4]])), "", floats(1, 2, 3, 4)),
        (FLOATS, "a.npy", np.int32([7]), ', type = "int"', struct.pack("i", 7)),
        (FLOATS, "a.npy", np.complex64([1 + 2j]), ', type = "float2"', floats(1, 2)),
        (FLOATS, "a.npy", np.array([True] * 4), ', type = "uchar"', b"\1\1\1\1"),
        (FLOATS, "a.csv", b"1,2\n", ', type = "uchar"', b"1,2\n"),
        (FLOATS, "a.dat", b"????AAAA", "", b"????AAAA"),
        (FLOATS, "a.txt", floats(1, 2), "", floats(1, 2)),
        ("global float2 *x", "a.npy", np.array([1 + 2j], ">c8"), "", floats(1, 2)),
        ("global float2 *x", "a.npy", np.array([(1, 2)], "f4,f4"), "", floats(1, 2)),
        ("global float3 *x", "a.npy", np.float32([[1, 2, 3]] * 4), "", floats(1, 2, 3, 0) * 4),
        ("global uint *x", "a.npy", np.int32([7]), "", struct.pack("I", 7)),
        ("global char *x", "a.npy", np.array([True, False]), "", b"\1\0"),
        ("global char *x", "a.txt", b"lines 1, 2 of prose\n", "", b"lines 1, 2 of prose\n"),
        ("global void *x", "a.npy", np.array([1], ">i2"), "", struct.pack("h", 1)),
        ("global S *x", "a.npy", PACKED, "", ALIGNED),
        ("global S *x", "a.npy", np.array([(2.5, 1)], [("x", ">f4"), ("tag", "u1")]), "", ALIGNED),
        ("global S *x", "a.npy", np.frombuffer(ALIGNED, "u1"), "", ALIGNED),
        ("S x", "a.npy", PACKED, "", ALIGNED),
        ("global P *x", "a.npy", np.float32([[1, 2]]), "", floats(1, 2)),
        ("global P *x", "a.npy", np.array([(2, 1)], [("y", "f4"), ("x", "f4")]), "", floats(1, 2)),
        ("global U *x", "a.npy", np.float32([1]), "", floats(1)),
        (IMAGE, "a.npy", np.float32([[1, 2]]), PICTURE, floats(1, 2)),
    ],
)
def test_what_can_be_read_rightly(tmp_path, parameter, name, content, more, expected):
    assert case_with(tmp_path, parameter, name, content, more).launch.arguments[0].data == expected


@pytest.mark.parametrize(
    ("parameter", "name", "content", "more", "message"),
    [
        (FLOATS, "a.npy", np.int32([1]), "", 'holds int, not float.*or say type = "int"'),
        (FLOATS, "a.dat", np.int32([1]), ', type = "float"', "holds int, not float"),
        (FLOATS, "a.npy", np.array([1], ">f8"), "", "holds double, not float"),
        (FLOATS, "a.npy", np.array([True] * 4), "", 'holds bool, not float.*type = "uchar"'),
        (FLOATS, "a.npy", np.complex64([1]), "", 'holds complex64, not float.*type = "float2"'),
        (FLOATS, "a.npy", np.array(["1"]), "", "holds <U1, not float"),
        (FLOATS, "a.npy", PACKED, "", r"holds records \(tag: char, x: float\), not float"),
        (FLOATS, "a.npy", np.array([{}]), "", "holds Python objects"),
        (FLOATS, "a.npy", saved(np.float32([1, 2]))[:-1], "", "is no .npy array"),
        (FLOATS, "a.npy", saved(np.float32([1])).replace(b"}", b"("), "", "is no .npy array"),
        (FLOATS, "a.npy", saved(np.float32([1])) * 2, "", "more than one array"),
        (FLOATS, "a.npy", b"", "", "is no .npy array"),
        (FLOATS, "a.bin", saved(np.float32([1]), np.savez), "", r"zip archive.*numpy.load\("),
        (FLOATS, "a.CSV", b"1,2\n", "", r'as text.*loadtxt\(...\).astype\("float32"\)'),
        (FLOATS, "a.csv", "1;2".encode("utf-16"), ', type = "float"', "numbers as text"),
        (FLOATS, "a.dat", b"# h\xf6he\r\n1.5e+00\r\n-2.5\r\n", "", "numbers as text"),
        (FLOATS, "a.txt", b"1.25", "", "a.txt is text"),
        (FLOATS, "a.txt", "1 2".encode("utf-16"), "", "a.txt is text"),
        (FLOATS, "a.pkl", pickle.dumps([1.0]), "", "a Python pickle"),
        (FLOATS, "a.npy.gz", gzip.compress(floats(1), mtime=0), "", "compressed data"),
        ("global uchar *x", "a.txt", b"1 2 3\n", "", 'numbers as text.*type = "uchar"'),
        ("global int *x", "a.npy", np.float32([1]), "", "holds float, not int"),
        ("global S *x", "a.npy", np.float32([1, 2]), "", "holds 2 of float, not whole structs"),
        ("global S *x", "a.npy", np.zeros(1, "f4,i4"), "", "not the struct's fields"),
        ("global S *x", "a.csv", b"1,2.500\n", "", "numbers as text"),
        (IMAGE, "a.npy", np.int32([[1, 2]]), PICTURE, "holds int, not float.*change the channel"),
        (IMAGE, "a.png", b"\x89PNG\r\n\x1a\n", PICTURE, "an encoded picture"),
    ],
)  # fmt: skip
def test_what_would_be_misread_is_refused(tmp_path, parameter, name, content, more, message):
    with pytest.raises(InputError, match=f"k.toml: args.x.file: .*{message}"):
        case_with(tmp_path, parameter, name, content, more)


@pytest.mark.parametrize("start", [b"\x93NUMPY", b"PK\3\4", b""])
def test_data_that_kreduce_has_saved_is_raw_whatever_it_looks_like(tmp_path, start):
    data = (start + str(list(range(999))).encode())[:4000]
    case = case_with(tmp_path, FLOATS, "a.npy", np.frombuffer(data, np.float32))
    ((name, content),) = write_launch(case, {}).data_files.items()
    assert case_with(tmp_path, FLOATS, name, content).launch.arguments[0].data == data


def through_the_api(folder, parameter, value):
    source = f"{TYPES} kernel void k({parameter}) {{}}"
    path = on_disk(Case.from_source(source, 1, args={"x": value}), folder).source
    launch = path.with_suffix(".toml").read_text()
    return case_of(source, launch, path.parent).launch.arguments[0].data


@pytest.mark.parametrize("dtype", ["i4", "?", "c8", "f8", "M8[s]", "i2,i2"])
def test_the_api_refuses_an_array_of_another_type(tmp_path, dtype):
    with pytest.raises(InputError, match=r"args\.x\.file: holds .*, not float; convert it"):
        through_the_api(tmp_path, FLOATS, np.zeros(4, dtype))


def test_the_api_lays_structs_out_and_takes_an_explicit_type(tmp_path):
    assert through_the_api(tmp_path, "global S *x", PACKED) == ALIGNED
    assert through_the_api(tmp_path, "S x", PACKED[0]) == ALIGNED
    as_ints = {"data": np.int32([7]), "type": "int"}
    assert through_the_api(tmp_path, FLOATS, as_ints) == struct.pack("i", 7)
    union = np.dtype({"names": ["f", "i"], "formats": ["f4", "i4"], "offsets": [0, 0]})
    assert through_the_api(tmp_path, "global U *x", np.float32([1]).view(union)) == floats(1)
