"""Turns piglit's tests into cases with their expected values, which kreduce itself ignores."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.capture.piglit import PiglitTest, tests_in
from kreduce.capture.piglit_arguments import ArgumentLine
from kreduce.capture.piglit_sections import read_sections
from kreduce.case.case import Case
from kreduce.case.entries import passing_of
from kreduce.case.launch import Argument, Launch
from kreduce.errors import InputError
from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.types import Number


@dataclass(frozen=True)
class Expectation:
    """The values that a test expects in one argument after the launch."""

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


def read_tests(path: Path) -> list[PiglitTest]:
    return tests_in(path, read_sections(path))


def options_of(test: PiglitTest) -> list[str]:
    return test.text("build_options").split()


def case_of(test: PiglitTest, program: Program) -> tuple[Case, dict[str, Expectation]]:
    """Returns the test's case on the preprocessed source, and what it expects by parameter name."""
    try:
        kernel = program.kernels[test.kernel]
        parameters = [parameter.symbol for parameter in kernel.declarator.parameters]
        entries = test.argument_lines()
        arguments = tuple(_argument(p, entries[index]) for index, p in enumerate(parameters))
        outputs = (ArgumentLine.of(each) for each in test.arguments if each.key == "arg_out")
        expected = {parameters[entry.index].name: _expectation(entry) for entry in outputs}
        sizes = test.sizes("global_size", 1) or (1,), test.sizes("local_size")
        launch = Launch(*sizes, arguments, test.sizes("global_offset"))
    except (LookupError, ValueError) as error:
        raise InputError(
            f"{test.path}: cannot read the test '{test.name}' ({error!r}); write a launch file"
        ) from None
    return Case(program.source, kernel.name, launch, tuple(options_of(test))), expected


def _argument(parameter: n.Symbol, entry: ArgumentLine) -> Argument:
    name = parameter.name
    kind, declared = passing_of(parameter)
    given = entry.given()
    if given.problem:
        raise ValueError(given.problem)
    if entry.kind == "sampler":
        return Argument(name, "sampler", b"", None, declared, given.detail)
    data = given.contents or given.raw or bytes(given.size)
    if entry.kind == "image":
        return Argument(name, "image", data, entry.type, entry.type, given.detail)
    if entry.words == ["null"] and kind == "buffer":
        return Argument(name, "null", b"", entry.type, declared)
    return Argument(name, kind, data, entry.type, declared)


def _expectation(entry: ArgumentLine) -> Expectation:
    tolerance, _, unit = entry.properties.get("tolerance", "0").partition(" ")
    return Expectation(entry.type, entry.values(), float(tolerance), bool(unit))
