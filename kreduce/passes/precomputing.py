"""This pass moves an operation on an input out of the source, and into the launch's data."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.case.case import Case, Edit
from kreduce.passes import splices as s
from kreduce.passes.arguments import refill
from kreduce.syntax import nodes as n
from kreduce.syntax.access import whole_access
from kreduce.syntax.constants import integer_value
from kreduce.syntax.types import Number

_UNARY: dict[str, np.ufunc] = {"!": np.logical_not, "-": np.negative, "~": np.invert}
_BINARY: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
    "<<": np.left_shift,
    ">>": np.right_shift,
}


def precompute_arguments(case: Case) -> Iterator[Edit]:
    """Turns `!n` into `n`, or `a[i] * 10.f` into `a[i]`, if that is the argument's only use.

    The new data follows numpy's rules. Where OpenCL's differ, the candidate may lose the failure.
    """
    if not (case.launch and case.function):
        return
    for symbol in (each.symbol for each in case.function.declarator.parameters):
        argument = case.launch.argument(symbol.name)
        if not (argument and argument.kind in ("value", "buffer") and len(symbol.uses) == 1):
            continue
        read = whole_access(symbol.uses[0])
        operation = read.parent
        if not (isinstance(read, n.Expression) and isinstance(operation, n.Expression)):
            continue
        if not (isinstance(argument.declared, Number) and read.type == argument.declared):
            continue
        if (cycle := _applied(operation, read, argument.cycle)) is not None:
            change = refill(argument, "precomputed", np.asarray, cycle)
            yield replace(change, splices=(s.substitute(operation, read),))


def _applied(
    operation: n.Expression, read: n.Expression, cycle: NDArray[Any]
) -> NDArray[Any] | None:
    """Returns the data after the operation, if numpy can do that in the data's type."""
    with suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
        match operation:
            case n.Unary(operator=sign) if sign in _UNARY:
                result = _UNARY[sign](cycle)
            case n.Binary(operator=sign, left=left, right=right) if sign in _BINARY:
                result = _BINARY[sign](*(cycle if e is read else _number(e) for e in (left, right)))
            case _:
                return None
        return np.asarray(result).astype(cycle.dtype, casting="same_kind")
    return None


def _number(node: n.Expression) -> float:
    """Raises ValueError unless the node is a plain constant."""
    if (value := integer_value(node)) is not None:
        return value
    return float(node.text.rstrip("fFhH") if isinstance(node, n.Constant) else "")
