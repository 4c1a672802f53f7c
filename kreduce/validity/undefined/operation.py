"""An `Operation` spells out an expression, so that code can step in where it is undefined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kreduce.syntax import nodes as n
from kreduce.syntax.access import is_addressable
from kreduce.syntax.source import Pieces, Span, Splice
from kreduce.syntax.types import Number, Type
from kreduce.validity.sites import can_be_repeated


@dataclass(frozen=True)
class Operation:
    """This is an expression in parts, with the condition under which its result is undefined."""

    check: str
    node: n.Expression
    setup: Pieces  # statements that evaluate each operand once
    conditions: Sequence[str]  # one for each lane of the result, or one for all of it
    type: Type  # of the result
    result: Pieces
    others: Sequence[str] = ()  # values that an undefined lane may as well have
    store: Pieces = ()  # `target =`, if the result is assigned
    value: str = ""  # what the expression gives, if that is not the result

    @property
    def is_undefined(self) -> str:
        return " || ".join(self.conditions)

    def rewritten(self, statements: str = "", result: Pieces = ()) -> Splice:
        """Adds statements between the operands and the result, or gives another result."""
        ending = f"; {self.value}; }})" if self.value else "; })"
        return self.node.replaced_by(
            "({", *self.setup, statements, *self.store, *(result or self.result), ending
        )


def operand(index: int) -> str:
    """Returns the name of the variable that holds an operand."""
    return f"kreduce_value{index}"


def lanes_of(type_: Number) -> list[str]:
    """Returns the suffix that selects each lane."""
    return [f".s{lane:x}" for lane in range(type_.lanes)] if type_.lanes > 1 else [""]


def extremes(type_: Type) -> tuple[str, ...]:
    """Spells zero and the two ends of a type's range, which between them differ in every bit."""
    if not isinstance(type_, Number):
        return ()
    if type_.is_float:
        most = float(np.finfo(type_.dtype.name).max).hex() + "f" * (type_.scalar != "double")
        return "0", most, f"-{most}"
    bits = 8 * type_.dtype.itemsize
    most_positive = 2 ** (bits - (type_.dtype.kind == "i")) - 1
    return "0", f"{most_positive:#x}ul", f"{2 ** (bits - 1):#x}ul"


def lanewise(
    check: str,
    node: n.Expression,
    type_: Number,
    values: Sequence[Span | str],
    is_undefined: str,
    result: str = "{0}",
) -> Operation:
    """Builds an operation whose operands and result have one type.

    In all the templates, `{0}` stands for the first value, and so on. Of an assignment's two
    operands the right one is evaluated first, as compilers do.
    """
    names = [operand(index) for index in range(len(values))]
    order = list(range(len(values)))
    if isinstance(node, n.Assignment):
        order[:2] = reversed(order[:2])
    setup: Pieces = ()
    for index in order:
        value = values[index]
        text = value.format(*names) if isinstance(value, str) else value
        setup += f"{type_} {names[index]} = (", text, ");"
    conditions = [
        f"({is_undefined.format(*(name + lane for name in names))})" for lane in lanes_of(type_)
    ]
    spelled = (result.format(*names),)
    return Operation(check, node, setup, conditions, type_, spelled, extremes(type_))


def updating(
    check: str,
    node: n.Assignment | n.Unary,
    type_: Number,
    values: Sequence[Span | str],
    is_undefined: str,
    result: str,
) -> Operation | None:
    """Is like `lanewise` for `+=`, `++` and their like. The target comes before the `values`.

    Returns None if the target can neither be evaluated twice nor be reached through a pointer.
    """
    target = node.target if isinstance(node, n.Assignment) else node.operand
    place: Span | str = target.span
    setup: Pieces = ()
    if not can_be_repeated(target):
        if not is_addressable(target):
            return None
        place = "*kreduce_target"
        setup = "__auto_type kreduce_target = &(", target.span, ");"
    whole = lanewise(check, node, type_, [place, *values], is_undefined, result)
    is_postfix = isinstance(node, n.Unary) and node.start == target.start
    value = operand(0) if is_postfix else ""
    return replace(whole, setup=setup + whole.setup, store=(place, "="), value=value)
