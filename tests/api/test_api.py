"""The Python API, as its callers use it."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import ROOT, copy_case, judge

import kreduce
from kreduce import Case, InputError

ONE = "kernel void k(global float *out) { *out = 1; }"
HOLDS_A_CONTEXT = """
import pyopencl as cl, pyopencl.array
queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()))
mine = cl.array.arange(queue, 4, dtype="i4")
"""


def test_the_docs_run_in_a_process_that_holds_a_context(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)
    script = "".join([HOLDS_A_CONTEXT, *blocks, "print((mine + 1).get())"])
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert ("__kernel void shade" in said, said.splitlines()[-1]) == (True, "[1 2 3 4]")


def test_every_kind_of_argument_arrives():
    source = """typedef struct { int n; float x; } Pair;
    kernel void k(global float4 *out, global float4 *again, global Pair *pairs, Pair one, int2 two,
                  local int *tile, global int *none, read_only image2d_t picture) {
        *tile = !none;
        again[1] = (float4)(one.x, two.y, *tile, read_imagef(picture, (int2)(1, 0)).x);
        pairs[1].n += one.n;
    }"""
    out = np.zeros((4, 2), np.float32).T  # not in C order
    pairs = np.array([(1, 2.5), (3, 4.5)], [("n", "i4"), ("x", "f4")])
    picture = {"size": (2, 1), "order": "R", "data": np.float32([8, 9])}
    args = {"out": out, "again": out, "pairs": pairs, "one": pairs[0], "two": (6, np.int32(7))}
    args |= {"tile": {"count": 1}, "none": None, "picture": picture}
    outputs = kreduce.check(Case.from_source(source, 1, np.int64(1), args), device="pocl").outputs
    assert outputs["out"].tolist() == [[0, 0, 0, 0], [2.5, 7, 1, 9]]
    assert (outputs["pairs"]["n"].tolist(), out.any()) == ([1, 4], False)


@pytest.mark.usefixtures("pocl_3_1")
def test_a_build_error_without_a_launch_file_from_another_thread(tmp_path):
    name = "triggers/build-error-leaked-macro"
    kernel = copy_case(name, tmp_path / "a case")
    kernel.with_suffix(".toml").unlink()
    case = Case.from_files(kernel)
    with ThreadPoolExecutor() as pool:
        result = pool.submit(kreduce.reduce, case, "compile", device="pocl").result()
    assert (result.status, result.failure, result.minimal) == ("reduced", "compile", True)
    assert (bool(result.findings), (result.folder / "repro.c").exists()) == (True, True)
    assert judge(name, result.folder) == "valid, compile, 11 tokens\n"
    (result.folder / "kernel.cl").write_text(ONE)  # as the folder's next user would
    assert kreduce.check(result.case, "compile", device="pocl").status == "fails"


def test_a_predicate_that_raises_on_the_original_is_not_silenced(tmp_path):
    case = Case.from_source(ONE, 1, 1, {"out": np.zeros(1, np.float32)})
    with pytest.raises(KeyError, match="typo"):
        kreduce.reduce(case, lambda outputs: outputs["typo"], output=tmp_path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Case.from_files("no such.cl"), "no such.cl: no such file"),
        (lambda: Case.from_source(ONE, 1, args={"out": object()}), "give arrays, numbers or dicts"),
        (
            lambda: kreduce.check(Case.from_source(ONE), timeout=-1),
            "timeout=-1: not a number above",
        ),
        (lambda: kreduce.check("k.cl"), "'k.cl' is not a Case"),
        (lambda: Case.from_source(ONE.encode()), "give the source as a str"),
        (lambda: kreduce.check(Case.from_source(ONE), tries=1.5), "not a whole number"),
        (lambda: kreduce.check(Case.from_source(ONE), "hnag"), "did you mean 'hang'"),
        (
            lambda: kreduce.check(Case.from_source(ONE, 1, args={"out": np.zeros(1)})),
            "^kernel.toml: args.out.file: holds double, not float",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
