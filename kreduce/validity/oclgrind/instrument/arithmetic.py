"""These traps catch arithmetic whose result OpenCL C leaves open, so that devices may differ."""

import re
from collections.abc import Iterator

import numpy as np

from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_value
from kreduce.syntax.dependencies import has_effects
from kreduce.syntax.program import Program
from kreduce.syntax.source import Pieces, Span, Splice
from kreduce.syntax.types import Number
from kreduce.validity.oclgrind.instrument.checking import Trap, checked
from kreduce.validity.oclgrind.instrument.traps import trap
from kreduce.validity.sites import around, must_be_constant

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

_UNSATURATED = re.compile(r"convert_[a-z]+\d*(_rt[ezpn])?")
_ROUNDINGS = {"_rte": "rint", "_rtp": "ceil", "_rtn": "floor"}
_FINITE_OPTIONS = frozenset({"-cl-fast-relaxed-math", "-cl-finite-math-only"})
# Each is a condition on one lane of the two operands and of their wrapped result.
_OVERFLOWS = {
    "+": "(({0} ^ {2}) & ({1} ^ {2})) < 0",
    "-": "(({0} ^ {1}) & ({0} ^ {2})) < 0",
    # This avoids mul_hi, which Oclgrind gets wrong for a negative long.
    "*": "({0} == -1 ? {1} && {1} == {2} : {0} && {2} / {0} != {1})",
}


def trap_arithmetic(program: Program, options: tuple[str, ...]) -> Iterator[tuple[str, Splice]]:
    """Yields the splices that add the traps, each with the name of its check.

    A splice's start gives the line that is reported.
    """
    for node in program.all(n.Expression):
        if (
            not _FINITE_OPTIONS.isdisjoint(options)
            and _makes_a_float(node)
            and not must_be_constant(program, node)
        ):
            assert isinstance(node.type, Number)
            yield (
                "finite-math",
                node.replaced_by(*checked([node.span], node.type, "finite-math", "!isfinite({0})")),
            )
        finders = _division, _conversion, _overflow, _domain
        found = next(filter(None, (finder(node) for finder in finders)), None)
        if found and not must_be_constant(program, node):
            yield found[0], node.replaced_by(*found[1])


def _makes_a_float(node: n.Expression) -> bool:
    is_made = isinstance(node, n.Binary | n.Assignment | n.Call) or (
        isinstance(node, n.Identifier) and not node.symbol  # NAN and its like
    )
    return (
        is_made and not n.is_callee(node) and isinstance(node.type, Number) and node.type.is_float
    )


def _integer(node: n.Expression) -> Number | None:
    return node.type if isinstance(node.type, Number) and not node.type.is_float else None


def _division(node: n.Expression) -> Trap | None:
    match node:
        case n.Binary(_, "/" | "%", left, right) | n.Assignment(_, "/=" | "%=", left, right):
            # The compiler warns of a constant zero.
            if not (_integer(left) and (type_ := _integer(right)) and integer_value(right) is None):
                return None
            if not (signed := _overflowing_type(node)) or has_effects(left):
                divisor = checked([right.span], type_, "division", "{0} == 0")
                return "division", around(node, right, divisor)
            least = f"-{np.iinfo(signed.dtype.name).max} - 1"
            is_bad = f"{{1}} == 0 || ({{1}} == -1 && {{0}} == {least})"
            result = f"{{0}} {node.operator[0]} {{1}}"
            quotient = checked((left.span, right.span), signed, "division", is_bad, result)
            return "division", (left.span, "=", *quotient) if isinstance(
                node, n.Assignment
            ) else quotient
    return None


def _conversion(node: n.Expression) -> Trap | None:
    match node:
        case n.Call(arguments=[operand]) if _UNSATURATED.fullmatch(n.builtin_called(node)):
            pass
        case n.Cast(operand=operand):
            pass
        case _:
            return None
    source = operand.type
    target = _integer(node)
    # A bool has uchar's type here, and holds any float; the sanitizer sees casts to a real uchar.
    is_bool = isinstance(node, n.Cast) and target == Number("uchar")
    if not (target and isinstance(source, Number) and source.is_float) or is_bool:
        return None
    span = np.iinfo(target.dtype.name)
    mode = node.callee.text[-4:] if isinstance(node, n.Call) else ""
    whole = f"{_ROUNDINGS.get(mode, 'trunc')}({{0}})"
    suffix = "" if source.scalar == "double" else "f"
    fits = f"{whole} >= {span.min}.{suffix} && {whole} < {span.max + 1}.{suffix}"
    value = checked([operand.span], source, "float-to-int", f"!({fits})")
    return "float-to-int", around(node, operand, value)


def _overflow(node: n.Expression) -> Trap | None:
    if not (type_ := _overflowing_type(node)) or integer_value(node) is not None:
        return None

    def exact(left: Span | str, operator: str, right: Span | str) -> Pieces:
        values = left, right, f"{{0}} {operator} {{1}}"
        return checked(values, type_, "signed-overflow", _OVERFLOWS[operator], "{2}")

    is_value_unused = isinstance(node.parent, n.ExpressionStatement) or (
        isinstance(node.parent, n.Loop) and node is node.parent.step
    )
    match node:
        case n.Binary(_, "+" | "-" | "*" as operator, left, right) if _changes_nothing(node):
            pieces = exact(left.span, operator, right.span)
        case n.Unary(_, "-", operand) if _changes_nothing(node) and integer_value(operand) is None:
            pieces = exact("0", "-", operand.span)
        case n.Assignment(_, "+=" | "-=" | "*=" as operator, left, right) if not has_effects(left):
            pieces = left.span, "=", *exact(left.span, operator[0], right.span)
        case n.Unary(_, "++" | "--" as operator, left) if is_value_unused and not has_effects(left):
            pieces = left.span, "=", *exact(left.span, operator[0], "1")
        case _:
            return None
    return "signed-overflow", pieces


def _changes_nothing(node: n.Node) -> bool:
    """Tells whether an expression assigns nothing.

    Rewriting `i++ + i++` would hide it from the compiler's warning.
    """
    return not any(map(n.changed_by, node.walk()))


def _overflowing_type(node: n.Expression) -> Number | None:
    """Returns an expression's type if it is computed in `int`, `long` or their vectors."""
    type_ = _integer(node)
    if type_ is None or type_.scalar not in ("int", "long"):
        return None
    operands = [_integer(child) for child in node.children() if isinstance(child, n.Expression)]
    fits = all(each and np.can_cast(each.dtype, type_.dtype) for each in operands)
    return type_ if fits else None


def _domain(node: n.Expression) -> Trap | None:
    """Traps a call of a builtin with arguments for which its result is undefined."""
    if not (isinstance(node, n.Call) and isinstance(node.type, Number)) or node.callee.symbol:
        return None
    is_bad = grammar.undefined_when(node.callee.text)
    count = len(node.arguments)
    if not is_bad or any(f"{{{index}}}" in is_bad for index in range(count, 3)):
        return None
    call = f"{node.callee.text}({', '.join(f'{{{index}}}' for index in range(count))})"
    values = [argument.span for argument in node.arguments]
    return "builtin-domain", checked(values, node.type, "builtin-domain", is_bad, call)
