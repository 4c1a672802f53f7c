"""Finds what a kernel's source says about the launches that it expects."""

import contextlib
import math
from dataclasses import dataclass

from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_literal, integer_value
from kreduce.syntax.dependencies import dependencies_of
from kreduce.syntax.program import Program
from kreduce.syntax.types import Number

_CHANNELS = {
    "imagef": "FLOAT",
    "imagei": "SIGNED_INT32",
    "imageui": "UNSIGNED_INT32",
    "imageh": "HALF_FLOAT",
}


@dataclass(frozen=True)
class Hints:
    """The facts from a kernel's source that guide the guesses at its launch."""

    dimensions: int
    required_local: tuple[int, ...] | None
    extents: frozenset[str]  # the parameters that bound or scale an index or a loop
    integers: tuple[int, ...]  # the constants in the code
    floats: tuple[float, ...]
    channels: dict[str, str]  # the channel type of each image that is read or written directly

    @classmethod
    def of(cls, program: Program, kernel: n.Function) -> "Hints":
        unneeded = set(dependencies_of(program).unneeded([kernel.symbol]))
        functions = (f for f in program.functions.values() if f.symbol not in unneeded)
        nodes = [node for function in functions for node in function.body.walk()]
        calls = [node for node in nodes if isinstance(node, n.Call) and node.arguments]
        axes = {integer_value(c.arguments[0]) for c in calls if _asks_for_an_axis(c)}
        required = _required_local(program, kernel)
        axes |= {axis for axis, size in enumerate(required or ()) if size > 1}
        dimensions = 1 + max(axis for axis in (0, 1, 2) if axis in axes or axis == 0)
        literals = [node.text for node in nodes if isinstance(node, n.Constant)]
        return cls(
            dimensions,
            required and required[:dimensions],
            frozenset(each.name for each in kernel.parameters if _is_extent(each)),
            tuple(sorted({v for text in literals if (v := integer_literal(text)) is not None})),
            tuple(sorted({x for text in literals if (x := _float_literal(text)) is not None})),
            {
                image.text: _CHANNELS[suffix]
                for call in calls
                if (suffix := call.callee.text.rpartition("_")[2]) in _CHANNELS
                and isinstance(image := call.arguments[0], n.Identifier)
            },
        )


def _asks_for_an_axis(call: n.Call) -> bool:
    return n.builtin_called(call).startswith("get_")


def _required_local(program: Program, kernel: n.Function) -> tuple[int, ...] | None:
    """Returns the sizes in the kernel's reqd_work_group_size attribute, if they are literals."""
    words = [t.text for t in program.tokens_in(kernel.span) if t.start < kernel.body.start]
    if "reqd_work_group_size" not in words:
        return None
    after = [word for word in words[words.index("reqd_work_group_size") + 1 :] if word not in "(),"]
    sizes = tuple(size for word in after[:3] if (size := integer_literal(word)))
    return sizes if len(sizes) == 3 else None


def _is_extent(parameter: n.Symbol) -> bool:
    """Returns whether a number is used in an index, an inequality or a loop's condition."""
    return isinstance(parameter.type, Number) and any(
        isinstance(outer, n.Index)
        or (isinstance(outer, n.Binary) and outer.operator in ("<", "<=", ">", ">="))
        or (isinstance(outer.parent, n.Loop) and outer is outer.parent.condition)
        for use in parameter.uses
        for outer in (use, *use.ancestors())
    )


def _float_literal(text: str) -> float | None:
    with contextlib.suppress(ValueError):
        return value if math.isfinite(value := float(text.rstrip("fFhH"))) else None
    return None
