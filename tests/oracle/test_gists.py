"""Which parts of a driver's message the kernel determines. The logs here are simulated."""

from dataclasses import replace

import pytest
from support import CPU, case_of

from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.execution.runs import Run
from kreduce.oracle.classification import failure_in, with_its_gist
from kreduce.oracle.signature import Signature

CASE = case_of(
    """typedef struct tag { float2 member[2]; } Pair; typedef int dev_image_t, dev_sampler_t;
    int helper(int a); int f(int b); kernel void blur(Pair pair) {} kernel void k(void) {}"""
)
PASSING = "error: passing '{}' to parameter of type '{}' changes address space of pointer"


def failure(line):
    if line.startswith("error"):
        seen = Observation(Ending.ERROR, Phase.BUILD, "-11", f"<kernel>:3:9: {line}")
    else:
        seen = Observation(Ending.DIED, Phase.QUEUED, "SIGABRT", stderr=line)
    return with_its_gist(failure_in(seen, CPU, None, None, 0), CASE)


BUGS = [
    [
        PASSING.format("const __generic float2 *", "const float2 *"),
        PASSING.format("__generic int *", "int *"),
        PASSING.format("__generic struct tag (*)[2]", "struct tag *"),
        PASSING.format("__generic Pair *' (aka '__generic struct tag *') and 'int", "int *")
        .replace(" and 'int'", "")
        .replace("'int *'", "'float2' (vector of 2 'float' values)"),
    ],
    ["error: assigning '__generic int *' to 'int *' changes address space of pointer"],
    ["error: invalid use of 'member' in 'helper'", "error: invalid use of 'a' in 'f'"],
    ["error: redefinition of 'dev_image_t'"],
    ["error: redefinition of 'dev_sampler_t'"],
    ["error: call to 'clamp' is ambiguous"],
    ["error: call to 'mad' is ambiguous"],
    ["error: expected ';'"],
    ["error: expected ')'"],
    ["error: undefined symbol: _Z3sinDv4_f", "error: undefined symbol: _Z3sind"],
    ["error: undefined symbol: _Z3cosd"],
    ["error: undefined symbol: memcpy"],
    ["error: undefined symbol: helper", "error: undefined symbol: _Z1fi"],
    [
        "LLVM ERROR: Cannot select: t9: v4f32 = fsin t8",
        "LLVM ERROR: Cannot select: 0x55d0: f64 = fsin 0x55e0, Constant:i32<0>",
    ],
    ["LLVM ERROR: Cannot select: t9: v4f32 = X86ISD::FMAX t8"],
    [
        "LLVM ERROR: Cannot select: intrinsic %llvm.fma.v4f32",
        "LLVM ERROR: Cannot select: intrinsic %llvm.fma.f64",
    ],
    ["LLVM ERROR: Cannot select: intrinsic %llvm.ctpop.i8"],
    [
        "fatal: bad cast of <4 x float> addrspace(1)* to i64 in function blur",
        "fatal: bad cast of %struct.tag* to [2 x <2 x i8>] in function k",
    ],
    ["fatal: bad cast of i8 to i64 in function _cl_sin"],
    ["x.cc:9: Assertion `a' failed."],
    ["x.cc:9: Assertion `b' failed."],
]


@pytest.mark.parametrize("lines", BUGS, ids=lambda lines: lines[0])
def test_messages_are_one_bug_if_only_the_kernels_types_and_names_differ(lines):
    signature = Signature().pinning(failure(lines[0]))
    every = [line for bug in BUGS for line in bug]
    assert [line for line in every if signature.accepts(failure(line))] == lines


def test_the_stored_signature_stays_and_matches_one_that_has_no_gist():
    new = failure(BUGS[0][0])
    assert "'const __generic floatN *'" in new.signature
    entry = Run(new).as_entry(False)
    assert Run.from_entry(entry).failure.gist == new.gist != ""
    del entry["failure"]["gist"]
    old = Run.from_entry(entry).failure
    assert (new.is_like(old), old.is_like(new)) == (True, True)
    assert not replace(new, code="-5").is_like(old)
