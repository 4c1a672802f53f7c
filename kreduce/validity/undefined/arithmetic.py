"""Finds the arithmetic whose result OpenCL C leaves open, so that devices may differ."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_value
from kreduce.syntax.inference import common
from kreduce.syntax.initializers import placements_in
from kreduce.syntax.program import Program
from kreduce.syntax.source import Span
from kreduce.syntax.types import INT, Number, Type, is_bool
from kreduce.validity.undefined.operation import Operation, lanewise, updating

_UNSATURATED = re.compile(r"convert_[a-z]+\d*(_rt[ezpn])?")
_ROUNDINGS = {"_rte": "rint", "_rtp": "ceil", "_rtn": "floor"}
FINITE_OPTIONS = frozenset({"-cl-fast-relaxed-math", "-cl-finite-math-only"})
# Each is a condition on one lane of the two operands and of their wrapped result.
_OVERFLOWS = {
    "+": "(({0} ^ {2}) & ({1} ^ {2})) < 0",
    "-": "(({0} ^ {1}) & ({0} ^ {2})) < 0",
    # This avoids mul_hi, which Oclgrind gets wrong for a negative long.
    "*": "{0} == -1 ? {1} && {1} == {2} : {0} && {2} / {0} != {1}",
}


def infinity(node: n.Expression) -> Operation | None:
    """Finds a float that is made here, and that some build options forbid to be infinite or NaN."""
    is_made = isinstance(node, n.Binary | n.Assignment | n.Call) or (
        isinstance(node, n.Identifier) and not node.symbol  # NAN and its like
    )
    if not (is_made and (type_ := _float(node.type))) or n.is_callee(node):
        return None
    if isinstance(node, n.Assignment) and node.operator != "=":
        exact = f"{{0}} {node.operator[0]} {{1}}"
        wider = _float(common(type_, node.value.type)) or type_
        is_bad = f"!isfinite(({type_.scalar}){{2}})"
        return updating("finite-math", node, wider, [node.value.span, exact], is_bad, "{2}")
    return lanewise("finite-math", node, type_, [node.span], "!isfinite({0})")


def _float(type_: Type) -> Number | None:
    return type_ if isinstance(type_, Number) and type_.is_float else None


def _integer(type_: Type) -> Number | None:
    return type_ if isinstance(type_, Number) and not type_.is_float else None


def _is_signed(type_: Number) -> bool:
    return type_.dtype.kind == "i"


def division(node: n.Expression) -> Operation | None:
    match node:
        case n.Binary(_, "/" | "%", left, right) | n.Assignment(_, "/=" | "%=", left, right):
            type_ = _integer(common(left.type, right.type))
        case _:
            return None
    if not type_ or integer_value(right):
        return None
    is_bad = "{1} == 0"
    if _is_signed(type_):
        is_bad += f" || ({{1}} == -1 && {{0}} == -{np.iinfo(type_.dtype.name).max} - 1)"
    # A constant zero stays in place, so that the compiler warns of it.
    result = f"{{0}} {node.operator[0]} {'0' if integer_value(right) == 0 else '{1}'}"
    if isinstance(node, n.Binary):
        return lanewise("division", node, type_, [left.span, right.span], is_bad, result)
    whole = updating("division", node, type_, [right.span], is_bad, result)
    return whole or replace(lanewise("division", right, type_, [right.span], "!{0}"), others=())


def conversion(node: n.Expression) -> Operation | None:
    """Finds a cast or a `convert_` call that turns a float into an integer."""
    match node:
        case n.Call(arguments=[value]) if _UNSATURATED.fullmatch(name := n.builtin_called(node)):
            return _converted(value, node.type, _ROUNDINGS.get(name[-4:], "trunc"))
        case n.Cast(operand=value):
            return _converted(value, node.type)
    return None


def implicit_conversions(program: Program) -> Iterator[Operation]:
    """Yields the conversions of a float to an integer that the source does not spell."""
    pairs: list[tuple[n.Expression, Type]] = []
    for node in program.nodes:
        match node:
            case n.Assignment(_, "=", target, value):
                pairs.append((value, target.type))
            case n.Assignment(_, operator, target, value) if source := _float(value.type):
                if (type_ := _integer(target.type)) and not is_bool(type_):
                    values: list[Span | str] = [value.span, f"{{0}} {operator[0]} {{1}}"]
                    is_bad = _does_not_fit("trunc({2})", source, type_)
                    if whole := updating("float-to-int", node, source, values, is_bad, "{2}"):
                        yield replace(whole, others=_floats_within(source, type_))
            case n.Jump(value=n.Expression() as value) if function := n.function_of(node):
                pairs.append((value, function.symbol.type))
            case n.Call(callee=n.Identifier(symbol=n.Symbol() as callee)):
                types = (each.symbol.type for each in callee.declarators[-1].parameters)
                pairs += zip(node.arguments, types, strict=False)
            case n.VectorLiteral():
                pairs += ((item, node.type) for item in node.items)
    for placement in placements_in(program.nodes):
        pairs += ((each.value, each.type) for each in placement.values)
    yield from filter(None, (_converted(*pair) for pair in pairs))


def _converted(value: n.Expression, to: Type, rounding: str = "trunc") -> Operation | None:
    """Describes a conversion by its operand, whose other values give the other results."""
    source = _float(value.type)
    target = _integer(to)
    if not (source and target) or is_bool(target):
        return None
    is_bad = _does_not_fit(f"{rounding}({{0}})", source, target)
    whole = lanewise("float-to-int", value, source, [value.span], is_bad)
    return replace(whole, others=_floats_within(source, target))


def _does_not_fit(whole: str, source: Number, target: Number) -> str:
    span = np.iinfo(target.dtype.name)
    suffix = "" if source.scalar == "double" else "f"
    return f"!({whole} >= {span.min}.{suffix} && {whole} < {span.max + 1}.{suffix})"


def _floats_within(source: Number, target: Number) -> tuple[str, ...]:
    """Spells zero, a large float, and one with all low bits set, all of which the target holds."""
    span = np.iinfo(target.dtype.name)
    floats = np.finfo(source.dtype.name)
    large = min((span.max + 1) // 4 * 3, int(floats.max))
    ones = max(span.min + 1, -(2**floats.nmant) - 1) if span.min else 2**floats.nmant - 1
    suffix = "" if source.scalar == "double" else "f"
    return "0", f"{large}.{suffix}", f"{min(ones, span.max)}.{suffix}"


def overflow(node: n.Expression) -> Operation | None:
    """Finds signed arithmetic. A narrow scalar is computed in `int`, but a narrow vector is not."""
    operands: list[n.Expression | int]
    match node:
        case n.Binary(_, "+" | "-" | "*", a, b) | n.Assignment(_, "+=" | "-=" | "*=", a, b):
            type_ = _integer(common(a.type, b.type))
            operands = [a, b]
        case n.Unary(_, "-" | "++" | "--", a) if integer_value(a) is None:
            type_ = _integer(common(a.type, INT))
            operands = [0, a] if node.operator == "-" else [a, 1]
        case _:
            return None
    if not (type_ and _is_signed(type_)) or integer_value(node) is not None:
        return None
    operator = node.operator[0]
    types = (each.type for each in operands if isinstance(each, n.Expression))
    if operator != "*" and all(_is_narrower(each, type_) for each in types):
        return None
    values, is_bad, result = _overflow_of(operator, type_, *operands)
    if isinstance(node, n.Binary) or node.operator == "-":
        return lanewise("signed-overflow", node, type_, values, is_bad, result)
    return updating("signed-overflow", node, type_, values[1:], is_bad, result)


def _overflow_of(
    operator: str, type_: Number, *operands: n.Expression | int
) -> tuple[list[Span | str], str, str]:
    """Returns the values, the condition and the result, as `lanewise` takes them.

    Beside a constant, a scalar need only be compared with bounds, which is far less work.
    """
    left, right = (each.span if isinstance(each, n.Expression) else str(each) for each in operands)
    first, second = (each if isinstance(each, int) else integer_value(each) for each in operands)
    constant = first if second is None else second
    if type_.lanes > 1 or constant is None or (first is not None and second is not None):
        return [left, right, f"{{0}} {operator} {{1}}"], _OVERFLOWS[operator], "{2}"
    most = 2 ** (8 * type_.size - 1) - 1
    if operator == "*":
        is_bad = "0"
        if constant > 1:
            is_bad = f"{{0}} > {most // constant} || {{0}} < -{(most + 1) // constant}"
    elif operator == "+":
        is_bad = f"{{0}} > {most - constant}"
    else:
        is_bad = f"{{0}} < {constant - most}" + " - 1" * (second is not None)
    if second is None:
        return [right], is_bad, f"{constant} {operator} {{0}}"
    return [left], is_bad, f"{{0}} {operator} {constant}"


def _is_narrower(type_: Type, other: Number) -> bool:
    return isinstance(type_, Number) and type_.dtype.itemsize < other.dtype.itemsize


def domain(node: n.Expression) -> Operation | None:
    """Finds a call of a builtin whose result is undefined for some arguments."""
    if not (isinstance(node, n.Call) and isinstance(node.type, Number)) or node.callee.symbol:
        return None
    is_bad = grammar.undefined_when(node.callee.text)
    count = len(node.arguments)
    if not is_bad or any(f"{{{index}}}" in is_bad for index in range(count, 3)):
        return None
    call = f"{node.callee.text}({', '.join(f'{{{index}}}' for index in range(count))})"
    values = [argument.span for argument in node.arguments]
    return lanewise("builtin-domain", node, node.type, values, is_bad, call)
