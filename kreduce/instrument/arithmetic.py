"""Traps for arithmetic whose result OpenCL C leaves open, so that devices may rightly differ."""

from collections.abc import Iterator

from kreduce.instrument.traps import trap
from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_value
from kreduce.syntax.dependencies import has_effects
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice
from kreduce.syntax.types import INT, Number

# For each check: clang's sanitizer, and the handler that it calls. Its trap mode, and its
# sanitizer for signed overflow, use instructions that Oclgrind lacks.
_SANITIZERS = {
    "division": ("integer-divide-by-zero", "divrem_overflow"),
    "float-to-int": ("float-cast-overflow", "float_cast_overflow"),
}
SANITIZER_CHECKS = frozenset(_SANITIZERS)

NARROWING_HELPER = (
    "int kreduce_narrow(long wide) { if (wide != (int)wide) {"
    + trap("signed-overflow")
    + "} return (int)wide; }\n"
)


def sanitizer_options(check: str) -> tuple[str, ...]:
    name = _SANITIZERS[check][0]
    return f"-fsanitize={name}", f"-fsanitize-recover={name}", "-fsanitize-minimal-runtime"


def sanitizer_handler(check: str) -> str:
    return f"void __ubsan_handle_{_SANITIZERS[check][1]}_minimal(void) {{ {trap(check)} }}\n"


def widen_signed_arithmetic(program: Program) -> Iterator[Splice]:
    """Does each scalar `int` sum, difference and product in 64 bits, and checks that it fits."""
    for node in program.nodes:
        match node:
            case n.Binary(_, "+" | "-" | "*" as op, left, right) if _may_overflow(
                node, left, right
            ):
                pieces = "kreduce_narrow((long)(", left.span, f") {op} (", right.span, "))"
                yield Splice(*node.span, pieces)
            case n.Assignment(_, "+=" | "-=" | "*=" as op, left, right):
                if _may_overflow(node, left, right) and not has_effects(left):
                    wide = "= kreduce_narrow((long)(", left.span, f") {op[0]} (", right.span, "))"
                    yield Splice(*node.span, (left.span, *wide))


def _may_overflow(node: n.Expression, *operands: n.Expression) -> bool:
    return (
        node.type == INT
        and all(_promotes_to_int(operand) for operand in operands)
        and integer_value(node) is None
        and not _must_be_constant(node)
    )


def _promotes_to_int(operand: n.Expression) -> bool:
    type_ = operand.type
    is_integer = isinstance(type_, Number) and type_.lanes == 1 and not type_.is_float
    return type_ == INT or (is_integer and isinstance(type_, Number) and type_.dtype.itemsize < 4)


def _must_be_constant(node: n.Node) -> bool:
    """Whether it stands where a call may not: judged by whether it reads a variable at all."""
    in_function = any(isinstance(outer, n.Block) for outer in node.ancestors())
    in_type = any(
        isinstance(outer, n.Label | n.TypeName)
        or (isinstance(outer.parent, n.Declarator) and outer is not outer.parent.initializer)
        for outer in (node, *node.ancestors())
    )
    return in_type or not in_function
