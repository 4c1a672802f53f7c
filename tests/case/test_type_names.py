"""A launch file may name a type as numpy does."""

import numpy as np
import pytest
from support import case_of

from kreduce.errors import InputError
from kreduce.syntax.types import NUMBERS


def argument(parameter, entry, *folder, before=""):
    source = f"{before} kernel void k({parameter} x) {{}}"
    return case_of(source, f"global = [1]\nargs.x = {{ {entry} }}", *folder).launch.arguments[0]


@pytest.mark.parametrize(
    ("declared", "name", "meant"),
    [
        ("void", "float32", "float"),
        ("float4", "float64", "double"),
        ("long", "int64", "long"),
        ("float2", "complex64", "float2"),
        ("uchar4", "np.uint8", "uchar"),
        ("uchar", "uint8", "uint8"),
        ("half", "numpy.float16", "half"),
        ("float", "float16", "float16"),
        ("uint8", "uint8", "uint8"),
        ("void", "int16", "int16"),
        ("void", "np.int16", "short"),
        ("void", "uint8_t", "uchar"),
        ("uchar", "cl_uint8", "uint8"),
    ],
)
def test_what_a_name_means(declared, name, meant):
    found = argument(f"global {declared} *", f'type = "{name}", count = 3')
    assert (found.element, len(found.data)) == (NUMBERS[meant], 3 * NUMBERS[meant].size)


def test_the_source_s_own_type_comes_first():
    found = argument("global int *", 'type = "float32", count = 1', before="typedef int2 float32;")
    assert found.element == NUMBERS["int2"]


def test_an_array_of_that_very_type_is_no_vector(tmp_path):
    np.save(tmp_path / "a.npy", np.ones(4, np.uint8))
    found = argument("global int *", 'file = "a.npy", type = "uint8", count = 4', tmp_path)
    assert (found.element, found.data) == (NUMBERS["uchar"], b"\1" * 4)


@pytest.mark.parametrize("name", ["f32", "float128", "bfloat16"])
def test_no_vector_is_suggested_for_a_width(name):
    with pytest.raises(InputError, match="write one of OpenCL's"):
        argument("global float *", f'type = "{name}", count = 1')


def test_an_image_s_channel():
    assert argument("image1d_t", 'size = [2], channel = "float16"').detail.channel == "HALF_FLOAT"
    with pytest.raises(InputError, match=r"UNORM_INT8 if the kernel reads floats.*UNSIGNED_INT8"):
        argument("image1d_t", 'size = [2], channel = "uint8"')
