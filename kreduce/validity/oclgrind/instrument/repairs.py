"""These rewrites keep the meaning and avoid mistakes of Oclgrind that its prelude cannot reach."""

import re
from collections.abc import Iterator

from kreduce.case.case import Case
from kreduce.syntax import nodes as n
from kreduce.syntax.caching import once_per_program
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice
from kreduce.syntax.types import Number
from kreduce.validity.oclgrind.dialect import may_have_generic_pointers
from kreduce.validity.oclgrind.instrument.generic_pointers import name_spaces
from kreduce.validity.oclgrind.instrument.printing import narrow_printed_integers
from kreduce.validity.sites import must_be_constant

_FLOAT = Number("float")
_FLAG = r"(?:CLK_ADDRESS_NONE|CLK_NORMALIZED_COORDS_\w+)"
_LINEAR_WITHOUT_ADDRESSING = re.compile(
    rf"[=,](?:[\s(|]|{_FLAG})*(CLK_FILTER_LINEAR)(?=(?:[\s()|]|{_FLAG})*[,;])"
)


def repair_builtins(case: Case) -> list[Splice]:
    """Returns the repairs. Each only adds text around or beside what it touches."""
    named = _named_spaces(case.program) if may_have_generic_pointers(case) else []
    return [*named, *_repairs(case.program)]


@once_per_program
def _named_spaces(program: Program) -> list[Splice]:
    return list(name_spaces(program))


@once_per_program
def _repairs(program: Program) -> list[Splice]:
    printed = narrow_printed_integers(program)
    return [*printed, *_clamp_linear_samplers(program), *_repair_values(program)]


def _repair_values(program: Program) -> Iterator[Splice]:
    receivers = program.tree.all(n.Declarator, n.Cast, n.Assignment, n.Binary)
    for node in (part for each in receivers if _makes_a_float(each) for part in each.children()):
        is_long = isinstance(node, n.Expression) and node.type == Number("long")
        # Oclgrind rounds such a value twice, by way of double.
        if is_long and not must_be_constant(program, node):
            yield node.replaced_by("convert_float((long)(", node.span, "))")
    for call in program.all(n.Call):
        # Oclgrind's printf returns garbage.
        if n.builtin_called(call) == "printf" and not isinstance(
            call.parent, n.ExpressionStatement
        ):
            yield call.replaced_by("(", call.span, ", 0)")


def _clamp_linear_samplers(program: Program) -> Iterator[Splice]:
    """A linear sampler without an addressing mode reads the wrong pixels, so it gets one.

    A valid kernel cannot tell, as it reads nothing outside the image with such a sampler.
    """
    if "CLK_FILTER_LINEAR" in program.source.text:
        for found in _LINEAR_WITHOUT_ADDRESSING.finditer(program.source.text):
            yield Splice(*found.span(1), ("(CLK_FILTER_LINEAR | CLK_ADDRESS_CLAMP_TO_EDGE)",))


def _makes_a_float(node: n.Node) -> bool:
    """Tells whether a node converts its operands to a scalar float."""
    if isinstance(node, n.Declarator):
        return node.symbol.type == _FLOAT
    is_float = isinstance(node, n.Expression) and node.type == _FLOAT
    return is_float and (not isinstance(node, n.Binary) or node.operator in ("+", "-", "*", "/"))
