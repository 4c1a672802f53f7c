"""These functions join steps over named buffers into one launch, and take them apart again."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kreduce.case.launch import Argument, KernelCall, Launch, Step, with_buffers_renamed
from kreduce.syntax.naming import unused_name


def ending_in(last: KernelCall, before: Sequence[Step], buffers: Iterable[Argument]) -> Launch:
    """Returns the launch that runs `last` after the steps `before`.

    The buffers that `last` takes become the launch's arguments, under the names of its parameters.
    """
    stored = {each.name: each for each in buffers if each.is_stored}
    names: dict[str, str] = {}
    arguments = []
    for argument in last.launch.arguments:
        if isinstance(buffer := argument.detail, str) and buffer in names:
            argument = argument.referring_to(names[buffer])
        elif isinstance(buffer, str):
            names[buffer] = argument.name
            declared = stored[buffer].declared if stored[buffer].detail else argument.declared
            argument = replace(stored[buffer], name=argument.name, declared=declared)
        arguments.append(argument)
    others = [each for each in stored.values() if each.name not in names]
    taken = {each.name for each in arguments}
    for each in others:
        names[each.name] = unused_name(each.name, taken)
        taken.add(names[each.name])
    renamed = tuple(replace(each, name=names[each.name]) for each in others)
    launch = replace(last.launch, arguments=tuple(arguments), buffers=renamed)
    return launch.after(with_buffers_renamed(step, names) for step in before)


def up_to(launch: Launch, call: KernelCall) -> Launch:
    """Returns the launch that stops after an earlier call.

    All buffers keep their names, so the result is only fit to be run.
    """
    before = launch.steps[: [step.key for step in launch.steps].index(call.key)]
    buffers = tuple(each for each in launch.passed if each.is_stored)
    return replace(call.launch, steps=before, buffers=buffers)


def as_a_call(launch: Launch, kernel: str) -> KernelCall:
    """Returns the last launch in the form of an earlier one."""
    arguments = tuple(a.referring_to(a.name) if a.is_stored else a for a in launch.arguments)
    alone = replace(launch, arguments=arguments, steps=(), buffers=())
    return KernelCall(len(launch.steps) + 1, kernel, alone)
