"""Finds the first step of a sequence whose output is wrong."""

from dataclasses import replace

from kreduce.case.case import Case
from kreduce.case.launch import KernelCall, SeparateBuild, Write
from kreduce.case.sequences import Memory, all_steps
from kreduce.validity.checks import Fault
from kreduce.validity.references import References


def first_wrong_step(references: References, case: Case) -> tuple[KernelCall, Case] | None:
    """Returns that step, and the case that makes it alone.

    Each step is compared on what the device left before it, so legal differences do not add up.
    """
    launch = case.launch
    assert launch
    steps = all_steps(launch, case.kernel)
    memory = Memory.of(launch)
    for index, step in enumerate(steps):
        if isinstance(step, Write):
            memory = memory.after_a_write(step)
            continue
        references.executor.show(f"looking for the first wrong step, at step {step.number}")
        alone = memory.case_of(case, step)
        # The device makes all steps up to here, since the failure may need those before.
        main = SeparateBuild(0, case.options) if step.program else None
        before = tuple(
            replace(each, program=None if each.program == step.program else each.program or main)
            if isinstance(each, KernelCall)
            else each
            for each in steps[:index]
        )
        start = replace(step.launch, steps=before, buffers=(*Memory.of(launch).buffers.values(),))
        ran = references.on_the_device(replace(alone, launch=start))
        if isinstance(ran, Fault):
            return None
        memory = memory.holding(ran.expected or {})
        if references.compare(alone, memory.output_of(step)).differences:
            return step, alone
    return None
