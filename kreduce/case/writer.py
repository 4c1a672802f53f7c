"""This module writes a launch file, with each argument in the shortest form that is exact."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import tomli_w

from kreduce.case.case import Case
from kreduce.case.contents import shortest_cycle
from kreduce.case.launch import Argument, Image, KernelCall, Launch, Sampler, Step, Write
from kreduce.case.reader import FORMAT, FORMAT_WITH_STEPS, QUERY_KEY
from kreduce.case.sequences import as_a_call
from kreduce.syntax.layout import layout_of
from kreduce.syntax.types import Number, Record

# Longer data is unreadable in a line, and goes to a file.
_MAX_INLINE_NUMBERS = 256
_MAX_INLINE_BYTES = 1024

Entries = Mapping[str, Any]


@dataclass(frozen=True)
class WrittenLaunch:
    """This holds the text of a launch file, and the data files that it names."""

    text: str
    data_files: dict[str, bytes]  # named by content, so that a new one never replaces an old one


def write_launch(
    case: Case, failure: Mapping[str, str | float], file_prefix: str = "data"
) -> WrittenLaunch:
    writer = LaunchWriter(file_prefix)
    launch = case.launch
    head = {"options": shlex.join(case.options) or None, QUERY_KEY: case.queries_binary or None}
    if launch and launch.steps:
        steps = [*launch.steps, as_a_call(launch, case.kernel)]
        writer.add_steps(head, launch.passed, [(step, _program_of(step)) for step in steps])
    else:
        writer.add_single(head, case.kernel, launch)
    return writer.finished(dict(case.environment), failure)


def _program_of(step: Step) -> Entries:
    build = step.program if isinstance(step, KernelCall) else None
    return {"program": build.number, "options": shlex.join(build.options)} if build else {}


class LaunchWriter:
    """This collects the sections and data files of a launch file, and renders them."""

    def __init__(self, file_prefix: str) -> None:
        self._prefix = file_prefix
        self._sections: list[tuple[str, Entries]] = []
        self._files: dict[str, bytes] = {}

    def add_single(self, head: Entries, kernel: str, launch: Launch | None) -> None:
        version = FORMAT_WITH_STEPS if head.get("link") else FORMAT
        top = {"format": version, "kernel": kernel or None, **(_sizes(launch) if launch else {})}
        self._sections += [("", top | dict(head))]
        self._sections += [("[args]", self._entries(launch.arguments if launch else ()))]

    def add_steps(
        self, head: Entries, buffers: Iterable[Argument], steps: Iterable[tuple[Step, Entries]]
    ) -> None:
        """Adds the buffers and the steps. Each step comes with the keys that name its program."""
        self._sections += [("", {"format": FORMAT_WITH_STEPS, **head})]
        self._sections += [("[buffers]", self._entries(a for a in buffers if a.is_stored))]
        for step, program in steps:
            if isinstance(step, Write):
                where = {"write": step.content.name, "start": step.start or None}
                data = self._data_entry(step.content)
                self._sections += [("[[step]]", where | data)]
            else:
                top = {"kernel": step.kernel, **program, **_sizes(step.launch)}
                arguments = self._entries(step.launch.arguments, "buffer")
                self._sections += [("[[step]]", top), ("[step.args]", arguments)]

    def _entries(self, arguments: Iterable[Argument], alias_key: str = "same_as") -> Entries:
        return {
            each.name: {alias_key: each.detail}
            if isinstance(each.detail, str)
            else self._entry(each)
            for each in arguments
        }

    def _entry(self, argument: Argument) -> dict[str, Any]:
        match detail := argument.detail:
            case Sampler():
                return asdict(detail)
            case Image():
                data = self._data_entry(argument)
                shape = {"size": detail.size, "order": detail.order, "channel": detail.channel}
                return shape | {k: v for k, v in data.items() if k not in ("type", "count")}
        return {"null": True} if argument.kind == "null" else self._data_entry(argument)

    def _data_entry(self, argument: Argument) -> dict[str, Any]:
        element = argument.element
        data = argument.data
        if argument.kind == "local" and element is None:
            element = Number("uchar")
        size = element.size if element else 0
        if element and len(data) % size == 0:
            entry = {"type": str(element), "count": len(data) // size}
            if argument.kind != "value" and not data.strip(b"\0"):
                return entry
            if numbers := _as_numbers(argument, element):
                if argument.kind == "value" and entry["count"] == 1:
                    del entry["count"]
                return entry | numbers
        declared = argument.declared
        label = str(element or (declared.spelling if isinstance(declared, Record) else ""))
        entry = {"type": label} if label else {}
        layout = layout_of(declared)
        step = size or (layout.size if layout else 1)
        # A blank launch file stands alone, however large its structs.
        longest = _MAX_INLINE_BYTES if data.strip(b"\0") else max(step, _MAX_INLINE_BYTES)
        unit = shortest_cycle(np.frombuffer(data, np.uint8), step, longest, whole=True)
        if unit is not None:
            count = {"count": len(data) // len(unit)} if len(unit) < len(data) else {}
            return entry | count | {"hex": unit.tobytes().hex()}
        name = f"{self._prefix}-{argument.digest[:12]}.bin"
        self._files[name] = data
        return entry | {"file": name}

    def finished(self, environment: Entries, failure: Entries) -> WrittenLaunch:
        sections = [*self._sections, ("[env]", environment), ("[failure]", failure)]
        text = "".join(
            "\n" * (title not in ("", "[step.args]")) + f"{title}\n" * bool(title) + _lines(entries)
            for title, entries in sections
            if entries
        )
        return WrittenLaunch(text, self._files)


def _sizes(launch: Launch) -> Entries:
    sizes = {"global": launch.global_size, "local": launch.local_size, "offset": launch.offset}
    return {**sizes, "repeat": launch.repeat if launch.repeat > 1 else None}


def _lines(entries: Mapping[str, Any]) -> str:
    """Writes each entry that is not None on one line, where tomli_w would split a list."""
    return "".join(f"{_pair(key, value)}\n" for key, value in entries.items() if value is not None)


def _pair(key: str, value: Any) -> str:
    return f"{tomli_w.dumps({key: 0}).removesuffix(' = 0' + chr(10))} = {_inline(value)}"


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_pair(*item) for item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").rstrip("\n")


def _as_numbers(argument: Argument, element: Number) -> dict[str, Any] | None:
    """Returns a `value` or `fill` key that gives exactly the argument's bytes, if one can."""
    bits = np.frombuffer(argument.data, f"u{element.dtype.itemsize}")  # NaN must equal itself
    is_value = argument.kind == "value" and len(bits) == element.slots
    if not is_value and len(bits) > 2 and _is_iota(argument.data, element, len(bits)):
        return {"fill": "iota"}
    cycle = bits if is_value else shortest_cycle(bits, 1, _MAX_INLINE_NUMBERS, whole=False)
    if cycle is None:
        return None
    # str() gives the fewest digits that tell a float from its neighbours.
    numbers = [float(str(x)) if element.is_float else int(x) for x in cycle.view(element.dtype)]
    fits_toml = element.is_float or max(numbers) < 2**63
    if not fits_toml or np.array(numbers, element.dtype).tobytes() != cycle.tobytes():
        return None
    if is_value and element.lanes == 3 and bits[3] == bits[0]:
        numbers.pop()
    return {"value" if is_value else "fill": numbers[0] if len(numbers) == 1 else numbers}


def _is_iota(data: bytes, element: Number, size: int) -> bool:
    starts_right = np.frombuffer(data, element.dtype, 3).tolist() == [0, 1, 2]
    return starts_right and np.arange(size, dtype=np.uint32).astype(element.dtype).tobytes() == data
