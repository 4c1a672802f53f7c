"""A launch says how a kernel is run: its work sizes, its arguments and the steps before it."""

import hashlib
import math
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from kreduce import keys
from kreduce.case import contents
from kreduce.syntax import grammar
from kreduce.syntax.layout import layout_of
from kreduce.syntax.types import Number, Type, dereferenced

MAX_DATA_BYTES = 2**30  # over all arguments
MAX_STEPS = 1000


Passing = Literal["buffer", "local", "value", "image", "sampler", "null", "alias"]


@dataclass(frozen=True)
class Image:
    """This describes the type, size and pixel format of an image argument."""

    type: str  # as in the kernel: image2d_t
    size: tuple[int, ...]
    order: str
    channel: str

    @property
    def identity(self) -> object:
        return keys.record(
            "Image", type=self.type, size=self.size, order=self.order, channel=self.channel
        )

    @property
    def pixel(self) -> Number:
        return Number(grammar.CHANNEL_TYPES[self.channel], grammar.CHANNEL_ORDERS[self.order])

    @property
    def pixel_bytes(self) -> int:
        return self.pixel.dtype.itemsize * self.pixel.lanes


@dataclass(frozen=True)
class Sampler:
    """This holds the settings of a sampler argument."""

    normalized: bool = False
    addressing: str = "CLAMP_TO_EDGE"
    filter: str = "NEAREST"

    @property
    def identity(self) -> object:
        return keys.record(
            "Sampler", normalized=self.normalized, addressing=self.addressing, filter=self.filter
        )


@dataclass(frozen=True)
class Argument:
    """An argument is what a launch passes for one parameter, with its data."""

    name: str
    kind: Passing
    data: bytes  # zeros for local memory, of which only the size counts
    element: Number | None  # what the launch file says the data is; None for raw bytes
    declared: Type  # what the kernel reads it as
    detail: Image | Sampler | str | None = None  # for an alias, the name of the buffer

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()[:24]

    @property
    def identity(self) -> object:
        detail = self.detail.identity if isinstance(self.detail, Image | Sampler) else self.detail
        return self.name, self.kind, self.digest, detail

    @property
    def is_stored(self) -> bool:
        """Tells whether its data lies on the device, where a kernel can change it."""
        return self.kind in ("buffer", "image")

    @property
    def is_an_integer(self) -> bool:
        """Tells whether it is one integer that is passed by value."""
        type_ = self.declared
        is_scalar = isinstance(type_, Number) and type_.lanes == 1 and not type_.is_float
        return self.kind == "value" and is_scalar

    def referring_to(self, buffer: str) -> "Argument":
        """Returns this argument as an alias of the named buffer, without data of its own."""
        return Argument(self.name, "alias", b"", self.element, self.declared, buffer)

    @cached_property
    def cycle(self) -> NDArray[Any]:
        """Returns the numbers that give its data when repeated."""
        element = self.declared if isinstance(self.declared, Number) else self.element
        return contents.cycle_in(self.data, element)

    @cached_property
    def intricacy(self) -> tuple[int, int, int]:
        return contents.intricacy(self.cycle)

    def retyped(self, parameter: Type) -> "Argument":
        """Converts the data to a type that has lost fields, lanes or elements.

        Those that are left keep their values.
        """
        new_type = dereferenced(parameter)
        old = layout_of(self.declared)
        new = layout_of(new_type)
        if not (old and new) or old.dtype == new.dtype or len(self.data) % old.size:
            return self
        element = new_type if isinstance(new_type, Number) else self.element
        data = contents.converted(self.data, old, new)
        return replace(self, data=data, element=element, declared=new_type)


class SeparateBuild(NamedTuple):
    """This marks a step for which the same source is built again, as a program of its own."""

    number: int
    options: tuple[str, ...]


@dataclass(frozen=True)
class KernelCall:
    """This step is a launch before the last one. Its buffers and images are all aliases."""

    number: int  # in the user's list of steps
    kernel: str
    launch: "Launch"
    program: SeparateBuild | None = None

    @property
    def key(self) -> tuple[int, str]:
        return self.number, ""

    @property
    def touched(self) -> list[str]:
        return [a.detail for a in self.launch.arguments if isinstance(a.detail, str)]

    @property
    def identity(self) -> object:
        build = self.program
        stored = build and keys.record("Apart", number=build.number, options=build.options)
        return self.kernel, self.launch.identity, stored


@dataclass(frozen=True)
class Write:
    """This step copies data from the host to the buffer that `content` is named after.

    An image is always written whole.
    """

    number: int
    content: Argument
    start: int = 0  # in bytes

    @property
    def key(self) -> tuple[int, str]:
        return self.number, self.content.name

    @property
    def touched(self) -> list[str]:
        return [self.content.name]

    @property
    def identity(self) -> object:
        return self.content.name, self.content.digest, self.start

    def fitted_to(self, buffer: Argument) -> "Write":
        """Cuts off the data that would run past the end of a buffer."""
        room = max(len(buffer.data) - self.start, 0)
        if len(self.content.data) <= room:
            return self
        return replace(self, content=replace(self.content, data=self.content.data[:room]))


Step = KernelCall | Write


@dataclass(frozen=True)
class Launch:
    """A launch holds the work sizes and arguments of a kernel, and the steps that come before it.

    If there are steps, the data of its buffers is what they hold before the first.
    """

    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    arguments: tuple[Argument, ...]  # in the order of the kernel's parameters
    offset: tuple[int, ...] | None = None
    repeat: int = 1
    steps: tuple[Step, ...] = ()
    buffers: tuple[Argument, ...] = ()  # those that only the steps use

    @property
    def passed(self) -> tuple[Argument, ...]:
        return *self.arguments, *self.buffers

    @property
    def calls(self) -> list[KernelCall]:
        return [step for step in self.steps if isinstance(step, KernelCall)]

    @property
    def sequence(self) -> list["Launch"]:
        return [*(call.launch for call in self.calls), self]

    @property
    def all_data(self) -> list[Argument]:
        written = (step.content for step in self.steps if isinstance(step, Write))
        return [*(a for each in self.sequence for a in each.passed), *written]

    @property
    def data_bytes(self) -> int:
        return sum(len(argument.data) for argument in self.all_data)

    @property
    def identity(self) -> str:
        """Returns the launch's part of stored keys. It must never change; see keys.py."""
        arguments = [argument.identity for argument in self.passed]
        sizes = self.global_size, self.local_size, self.offset, self.repeat
        return repr((*sizes, arguments, *(step.identity for step in self.steps)))

    @property
    def work_items(self) -> int:
        return math.prod(self.global_size)

    @property
    def group_size(self) -> tuple[int, ...]:
        """Returns the local size. Without one, each work-item counts as a group."""
        return self.local_size or (1,) * len(self.global_size)

    @property
    def group_counts(self) -> tuple[int, ...]:
        """Counts the work-groups in each dimension, including a smaller last one."""
        pairs = zip(self.global_size, self.group_size, strict=True)
        return tuple(-(-whole // part) for whole, part in pairs)

    @property
    def groups(self) -> int:
        return math.prod(self.group_counts)

    @property
    def is_uniform(self) -> bool:
        """Tells whether the local size divides the global size, or is left to the driver."""
        pairs = zip(self.global_size, self.local_size or (), strict=False)
        return all(whole % part == 0 for whole, part in pairs)

    @property
    def rank(self) -> tuple[int, ...]:
        """Returns a sort key that is lower for a simpler launch."""
        steps = len(self.calls), len(self.steps), sum(bool(call.program) for call in self.calls)
        sizes = (size for each in reversed(self.sequence) for size in each._size_rank)
        data = map(sum, zip(*(argument.intricacy for argument in self.all_data), strict=True))
        return *steps, *sizes, self.data_bytes, *data

    @property
    def _size_rank(self) -> tuple[int, ...]:
        sizes = len(self.global_size), self.work_items, math.prod(self.local_size or ())
        return *sizes, 1 + sum(self.offset) if self.offset else 0, self.repeat

    def having(self, *arguments: Argument) -> "Launch":
        """Returns the launch with these arguments added, in the place of any of the same names."""
        merged = {argument.name: argument for argument in (*self.passed, *arguments)}
        buffers = tuple(merged.pop(each.name) for each in self.buffers)
        launch = replace(self, arguments=tuple(merged.values()), buffers=buffers)
        return launch.after(self.steps)

    def argument(self, name: str) -> Argument | None:
        return next((argument for argument in self.passed if argument.name == name), None)

    def without(self, names: Container[str]) -> "Launch":
        """Returns the launch without the named arguments.

        A buffer that is also passed under another name is kept under that name.
        """
        owners = {argument.name: argument for argument in self.arguments if argument.is_stored}
        new_owners: dict[str, str] = {}
        kept = []
        for argument in (each for each in self.arguments if each.name not in names):
            if isinstance(owner := argument.detail, str) and owner in names and owner in owners:
                is_new_owner = new_owners.setdefault(owner, argument.name) == argument.name
                inherited = replace(owners[owner], name=argument.name, declared=argument.declared)
                argument = (
                    inherited if is_new_owner else replace(argument, detail=new_owners[owner])
                )
            kept.append(argument)
        left = (
            each for each in self.arguments if each.name in names and each.name not in new_owners
        )
        launch = replace(self, arguments=tuple(kept), buffers=(*self.buffers, *left))
        return launch.after(with_buffers_renamed(step, new_owners) for step in self.steps)

    def after(self, steps: Iterable[Step]) -> "Launch":
        """Returns the launch with these steps before it.

        It keeps only the buffers that some launch takes, in the order of their use.
        """
        stored = {each.name: each for each in self.passed}
        listed = list(steps)
        own = {each.name for each in self.arguments}
        taken = own.union(*(step.touched for step in listed if isinstance(step, KernelCall)))
        fitted = (
            s.fitted_to(stored[s.content.name]) if isinstance(s, Write) else s for s in listed
        )
        kept = tuple(
            s
            for s in fitted
            if isinstance(s, KernelCall) or (s.content.data and s.content.name in taken)
        )
        used = dict.fromkeys(name for step in kept for name in step.touched if name not in own)
        return replace(self, steps=kept, buffers=tuple(stored[name] for name in used))

    def with_each_call(self, change: Callable[[KernelCall], KernelCall]) -> "Launch":
        return self.after(change(s) if isinstance(s, KernelCall) else s for s in self.steps)


def with_buffers_renamed(step: Step, names: dict[str, str]) -> Step:
    if isinstance(step, Write):
        name = step.content.name
        return replace(step, content=replace(step.content, name=names.get(name, name)))
    arguments = tuple(
        replace(each, detail=names.get(each.detail, each.detail))
        if isinstance(each.detail, str)
        else each
        for each in step.launch.arguments
    )
    return replace(step, launch=replace(step.launch, arguments=arguments))
