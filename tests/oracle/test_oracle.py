"""How outputs are compared, and which failures count as the same one."""

import re
import struct

import numpy as np
import pytest
from support import CPU, case_of

from kreduce.execution.failures import Kind
from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.oracle.classification import failure_in
from kreduce.oracle.signature import Signature
from kreduce.validity.outputs import differences

NAN, INF = float("nan"), float("inf")


def compare(type_, actual, expected, tolerance=1e-3):
    source = f"typedef struct {{ char c; float f[2]; }} S; kernel void k(global {type_} *x) {{}}"
    launch = case_of(source, f'global = [1]\nargs.x = {{ hex = "{actual.hex()}" }}').launch
    return [str(d) for d in differences(launch, {"x": actual}, {"x": expected}, tolerance)]


def floats(*values):
    return np.array(values, np.float32).tobytes()


def test_floats_agree_within_the_tolerance_and_nan_equals_nan():
    assert compare("float", floats(1000.9, 9e-4, -NAN, INF), floats(1000, 0, NAN, INF)) == []
    assert compare("float2", floats(0, 0, 0, 1.5), floats(0, 0, 0, 1)) == [
        "x[1].s1 is 1.5, not 1.0"
    ]
    assert compare("float", floats(1.5), floats(1), tolerance=0.5) == []
    assert compare("float", floats(NAN), floats(1)) == ["x[0] is nan, not 1.0"]


def test_integers_are_exact():
    big = struct.pack("q", 2**62), struct.pack("q", 2**62 + 1)
    assert compare("long", *big) == [f"x[0] is {2**62}, not {2**62 + 1}"]


def test_padding_is_not_compared():
    assert compare("float3", floats(1, 2, 3, 4), floats(1, 2, 3, 5)) == []
    assert compare("S", b"\1abc" + floats(1, 2), b"\1xyz" + floats(1, 2.0001)) == []
    assert compare("S", b"\1abc" + floats(1, 2), b"\1abc" + floats(1, 3)) == [
        "x[0].f[1] is 2.0, not 3.0"
    ]


def crash(stderr="", code="SIGABRT", phase=Phase.QUEUED):
    return failure_in(Observation(Ending.DIED, phase, code, stderr=stderr), CPU, None, None, 0)


def build_error(log):
    return failure_in(Observation(Ending.ERROR, Phase.BUILD, "-11", log), CPU, None, None, 0)


@pytest.mark.parametrize(
    ("first", "same", "others"),
    [
        (
            crash("block %12\npython: /a/x.cc:9: Assertion `edges' failed at 0x1f"),
            crash("python3: /b/x.cc:9: Assertion `edges' failed at 0xa0"),
            [crash("x.cc:9: Assertion `phi' failed"), crash(code="SIGSEGV")],
        ),
        (crash(), crash(), [crash(phase=Phase.RUNNING), build_error("")]),
        (
            build_error("error: /tmp/t_a9.cl:4:2: cannot combine"),
            build_error("warning: unused\nerror: /tmp/t_Zq.cl:1:7: cannot combine"),
            [build_error("error: /tmp/t_a9.cl:4:2: expected ';'")],
        ),
    ],
)
def test_the_first_failure_is_pinned(first, same, others):
    signature = Signature().pinning(first)
    assert signature.accepts(first)
    assert signature.accepts(same)
    assert not any(map(signature.accepts, others))


def test_only_pinning_narrows_a_signature_and_it_narrows_a_copy():
    signature = Signature()
    failures = crash("abort: edges"), crash(code="SIGSEGV"), build_error("error: edges")
    assert all(map(signature.accepts, failures))
    assert list(map(signature.pinning(failures[0]).accepts, failures)) == [True, False, False]
    assert signature == Signature()


def test_an_oracle_of_two_kinds_pins_the_first_failure_of_each():
    crashes = crash(), crash(code="SIGSEGV")
    errors = build_error("error: edges"), build_error("error: phi")
    signature = Signature(frozenset({Kind.CRASH, Kind.COMPILE})).pinning(crashes[0])
    assert list(map(signature.accepts, crashes + errors)) == [True, False, True, True]
    signature = signature.pinning(errors[0]).pinning(errors[1]).pinning(crashes[1])
    assert list(map(signature.accepts, crashes + errors)) == [True, False, True, False]


def test_a_wrong_result_must_stay_in_a_buffer_that_was_wrong():
    launch = case_of(
        "kernel void k(global char *a, global char *b) {}", "global=[1]\nargs={a=[0],b=[0]}"
    ).launch

    def wrong(a, b):
        seen = Observation(Ending.DONE, Phase.READ, buffers={"a": a, "b": b})
        return failure_in(seen, CPU, launch, {"a": b"0", "b": b"0"}, 0)

    signature = Signature().pinning(wrong(b"1", b"0"))
    verdicts = [
        signature.accepts(wrong(*pair)) for pair in ((b"1", b"0"), (b"2", b"1"), (b"0", b"1"))
    ]
    assert verdicts == [True, True, False]


def test_match_narrows_and_a_list_widens():
    assert not Signature(None, re.compile("edges")).accepts(crash("phi"))
    signature = Signature(frozenset({Kind.CRASH, Kind.COMPILE}), re.compile("edges"))
    assert signature.accepts(crash("edges"))
    assert signature.accepts(build_error("error: edges"))


def test_a_compilers_warnings_are_no_part_of_a_crash():
    def signature(said):
        seen = Observation(Ending.DIED, Phase.RUNNING, "SIGSEGV", stderr=said)
        return failure_in(seen, CPU, None, None, 0).signature

    assert signature("k.cl:3: warning: no error\n2 warnings generated.\n") == signature("")
    assert signature("1 warning generated.\nbad free\n") != signature("")


def test_the_place_of_an_abort_on_standard_output_is_in_the_signature_and_is_matched():
    def abort(line, printed=""):
        said = f"{printed}Abort was called at {line} line in file:\n/build/neo/source/kernel.cpp\n"
        seen = Observation(Ending.DIED, Phase.BUILD, "SIGABRT", stdout=said)
        return failure_in(seen, CPU, None, None, 0)

    assert abort(41).message == "Abort was called at 41 line in file: kernel.cpp"
    assert abort(41) == abort(41, "the kernel's own error count: 3\n") != abort(97)
    assert Signature(None, re.compile(r"kernel\.cpp")).accepts(abort(41))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (crash(phase=Phase.RUNNING), crash(phase=Phase.READ)),
        (crash("free(): invalid pointer"), crash("malloc(): corrupted top size")),
        (crash("corrupted size vs. prev_size"), crash("double free or corruption (out)")),
        (crash("error at 00007f3a9c0be000"), crash("error at 00007fb1d44ac000")),
    ],
)
def test_what_varies_by_chance_is_no_part_of_a_signature(first, second):
    assert first.signature == second.signature
