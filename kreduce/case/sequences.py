"""These functions join steps over named buffers into one launch, and take them apart again."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from kreduce.case.case import Case
from kreduce.case.launch import Argument, KernelCall, Launch, Step, Write, with_buffers_renamed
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


def all_steps(launch: Launch, kernel: str) -> list[Step]:
    """Lists the steps with the last launch, which gets the number after the others'."""
    number = 1 + max((step.number for step in launch.steps), default=0)
    return [*launch.steps, replace(as_a_call(launch, kernel), number=number)]


def filled(launch: Launch, contents: Mapping[str, bytes]) -> Launch:
    """Returns a launch whose buffers begin with these contents."""
    return launch.having(*(_holding(a, contents[a.name]) for a in launch.passed if a.is_stored))


def _holding(argument: Argument, data: bytes) -> Argument:
    """An argument that stays the same keeps its digest."""
    return argument if data == argument.data else replace(argument, data=data)


@dataclass(frozen=True)
class Memory:
    """What a sequence's buffers hold between two steps."""

    buffers: Mapping[str, Argument]

    @classmethod
    def of(cls, launch: Launch) -> "Memory":
        return cls({each.name: each for each in launch.passed if each.is_stored})

    @property
    def contents(self) -> dict[str, bytes]:
        return {name: each.data for name, each in self.buffers.items()}

    def holding(self, contents: Mapping[str, bytes]) -> "Memory":
        return Memory({k: _holding(a, contents.get(k, a.data)) for k, a in self.buffers.items()})

    def after_a_write(self, write: Write) -> "Memory":
        name = write.content.name
        new = write.content.data
        old = self.buffers[name].data
        return self.holding({name: old[: write.start] + new + old[write.start + len(new) :]})

    def after_a_call(self, call: KernelCall, output: Mapping[str, bytes]) -> "Memory":
        """`output` is that of the call's own case."""
        return self.holding({shared: output[own] for shared, own in _own_names(call).items()})

    def output_of(self, call: KernelCall) -> dict[str, bytes]:
        """Returns the buffers that a call takes, under their names in its own case."""
        return {own: self.buffers[shared].data for shared, own in _own_names(call).items()}

    def case_of(self, whole: Case, call: KernelCall) -> Case:
        """Returns the case that makes only this call, on these buffers."""
        options = call.program.options if call.program else whole.options
        launch = ending_in(call, [], self.buffers.values())
        return replace(whole, kernel=call.kernel, launch=launch, options=options)


def _own_names(call: KernelCall) -> dict[str, str]:
    """Maps each buffer that a call takes to the first parameter that gets it."""
    arguments = reversed(call.launch.arguments)
    return {each.detail: each.name for each in arguments if isinstance(each.detail, str)}
