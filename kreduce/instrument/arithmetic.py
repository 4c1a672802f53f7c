"""Traps for arithmetic whose result OpenCL C leaves open, so that devices may rightly differ."""

import re
from collections.abc import Iterator

import numpy as np

from kreduce.instrument.traps import trap
from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_value
from kreduce.syntax.dependencies import has_effects
from kreduce.syntax.program import Program
from kreduce.syntax.source import Span, Splice
from kreduce.syntax.types import INT, Number

# clang's sanitizer sees the conversions that are implicit, but cannot say where. Its trap mode
# uses an instruction that Oclgrind lacks, hence the handler.
SANITIZER_OPTIONS = (
    "-fsanitize=float-cast-overflow",
    "-fsanitize-recover=float-cast-overflow",
    "-fsanitize-minimal-runtime",
)
SANITIZER_HANDLER = (
    f"void __ubsan_handle_float_cast_overflow_minimal(void) {{ {trap('implicit')} }}\n"
)

_VALUE = "kreduce_value"
_UNSATURATED = re.compile(r"convert_[a-z]+\d*(_rt[ezpn])?")

Pieces = tuple[Span | str, ...]


def trap_arithmetic(program: Program) -> Iterator[tuple[str, Splice]]:
    """Each splice with the name of its check. Its start gives the line that is reported."""
    for node in program.all(n.Expression):
        found = _division(node) or _conversion(node) or _overflow(node)
        if found and not _must_be_constant(node):
            yield found[0], Splice(*node.span, found[1])


def _checked(value: Pieces, type_: Number, check: str, is_bad: str) -> Pieces:
    """An expression with the same value; `is_bad` is a condition on `{x}`, tried on each lane."""
    lanes = [f"{_VALUE}.s{lane:x}" for lane in range(type_.lanes)] if type_.lanes > 1 else [_VALUE]
    condition = " || ".join(is_bad.format(x=lane) for lane in lanes)
    return (
        f"({{ {type_} {_VALUE} = (",
        *value,
        f"); if ({condition}) {{ {trap(check)} }} {_VALUE}; }})",
    )


def _around(node: n.Node, inner: n.Node, pieces: Pieces) -> Pieces:
    return Span(node.start, inner.start), *pieces, Span(inner.end, node.end)


def _integer(node: n.Expression) -> Number | None:
    return node.type if isinstance(node.type, Number) and not node.type.is_float else None


def _division(node: n.Expression) -> tuple[str, Pieces] | None:
    match node:
        case n.Binary(_, "/" | "%", left, right) | n.Assignment(_, "/=" | "%=", left, right):
            # The compiler warns of a constant zero.
            if _integer(left) and (type_ := _integer(right)) and integer_value(right) is None:
                divisor = _checked((right.span,), type_, "division", "{x} == 0")
                return "division", _around(node, right, divisor)
    return None


def _conversion(node: n.Expression) -> tuple[str, Pieces] | None:
    match node:
        case n.Call(arguments=[operand]) if _UNSATURATED.fullmatch(node.callee.text):
            pass
        case n.Cast(operand=operand):
            pass
        case _:
            return None
    source, target = operand.type, _integer(node)
    # A bool has uchar's type here, and holds any float; the sanitizer sees casts to a real uchar.
    is_bool = isinstance(node, n.Cast) and target == Number("uchar")
    if not (target and isinstance(source, Number) and source.is_float) or is_bool:
        return None
    span = np.iinfo(target.dtype.name)
    fits = f"({{x}} > {span.min - 1}.f || {{x}} == {span.min}.f) && {{x}} < {span.max + 1}.f"
    checked = _checked((operand.span,), source, "float-to-int", f"!({fits})")
    return "float-to-int", _around(node, operand, checked)


def _overflow(node: n.Expression) -> tuple[str, Pieces] | None:
    """Does scalar `int` arithmetic in 64 bits, and checks that the result fits."""
    operands = [child for child in node.children() if isinstance(child, n.Expression)]
    if (
        node.type != INT
        or not all(map(_promotes_to_int, operands))
        or integer_value(node) is not None
    ):
        return None

    def narrowed(left: Span | str, operator: str, right: Span | str) -> Pieces:
        wide = "(long)(", left, f") {operator} (", right, ")"
        return "(int)", *_checked(wide, Number("long"), "signed-overflow", "{x} != (int){x}")

    # Rewriting `i++ + i++` would hide it from the compiler's warning.
    is_plain = not any(_changes_a_variable(inner) for each in operands for inner in each.walk())
    is_value_unused = isinstance(node.parent, n.ExpressionStatement) or (
        isinstance(node.parent, n.Loop) and node is node.parent.step
    )
    match node:
        case n.Binary(_, "+" | "-" | "*" as operator, left, right) if is_plain:
            pieces = narrowed(left.span, operator, right.span)
        case n.Unary(_, "-", operand) if is_plain and integer_value(operand) is None:
            pieces = narrowed("0", "-", operand.span)
        case n.Assignment(_, "+=" | "-=" | "*=" as operator, left, right) if not has_effects(left):
            pieces = left.span, "=", *narrowed(left.span, operator[0], right.span)
        case n.Unary(_, "++" | "--" as operator, left) if is_value_unused and not has_effects(left):
            pieces = left.span, "=", *narrowed(left.span, operator[0], "1")
        case _:
            return None
    return "signed-overflow", pieces


def _changes_a_variable(node: n.Node) -> bool:
    return isinstance(node, n.Assignment) or (
        isinstance(node, n.Unary) and node.operator in ("++", "--")
    )


def _promotes_to_int(operand: n.Expression) -> bool:
    type_ = _integer(operand)
    return type_ is not None and type_.lanes == 1 and (type_ == INT or type_.dtype.itemsize < 4)


def _must_be_constant(node: n.Node) -> bool:
    """Whether it may stand where only a constant can: outside functions, in a label or a type."""
    for outer in (node, *node.ancestors()):
        if isinstance(outer, n.Block):
            return False
        declarator = outer.parent if isinstance(outer.parent, n.Declarator) else None
        if declarator and (
            outer is not declarator.initializer or declarator.symbol.kind != "variable"
        ):
            return True
        if isinstance(outer, n.Label | n.TypeName):
            return True
    return True
