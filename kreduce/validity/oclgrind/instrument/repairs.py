"""These rewrites keep the meaning and avoid mistakes of Oclgrind that its prelude cannot reach."""

import re
from collections.abc import Iterator

from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice
from kreduce.syntax.types import Number
from kreduce.validity.oclgrind.instrument.generic_pointers import name_spaces
from kreduce.validity.oclgrind.instrument.printing import narrow_printed_integers
from kreduce.validity.sites import must_be_constant

_FLAG = r"(?:CLK_ADDRESS_NONE|CLK_NORMALIZED_COORDS_\w+)"
_LINEAR_WITHOUT_ADDRESSING = re.compile(
    rf"[=,](?:[\s(|]|{_FLAG})*(CLK_FILTER_LINEAR)(?=(?:[\s()|]|{_FLAG})*[,;])"
)


def repair_builtins(program: Program) -> Iterator[Splice]:
    """Yields the repairs. Each only adds text around or beside what it touches."""
    yield from narrow_printed_integers(program)
    yield from name_spaces(program)
    yield from _clamp_linear_samplers(program)
    for node in program.all(n.Expression):
        if _is_long_made_float(node) and not must_be_constant(program, node):
            yield node.replaced_by("convert_float((long)(", node.span, "))")
        # Oclgrind's printf returns garbage.
        elif n.builtin_called(node) == "printf" and not isinstance(
            node.parent, n.ExpressionStatement
        ):
            yield node.replaced_by("(", node.span, ", 0)")


def _clamp_linear_samplers(program: Program) -> Iterator[Splice]:
    """A linear sampler without an addressing mode reads the wrong pixels, so it gets one.

    A valid kernel cannot tell, as it reads nothing outside the image with such a sampler.
    """
    if "CLK_FILTER_LINEAR" in program.source.text:
        for found in _LINEAR_WITHOUT_ADDRESSING.finditer(program.source.text):
            yield Splice(*found.span(1), ("(CLK_FILTER_LINEAR | CLK_ADDRESS_CLAMP_TO_EDGE)",))


def _is_long_made_float(node: n.Expression) -> bool:
    """Oclgrind rounds such a value twice, by way of double."""
    if node.type != Number("long"):
        return False
    match node.parent:
        case n.Declarator(symbol=n.Symbol(type=to)) | n.Cast(type=to):
            return to == Number("float")
        case n.Assignment(type=to) | n.Binary(operator="+" | "-" | "*" | "/", type=to):
            return to == Number("float")
    return False
