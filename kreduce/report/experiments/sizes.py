"""Finds the nearest work sizes and repeat counts at which a failure is gone."""

import math
import re
from dataclasses import replace

from kreduce.case.case import Edit
from kreduce.case.launch import Launch
from kreduce.case.windows import Sizes, along
from kreduce.passes import splices as s
from kreduce.passes.sizes import resized
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import (
    Experiment,
    ExperimentResult,
    Findings,
    Picture,
    finding,
    joined,
    passes,
)
from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_value

# A constant or an argument that equals a global size of at least this is taken to stand for it.
_LEAST_TELLING_SIZE = 32
_MOST_STEPS_DOWN = 3
_LARGEST_SAFE_GROUP = 64  # a larger one may be refused by the device
_TONES = {"passes": "good", "fails": "bad", "fails in another way": "bad"}

Runs = dict[Sizes, Experiment]


def shown(sizes: Sizes) -> str:
    return "x".join(map(str, sizes))


def in_full_groups(launch: Launch, local: Sizes) -> Sizes:
    """Returns the global size rounded up to a multiple of the local size."""
    return tuple(count * part for count, part in zip(launch.group_counts, local, strict=True))


def needed_global_size(experimenter: Experimenter) -> Findings:
    if not (launch := experimenter.launch):
        return
    whole = launch.global_size
    local = launch.local_size or (1,) * len(whole)
    # A single work-group changes its size. If there are several, whole groups come or go.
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
                runs[sizes] = _run_at_size(experimenter, launch, sizes, is_one_group)
    subject = "size of the single work-group" if is_one_group else "global size"
    yield from _summary(subject, whole, runs)
    if not launch.is_uniform:
        yield from _needed_smaller_group(experimenter, launch, local)


def _needed_smaller_group(experimenter: Experimenter, launch: Launch, local: Sizes) -> Findings:
    """Runs the nearest global sizes at which all work-groups are full."""
    below = tuple(size - size % part for size, part in zip(launch.global_size, local, strict=True))
    runs = {
        sizes: _run_at_size(experimenter, launch, sizes, is_one_group=False)
        for sizes in (below, in_full_groups(launch, local))
        if min(sizes) > 0
    }
    if bad := _sizes_where(runs, "fails"):
        text = f"Non-uniform work-groups are not needed: it also fails at {_listed(bad)}."
        yield finding("size", text, runs.values())
    elif good := _sizes_where(runs, "passes"):
        text = (
            f"It needs non-uniform work-groups: it passes at the global size {_listed(good)}, "
            f"which the local size {shown(local)} divides."
        )
        yield finding("size", text, runs.values(), need="non-uniform work-groups")


def needed_local_size(experimenter: Experimenter) -> Findings:
    launch = experimenter.launch
    if not (launch and (local := launch.local_size) and launch.groups > 1):
        return
    runs: Runs = {}
    for axis, (size, whole) in enumerate(zip(local, launch.global_size, strict=True)):
        most = max(_LARGEST_SAFE_GROUP // (math.prod(local) // size), size)
        for others in (range(size - 1, 0, -1), range(size + 1, most + 1)):
            fitting = (each for each in others if whole % each == 0 or not launch.is_uniform)
            if nearest := next(fitting, None):
                sizes = along(local, axis, nearest)
                other = _with_room(launch, replace(launch, local_size=sizes))
                case = replace(experimenter.case, launch=other)
                runs[sizes] = experimenter.run(f"local size {shown(sizes)}", case)
    yield from _summary("local size", local, runs)


def needed_repeats(experimenter: Experimenter) -> Findings:
    if (launch := experimenter.launch) and (fewer := launch.repeat - 1):
        yield from experimenter.if_it_passes(
            f"{fewer} of its {launch.repeat} launches",
            replace(experimenter.case, launch=replace(launch, repeat=fewer)),
            "repeat",
            f"It needs {launch.repeat} launches on the same buffers: with {fewer}, it passes.",
            need=f"{launch.repeat} launches on the same buffers",
        )


def _run_at_size(
    experimenter: Experimenter, launch: Launch, sizes: Sizes, is_one_group: bool
) -> Experiment:
    """Runs the case at another global size. Numbers that stand for the old size follow it."""
    follows = max(launch.global_size) >= _LEAST_TELLING_SIZE
    other = resized(sizes, sizes if is_one_group else launch.local_size, follows, launch)
    new_sizes = {
        old: new
        for old, new in zip(launch.global_size, sizes, strict=True)
        if new != old >= _LEAST_TELLING_SIZE
    }
    splices = tuple(
        s.write(node, str(new_sizes[value]) + re.sub(r"[^uUlL]", "", node.text))
        for node in experimenter.program.all(n.Constant)
        if (value := integer_value(node)) in new_sizes and value
    )
    note = ", with the numbers that equal it" * bool(splices or other.arguments != launch.arguments)
    case = replace(experimenter.case, launch=_with_room(launch, other)).edited(Edit(splices))
    return experimenter.run(f"global size {shown(sizes)}{note}", case)


def _with_room(old: Launch, new: Launch) -> Launch:
    """Grows the new launch's buffers with its work, and its local memory with its group."""
    growths = {
        "buffer": math.ceil(new.work_items / old.work_items),
        "local": math.ceil(math.prod(new.local_size or ()) / math.prod(old.local_size or ())),
    }
    return new.having(*(replace(a, data=a.data * growths.get(a.kind, 1)) for a in new.arguments))


def _sizes_where(runs: Runs, result: ExperimentResult) -> list[Sizes]:
    return [sizes for sizes, run in runs.items() if run["result"] == result]


def _listed(sizes: list[Sizes]) -> str:
    return joined([*map(shown, sizes)])


def _summary(subject: str, failing: Sizes, runs: Runs) -> Findings:
    """Reports at which sizes the case fails and passes, unless no other size was valid."""
    results = {sizes: run["result"] for sizes, run in runs.items()}
    if set(results.values()) <= {"is invalid"}:
        return
    results[failing] = "fails"
    good = _sizes_where(runs, "passes")
    bad = sorted([failing, *_sizes_where(runs, "fails")])
    sides = []
    if below := [sizes for sizes in good if sizes < failing]:
        sides.append(f"below at {_listed(below)}")
    if above := [sizes for sizes in good if sizes > failing]:
        sides.append(f"above at {_listed(above)}")
    text = f"it fails at {_listed(bad)}"
    text = (
        f"The {subject} matters: {text}, and passes {joined(sides)}."
        if sides
        else f"No other {subject} that was tried helps: {text}."
    )
    cells = [
        (shown(sizes), each, _TONES.get(each, "idle")) for sizes, each in sorted(results.items())
    ]
    picture = Picture(title=subject.capitalize(), cells=cells)
    need = f"the {subject} {shown(failing)}" * bool(below and above)
    yield finding("size", text, runs.values(), picture=picture, need=need)
