"""Repairs Oclgrind's printf, which ignores the length modifiers `h` and `hh` on a scalar."""

from collections.abc import Iterator

from kreduce.execution.printing import string_value
from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice
from kreduce.validity.print_formats import CONVERSION

_NARROW_TYPES = {"h": "short", "hh": "char"}


def narrow_printed_integers(program: Program) -> Iterator[Splice]:
    """Converts each such argument to the type that its conversion names."""
    for call in program.all(n.Call):
        if call.callee.text != "printf" or not call.arguments:
            continue
        tokens = program.tokens_in(call.arguments[0].span)
        format_ = "".join(string_value(each.text) for each in tokens if each.kind == "string")
        conversions = (each for each in CONVERSION.finditer(format_) if each["kind"] != "%")
        for conversion, argument in zip(conversions, call.arguments[1:], strict=False):
            if (name := _NARROW_TYPES.get(conversion["length"])) and conversion["kind"] in "diouxX":
                cast = f"({'u' * (conversion['kind'] not in 'di')}{name})"
                # It starts at the comma, so as to enclose any splice of the argument itself.
                comma = program.token_before(argument.start)
                yield Splice(comma.start, argument.end, (f", {cast}(", argument.span, ")"))
