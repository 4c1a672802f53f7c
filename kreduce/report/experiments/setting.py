"""Finds out where a failure shows: in which values, and under which options."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from kreduce.case.case import Case
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import Findings, Picture, experiment, finding, passes
from kreduce.validity.outputs import wrong_numbers

UNOPTIMIZED = "-cl-opt-disable"
_MOST_CELLS = 64


def wrong_elements(experimenter: Experimenter) -> Findings:
    """Reports which elements of each buffer are wrong. It needs no further run."""
    launch = experimenter.case.launch
    failure = experimenter.failure
    if not (launch and failure.output and (expected := experimenter.approval.expected)):
        return
    run = experiment("the reduced case as it is", "fails", failure)
    tolerance = experimenter.tester.tolerance
    for argument in (each for each in launch.passed if each.name in failure.buffers):
        name = argument.name
        wrong = wrong_numbers(
            argument,
            failure.output[name],
            expected[name],
            tolerance,
            experimenter.approval.alternatives(),
        )
        elements = np.flatnonzero(wrong.any(axis=1))
        if (count := len(wrong)) == 1:  # The failure itself says all.
            continue
        first = int(elements[0])
        text = f"`{name}` is wrong in {len(elements):,} of its {count:,} elements"
        text += f", first at [{first}]."
        start = first - first % _MOST_CELLS
        cells = [
            (f"[{index}]", *(("wrong", "bad") if wrong[index].any() else ("right", "good")))
            for index in range(start, min(start + _MOST_CELLS, count))
        ]
        note = ", as many as there are work-items" * (count == launch.work_items)
        picture = Picture(title=f"Elements of `{name}`{note}", cells=cells)
        yield finding("output", text, [run], picture=picture)


def option_changes(case: Case, removable: Iterable[str]) -> Iterator[tuple[str, str, Case]]:
    """Drops each removable option but the macros, and then turns the optimiser off.

    Yields the option, the change in words, and the changed case.
    """
    for option in removable:
        if option in case.options and not option.startswith("-D"):
            rest = tuple(each for each in case.options if each != option)
            yield option, f"without `{option}`", replace(case, options=rest)
    if UNOPTIMIZED not in case.options:
        options = *case.options, UNOPTIMIZED
        yield UNOPTIMIZED, f"with `{UNOPTIMIZED}`", replace(case, options=options)


def needed_options(experimenter: Experimenter) -> Findings:
    """Reports the build options that the failure needs, and whether it needs the optimiser."""
    case = experimenter.case
    for option, change, changed in option_changes(case, case.options):
        if option in case.options:
            text = f"The option `{option}` is needed: without it, the kernel passes."
            need = f"the option `{option}`"
            yield from experimenter.if_it_passes(change, changed, "option", text, need=need)
            continue
        run = experimenter.run(change, changed)
        head = {"passes": "It needs the optimiser: it", "fails": "It also"}
        text = f"{head.get(run['result'], 'It')} {run['result']} {change}."
        yield finding("optimization", text, [run], need="the optimiser" * passes(run))
