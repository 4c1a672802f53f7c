"""Finds out which calls of builtins a failure needs, and which of their lanes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.execution.printing import PRINTED
from kreduce.passes import splices as s
from kreduce.passes.lanes import can_split, lane_by_lane
from kreduce.passes.literals import literal
from kreduce.report.experiments import isolation
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import (
    Findings,
    Picture,
    finding,
    joined,
    lane_names,
    passes,
)
from kreduce.syntax import nodes as n
from kreduce.syntax import precedence, swizzles
from kreduce.syntax.access import effect_of
from kreduce.syntax.source import Pieces, Splice
from kreduce.syntax.types import Number

_MOST_CALLS = 6
_ORDINALS = ("first", "second", "third", "fourth")


def needed_calls(experimenter: Experimenter) -> Findings:
    """Removes each call or puts a constant in its place, and reports the needed ones."""
    calls = [
        call
        for call in experimenter.program.all(n.Call)
        if not call.callee.symbol and effect_of(call) not in ("barrier", "work-item")
        if not (call.callee.text == "printf" and PRINTED in experimenter.failure.buffers)
    ]
    for call in calls[:_MOST_CALLS]:
        place = experimenter.place(call)
        what = f"`{call.callee.text}()` at {place}"
        if isinstance(call.parent, n.ExpressionStatement):
            how = "without it"
            run = experimenter.run(f"without {what}", s.delete_statement(call.parent))
        elif isinstance(call.type, Number):
            value = s.write(call, literal(call.type, _value_of(experimenter, call, call.type)))
            how = "with a constant in its place"
            run = experimenter.run(f"a constant for {what}", value)
        else:
            continue
        if passes(run):
            for found in isolation.wrong_alone(experimenter, call, what):
                yield found | {"builtin": call.callee.text}
            text = f"{what} is needed: {how}, the kernel passes."
            yield finding("call", text, [run], place, need=what)
            if can_split(call):
                yield from _needed_lanes(experimenter, call, what)


def _value_of(experimenter: Experimenter, call: n.Call, type_: Number) -> NDArray[Any]:
    """Returns the call's first value on the reference, or else zero."""
    seen = experimenter.values.get(call.span)
    return seen[0] if seen else np.zeros(type_.lanes, type_.dtype)


def _needed_lanes(experimenter: Experimenter, call: n.Call, what: str) -> Findings:
    """Reports which lanes of a vector call the failure needs, and whether it must be one call."""
    numbers = isolation.users_lanes(experimenter, call)
    place = experimenter.place(call)
    runs = {
        number: experimenter.run(
            f"{what} without {lane_names([number])}", _without(experimenter, call, lane)
        )
        for lane, number in enumerate(numbers)
    }
    if needed := [number for number, run in runs.items() if passes(run)]:
        is_whole = len(needed) > 2 and needed == list(range(len(numbers)))
        which = f"all {len(needed)} lanes" if is_whole else lane_names(needed)
        each = joined([*map(_described, needed)], "or")
        text = f"{what} needs {which}: without {each}, the kernel passes."
        unknown = [number for number, run in runs.items() if run["result"] == "is invalid"]
        text += f" It could not be run without {lane_names(unknown)}." if unknown else ""
        marks = dict.fromkeys(needed, ("needed", "bad"))
        marks |= dict.fromkeys(unknown, ("not run", "idle"))
        cells = [
            (f".s{number:x}", *marks.get(number, ("spare", "idle")))
            for number in range(max(numbers) + 1)
        ]
        picture = Picture(title=f"Lanes of `{call.callee.text}()`", cells=cells)
        lanes = which if is_whole else joined([*map(_described, needed)])
        yield finding("lanes", text, runs.values(), place, needed, picture, f"{what} on {lanes}")
    split = experimenter.run(f"{what} lane by lane", lane_by_lane(call))
    if passes(split):
        text = f"{what} must be one vector call: lane by lane, it passes."
        yield finding("lanes", text, [split], place)
    elif split["result"] == "fails":
        yield finding("lanes", f"{what} fails lane by lane too.", [split], place)


def _described(number: int) -> str:
    if number < len(_ORDINALS):
        return f"the {_ORDINALS[number]} lane (.s{number})"
    return lane_names([number])


def _without(experimenter: Experimenter, call: n.Call, lane: int) -> Splice:
    """Returns the splice that takes one lane out of a call.

    The call keeps its width, but that lane gets zeros, and a constant stands for its result.
    """
    result = call.type
    assert isinstance(result, Number)
    lanes = range(result.lanes)

    def vector(type_: object, whole: Pieces, constant: str) -> Pieces:
        items = (
            (constant,) if each == lane else (*whole, f".{swizzles.spelled([each])}")
            for each in lanes
        )
        return f"({type_})(", *s.listed(items), ")"

    arguments = (
        vector(each.type, s.as_postfix(each), "0")
        if swizzles.width(each.type) > 1
        else s.as_is(each)
        for each in call.arguments
    )
    known = literal(Number(result.scalar), _value_of(experimenter, call, result)[lane : lane + 1])
    pieces = vector(result, (call.callee.span, "(", *s.listed(arguments), ")"), known)
    return Splice(*call.span, precedence.fitted(pieces, precedence.PREFIX, call))
