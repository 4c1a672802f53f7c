"""This module reads a launch file's [[step]] tables, and the named buffers that they share."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count

from kreduce.case import sequences
from kreduce.case.data import DATA_KEYS, RANDOM_KEYS, read_data
from kreduce.case.entries import (
    LAUNCH_KEYS,
    data_type,
    passing_of,
    read_argument,
    read_launch,
    says_its_size,
)
from kreduce.case.launch import (
    MAX_DATA_BYTES,
    MAX_STEPS,
    Argument,
    Image,
    KernelCall,
    Launch,
    SeparateBuild,
    Write,
)
from kreduce.case.recipes import PROGRAM_KEYS, Recipes, recipes_in
from kreduce.case.tables import Table
from kreduce.errors import suggest
from kreduce.syntax import nodes as n
from kreduce.syntax.layout import layout_of
from kreduce.syntax.naming import unused_name
from kreduce.syntax.program import Program
from kreduce.syntax.types import Other

_WRITE_KEYS = ("write", "start", "type", "count", *DATA_KEYS, *RANDOM_KEYS)


def check_outline(table: Table) -> None:
    """Refuses too many steps, a key in the wrong table, and a write as the last step."""
    if not (steps := table.tables("step")):
        for key in table.entries.keys() & {"step", "buffers"}:
            table.refuse(key, "there is no [[step]]; add one for each launch, or remove this")
        return
    if len(steps) > MAX_STEPS:
        table.refuse("step", f"there are over {MAX_STEPS:,}; keep the last ones")
    for key in (key for key in ("kernel", *LAUNCH_KEYS) if key in table.entries):
        table.refuse(key, "with steps, each launch has its own; move it into the last [[step]]")
    for step in steps:
        is_write = "write" in step.entries
        step.allow_only(_WRITE_KEYS if is_write else ("kernel", *LAUNCH_KEYS, *PROGRAM_KEYS))
    if "write" in steps[-1].entries:
        steps[-1].refuse("write", "the last step must be a launch; remove this one")
    for key in (key for key in PROGRAM_KEYS if key in steps[-1].entries):
        steps[-1].refuse(
            key, "the last step is built from the kernel's file; move its options to the top"
        )


class StepReader:
    """This reads the steps of a launch file into one `Launch`."""

    def __init__(
        self, table: Table, program: Program, renamed: Mapping[Recipes, Mapping[str, str]]
    ) -> None:
        self._table = table
        self._program = program
        self._renamed = renamed
        self._steps = table.tables("step")
        self._declared = table.table("buffers")
        self._buffers: dict[str, Argument] = {}
        self._numbers: dict[Recipes, int] = {}
        self._room = MAX_DATA_BYTES

    def launch(self, last_kernel: n.Function) -> Launch:
        # Launches are read first, since a buffer has the type of the first parameter that takes it.
        numbered = dict(enumerate(self._steps, 1))
        calls = {
            number: self._call(number, step, last_kernel if number == len(numbered) else None)
            for number, step in numbered.items()
            if "write" not in step.entries
        }
        last = calls.pop(len(numbered))
        del numbered[last.number]
        before = [calls.get(number) or self._write(number, t) for number, t in numbered.items()]
        used = [step for step in before if step]
        return sequences.ending_in(last, used, self._buffers.values())

    def _call(self, number: int, step: Table, kernel: n.Function | None) -> KernelCall:
        recipes = recipes_in(step, self._table)
        kernel = kernel or self._kernel(step, recipes)
        options = recipes[0].options
        launch = read_launch(step, self._program, kernel, options, self._room, self._named_buffer)
        self._room -= launch.data_bytes
        own: dict[str, str] = {}  # buffers that only this launch has get names too
        for each in (each for each in launch.arguments if each.is_stored):
            taken = {*self._buffers, *self._declared.entries}
            name = own[each.name] = unused_name(each.name, taken)
            self._buffers[name] = replace(each, name=name)
        entries = step.table("args").entries
        arguments = tuple(
            each.referring_to(own[str(each.detail) if each.kind == "alias" else each.name])
            if each.is_stored or (each.kind == "alias" and "same_as" in entries[each.name])
            else each
            for each in launch.arguments
        )
        return KernelCall(
            number, kernel.name, replace(launch, arguments=arguments), self._separate_build(recipes)
        )

    def _kernel(self, step: Table, recipes: Recipes) -> n.Function:
        kernels = self._program.kernels
        name = step.text("kernel")
        if name is None and len(kernels) > 1:
            step.refuse("kernel", f"is missing; {suggest('', kernels)}")
        name = name or next(iter(kernels))
        if kernel := kernels.get(self._renamed.get(recipes, {}).get(name, name)):
            return kernel
        step.refuse("kernel", f"the source has no kernel '{name}'; {suggest(name, kernels)}")

    def _separate_build(self, recipes: Recipes) -> SeparateBuild | None:
        """Returns the build of a step's program, or None if it is the last launch's program."""
        if recipes == recipes_in(self._steps[-1], self._table):
            return None
        taken = {*self._numbers.values(), *(step.whole("program") for step in self._steps)}
        free = recipes[0].program or next(each for each in count(2) if each not in taken)
        return SeparateBuild(self._numbers.setdefault(recipes, free), recipes[0].options)

    def _named_buffer(self, args: Table, parameter: n.Symbol) -> Argument | None:
        """Reads an entry such as `{ buffer = "a" }`, and returns None for any other."""
        given = args.entries.get(parameter.name)
        if not (isinstance(given, dict) and "buffer" in given):
            return None
        entry = args.nested(parameter.name, given)
        kind, declared = passing_of(parameter)
        entry.allow_only(("buffer",), "its data is under [buffers]")
        name = self._name_in(entry, "buffer")
        if kind not in ("buffer", "image"):
            entry.refuse("buffer", "this parameter takes no buffer; give it a value of its own")
        if name not in self._buffers:
            symbol = replace(parameter, name=name)
            first = read_argument(self._declared, symbol, self._program, self._room, [])
            if not first.is_stored:
                self._declared.refuse(name, "has no data; give it some, as in { count = 64 }")
            self._buffers[name] = first
            self._room -= len(first.data)
        buffer = self._buffers[name]
        image = buffer.detail.type if isinstance(buffer.detail, Image) else None
        if image != (declared.name if kind == "image" and isinstance(declared, Other) else None):
            entry.refuse("buffer", f"'{name}' is of another kind in an earlier step; name another")
        return Argument(parameter.name, "alias", b"", buffer.element, declared, name)

    def _name_in(self, table: Table, key: str) -> str:
        if (name := table.text(key) or "") not in (known := self._declared.entries):
            remedy = suggest(name, known) if known else "describe it there"
            table.refuse(key, f"'{name}' is not under [buffers]; {remedy}")
        return name

    def _write(self, number: int, step: Table) -> Write | None:
        """Reads a write step, or returns None if no launch takes its buffer."""
        if (buffer := self._buffers.get(self._name_in(step, "write"))) is None:
            return None
        start = step.whole("start", least=0) or 0
        type_ = data_type(step, buffer.element or buffer.declared, self._program)
        layout = layout_of(type_)
        left = len(buffer.data) - start
        if layout and left > 0 and not says_its_size(step):
            step = replace(step, entries=step.entries | {"count": max(left // layout.size, 1)})
        data, element = read_data(step, type_, self._room)
        if not 0 < len(data) <= left or (buffer.kind == "image" and len(data) != len(buffer.data)):
            step.refuse(
                "write",
                f"{len(data)} bytes from byte {start} do not fit the {len(buffer.data)} of "
                f"{buffer.name}; change the count (an image is written whole)",
            )
        self._room -= len(data)
        content = Argument(buffer.name, "buffer", data, element, buffer.declared)
        return Write(number, content, start)
