"""Runs one call in a kernel of its own, since a wrong value there may be the cause of a hang."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kreduce.case.case import Case
from kreduce.case.launch import Argument, Launch
from kreduce.passes.widths import is_lanewise
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import (
    Experiment,
    Findings,
    experiment,
    finding,
    lane_names,
    passes,
)
from kreduce.syntax import nodes as n
from kreduce.syntax import swizzles
from kreduce.syntax.source import Source
from kreduce.syntax.types import Number
from kreduce.validity.checks import Fault
from kreduce.validity.outputs import wrong_numbers

# One launch tries all these multiples of a value, so that a threshold costs one failing run.
_SCALES = 2.0 ** -np.arange(0, 32, 1 / 16)
_MOST_SWEPT_LANES = 4

Table = NDArray[Any]  # It has a row for each work-item, and a column for each lane.


class _Values(NamedTuple):
    """These are the results of a call: which are wrong, what they are, and what they should be."""

    wrong: NDArray[np.bool_]
    actual: Table
    expected: Table


def users_lanes(experimenter: Experimenter, call: n.Call) -> tuple[int, ...]:
    """Returns the number that each lane of a call had in the original."""
    lanes = swizzles.width(call.type)
    known = experimenter.case.source.lanes(call.start)
    return known if len(known) == lanes else tuple(range(lanes))


def wrong_alone(experimenter: Experimenter, call: n.Call, what: str) -> Findings:
    """Reports a builtin that gives a wrong value by itself, and for which inputs it does."""
    if not (experimenter.launch and is_lanewise(call) and isinstance(call.type, Number)):
        return
    operands = [each for each in map(n.bare, call.arguments) if not isinstance(each, n.Constant)]
    seen = [experimenter.values.get(each.span, ()) for each in operands]
    if not (seen and all(seen)):
        return
    probe = _Probe(experimenter, call, call.type, operands)
    tables = [np.stack([values[0], values[-1]]) for values in seen]
    alone, values = probe.run(f"{what} in a kernel of its own, on the same values", tables)
    if values is None:
        return
    row, lane = np.argwhere(values.wrong)[0]
    tables = [table[row : row + 1] for table in tables]
    numbers = users_lanes(experimenter, call)
    is_vector = len(numbers) > 1 or bool(experimenter.case.source.lanes(call.start))
    text = f"{what} is wrong" + f" in {lane_names([numbers[lane]])}" * is_vector
    sweep, condition = probe.threshold(tables, lane)
    inputs = ", ".join(str(table[0, min(lane, table.shape[1] - 1)]) for table in tables)
    text += (
        f"{condition}: for {inputs} it gives {values.actual[row, lane]!s}, "
        f"not {values.expected[row, lane]!s}."
    )
    runs = [alone, *sweep]
    if len(numbers) > 1:
        scalar, _ = probe.run("the same values, lane by lane", tables, is_split=True)
        runs.append(scalar)
        text += f" Scalar `{swizzles.with_width(call.callee.text, 1)}()` is right." * passes(scalar)
    yield finding("builtin", text, runs, experimenter.place(call), [numbers[lane]] * is_vector)


@dataclass
class _Probe:
    """A probe runs one call by itself, on a table of values for each operand."""

    experimenter: Experimenter
    call: n.Call
    result: Number
    operands: list[n.Expression]  # those that are not constants

    def threshold(self, tables: list[Table], lane: int) -> tuple[list[Experiment], str]:
        """Scales each input down by itself, to see below what size the wrong lane comes right."""
        swept = [
            (index, column)
            for index, table in enumerate(tables)
            for column in np.argsort(-np.abs(table[0]))[:_MOST_SWEPT_LANES]
            if table.dtype.kind == "f" and table[0, column] and np.isfinite(table[0, column])
        ]
        if not swept:
            return [], ""
        steps = len(_SCALES)
        rows = [np.repeat(table, len(swept) * steps, axis=0) for table in tables]
        parts = [(np.s_[i * steps : (i + 1) * steps], *each) for i, each in enumerate(swept)]
        for part, index, column in parts:
            rows[index][part, column] *= _SCALES
        run, values = self.run(f"the same, with each input at {steps} smaller sizes", rows)
        if not values:
            return [run], ""
        for part, index, column in parts:
            wrong = values.wrong[part, lane]
            # Only a clean edge is a threshold.
            if (edge := int(np.argmin(wrong))) > 0 and not wrong[edge:].any():
                size = rows[index][part, column][edge]
                name = "its argument"
                if rows[index].shape[1] > 1:
                    name = lane_names([users_lanes(self.experimenter, self.call)[column]])
                name += f" (of input {index + 1})" * (len(rows) > 1)
                side = "above" if size > 0 else "below"
                return [run], f" when {name} is {side} about {about(float(size))}"
        return [run], ""

    def run(
        self, change: str, tables: list[Table], is_split: bool = False
    ) -> tuple[Experiment, _Values | None]:
        """Runs the call on each row of the tables, and returns its values if some are wrong."""
        experimenter = self.experimenter
        case = self._case(tables, is_split)
        validator, approval = experimenter.calibrated(case)
        if isinstance(approval, Fault) or validator.inherited or not approval.expected:
            return experiment(change, "is invalid"), None
        tester = experimenter.open_tester
        policy = tester.search_policy(approval, experimenter.retries, "isolation")
        failure = tester.run(case, approval, policy).failure
        if failure is None:
            return experiment(change, "passes"), None
        if not failure.output:
            return experiment(change, "fails in another way", failure), None
        if doubt := validator.second_opinion(case, approval, failure):
            return experiment(change, "is invalid", doubt.text), None
        assert case.launch
        outputs = failure.output["out"], approval.expected["out"]
        wrong = wrong_numbers(
            case.launch.arguments[0], *outputs, tester.tolerance, approval.alternatives()
        )
        numbers = (
            np.frombuffer(each, self.result.dtype).reshape(len(wrong), -1) for each in outputs
        )
        return experiment(change, "fails", failure), _Values(wrong, *numbers)

    def _case(self, tables: list[Table], is_split: bool) -> Case:
        """Writes the kernel in which each work-item makes the call on one row of the tables."""
        call = self.call
        count = len(tables[0])
        arguments = [_buffer("out", self.result, np.zeros((count, self.result.lanes)))]
        for index, (operand, table) in enumerate(zip(self.operands, tables, strict=True)):
            assert isinstance(operand.type, Number)
            arguments.append(_buffer(f"in{index}", operand.type, table))

        def called(name: str, swizzle: str) -> str:
            inputs = (
                each.text
                if isinstance(each, n.Constant)
                else f"in{self.operands.index(each)}[i]{swizzle * (swizzles.width(each.type) > 1)}"
                for each in map(n.bare, call.arguments)
            )
            return f"{name}({', '.join(inputs)})"

        value = called(call.callee.text, "")
        if is_split:
            scalar = swizzles.with_width(call.callee.text, 1)
            lanes = (called(scalar, f".s{lane:x}") for lane in range(self.result.lanes))
            value = f"({self.result})({', '.join(lanes)})"
        reduced = self.experimenter.case
        tokens = reduced.program.tokens
        source = reduced.source
        extensions = "".join(f"{t.text}\n" for t in tokens if t.text.startswith("#pragma OPENCL"))
        parameters = ", ".join(f"__global {each.declared} *{each.name}" for each in arguments)
        body = f"size_t i = get_global_id(0); out[i] = {value};"
        text = f"{extensions}__kernel void alone({parameters}) {{ {body} }}\n"
        return replace(
            reduced.expanded,
            source=Source.join([(text, source.mark(call.start))], source.places),
            kernel="alone",
            launch=Launch((count,), (1,), tuple(arguments)),
        )


def _buffer(name: str, type_: Number, table: Table) -> Argument:
    padded = np.zeros((len(table), type_.slots), type_.dtype)
    padded[:, : type_.lanes] = table
    return Argument(name, "buffer", padded.tobytes(), type_, type_)


def about(value: float) -> str:
    """Writes a number with two significant digits, as in 8.4e6."""
    head, _, exponent = f"{value:.2g}".partition("e")
    return f"{head}e{int(exponent)}" if exponent else head
