"""The nearest work sizes and repeats at which a failure is gone."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from kreduce.case.case import Case, Edit
from kreduce.case.launch import Launch
from kreduce.passes import splices as s
from kreduce.passes.sizes import Sizes, along, resized
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import (
    Experiment,
    Finding,
    Picture,
    finding,
    joined,
    passes,
    tone_of,
)
from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_value

# From here on, a constant or an argument that equals a global size is taken to stand for it.
_LEAST_TELLING_SIZE = 32
_MOST_STEPS_DOWN = 3
_LARGEST_SAFE_GROUP = 64  # a larger one may be refused by the device

Runs = dict[Sizes, Experiment]


def shown(sizes: Sizes) -> str:
    return "x".join(map(str, sizes))


def needed_global_size(experimenter: Experimenter) -> Iterator[Finding]:
    if not (experimenter.is_launched and (launch := experimenter.case.launch)):
        return
    whole = launch.global_size
    local = launch.local_size or (1,) * len(launch.global_size)
    # A single group changes its size; of several, one comes or goes.
    is_one_group = launch.local_size == whole
    steps = (1,) * len(whole) if is_one_group else local
    axes = [axis for axis, size in enumerate(whole) if size > 1] or [0]
    is_square = len({(whole[axis], steps[axis]) for axis in axes}) == 1
    runs: Runs = {}
    for moved in [axes] if is_square else [[axis] for axis in axes]:
        for distance in (*range(-1, -1 - _MOST_STEPS_DOWN, -1), 1):
            sizes = tuple(
                size + distance * steps[axis] * (axis in moved) for axis, size in enumerate(whole)
            )
            is_settled = distance < -1 and any(map(passes, list(runs.values())[-1:]))
            if min(sizes) > 0 and not is_settled:
                case, note = _at_size(experimenter.case, launch, sizes, is_one_group)
                runs[sizes] = experimenter.run(f"global size {shown(sizes)}{note}", case)
    subject = "size of the single work-group" if is_one_group else "global size"
    yield from _summary(subject, whole, runs)
    if not launch.is_uniform:
        yield from _needed_smaller_group(experimenter, launch, local)


def _needed_smaller_group(
    experimenter: Experimenter, launch: Launch, local: Sizes
) -> Iterator[Finding]:
    """Runs the nearest global sizes at which all work-groups are full."""
    above = tuple(count * part for count, part in zip(launch.group_counts, local, strict=True))
    below = tuple(size - size % part for size, part in zip(launch.global_size, local, strict=True))
    runs: Runs = {}
    for sizes in (sizes for sizes in (below, above) if min(sizes) > 0):
        case, note = _at_size(experimenter.case, launch, sizes, is_one_group=False)
        runs[sizes] = experimenter.run(f"global size {shown(sizes)}{note}", case)
    good = [shown(sizes) for sizes, run in runs.items() if passes(run)]
    bad = [shown(sizes) for sizes, run in runs.items() if run["result"] == "fails"]
    if bad:
        text = f"Non-uniform work-groups are not needed: it also fails at {joined(bad)}."
        yield finding("size", text, runs.values())
    elif good:
        text = (
            f"It needs non-uniform work-groups: it passes at the global size {joined(good)}, "
            f"which the local size {shown(local)} divides."
        )
        yield finding("size", text, runs.values())


def needed_local_size(experimenter: Experimenter) -> Iterator[Finding]:
    launch = experimenter.case.launch
    if not (
        experimenter.is_launched and launch and (local := launch.local_size) and launch.groups > 1
    ):
        return
    runs: Runs = {}
    for axis, (size, whole) in enumerate(zip(local, launch.global_size, strict=True)):
        most = max(_LARGEST_SAFE_GROUP // (math.prod(local) // size), size)
        for others in (range(size - 1, 0, -1), range(size + 1, most + 1)):
            fitting = (each for each in others if whole % each == 0 or not launch.is_uniform)
            if nearest := next(fitting, None):
                sizes = along(local, axis, nearest)
                case = replace(
                    experimenter.case, launch=_with_room(launch, replace(launch, local_size=sizes))
                )
                runs[sizes] = experimenter.run(f"local size {shown(sizes)}", case)
    yield from _summary("local size", local, runs)


def needed_repeats(experimenter: Experimenter) -> Iterator[Finding]:
    if (
        experimenter.is_launched
        and (launch := experimenter.case.launch)
        and (fewer := launch.repeat - 1)
    ):
        case = replace(experimenter.case, launch=replace(launch, repeat=fewer))
        if passes(run := experimenter.run(f"{fewer} of its {launch.repeat} launches", case)):
            text = (
                f"It needs {launch.repeat} launches on the same buffers: with {fewer}, it passes."
            )
            yield finding("repeat", text, [run])


def _at_size(case: Case, launch: Launch, sizes: Sizes, is_one_group: bool) -> tuple[Case, str]:
    follows = max(launch.global_size) >= _LEAST_TELLING_SIZE
    other = resized(sizes, sizes if is_one_group else launch.local_size, follows, launch)
    news = {
        old: new
        for old, new in zip(launch.global_size, sizes, strict=True)
        if new != old >= _LEAST_TELLING_SIZE
    }
    splices = tuple(
        s.write(node, str(news[value]) + re.sub(r"[^uUlL]", "", node.text))
        for node in case.program.all(n.Constant)
        if (value := integer_value(node)) in news and value
    )
    note = ", with the numbers that equal it" * bool(splices or other.arguments != launch.arguments)
    return replace(case, launch=_with_room(launch, other)).edited(Edit(splices)), note


def _with_room(old: Launch, new: Launch) -> Launch:
    """Buffers grow with the work, and local memory with the group."""
    growths = {
        "buffer": math.ceil(new.work_items / old.work_items),
        "local": math.ceil(math.prod(new.local_size or ()) / math.prod(old.local_size or ())),
    }
    return new.having(*(replace(a, data=a.data * growths.get(a.kind, 1)) for a in new.arguments))


def _summary(subject: str, failing: Sizes, runs: Runs) -> Iterator[Finding]:
    valid = {sizes: run for sizes, run in runs.items() if run["result"] != "is invalid"}
    if not valid:
        return
    good = [sizes for sizes, run in valid.items() if passes(run)]
    bad = sorted([failing, *(sizes for sizes, run in valid.items() if run["result"] == "fails")])
    sides = [
        f"{side} at {joined([*map(shown, found)])}"
        for side, found in (
            ("below", [sizes for sizes in good if sizes < failing]),
            ("above", [sizes for sizes in good if sizes > failing]),
        )
        if found
    ]
    text = f"it fails at {joined([*map(shown, bad)])}"
    text = (
        f"The {subject} matters: {text}, and passes {joined(sides)}."
        if sides
        else f"No other {subject} that was tried helps: {text}."
    )
    marks = {sizes: (run["result"], tone_of(run)) for sizes, run in runs.items()}
    cells = [
        (shown(sizes), *mark)
        for sizes, mark in sorted({**marks, failing: ("fails", "bad")}.items())
    ]
    picture = Picture(title=subject.capitalize(), cells=cells)
    yield finding("size", text, runs.values(), picture=picture)
