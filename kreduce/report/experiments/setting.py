"""Finds out where a failure shows: in which values, under which options, and on which devices."""

from dataclasses import replace

import numpy as np

from kreduce.case.case import Case
from kreduce.errors import DeviceLostError, DriverError
from kreduce.execution.failures import Kind
from kreduce.execution.requests import Role, Target
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import Findings, Picture, experiment, finding
from kreduce.validity.outputs import wrong_numbers

UNOPTIMIZED = "-cl-opt-disable"
_MOST_CELLS = 64


def wrong_elements(experimenter: Experimenter) -> Findings:
    """Reports which elements of each buffer are wrong. It needs no further run."""
    launch = experimenter.case.launch
    failure = experimenter.failure
    if not (launch and failure.output and (expected := experimenter.expected)):
        return
    run = experiment("the reduced case as it is", "fails", failure)
    tolerance = experimenter.tester.tolerance
    for argument in (each for each in launch.passed if each.name in failure.buffers):
        name = argument.name
        wrong = wrong_numbers(argument, failure.output[name], expected[name], tolerance)
        elements = np.flatnonzero(wrong.any(axis=1))
        count = len(wrong)
        first = int(elements[0])
        text = f"`{name}` is wrong in {len(elements):,} of its {count:,} elements"
        text = f"{text}, first at [{first}]." if count > 1 else f"`{name}[0]` is wrong."
        start = first - first % _MOST_CELLS
        cells = [
            (f"[{index}]", *(("wrong", "bad") if wrong[index].any() else ("right", "good")))
            for index in range(start, min(start + _MOST_CELLS, count))
        ]
        note = ", as many as there are work-items" * (count == launch.work_items > 1)
        picture = Picture(title=f"Elements of `{name}`{note}", cells=cells)
        yield finding("output", text, [run], picture=picture)


def without_option(case: Case, option: str) -> Case:
    return replace(case, options=tuple(each for each in case.options if each != option))


def unoptimized(case: Case) -> Case:
    return replace(case, options=(*case.options, UNOPTIMIZED))


def needed_options(experimenter: Experimenter) -> Findings:
    """Reports the build options that the failure needs, and whether it needs the optimiser."""
    case = experimenter.case
    for option in case.options:
        if not option.startswith("-D"):
            text = f"The option `{option}` is needed: without it, the kernel passes."
            changed = without_option(case, option)
            yield from experimenter.if_it_passes(f"without `{option}`", changed, "option", text)
    if UNOPTIMIZED not in case.options:
        run = experimenter.run(f"with `{UNOPTIMIZED}`", unoptimized(case))
        head = {"passes": "It needs the optimiser: it", "fails": "Optimising is not needed: it"}
        text = f"{head.get(run['result'], 'It')} {run['result']} with `{UNOPTIMIZED}`."
        yield finding("optimization", text, [run])


def other_devices(experimenter: Experimenter) -> Findings:
    """Reports what the case does on each other device on which it is safe to try."""
    executor = experimenter.executor
    if experimenter.reads_binaries:
        return
    is_harmless = experimenter.failure.kind not in (Kind.HANG, Kind.CRASH)
    for device in executor.devices(experimenter.inputs.driver):
        # Nobody asked for the reset of another GPU, which may drive a display.
        is_safe = device.isolates_failures or is_harmless
        if device != experimenter.device and is_safe and not device.is_oclgrind:
            name = replace(device, host=None)
            target = Target(device, Role.OTHER)
            try:
                run = experimenter.run(f"on {name}", experimenter.case, target)
            except (DriverError, DeviceLostError) as error:
                run = experiment(f"on {name}", "could not run", error)
            finally:
                executor.release(target)
            yield finding("device", f"On {name}, it {run['result']}.", [run])
