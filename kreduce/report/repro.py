"""Writes repro.c: a host program for one case, which needs only OpenCL."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kreduce.case.case import Case
from kreduce.case.launch import Argument, Launch, SeparateBuild, Step, Write
from kreduce.case.sequences import as_a_call
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.printing import PRINTED
from kreduce.execution.protocol import Device, Phase
from kreduce.report.rendering import render
from kreduce.report.repro_text import ExpectedText
from kreduce.syntax import grammar
from kreduce.syntax.layout import leaves
from kreduce.syntax.types import Number
from kreduce.validity import outputs
from kreduce.validity.alternatives import Alternative
from kreduce.validity.printed import excusing_texts

FILE = "repro.c"
REPRODUCES = 1
# More would take a compiler many seconds, and make the file too large to attach.
_MOST_INLINE_BYTES = 1 << 20
_SCALAR_NAMES = {np.dtype(code): name for name, code in reversed(grammar.SCALARS.items())}

# This holds the C variable of each kernel, by its program and its name.
_Kernels = dict[tuple[SeparateBuild | None, str], str]


@dataclass(frozen=True)
class _CData:
    """This holds an argument's bytes for C, in the shortest form that is still legible."""

    name: str
    size: int  # in bytes, once the array has been repeated
    scalar: str = ""
    lines: tuple[str, ...] = ()  # the initializer's lines, unless the data is zeros or in a file
    file: str = ""
    content: bytes = b""

    @classmethod
    def of(cls, name: str, argument: Argument) -> "_CData":
        data = argument.data
        if not data.strip(b"\0"):
            return cls(name, len(data))
        cycle = argument.cycle
        is_typed = isinstance(argument.declared, Number) or argument.element
        if cycle.nbytes > _MOST_INLINE_BYTES:
            file = f"data-{argument.digest[:12]}.bin"
            return cls(name, len(data), file=file, content=data)
        if cycle.dtype.kind == "f" and cycle.itemsize > 2 and np.isfinite(cycle).all():
            items = [f"{number!s}{'f' * (cycle.itemsize == 4)}" for number in cycle]
        elif is_typed and cycle.dtype.kind != "f" and np.abs(cycle.astype(float)).max() < 2**62:
            items = list(map(str, cycle.tolist()))
        else:  # C has no literal that keeps all the bits of such a number.
            cycle = cycle.view(f"u{cycle.itemsize}")
            items = [f"{number:#0{2 + 2 * cycle.itemsize}x}" for number in cycle.tolist()]
        lines = tuple(textwrap.wrap(", ".join(items), 92))
        return cls(name, len(data), _SCALAR_NAMES[cycle.dtype], lines)

    @property
    def loaded(self) -> str:
        """Returns a C expression that gives the data on the heap."""
        if self.file:
            return f'from_file("{self.file}", {self.size})'
        pattern = f"{self.name}, sizeof {self.name}" if self.lines else "NULL, 0"
        return f"filled({self.size}, {pattern})"


@dataclass(frozen=True)
class FailureCriteria:
    """These criteria tell repro.c how to recognize the failure."""

    failure: Failure
    device: Device
    expected: Mapping[str, bytes]
    tolerance: float
    seconds: float  # the time after which a launch is hung
    tries: int
    is_disassembled: bool  # The pattern is in a tool's output, not in the binary's bytes.
    alternatives: Sequence[Alternative] = ()  # What they excuse is not compared.


class _Parameter(NamedTuple):
    argument: Argument
    variable: str
    data: _CData


class _Step(NamedTuple):
    step: Step
    parameters: list[_Parameter]  # for a write, its content
    prefix: str  # the start of its variables' names
    kernel: str = ""  # the variable that holds it


class _Field(NamedTuple):
    """A field is a run of numbers that lie side by side in each element of a buffer."""

    scalar: str
    label: str
    offset: int
    count_: int
    is_vector: bool
    relative: float
    absolute: float


class _Output(NamedTuple):
    parameter: _Parameter
    expected: _CData
    stride: int
    fields: list[_Field]
    open: _CData | None  # a mark for each byte that is not compared, if there are any


def repro_files(case: Case, criteria: FailureCriteria) -> dict[str, bytes]:
    """Returns repro.c, and a file for any data that is too large to stand in it."""
    failure = criteria.failure
    launch = case.launch if failure.kind not in (Kind.COMPILE, Kind.BINARY) else None
    stored = {
        each.name: _parameter(index, each)
        for index, each in enumerate(launch.passed if launch else ())
        if each.is_stored
    }
    kernels, steps = _steps(case.kernel, launch) if launch else ({}, [])
    compared = [_output(stored[name], criteria) for name in sorted(failure.buffers - {PRINTED})]
    written = [each.parameters[0].data for each in steps if not each.kernel]
    passed = [*stored.values(), *(p for each in steps if each.kernel for p in each.parameters)]
    data = [p.data for p in passed if p.argument.kind in ("buffer", "value", "image")] + written
    data += [array for each in compared for array in (each.expected, each.open) if array]
    fields = [field for each in compared for field in each.fields]
    is_late = failure.phase in (Phase.RUNNING, Phase.READ)
    text = render(
        FILE,
        case=case,
        lines=re.findall(r"[^\n]*\n|[^\n]+", case.source.text),
        criteria=criteria,
        kind=failure.kind,
        is_an_error=": " in failure.code,  # Such a code is a call and what it returned.
        launch=launch,
        stored=stored,
        steps=steps,
        kernels=kernels,
        programs=list(dict.fromkeys(program for program, _ in kernels if program)),
        kinds={each.argument.kind for each in passed},
        outputs=compared,
        printed=_printed(criteria) if PRINTED in failure.buffers else None,
        scalars=sorted({field.scalar for field in fields}),
        is_lenient=any(field.absolute or Number(field.scalar).is_float for field in fields),
        data=data,
        starts=1 if is_late else criteria.tries,
        launches=criteria.tries if is_late else 1,
        watchdogs=grammar.WATCHDOGS,
        cache_switches=grammar.DRIVER_CACHES["switches"],
        pattern=failure.evidence.encode("latin-1", "replace").decode("ascii", "surrogateescape"),
    )
    return {FILE: text.encode(), **{each.file: each.content for each in data if each.file}}


def _steps(kernel: str, launch: Launch) -> tuple[_Kernels, list[_Step]]:
    """Returns the kernels and all steps in order, with the last launch as the last step."""
    kernels: _Kernels = {(None, kernel): "kernel"}
    steps = []
    for number, step in enumerate((*launch.steps, as_a_call(launch, kernel)), 1):
        prefix = f"step{number}_" * bool(launch.steps)
        if isinstance(step, Write):
            steps.append(_Step(step, [_parameter(0, step.content, prefix)], prefix))
        else:
            variable = kernels.setdefault((step.program, step.kernel), f"kernel_{len(kernels) + 1}")
            own = [_parameter(i, a, prefix) for i, a in enumerate(step.launch.arguments)]
            steps.append(_Step(step, own, prefix, variable))
    return kernels, steps


def _parameter(index: int, argument: Argument, prefix: str = "") -> _Parameter:
    name = argument.name if re.fullmatch(r"[A-Za-z_]\w*", argument.name, re.ASCII) else index
    data = _CData.of(f"{prefix}data_{name}", argument)
    return _Parameter(argument, f"{prefix}arg_{name}", data)


def _output(parameter: _Parameter, criteria: FailureCriteria) -> _Output:
    argument = parameter.argument
    name = parameter.variable.replace("arg_", "expected_", 1)
    wanted = criteria.expected[argument.name]
    actual = (criteria.failure.output or {}).get(argument.name, wanted)
    marks = outputs.open_bytes(argument, actual, wanted, criteria.tolerance, criteria.alternatives)
    byte = Number("uchar")
    marked = Argument(argument.name, "buffer", marks.tobytes(), byte, byte)
    return _Output(
        parameter,
        _CData.of(name, replace(argument, data=wanted)),
        outputs.element_dtype(argument).itemsize,
        list(_fields(argument, criteria.tolerance)),
        _CData.of(name.replace("expected_", "open_", 1), marked) if marks.any() else None,
    )


def _printed(criteria: FailureCriteria) -> ExpectedText:
    actual = (criteria.failure.output or {}).get(PRINTED)
    others = excusing_texts(criteria.alternatives, criteria.tolerance)
    return ExpectedText.of(actual, criteria.expected[PRINTED], criteria.tolerance, others)


def _fields(argument: Argument, tolerance: float) -> Iterator[_Field]:
    """Yields the fields of a buffer's element, each with the tolerances for comparing it."""
    element = np.zeros(1, outputs.element_dtype(argument))
    for path, numbers in leaves(element):
        scalar = _SCALAR_NAMES[numbers.dtype]
        slack = 0.0, float(outputs.is_rounded(argument))
        if numbers.dtype.kind == "f":
            slack = outputs.relative_tolerance(numbers.dtype, tolerance), tolerance
        is_vector = path.endswith(".s{:x}")
        row, is_row = re.subn(r"(\.s\{:x\}|\[\{\}\])$", "", path.removeprefix("[{}]"))
        for index in np.ndindex(numbers.shape[1 : -1 if is_row else None]):
            start = numbers[(slice(None), *index)].ctypes.data - element.ctypes.data
            count = numbers.shape[-1] if is_row else 1
            yield _Field(scalar, row.format(*index), start, count, is_vector, *slack)
