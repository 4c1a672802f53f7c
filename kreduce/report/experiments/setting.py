"""Where a failure shows: in which values, under which options, and on which devices."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kreduce.errors import DeviceLostError, DriverError
from kreduce.execution.failures import Kind
from kreduce.execution.requests import Role, Target
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import Experiment, Finding, Picture, finding, passes
from kreduce.validity.outputs import wrong_numbers

UNOPTIMIZED = "-cl-opt-disable"
_MOST_CELLS = 64


def wrong_elements(experimenter: Experimenter) -> Iterator[Finding]:
    launch = experimenter.case.launch
    output = experimenter.failure.output
    if not (launch and output and experimenter.expected):
        return
    run = Experiment(
        change="the reduced case as it is", result="fails", detail=str(experimenter.failure)
    )
    for argument in (each for each in launch.passed if each.name in experimenter.failure.buffers):
        name = argument.name
        wrong = wrong_numbers(
            argument, output[name], experimenter.expected[name], experimenter.tester.tolerance
        )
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
        yield finding(
            "output", text, [run], picture=Picture(title=f"Elements of `{name}`{note}", cells=cells)
        )


def needed_options(experimenter: Experimenter) -> Iterator[Finding]:
    case = experimenter.case
    for option in (each for each in case.options if not each.startswith("-D")):
        rest = tuple(each for each in case.options if each != option)
        if passes(run := experimenter.run(f"without `{option}`", replace(case, options=rest))):
            text = f"The option `{option}` is needed: without it, the kernel passes."
            yield finding("option", text, [run])
    if UNOPTIMIZED not in case.options:
        run = experimenter.run(
            f"with `{UNOPTIMIZED}`", replace(case, options=(*case.options, UNOPTIMIZED))
        )
        head = {"passes": "It needs the optimiser: it", "fails": "Optimising is not needed: it"}
        text = f"{head.get(run['result'], 'It')} {run['result']} with `{UNOPTIMIZED}`."
        yield finding("optimization", text, [run])


def other_devices(experimenter: Experimenter) -> Iterator[Finding]:
    tester = experimenter.tester
    executor = experimenter.executor
    if tester.signature.reads_binaries:
        return
    is_harmless = experimenter.failure.kind not in (Kind.HANG, Kind.CRASH)
    for device in executor.devices(experimenter.inputs.driver):
        # Nobody asked for the reset of another GPU, which may drive a display.
        is_safe = device.isolates_failures or is_harmless
        if device != tester.device and is_safe and not device.is_oclgrind:
            name = replace(device, host=None)
            target = Target(device, Role.OTHER)
            try:
                run = experimenter.run(f"on {name}", experimenter.case, target)
            except (DriverError, DeviceLostError) as error:
                run = Experiment(change=f"on {name}", result="could not run", detail=str(error))
            finally:
                executor.release(target)
            yield finding("device", f"On {name}, it {run['result']}.", [run])
