"""Which of the steps before a launch the failure needs."""

from collections.abc import Iterator
from dataclasses import replace

from kreduce.case.launch import KernelCall
from kreduce.passes.steps import in_place_of
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import Finding, finding, passes

_MOST_STEPS = 8


def needed_steps(experimenter: Experimenter) -> Iterator[Finding]:
    case = experimenter.case
    if not (experimenter.is_launched and (launch := case.launch)):
        return
    for number, step in list(enumerate(launch.steps, 1))[-_MOST_STEPS:]:
        is_call = isinstance(step, KernelCall)
        name = step.kernel if isinstance(step, KernelCall) else step.content.name
        what = f"the launch of `{name}`" if is_call else f"the write to `{name}`"
        shorter = replace(case, launch=in_place_of(step, [], launch))
        if passes(run := experimenter.run(f"without step {number}", shorter)):
            function = case.program.functions.get(name) if is_call else None
            text = f"Step {number}, {what}, must come first: without it, `{case.kernel}` passes."
            yield finding("step", text, [run], experimenter.place(function) if function else None)
        if isinstance(step, KernelCall) and step.program:
            merged = replace(case, launch=in_place_of(step, [replace(step, program=None)], launch))
            if passes(run := experimenter.run(f"step {number} from the same program", merged)):
                text = f"Step {number} needs a program of its own: with a single one, all passes."
                yield finding("step", text, [run])
