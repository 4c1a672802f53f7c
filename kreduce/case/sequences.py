"""Puts steps over named buffers together as one launch, and takes them apart again."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from itertools import count

from kreduce.case.launch import Argument, KernelCall, Launch, Step, with_buffers_renamed


def unused_name(wanted: str, taken: Container[str]) -> str:
    numbered = (f"{wanted}_{number}" for number in count(2))
    return wanted if wanted not in taken else next(n for n in numbered if n not in taken)


def ending_in(last: KernelCall, before: Sequence[Step], buffers: Iterable[Argument]) -> Launch:
    """The buffers that the last launch takes become its arguments, under its parameters' names."""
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
    """The steps as far as this one. All buffers keep their names, so it is only fit to be run."""
    before = launch.steps[: [step.key for step in launch.steps].index(call.key)]
    buffers = tuple(each for each in launch.passed if each.is_stored)
    return replace(call.launch, steps=before, buffers=buffers)


def as_a_call(launch: Launch, kernel: str) -> KernelCall:
    """The last launch in the form of an earlier one."""
    arguments = tuple(a.referring_to(a.name) if a.is_stored else a for a in launch.arguments)
    alone = replace(launch, arguments=arguments, steps=(), buffers=())
    return KernelCall(len(launch.steps) + 1, kernel, alone)
