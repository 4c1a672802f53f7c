"""This rewrite makes a kernel record the values of its expressions in one more buffer."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.case.case import Case
from kreduce.case.launch import Argument
from kreduce.syntax import nodes as n
from kreduce.syntax.access import is_written
from kreduce.syntax.source import Span, Splice
from kreduce.syntax.types import Number
from kreduce.validity import sites
from kreduce.validity.oclgrind.instrument import repairs

BUFFER = "kreduce_seen"
# Each expression has three cells: how many values it has shown, the first, and the last other.
_CELL = 128  # bytes of the largest vector
_SLOT = 3 * _CELL


@dataclass(frozen=True)
class ValueRecording:
    """This is a copy of a case that records values, with the expressions that it records."""

    case: Case  # the copy that records
    recorded: list[tuple[Span, Number]]  # in the source that it was made from

    @classmethod
    def of(cls, case: Case) -> "ValueRecording":
        assert case.launch
        program = case.program
        recorded = list(_recordable(case))
        functions = {function.symbol for function in program.functions.values()}
        types = dict.fromkeys(type_ for _, type_ in recorded)
        splices = [Splice(0, 0, tuple(map(_recorder, types))), *repairs.repair_builtins(case)]
        for index, (span, type_) in enumerate(recorded):
            slot = f"), {BUFFER} + {index * _SLOT})"
            splices.append(Splice(*span, (f"kreduce_see_{type_}((", span, slot)))
        declaration = f"__global uchar *{BUFFER}"
        splices += sites.add_parameter(program, functions, declaration, lambda _: BUFFER)
        byte = Number("uchar")
        buffer = Argument(BUFFER, "buffer", bytes(_SLOT * (len(recorded) + 1)), byte, byte)
        source = case.source.spliced(splices)
        launch = case.launch.having(buffer).with_each_call(
            lambda call: replace(call, launch=call.launch.having(buffer.referring_to(BUFFER)))
        )
        return cls(replace(case, source=source, launch=launch), recorded)

    def values_in(self, buffer: bytes) -> dict[Span, tuple[NDArray[Any], ...]]:
        return {
            span: tuple(
                np.frombuffer(buffer, type_.dtype, type_.lanes, index * _SLOT + (1 + cell) * _CELL)
                for cell in range(shown)
            )
            for index, (span, type_) in enumerate(self.recorded)
            if (shown := min(buffer[index * _SLOT], 2))
        }


def _recordable(case: Case) -> Iterator[tuple[Span, Number]]:
    for node in case.program.all(n.Expression):
        is_plain = n.is_callee(node) or isinstance(node, n.Constant | n.Parenthesized)
        if is_plain or is_written(node) or sites.must_be_constant(case.program, node):
            continue
        # A half cannot be passed to a function without an extension.
        if isinstance(node.type, Number) and node.type.scalar != "half":
            yield node.span, node.type


def _recorder(type_: Number) -> str:
    differs = "any(value != *first)" if type_.lanes > 1 else "value != *first"
    return f"""
{type_} kreduce_see_{type_}({type_} value, __global uchar *slot) {{
    __global {type_} *first = (__global {type_} *)(slot + {_CELL});
    if (!*slot) {{ *slot = 1; *first = value; }}
    else if ({differs}) {{ *slot = 2; *(__global {type_} *)(slot + {2 * _CELL}) = value; }}
    return value;
}}
"""
