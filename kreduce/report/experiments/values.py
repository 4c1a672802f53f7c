"""Finds the values of arguments and constants at which a failure begins."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from kreduce.case.launch import Argument, Launch
from kreduce.passes import splices as s
from kreduce.passes.literals import literal
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import Experiment, Findings, finding, passes
from kreduce.report.experiments.isolation import about
from kreduce.syntax import nodes as n
from kreduce.syntax.source import Place
from kreduce.syntax.types import Number

_MOST_ARGUMENTS = 4
_MOST_CONSTANTS = 2
_HALVINGS = 6  # About half of them are failing runs.
_FLOAT_RANGE = 2.0**-32  # A float is followed down to this multiple of itself.


def needed_values(experimenter: Experimenter) -> Findings:
    """Bisects the value of each scalar argument, and tries zeros for the data of the others."""
    kernel = experimenter.case.function
    launch = experimenter.launch
    if not (kernel and launch):
        return
    places = {
        p.symbol.name: experimenter.place(p) for p in kernel.declarator.parameters if p.symbol.uses
    }
    for argument in [a for a in launch.arguments if a.name in places][:_MOST_ARGUMENTS]:
        what = f"`{argument.name}`"
        type_ = argument.declared
        place = places[argument.name]
        if argument.kind == "value" and isinstance(type_, Number) and type_.lanes == 1:
            trial = partial(_with_scalar, experimenter, launch, argument)
            yield from _threshold(what, place, argument.cycle[0].item(), trial)
        elif argument.intricacy[0]:
            zeros = replace(argument, data=bytes(len(argument.data)))
            case = replace(experimenter.case, launch=launch.having(zeros))
            text = f"The data in {what} matters: with zeros, the kernel passes."
            yield from experimenter.if_it_passes(f"zeros in {what}", case, "value", text, place)


def needed_constants(experimenter: Experimenter) -> Findings:
    """Bisects the value of each floating-point constant that goes into a call."""
    if not experimenter.launch:
        return
    constants = [
        (node, node.type)
        for node in experimenter.program.all(n.Constant)
        if isinstance(node.type, Number) and node.type.is_float
        if any(isinstance(outer, n.Call) for outer in node.ancestors())
    ]
    for node, type_ in constants[:_MOST_CONSTANTS]:
        with suppress(ValueError):  # float() cannot read a hexadecimal constant.
            if value := float(node.text.rstrip("fFhH")):
                what = f"the constant `{node.text}` at {experimenter.place(node)}"
                trial = partial(_with_constant, experimenter, node, type_, what)
                yield from _threshold(what, experimenter.place(node), value, trial)


def _with_scalar(
    experimenter: Experimenter, launch: Launch, argument: Argument, value: float
) -> Experiment:
    changed = replace(argument, data=np.array(value, argument.cycle.dtype).tobytes())
    case = replace(experimenter.case, launch=launch.having(changed))
    return experimenter.run(f"`{argument.name}` = {_shown(value)}", case)


def _with_constant(
    experimenter: Experimenter, node: n.Constant, type_: Number, what: str, value: float
) -> Experiment:
    text = literal(type_, np.array([value], type_.dtype))
    return experimenter.run(f"{_shown(value)} for {what}", s.write(node, text))


def _threshold(
    what: str, place: Place, bad: float, trial: Callable[[float], Experiment]
) -> Findings:
    """Bisects between the failing value and a harmless one, if the case passes with that one."""
    is_float = isinstance(bad, float)
    good = (bad * _FLOAT_RANGE if is_float else 0) if bad else type(bad)(1)
    if not (math.isfinite(bad) and passes(run := trial(good))):
        return
    runs = [run]
    for _ in range(_HALVINGS if bad else 0):
        middle = float(about(bad * math.sqrt(good / bad))) if is_float else (good + bad) // 2
        if not min(good, bad) < middle < max(good, bad):
            break
        runs.append(run := trial(middle))
        if run["result"] not in ("passes", "fails"):
            break
        good, bad = (middle, bad) if passes(run) else (good, middle)
    text = f"The value of {what} matters: it fails at {_shown(bad)}, and passes at {_shown(good)}."
    yield finding("value", text, runs, place)


def _shown(value: float) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
