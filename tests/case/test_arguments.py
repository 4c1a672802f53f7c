"""Every kind of argument, through the launch file, on PoCL and Oclgrind."""

import struct

import pytest
from support import case_of, prober_on, validator_on

from kreduce.case.reader import LaunchFile
from kreduce.case.tables import Table
from kreduce.case.writer import write_launch
from kreduce.errors import InputError
from kreduce.execution.process import Limits
from kreduce.execution.requests import Request

LIMITS = Limits(30, 60, 4 << 30)


def case(parameters, body, entries):
    source = f"__kernel void k(__global float *out, {parameters}) {{ {body} }}"
    return case_of(source, f"global = [1]\nlocal = [1]\n[args]\nout = [0]\n{entries}")


@pytest.mark.parametrize(
    ("parameters", "body", "entries", "expected"),
    [
        ("__constant double *d", "*out = d[1];", "d = [1, 2.5]", 2.5),
        ("__global half *h", "*out = vload_half(1, h);", "h = [1, 0.5]", 0.5),
        ("__global int *p", "*out = p ? 1 : 2;", 'p = "NULL"', 2),
        ("__global float *a", "*a = 3; *out += 1;", 'a = { same_as = "out" }', 4),
        ("__local int *t", "t[2] = 5; *out = t[2];", "t = { count = 3 }", 5),
        (
            "__read_only image2d_t picture, sampler_t s",
            "*out = read_imagef(picture, s, (float2)(0.75f, 1.25f)).y;",
            'picture = { size = [2, 2], fill = "iota" }\n'
            's = { normalized = true, addressing = "repeat" }',
            5,
        ),
        (
            "__read_only image3d_t v",
            "*out = read_imageui(v, (int4)(1, 1, 1, 0)).x;",
            'v = { size = [2, 2, 2], channel = "CL_UNSIGNED_INT8", fill = "iota" }',
            28,
        ),
        ("image1d_t v", "*out = read_imagef(v, 1).x;", 'v = { size = [2], fill = "iota" }', 4),
        (
            "__read_only image1d_array_t v",
            "*out = read_imagef(v, (int2)(1, 1)).x;",
            'v = { size = [2, 3], fill = "iota" }',
            12,
        ),
    ],
)
def test_on_both_drivers_and_after_writing(pocl, oclgrind, parameters, body, entries, expected):
    first = case(parameters, body, entries)
    again = case_of(first.source.text, write_launch(first, {}).text)
    assert again.launch.identity == first.launch.identity
    seen = pocl.run(Request(again.source.text, "k", again.launch), LIMITS)
    validator, approval = validator_on(oclgrind, LIMITS).calibrated(again)
    assert seen.buffers["out"] == approval.expected["out"] == struct.pack("f", expected)
    assert not validator.dropped


def test_written_images_are_read_back(pocl):
    image = case(
        "__write_only image2d_t w",
        "write_imagef(w, (int2)(1, 0), (float4)(1, 0, 0, 1));",
        'w = { size = [2, 1], channel = "unorm_int8" }',
    )
    seen = pocl.run(Request(image.source.text, "k", image.launch), LIMITS)
    assert seen.buffers["w"] == bytes([0, 0, 0, 0, 255, 0, 0, 255])


def test_an_alias_inherits_its_buffer():
    entries = 'a = { same_as = "out" }\nb = { same_as = "out" }'
    launch = case("__global float *a, __global float *b", "", entries).launch.without({"out"})
    assert [(a.name, a.kind, a.detail) for a in launch.arguments] == [
        ("a", "buffer", None),
        ("b", "alias", "a"),
    ]


@pytest.mark.parametrize(
    ("parameters", "entries", "message"),
    [
        ("__global int *a", 'a = { same_as = "otu" }', "did you mean 'out'"),
        ("image2d_t a", "a = { size = [4] }", r"as in \[8, 8\] for an image2d_t"),
        ("image2d_t a", 'a = { size = [4, 4], channel = "flaot" }', "did you mean 'FLOAT'"),
        ("image2d_t a", 'a = { size = [4, 4], hex = "000000" }', "its pixels take 256"),
        ("image2d_t a", "a = { size = [99999, 99999] }", "over 1 GB"),
        ("__read_only pipe int a", "a = 1", "cannot pass a pipe"),
    ],
)
def test_refusals(parameters, entries, message):
    with pytest.raises(InputError, match=message):
        case(parameters, "", entries)


def test_structs_are_laid_out_as_the_device_does(pocl, tmp_path):
    bare = case_of(
        "typedef struct __attribute__((packed)) { char a; int b; } Tight;"
        "typedef struct { char c; Tight t[2]; short d __attribute__((aligned(32))); } S;"
        "__kernel void k(__global int *out, S s) { *out = s.t[1].b * 10 + s.d; }"
    )
    prober_on(pocl).measure_structs(bare.program, bare.function)
    arguments = {"out": [0], "s": {"value": {"t": [{}, {"b": 4}], "d": 2}}}
    file = LaunchFile(Table(tmp_path / "k.toml", {"global": [1], "args": arguments}))
    launch = file.launch(bare.program, bare.function)
    assert pocl.run(Request(bare.source.text, "k", launch), LIMITS).buffers["out"] == struct.pack(
        "i", 42
    )
