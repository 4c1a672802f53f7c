"""The type of an expression, from those of its operands. UNKNOWN wherever it is not certain."""

import re

from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_literal
from kreduce.syntax.types import INT, NUMBERS, UNKNOWN, Array, Number, Pointer, Record, Type

_RANKS = list(grammar.SCALARS)
_COMPARISONS = {"<", ">", "<=", ">=", "==", "!=", "&&", "||"}
_SIGNED_BY_SIZE = {1: "char", 2: "short", 4: "int", 8: "long"}


def infer(node: n.Expression) -> Type:
    match node:
        case n.Identifier(symbol=n.Symbol() as symbol):
            return symbol.type
        case n.Constant():
            return _constant(node.text.lower())
        case n.Parenthesized():
            return node.inner.type
        case n.Cast() | n.VectorLiteral():
            return node.type_name.type
        case n.Assignment():
            return node.target.type
        case n.SizeOf():
            return Number("ulong") if node.operator == "sizeof" else UNKNOWN
        case n.Index():
            return _element(node.base.type)
        case n.Member():
            return _member(node.base.type, node.name)
        case n.Unary():
            return _unary(node.operator, node.operand.type)
        case n.Binary():
            return _binary(node.operator, node.left.type, node.right.type)
        case n.Conditional():
            return _conditional(node)
        case n.Call():
            return _call(node)
    return UNKNOWN


def _constant(text: str) -> Type:
    if text[0] in "\"'":
        return INT if text[0] == "'" else UNKNOWN
    if (value := integer_literal(text)) is None:
        return Number({"f": "float", "h": "half"}.get(text[-1], "double"))
    may_be_unsigned = "u" in text or text.startswith("0")
    bits = 64 if "l" in text or value >= 2 ** (32 if may_be_unsigned else 31) else 32
    sign = "u" if "u" in text or value >= 2 ** (bits - 1) else ""
    return Number(sign + _SIGNED_BY_SIZE[bits // 8])


def _element(type_: Type) -> Type:
    match type_:
        case Pointer(target) | Array(target):
            return target
        case Number():
            return Number(type_.scalar)
    return UNKNOWN


def _member(base: Type, name: str) -> Type:
    match base.target if isinstance(base, Pointer) else base:
        case Record(fields=fields):
            return fields.get(name, UNKNOWN)
        case Number() as vector if name in ("lo", "hi", "even", "odd"):
            return Number(vector.scalar, max(vector.slots // 2, 1))
        case Number() as vector:
            return Number(vector.scalar, len(name) - (name[0] in "sS"))
    return UNKNOWN


def _promoted(type_: Type) -> Type:
    is_narrow = isinstance(type_, Number) and _RANKS.index(type_.scalar) < _RANKS.index("int")
    return INT if is_narrow and isinstance(type_, Number) and type_.lanes == 1 else type_


def _mask(type_: Type) -> Type:
    if isinstance(type_, Number) and type_.lanes > 1:
        return Number(_SIGNED_BY_SIZE[type_.dtype.itemsize], type_.lanes)
    return UNKNOWN if type_ == UNKNOWN else INT


def _common(left: Type, right: Type) -> Type:
    """C's usual arithmetic conversions; a vector wins over a scalar."""
    if isinstance(left, Number) and isinstance(right, Number):
        return _promoted(max(left, right, key=lambda t: (t.lanes, _RANKS.index(t.scalar))))
    pointers = [t for t in (left, right) if isinstance(t, Pointer | Array)]
    return Pointer(_element(pointers[0])) if pointers else UNKNOWN


def _unary(operator: str, operand: Type) -> Type:
    match operator:
        case "&":
            return Pointer(operand)
        case "*":
            return _element(operand)
        case "!":
            return _mask(operand)
        case "++" | "--":
            return operand
    return _promoted(operand)


def _binary(operator: str, left: Type, right: Type) -> Type:
    if operator == ",":
        return right
    if operator in ("<<", ">>"):
        return _promoted(left)
    if operator in _COMPARISONS:
        return _mask(_common(left, right))
    if isinstance(left, Pointer | Array) and isinstance(right, Pointer | Array):
        return Number("long")
    return _common(left, right)


def _conditional(node: n.Conditional) -> Type:
    if isinstance(node.then.type, Record):
        return node.then.type
    result, condition = _common(node.then.type, node.otherwise.type), node.condition.type
    if isinstance(result, Number) and result.lanes == 1:
        if condition == UNKNOWN:
            return UNKNOWN
        if isinstance(condition, Number):
            return Number(result.scalar, condition.lanes)
    return result


def _call(call: n.Call) -> Type:
    if call.callee.symbol:
        return call.callee.symbol.type
    name, types = call.callee.text, [argument.type for argument in call.arguments]
    family = grammar.builtin_family(name)
    if name == "read_imagef" and types and "depth" in str(types[0]):
        return Number("float")
    if family and family.result in NUMBERS:
        return NUMBERS[family.result]
    if not family or not types:
        return UNKNOWN
    numbers = [type_ for type_ in types if isinstance(type_, Number)]
    match family.result, types[0]:
        case "first", first:
            return first
        case "last", _:
            return types[-1]
        case "widest", _ if numbers == types:
            return max(numbers, key=lambda number: number.lanes)
        case "element" | "pointee", first:
            return _element(first)
        case "unsigned", Number(scalar, lanes):
            return NUMBERS.get(str(Number("u" + scalar.removeprefix("u"), lanes)), UNKNOWN)
        case "mask", first:
            return _mask(first)
        case "named", _:
            return NUMBERS.get(name.split("_")[1], UNKNOWN)
        case "loaded", _ if isinstance(scalar_type := _element(types[-1]), Number):
            return Number(scalar_type.scalar, int(re.sub(r"\D", "", name)))
    return UNKNOWN
