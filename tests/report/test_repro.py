"""repro.c, built strictly and run on PoCL. Failures are simulated by false expectations."""

import struct
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from support import REFERENCE_LIMITS, case_of

from kreduce.execution.failures import Failure, Kind
from kreduce.execution.printing import PRINTED
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Phase
from kreduce.execution.requests import Request
from kreduce.report.repro import FailureCriteria, repro_files
from kreduce.validity.alternatives import Alternative

EVERY_KIND = """
typedef struct { char tag; float3 at; short code[2]; } Point;
kernel void k(global Point *points, global half *halves, global ulong *wide, global int *twin,
              global int *same, global int *none, local int *tile, Point one, float gain,
              read_only image2d_t picture, sampler_t how, write_only image2d_t painted)
{
    int i = get_global_id(0) - get_global_offset(0);
    tile[i] = none ? 0 : "?\\"\\\\é"[i];
    points[i] = one;
    points[i].at += gain * read_imagef(picture, how, (int2)(i, 0)).xyz;
    vstore_half(gain, i, halves);
    wide[i] += tile[i];
    twin[i] += 1;
    same[i] *= 3;
    write_imagef(painted, (int2)(i, 0), gain);
}
"""
LAUNCH = """global = [2]
local = [2]
offset = [4]
repeat = 2
[args]
points.count = 2
halves.count = 2
wide = { count = 200000, fill = "random" }
twin = [1, -7, 5]
same.same_as = "twin"
none = "NULL"
tile.count = 2
one.value = { tag = -3, at = [1.5, 2, inf], code = [7, 8] }
gain = 0.1
picture = { size = [2, 1], fill = "iota" }
how = {}
painted = { size = [2, 1], channel = "UNORM_INT8" }
"""
EMPTY = case_of("kernel void k() {}", "global = [1]")


def built(folder, case, terms):
    for name, content in repro_files(case, terms).items():
        (folder / name).write_bytes(content)
    flags = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"
    subprocess.run(["cc", *flags, "repro.c", "-lOpenCL"], cwd=folder, check=True)

    def run(*arguments):
        done = subprocess.run(["./a.out", *arguments], cwd=folder, capture_output=True, text=True)
        return done.returncode, done.stdout

    return run


def test_every_kind_of_argument_is_passed_and_compared(tmp_path, pocl):
    case = case_of(EVERY_KIND, LAUNCH)
    seen = pocl.run(Request(case.source.text, "k", case.launch), Limits(20, 60, 4 << 30)).buffers
    failure = Failure(Kind.WRONG, Phase.READ, buffers=frozenset(seen))
    terms = FailureCriteria(failure, pocl.device, seen, 1e-3, 20, 1, False)
    status, said = built(tmp_path, case, terms)("PoCL")
    assert (status, pocl.device.name in said) == (0, True), said

    points = np.frombuffer(seen["points"], np.float32).copy()
    points[len(points) // 2 + 5] = 9
    expected = seen | {"points": points.tobytes(), "halves": np.float16([0.1, 2]).tobytes()}
    status, said = built(tmp_path, case, replace(terms, expected=expected))()
    assert (status, "wrong values: 2" in said) == (1, True)
    assert "points[1].at.s1: expected 9, actual 2.5" in said and "halves[1]: expected 2," in said


@pytest.mark.parametrize(
    ("kind", "phase", "body"),
    [
        (Kind.HANG, Phase.RUNNING, "while (*(volatile global int *)a == 0);"),
        (Kind.CRASH, Phase.RUNNING, "a[1L << 44] = 1;"),
        (Kind.COMPILE, Phase.BUILD, "a = b;"),
        (Kind.BINARY, Phase.BUILD, "*a = 1;"),
    ],
)
def test_each_kind_of_failure_exits_with_1_and_its_absence_with_0(
    tmp_path, pocl, kind, phase, body
):
    """The kernels' own faults stand in for a driver's."""
    case = case_of(f"kernel void needle(global int *a) {{ {body} }}", "global = [1]\nargs.a = [0]")
    terms = FailureCriteria(
        Failure(kind, phase, "SIGSEGV", evidence="needle"), pocl.device, {}, 0, 20, 3, False
    )
    assert built(tmp_path, case, terms)("pocl", "1")[0] == 1
    run = built(tmp_path, EMPTY, terms)
    assert (run("pocl")[0], run("no such device")[0]) == (0, 2)


def test_another_failure_is_no_verdict(tmp_path, pocl):
    terms = FailureCriteria(Failure(Kind.HANG, Phase.RUNNING), pocl.device, {}, 0, 20, 1, False)
    status, said = built(tmp_path, case_of("kernel void k() { a; }", "global = [1]"), terms)("pocl")
    assert (status, "undeclared identifier" in said) == (2, True)


def test_a_launch_that_the_device_cannot_take_is_no_verdict(tmp_path, pocl):
    failure = Failure(Kind.CRASH, Phase.RUNNING, "clFinish: OUT_OF_RESOURCES")
    case = case_of("kernel void k() {}", "global = [65536]\nlocal = [65536]")
    assert (
        built(tmp_path, case, FailureCriteria(failure, pocl.device, {}, 0, 20, 1, False))("pocl")[0]
        == 2
    )


LINES = r'printf("é%d: [%7.2f] %f %p \"?\r\n", i, i / 3.0f, -INFINITY, &i);'
WORDS = r'printf("%d ", 10 * i); printf("%g;", i / 3.0f);'
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("body", "harmless", "wrong"),
    [
        (LINES, (b"   0.33", b"   0.34"), (b"   0.33", b"   0.53")),
        pytest.param(WORDS, (b"0.333333", b"0.333334"), (b"20 ", b"21 "), marks=slow),
        pytest.param(r'printf("%d\n", i);', (b"0\n1\n", b"1\n0\n"), (b"2\n", b""), marks=slow),
        pytest.param(r'printf("%d", i);', (b"01", b"10"), (b"2", b"7"), marks=slow),
    ],
)
def test_printed_text_is_compared_in_any_order(tmp_path, pocl, body, harmless, wrong):
    case = case_of(
        f"kernel void k() {{ int i = get_global_id(0); {body} }}", "global=[3]\nlocal=[3]"
    )
    seen = pocl.run(Request.of(case, ()), REFERENCE_LIMITS).buffers
    header, text = seen[PRINTED].split(b"\n", 1)

    def status(change, failed_with):
        assert change[0] in text
        expected = {PRINTED: b"\n".join([header, text.replace(*change)])}
        output = {PRINTED: b"\n".join([header, failed_with])}
        failure = Failure(Kind.WRONG, Phase.READ, buffers=frozenset(seen), output=output)
        terms = FailureCriteria(failure, pocl.device, expected, 1e-3, 20, 1, False)
        return built(tmp_path, case, terms)("pocl")[0]

    assert (status(harmless, 2 * text), status(wrong, text)) == (0, 1)


def test_values_that_an_alternative_excuses_are_left_out(tmp_path, pocl):
    case = case_of("kernel void k(global int *a) {}", "global = [1]\nargs.a = [1, 2]")

    def buffers(*values):
        return {"a": struct.pack("2i", *values)}

    failure = Failure(Kind.WRONG, Phase.READ, buffers=frozenset("a"), output=buffers(5, 9))
    terms = FailureCriteria(failure, pocl.device, buffers(5, 2), 0, 20, 1, False)
    assert built(tmp_path, case, terms)("pocl")[0] == 1
    excused = replace(terms, alternatives=[Alternative("in another order", buffers(6, 2))])
    assert built(tmp_path, case, excused)("pocl")[0] == 0


@pytest.mark.parametrize("phase", [Phase.BUILD, pytest.param(Phase.QUEUED, marks=slow)])
def test_a_compile_is_slow_above_its_limit(tmp_path, pocl, phase):
    """A limit that no compiler can meet stands in for a slow compile."""
    failure = Failure(Kind.HANG, phase, compile_seconds=1, compile_limit=1e-6)
    run = built(tmp_path, EMPTY, FailureCriteria(failure, pocl.device, {}, 0, 20, 1, False))
    status, said = run("pocl")
    assert (status, "is slow to compile" in said, run("pocl", "20")[0]) == (1, True, 0)
