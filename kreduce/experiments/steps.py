"""Which of the steps before a launch the failure needs."""

from collections.abc import Iterator
from dataclasses import replace

from kreduce.case.launch import Call
from kreduce.experiments.finding import Finding, finding, passes
from kreduce.experiments.lab import Lab
from kreduce.passes.steps import in_place_of

_MOST_STEPS = 8


def needed_steps(lab: Lab) -> Iterator[Finding]:
    case = lab.case
    if not (lab.is_launched and (launch := case.launch)):
        return
    for number, step in list(enumerate(launch.steps, 1))[-_MOST_STEPS:]:
        is_call = isinstance(step, Call)
        name = step.kernel if isinstance(step, Call) else step.content.name
        what = f"the launch of `{name}`" if is_call else f"the write to `{name}`"
        shorter = replace(case, launch=in_place_of(step, [], launch))
        if passes(run := lab.run(f"without step {number}", shorter)):
            function = case.program.functions.get(name) if is_call else None
            text = f"Step {number}, {what}, must come first: without it, `{case.kernel}` passes."
            yield finding("step", text, [run], lab.place(function) if function else None)
        if isinstance(step, Call) and step.program:
            merged = replace(case, launch=in_place_of(step, [replace(step, program=None)], launch))
            if passes(run := lab.run(f"step {number} from the same program", merged)):
                text = f"Step {number} needs a program of its own: with a single one, all passes."
                yield finding("step", text, [run])
