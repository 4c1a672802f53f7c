"""Holds each formula against the builtin that it stands for, on PoCL."""

import re

import numpy as np
import pytest
from support import REFERENCE_LIMITS

from kreduce.case.launch import Argument, Launch
from kreduce.execution.requests import Request
from kreduce.report.experiments.formulas import formula_for
from kreduce.syntax.grammar import FORMULAS
from kreduce.syntax.types import NUMBERS

COUNT = 512
NAMES = list(dict.fromkeys(n for group in FORMULAS.values() for t in group.values() for n in t))
EDGES = [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 2**23 + 1, 2**52 + 1, 1e30, np.inf, -np.inf, np.nan]
# OpenCL leaves the others open for NaN or infinity, or does not say which of two zeros it gives.
DEFINED_AT_EDGES = {"round", "rint", "trunc", "floor", "ceil", "fabs"}


def inputs(type_, name):
    """Returns x, y and z, with y <= z."""
    random = np.random.default_rng(1)
    shape = 3, COUNT * type_.lanes
    if not type_.is_float:
        limits = np.iinfo(type_.dtype)
        low, high = (max(limits.min, -2000), 2000) if "24" in name else (limits.min, limits.max)
        table = random.integers(low, high, shape, type_.dtype)
    elif formula_for(name, type_).is_exact:
        table = random.uniform(-9, 9, shape).astype(type_.dtype)
        below = np.nextafter(type_.dtype.type(0.5), type_.dtype.type(0))
        edges = [*EDGES, below, -below] if name in DEFINED_AT_EDGES else []
        table[0, : len(edges)] = edges
    else:
        table = random.uniform(0.05, 0.95, shape).astype(type_.dtype)
    if name == "pow":
        table[:, :2] = [[-3, -3], [2, 3], [4, 4]]
    table[1:].sort(axis=0)
    return table


@pytest.mark.parametrize("spelling", ["float", "float4", "double2", "int", "uint4", "char2"])
def test_each_formula_gives_the_builtin_s_values(pocl, spelling):
    type_ = NUMBERS[spelling]
    formulas = {name: found for name in NAMES if (found := formula_for(name, type_))}
    if type_.dtype.itemsize == 1:  # There are no such builtins.
        del formulas["mul24"], formulas["mad24"]
    lines = []
    for index, (name, formula) in enumerate(formulas.items()):
        assert not re.search(rf"\b{name}\(", formula.value)
        count = len(set(re.findall(r"\b[xyz]\b", formula.value)))
        arguments = ", ".join(f"in[{3 * index + each} * {COUNT} + i]" for each in range(count))
        for side, called in enumerate((name, f"my_{name}")):
            lines.append(f"out[{2 * index + side} * {COUNT} + i] = {called}({arguments});")
    source = "".join(each.definition(f"my_{name}") for name, each in formulas.items())
    source += f"kernel void k(global {type_} *in, global {type_} *out) {{ int i = get_global_id(0);"
    data = np.stack([inputs(type_, name) for name in formulas])
    buffers = {"in": data.tobytes(), "out": bytes(data.nbytes * 2 // 3)}
    given = tuple(Argument(name, "buffer", each, type_, type_) for name, each in buffers.items())
    request = Request(source + "".join(lines) + "}", "k", Launch((COUNT,), (1,), given))
    seen = pocl.run(request, REFERENCE_LIMITS)
    assert seen.buffers, seen.build_log
    pairs = np.frombuffer(seen.buffers["out"], type_.dtype).reshape(len(formulas), 2, -1)
    for (name, formula), (builtin, ours) in zip(formulas.items(), pairs, strict=True):
        if formula.is_exact:
            np.testing.assert_array_equal(ours, builtin, name)
            assert (np.signbit(ours) == np.signbit(builtin))[builtin == 0].all(), name
        else:
            np.testing.assert_allclose(ours, builtin, 1e-5, 1e-6, err_msg=name)
