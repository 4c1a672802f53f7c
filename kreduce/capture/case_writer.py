"""Writes a draft as a case. The kernels' signatures give the arguments their names and types."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from kreduce.capture.case_folder import CaseFolder
from kreduce.capture.draft import Draft, DraftArgument, DraftLaunch
from kreduce.capture.sources import Sources
from kreduce.case import sequences
from kreduce.case.entries import passing_of
from kreduce.case.launch import Argument, Image, KernelCall, Launch, Sampler, Step, Write
from kreduce.case.reader import QUERY_KEY
from kreduce.case.writer import Entries, LaunchWriter
from kreduce.errors import InputError
from kreduce.inputs.probes import Prober
from kreduce.inputs.settings import Settings
from kreduce.storage.file_names import LAUNCH
from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.naming import unused_name
from kreduce.syntax.types import Number, Other

SEQUENCE = "sequence.toml"
OUTPUTS = "outputs"


def write_case(
    draft: Draft, settings: Settings, folder: CaseFolder, prober: Callable[[], Prober | None]
) -> None:
    """Writes the last launch alone, and all of them as a sequence."""
    last = draft.launches[-1]
    sources = Sources(settings, folder, last.units, prober)

    def save(name: str, writer: LaunchWriter) -> None:
        written = writer.finished({}, {str(key): value for key, value in draft.failure.items()})
        for file, data in (*written.data_files.items(), (name, written.text.encode())):
            folder.write(file, data)

    kernel = sources.kernel(last)
    alone = launch_alone(kernel, last) if last.global_size else None
    writer = LaunchWriter("data")
    writer.add_single({**sources.head, QUERY_KEY: last.queries_binary or None}, kernel.name, alone)
    save(LAUNCH, writer)
    for index, data in last.outputs.items():
        folder.write(f"{OUTPUTS}/{kernel.parameters[index].name}.bin", data)
    if len(draft.launches) > 1 and (whole := _sequence(sources, draft.launches)):
        save(SEQUENCE, whole)


def launch_alone(kernel: n.Function, launch: DraftLaunch) -> Launch:
    steps = _Steps()
    (call,) = steps.of(kernel, launch)
    assert isinstance(call, KernelCall)
    return sequences.ending_in(call, [], steps.buffers.values())


def _sequence(sources: Sources, launches: Sequence[DraftLaunch]) -> LaunchWriter | None:
    """Returns a launch file for all the launches, or None if it would have only one step.

    A launch that cannot be saved is left out, and what it produced becomes a write.
    """
    steps = _Steps()
    listed = list[tuple[Step, Entries]]()
    for launch in launches:
        with suppress(InputError):
            is_main = launch.units == launches[-1].units
            program = {} if is_main else sources.keys(launch.units)
            listed += [(step, program) for step in steps.of(sources.kernel(launch), launch)]
    if len(listed) == 1:
        return None
    writer = LaunchWriter("data")
    writer.add_steps(sources.head, steps.buffers.values(), listed)
    return writer


class _Steps:
    """Turns draft launches into the steps of a sequence, with the buffers that they share."""

    def __init__(self) -> None:
        self.buffers: dict[Hashable, Argument] = {}
        self._digests: dict[Hashable, str] = {}

    def of(self, kernel: n.Function, launch: DraftLaunch) -> list[Step]:
        """Returns the writes that come before a launch, and then the launch."""
        assert launch.global_size
        pairs = zip(kernel.parameters, launch.arguments, strict=True)
        own = [(_argument(launch, each, given), given) for each, given in pairs]
        writes: dict[Hashable, Write] = {}
        arguments = tuple(self._shared(own, writes))
        self._digests |= {given.identity: given.digests[1] for _, given in own}
        sizes = Launch(launch.global_size, launch.local_size, arguments, launch.offset)
        return [*writes.values(), KernelCall(0, kernel.name, sizes)]

    def _shared(
        self, own: list[tuple[Argument, DraftArgument]], writes: dict[Hashable, Write]
    ) -> Iterator[Argument]:
        """Yields the arguments, with each buffer replaced by a reference to a shared one.

        A buffer that has changed since its last launch gets an entry in `writes`.
        """
        for argument, given in own:
            key = object() if given.identity is None else given.identity
            if not argument.is_stored:
                yield argument
                continue
            taken = {each.name for each in self.buffers.values()}
            new = replace(argument, name=unused_name(argument.name, taken))
            name = self.buffers.setdefault(key, new).name
            if self._digests.get(key, given.digests[0]) != given.digests[0]:
                writes[key] = Write(0, replace(argument, name=name, kind="buffer", detail=None))
            yield argument.referring_to(name)


def _argument(launch: DraftLaunch, parameter: n.Symbol, given: DraftArgument) -> Argument:
    """Reads a draft's argument as the kind and type that its parameter declares."""
    name = parameter.name
    kind, declared = passing_of(parameter)
    detail = given.detail
    data = {"value": given.raw, "local": bytes(given.size)}.get(kind, given.contents)
    element = declared if isinstance(declared, Number) else None
    if kind == "buffer" and data is None and not (given.problem or any(given.raw or b"")):
        return Argument(name, "null", b"", element, declared)
    if kind == "sampler" and isinstance(detail, Sampler):
        return Argument(name, kind, b"", None, declared, detail)
    if kind == "image" and isinstance(detail, Image) and isinstance(declared, Other) and data:
        size = detail.size[: grammar.IMAGE_DIMENSIONS[declared.name]]
        image = replace(detail, type=declared.name, size=size)
        if math.prod(size) * image.pixel_bytes == len(data):
            return Argument(name, kind, data, image.pixel, image.pixel, image)
    elif kind in ("value", "local", "buffer") and data:
        fits = element and len(data) % element.size == 0
        return Argument(name, kind, data, element if fits else None, declared)
    why = given.problem or f"no {kind} is on record for it; an extension may have made it"
    raise InputError(
        f"{launch.origin}: the argument {name} of {launch.kernel} cannot be saved ({why}); "
        "pick another launch, or run the kernel from a program of your own with --script"
    )
