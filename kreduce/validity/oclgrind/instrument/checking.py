"""Every trap on a value is made of the expression that `checked` builds."""

from collections.abc import Sequence

from kreduce.syntax.source import Pieces, Span
from kreduce.syntax.types import Number
from kreduce.validity.oclgrind.instrument.traps import trap

# A trap is the name of its check, with the pieces that replace the expression that it guards.
Trap = tuple[str, Pieces]


def checked(
    values: Sequence[Span | str], type_: Number, check: str, is_bad: str, result: str = "{0}"
) -> Pieces:
    """Evaluates each value once, traps if `is_bad` holds in any lane, and gives `result`.

    In all the templates, `{0}` stands for the first value, and so on.
    """
    names = [f"kreduce_value{index}" for index in range(len(values))]
    lanes = [f".s{lane:x}" for lane in range(type_.lanes)] if type_.lanes > 1 else [""]
    condition = " || ".join(is_bad.format(*(name + lane for name in names)) for lane in lanes)
    pieces: Pieces = ("({",)
    for name, value in zip(names, values, strict=True):
        text = value.format(*names) if isinstance(value, str) else value
        pieces += f"{type_} {name} = (", text, ");"
    return *pieces, f"if ({condition}) {{ {trap(check)} }} {result.format(*names)}; }})"
