"""An expression's type is inferred from its operands', and is UNKNOWN wherever it is uncertain.

The expression is taken to compile. Where the language leaves a choice, the type is clang's.
"""

import re
from dataclasses import dataclass
from functools import cache, lru_cache

from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_literal, integer_value
from kreduce.syntax.initializers import placement_of
from kreduce.syntax.types import (
    BUILTIN_TYPES,
    INT,
    NUMBERS,
    UNKNOWN,
    VOID,
    Array,
    Number,
    Other,
    Pointer,
    Record,
    Type,
    dereferenced,
)

_RANKS = {scalar: rank for rank, scalar in enumerate(grammar.SCALARS)}
_SCALARS_BY_DTYPE = {dtype: scalar for scalar, dtype in grammar.SCALARS.items()}
_COMPARISONS = {"<", ">", "<=", ">=", "==", "!=", "&&", "||"}
_FLOAT_LITERAL = re.compile(r"(?:0x[0-9a-f.]+p[-+]?\d+|[\d.]+(?:e[-+]?\d+)?)([fh]?)")
_ESCAPE = re.compile(r"\\([0-7]{1,3}|x[0-9a-fA-F]+|[abfnrtv\\'\"?])")
_NULL = Pointer(VOID)
_INDEXABLE = (Pointer, Array)


def infer(node: n.Expression) -> Type:
    """The kinds of node come in the order of how common they are."""
    if isinstance(node, n.Identifier):
        return node.symbol.type if node.symbol else _predefined(node.text)
    if isinstance(node, n.Constant):
        return _string(node.text) if node.text[0] == '"' else _constant(node.text)
    if isinstance(node, n.Parenthesized):
        return node.inner.type
    if isinstance(node, n.Binary):
        if node.operator == "?:":
            return _conditional(n.Conditional(node.span, node.left, node.left, node.right))
        return _binary(node.operator, decayed(node.left), decayed(node.right))
    if isinstance(node, n.Member):
        return _member(node.base.type, node.name)
    if isinstance(node, n.Unary):
        if node.operator == "&":
            return Pointer(node.operand.type, space_of(node.operand))
        return _unary(node.operator, node.operand.type)
    if isinstance(node, n.Index):
        return _indexed(node.base.type, node.index.type)
    return UNKNOWN if isinstance(node, n.InitializerList) else _infer_rarer(node)


def _infer_rarer(node: n.Expression) -> Type:
    match node:
        case n.Assignment():
            return node.target.type
        case n.Cast():
            return completed(node.type_name.type, node.operand)
        case n.Call():
            return _call(node, [decayed(argument) for argument in node.arguments])
        case n.Conditional():
            return _conditional(node)
        case n.VectorLiteral() | n.Reinterpretation():
            return node.type_name.type
        case n.SizeOf():
            # vec_step gives an int by the specification, and a size_t in clang.
            return UNKNOWN if node.operator == "vec_step" else BUILTIN_TYPES["size_t"]
        case n.StatementExpression():
            is_opaque = any(isinstance(item, n.OpaqueStatement) for item in node.body.items[-1:])
            return decayed(node.value) if node.value else UNKNOWN if is_opaque else VOID
    return UNKNOWN


def completed(type_: Type, initializer: n.Expression) -> Type:
    """Gives an array without a length that of its initializer, where the source settles it."""
    if not isinstance(type_, Array) or type_.length is not None:
        return type_
    element = type_.element
    match initializer:
        case n.Constant(type=Array(_, length)):
            return Array(element, length)
        case n.InitializerList(items=[_, *_] as items):
            if all(isinstance(item, n.InitializerList) for item in items):
                return Array(element, len(items))
            if placement := placement_of(type_, initializer):
                first = placement.values[0]
                if not first.path:  # a string in braces
                    return completed(type_, n.bare(first.value))
                return Array(element, 1 + max(int(each.path[0]) for each in placement.values))
    return type_


# Names and literals.


@cache
def _predefined(name: str) -> Type:
    for type_name, patterns in grammar.TYPING["constants"].items():
        if re.fullmatch("|".join(patterns), name):
            return BUILTIN_TYPES[type_name]
    return _NULL if name == "NULL" else UNKNOWN


def _string(text: str) -> Type:
    """Returns the type of one or more adjacent string literals.

    The parser leaves adjacent literals apart where joining them would change an escape.
    """
    characters = _ESCAPE.sub("_", text)
    if not characters.isascii() or "\\" in characters:
        return Array(Number("char"), None)
    return Array(Number("char"), sum(map(len, characters.split('"')[1::2])) + 1)


@lru_cache(maxsize=1 << 14)
def _constant(text: str) -> Type:
    if text[0] == "'":
        return INT
    text = text.lower()
    if (value := integer_literal(text)) is None:
        real = _FLOAT_LITERAL.fullmatch(text)
        return Number({"f": "float", "h": "half", "": "double"}[real[1]]) if real else UNKNOWN
    may_be_unsigned = "u" in text or text.startswith("0")
    if "ll" in text or value >= 2 ** (64 if may_be_unsigned else 63):
        return UNKNOWN  # long long, whose size is up to the compiler
    bits = 64 if "l" in text or value >= 2 ** (32 if may_be_unsigned else 31) else 32
    return _number("u" if "u" in text or value >= 2 ** (bits - 1) else "i", bits // 8, 1)


def _number(kind: str, size: int, lanes: int) -> Type:
    """Returns the type with `size` bytes in each lane. `kind` is numpy's letter: i, u or f."""
    scalar = _SCALARS_BY_DTYPE.get(f"{kind}{size}")
    return _with_lanes(scalar, lanes) if scalar else UNKNOWN


@cache
def _with_lanes(scalar: str, lanes: int) -> Type:
    return NUMBERS.get(str(Number(scalar, lanes)), UNKNOWN)


# Objects and their parts.


def space_of(node: n.Expression) -> str:
    """Returns the address space of the object that an expression stands for."""
    node = n.bare(node)
    if isinstance(node, n.Identifier):
        return (node.symbol and node.symbol.space) or "private"
    if isinstance(node, n.Index) and isinstance(node.index.type, _INDEXABLE):
        whole = node.index
    elif isinstance(node, (n.Index, n.Member)):
        whole = node.base
    elif isinstance(node, n.Unary) and node.operator == "*":
        whole = node.operand
    else:
        return "constant" if isinstance(node, n.Constant) else "private"
    return whole.type.space if isinstance(whole.type, Pointer) else space_of(whole)


def decayed(node: n.Expression) -> Type:
    """Returns an operand's type after an array has decayed to a pointer."""
    if isinstance(node.type, Array):
        return Pointer(node.type.element, space_of(node))
    return node.type


def _element(type_: Type) -> Type:
    if isinstance(type_, Array):
        return type_.element
    if isinstance(type_, Pointer):
        return type_.target
    return NUMBERS[type_.scalar] if isinstance(type_, Number) else UNKNOWN


def _indexed(base: Type, index: Type) -> Type:
    is_swapped = isinstance(index, _INDEXABLE) or (isinstance(base, Number) and base.lanes == 1)
    return _element(index if is_swapped else base)  # C allows `0[p]`


def _member(base: Type, name: str) -> Type:
    match _element(base) if isinstance(base, _INDEXABLE) else base:
        case Record() as record:
            route = record.route_to(name)
            return route[-1][0].fields[name] if route else UNKNOWN
        case Number() as vector if name in ("lo", "hi", "even", "odd"):
            return Number(vector.scalar, max(vector.slots // 2, 1))
        case Number() as vector:
            return _with_lanes(vector.scalar, len(name) - (name[0] in "sS"))
    return UNKNOWN


# Operators.


def _rank(number: Number) -> tuple[int, int]:
    return number.lanes, _RANKS[number.scalar]


def _promoted(type_: Type) -> Type:
    if not isinstance(type_, Number):
        return UNKNOWN
    if type_.promotion is not None:
        return NUMBERS.get(type_.promotion, UNKNOWN)
    return type_ if type_.lanes > 1 or _RANKS[type_.scalar] >= _RANKS["int"] else INT


def _mask(type_: Type) -> Type:
    """Returns the type that a comparison of values of this type gives."""
    if isinstance(type_, Number) and type_.lanes > 1:
        return _number("i", type_.dtype.itemsize, type_.lanes)
    return UNKNOWN if type_ == UNKNOWN else INT


def _vector_among(*types: Type) -> Number | None:
    """Returns the first vector type, if there is one.

    Nothing converts a vector implicitly, so it settles a result whatever stands beside it.
    """
    for type_ in types:
        if isinstance(type_, Number) and type_.lanes > 1:
            return type_
    return None


def common(left: Type, right: Type) -> Type:
    """Applies C's usual arithmetic conversions. A vector wins over a scalar."""
    if vector := _vector_among(left, right):
        return vector
    left = _promoted(left)
    right = _promoted(right)
    if isinstance(left, Number) and isinstance(right, Number):
        return left if _RANKS[left.scalar] >= _RANKS[right.scalar] else right
    return UNKNOWN


def _unary(operator: str, operand: Type) -> Type:
    match operator:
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
        if vector := _vector_among(left, right):
            return _mask(vector)
        has_pointer = isinstance(left, Pointer) or isinstance(right, Pointer)
        return INT if has_pointer or UNKNOWN not in (left, right) else UNKNOWN
    match left, operator, right:
        case _, "-", Pointer():
            return BUILTIN_TYPES["ptrdiff_t"]
        case (Pointer(), "+", _) | (Pointer(), "-", Number()):
            return left
        case _, "+", Pointer():
            return right
    return common(left, right)


def _conditional(node: n.Conditional) -> Type:
    condition = node.condition.type
    then = decayed(node.then)
    otherwise = decayed(node.otherwise)
    if vector := _vector_among(then, otherwise):
        return vector
    if isinstance(then, Number) and isinstance(otherwise, Number):
        if mask := _vector_among(condition):
            # A choice by lanes does not promote narrow integers.
            is_plain = then.promotion is None and otherwise.promotion is None
            scalar = max(then, otherwise, key=_rank).scalar
            return Number(scalar, mask.lanes) if is_plain else UNKNOWN
        return UNKNOWN if condition == UNKNOWN else common(then, otherwise)
    if then == otherwise or isinstance(then, Record):
        return then
    if isinstance(then, Pointer) and _is_null(node.otherwise):
        return then
    if isinstance(otherwise, Pointer) and _is_null(node.then):
        return otherwise
    if isinstance(then, Pointer) and isinstance(otherwise, Pointer):
        return Pointer(UNKNOWN, then.space)
    return UNKNOWN


def _is_null(node: n.Expression) -> bool:
    match node := n.bare(node):
        case n.Identifier(symbol=None, text="NULL"):
            return True
        case n.Cast() if node.type == _NULL:
            return integer_value(node.operand) == 0
    return integer_value(node) == 0


# Calls.


@dataclass(frozen=True)
class _Overloads:
    """This is an entry of `typing.overloads` in the grammar."""

    scalars: frozenset[str]
    optional: frozenset[str]
    shared: int | None


@cache
def _overloads_of(name: str) -> _Overloads | None:
    def scalars(names: list[str]) -> frozenset[str]:
        sets = grammar.TYPING["scalar_sets"]
        return frozenset(scalar for each in names for scalar in sets.get(each, [each]))

    for entry in grammar.TYPING["overloads"]:
        if re.fullmatch("|".join(entry["names"]), name):
            certain = scalars(entry["scalars"])
            optional = scalars(entry.get("optional", [])) - certain
            return _Overloads(certain, optional, entry.get("shared"))
    return None


def _chosen(overloads: _Overloads, arguments: list[Type]) -> Type:
    """Returns the type of the overload that a call gets.

    The winner has to suit every argument at least as well as any rival does. So if some overload
    takes an argument as it is, or else promoted, then either that one wins or none does.
    """
    shared = arguments[: overloads.shared]
    if pointer := next((type_ for type_ in shared if isinstance(type_, Pointer)), None):
        return pointer.target
    if vector := _vector_among(*shared):
        return vector if vector.scalar in overloads.scalars | overloads.optional else UNKNOWN
    values = list(map(dereferenced, arguments))
    if UNKNOWN in values or _vector_among(*values):
        return UNKNOWN  # the scalars may be widened to a vector
    preferred = set()
    for type_ in shared:
        if not isinstance(type_, Number) or type_.scalar in overloads.optional:
            return UNKNOWN
        is_exact = type_.promotion is None and type_.scalar in overloads.scalars
        if not isinstance(taken := type_ if is_exact else _promoted(type_), Number):
            return UNKNOWN
        preferred.add(taken.scalar)
    candidates = (preferred & overloads.scalars) or overloads.scalars
    return Number(min(candidates)) if len(candidates) == 1 else UNKNOWN


def _call(call: n.Call, arguments: list[Type]) -> Type:
    name = call.callee.text
    symbol = call.callee.symbol
    family = grammar.builtin_family(name)
    if symbol:
        # The program's function may be just one more overload of a builtin.
        declared = ([p.symbol.type for p in d.parameters] for d in symbol.declarators)
        return UNKNOWN if family and arguments not in declared else symbol.type
    if not family:
        return UNKNOWN
    if by_image := grammar.TYPING["results_by_image"].get(name):
        if not (arguments and isinstance(image := arguments[0], Other) and image.name):
            return UNKNOWN
        return BUILTIN_TYPES[by_image.get(image.name, family.result)]
    if family.result in BUILTIN_TYPES:
        return BUILTIN_TYPES[family.result]
    if not arguments:
        return UNKNOWN
    if overloads := _overloads_of(name):
        arguments = [_chosen(overloads, arguments)]
    return _by_rule(family.result, name, arguments[0], arguments[-1])


def _by_rule(rule: str, name: str, first: Type, last: Type) -> Type:
    match rule, first, last:
        case "first" | "widest", _, _:
            return first
        case "last", _, _:
            return last
        case ("element", Number(), _) | ("pointee", Pointer(), _):
            return _element(first)
        case "mask", _, _:
            return _mask(first)
        case "unsigned" | "signed" | "real", Number() as number, _:
            kind = {"unsigned": "u", "signed": "i", "real": "f"}[rule]
            return _number(kind, number.dtype.itemsize, number.lanes)
        case "doubled", Number() as number, _:
            return _number(number.dtype.kind, 2 * number.dtype.itemsize, number.lanes)
        case "ints", Number(_, lanes), _:
            return Number("int", lanes)
        case "shuffled", Number(scalar, width), Number(_, lanes) if width > 1 and lanes > 1:
            return Number(scalar, lanes)
        case "named", _, _:
            return NUMBERS.get(name.split("_")[1], UNKNOWN)
        case "loaded", _, Pointer(Number(scalar, 1)):
            return _with_lanes(scalar, _lanes_in(name))
        case "floats", _, _:
            return _with_lanes("float", _lanes_in(name))
        case "block", _, _:
            letter = re.search(r"_u([csil])", name)
            size = 2 ** "csil".index(letter[1] if letter else "i")
            return _number("u", size, _lanes_in(name))
        case "stored", Pointer(Other(atomic)), _:
            return BUILTIN_TYPES.get(atomic.removeprefix("atomic_"), UNKNOWN)
        case "respaced", Pointer(target), _:
            return Pointer(target, name.removeprefix("to_"))
    return UNKNOWN


def _lanes_in(name: str) -> int:
    digits = re.search(r"\d{1,3}$", name)
    return int(digits[0]) if digits else 1
