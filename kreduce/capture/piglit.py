"""Reads the tests that piglit keeps in a `/*! ... !*/` comment of an OpenCL C file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.case.case import Case
from kreduce.case.launch import Argument, Image, Launch, Sampler
from kreduce.case.reader import passing_of
from kreduce.errors import InputError
from kreduce.syntax import nodes as n
from kreduce.syntax.files import read_text
from kreduce.syntax.program import Program
from kreduce.syntax.types import NUMBERS, Number

_CONFIGURATION = re.compile(r"/\*!(.*?)!\*/", re.DOTALL)
_PROPERTY = re.compile(r"(image_\w+|normalized_coords|addressing_mode|filter_mode)\s+(\w+)")
_ARGUMENT = re.compile(
    r"(?P<index>\d+)\s+(?:(?P<kind>buffer|image|sampler)\b\s*)?"
    r"(?P<type>\w*)(?:\[(?P<count>\d+)\])?(?P<values>.*?)"
    r"(?:tolerance\s+(?P<tolerance>\S+)\s*(?P<ulp>ulp)?)?\s*"
)


@dataclass(frozen=True)
class Expectation:
    """What the test says that one argument holds afterwards."""

    type: Number
    values: NDArray[Any]  # a row for each element, a column for each lane
    tolerance: float
    is_in_ulps: bool

    def is_met_by(self, data: bytes) -> bool:
        rows = np.frombuffer(data, self.type.dtype)[: len(self.values) * self.type.slots]
        actual = rows.reshape(-1, self.type.slots)[:, : self.type.lanes]
        if not self.tolerance:
            return np.array_equal(actual, self.values, equal_nan=self.type.is_float)
        with np.errstate(all="ignore"):
            unit = np.nan_to_num(np.spacing(np.abs(self.values))) if self.is_in_ulps else 1
            return np.allclose(actual, self.values, 0, self.tolerance * unit, equal_nan=True)


@dataclass(frozen=True)
class PiglitTest:
    path: Path
    settings: dict[str, str]  # those of [config], under the test's own
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.settings.get("name", "")

    @property
    def options(self) -> list[str]:
        return self.settings.get("build_options", "").split()

    def case(self, program: Program) -> tuple[Case, dict[str, Expectation]]:
        """The case on the file's preprocessed source, and what it expects by parameter name."""
        try:
            kernel = program.kernels[self.settings["kernel_name"]]
            parameters = [parameter.symbol for parameter in kernel.declarator.parameters]
            inputs, outputs = dict(map(_entry, self.inputs)), dict(map(_entry, self.outputs))
            arguments = tuple(
                _argument(parameter, inputs.get(index) or outputs[index], index in inputs)
                for index, parameter in enumerate(parameters)
            )
            expected = {parameters[index].name: _expectation(e) for index, e in outputs.items()}
            sizes = self._sizes("global_size") or (1,), self._sizes("local_size")
            launch = Launch(*sizes, arguments, self._sizes("global_offset"))
        except (LookupError, ValueError, OverflowError) as error:
            raise InputError(
                f"{self.path}: cannot read the test '{self.name}' ({error!r}); write a launch file"
            ) from None
        return Case(program.source, kernel.name, launch, tuple(self.options)), expected

    def _sizes(self, key: str) -> tuple[int, ...] | None:
        words = self.settings.get(key, "NULL").split()
        dimensions = int(self.settings.get("dimensions", 1))
        return None if words[0].upper() == "NULL" else tuple(map(int, words[:dimensions]))


def read_tests(path: Path) -> list[PiglitTest]:
    comment = _CONFIGURATION.search(read_text(path))
    text = re.sub(r"\\\s*\n", " ", re.sub(r"#.*", "", comment[1] if comment else ""))
    shared: dict[str, str] = {}
    tests = []
    for title, body in re.findall(
        r"^\s*\[(\w+)\]((?:(?!^\s*\[).)*)", text, re.MULTILINE | re.DOTALL
    ):
        pairs = re.findall(r"^\s*(\w+)\s*:[ \t]*(.*?)\s*$", body, re.MULTILINE)
        if title == "config":
            shared = dict(pairs)
        elif title == "test":
            inputs, outputs = (
                tuple(v for k, v in pairs if k == key) for key in ("arg_in", "arg_out")
            )
            tests.append(PiglitTest(path, shared | dict(pairs), inputs, outputs))
    return tests


def _entry(line: str) -> tuple[int, dict[str, str]]:
    if not (found := _ARGUMENT.fullmatch(_PROPERTY.sub("", line))):
        raise ValueError(line)
    return int(found["index"]), found.groupdict("") | dict(_PROPERTY.findall(line))


def _argument(parameter: n.Symbol, entry: dict[str, str], is_input: bool) -> Argument:
    name, (kind, declared) = parameter.name, passing_of(parameter)
    if entry["kind"] == "sampler":
        is_normalized = entry["normalized_coords"].lower() in ("1", "true")
        sampler = Sampler(is_normalized, entry["addressing_mode"], entry["filter_mode"])
        return Argument(name, "sampler", b"", None, declared, sampler)
    type_, is_null = NUMBERS[entry["type"]], entry["values"].strip().upper() == "NULL"
    if is_null and kind == "buffer":
        return Argument(name, "null", b"", type_, declared)
    padded = np.zeros((_count(entry), type_.slots), type_.dtype)
    if is_input and not is_null:
        padded[:, : type_.lanes] = _values(entry)
    if entry["kind"] != "image":
        return Argument(name, kind, padded.tobytes(), type_, declared)
    size = int(entry["image_width"]), int(entry["image_height"])
    image = Image("image2d_t", size, entry["image_channel_order"], entry["image_channel_data_type"])
    return Argument(name, "image", padded.tobytes(), type_, type_, image)


def _count(entry: dict[str, str]) -> int:
    return (
        int(entry["count"] or 1)
        * int(entry.get("image_width", 1))
        * int(entry.get("image_height", 1))
    )


def _values(entry: dict[str, str]) -> NDArray[Any]:
    type_, words = NUMBERS[entry["type"]], entry["values"].lower().split()
    shape = _count(entry), type_.lanes
    if words == ["random"]:
        return np.random.RandomState(0).uniform(0, 100, shape).astype(type_.dtype)
    words = [word for word in words if word != "repeat"]
    if type_.is_float:
        with np.errstate(over="ignore"):
            flat = np.array(
                [float.fromhex(w) if "x" in w else float(w) for w in words], type_.dtype
            )
    else:
        whole = [int(word, 16 if "x" in word else 10) % 2**64 for word in words]
        flat = np.array(whole, np.uint64).astype(type_.dtype)
    return np.resize(flat, shape)


def _expectation(entry: dict[str, str]) -> Expectation:
    tolerance = float(entry["tolerance"] or 0)
    return Expectation(NUMBERS[entry["type"]], _values(entry), tolerance, bool(entry["ulp"]))
