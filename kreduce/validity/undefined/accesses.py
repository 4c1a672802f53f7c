"""Finds the accesses that may be undefined although there is memory to read."""

import re
from collections.abc import Sequence

from kreduce.case.case import Case
from kreduce.case.launch import Sampler
from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.access import is_written, unions_of, user_of
from kreduce.syntax.dependencies import has_effects
from kreduce.syntax.swizzles import lanes_named_in, selected, width
from kreduce.syntax.types import Array, Number, Other, Pointer, Type
from kreduce.validity.sites import around
from kreduce.validity.undefined.operation import Operation, extremes, lanes_of, operand

_IMAGE_ACCESS = re.compile(r"(read|write)_image(f|i|ui|h)")
_ADDRESSED = re.compile(r"CLK_ADDRESS_(?!NONE)")


def pointer_order(node: n.Expression) -> Operation | None:
    """Finds pointers that are ordered or subtracted, which must be in one object.

    The upper half of an address on Oclgrind says which object it is in.
    """
    match node:
        case n.Binary(_, "<" | ">" | "<=" | ">=" | "-" as operator, left, right) if all(
            isinstance(side.type, Pointer | Array) for side in (left, right)
        ) and not has_effects(node):
            setup = f"ulong {operand(0)} = (ulong)(", left.span, ") ^ (ulong)(", right.span, ");"
            others = extremes(node.type) if operator == "-" else ("0", "1")
            apart = [f"({operand(0)} >> 32)"]
            return Operation("pointer-order", node, setup, apart, node.type, (node.span,), others)
    return None


def fourth_lane(node: n.Expression) -> Operation | None:
    """Finds a value that takes in the lane which a vector of three has only in memory."""
    lanes: Sequence[int]
    match node:
        case n.Member(base=n.Expression(type=Number(lanes=3))) if not is_written(node):
            lanes = selected(node)
        case n.Call(arguments=[vector]) if width(vector.type) == 3 and width(node.type) == 4:
            lanes = range(4 * n.builtin_called(node).startswith("as_"))
        case _:
            return None
    user = user_of(node)
    used = selected(user) if isinstance(user, n.Member) else range(len(lanes))
    if not any(lane == 3 and index in used for index, lane in enumerate(lanes)):
        return None
    conditions = [str(int(lane == 3)) for lane in lanes]
    others = extremes(node.type)
    return Operation("fourth-lane", node, (), conditions, node.type, (node.span,), others)


def field_overrun(node: n.Expression) -> Operation | None:
    """Finds a `vload` or `vstore` that may run into a struct's next field, as Oclgrind lets it."""
    if not (isinstance(node, n.Call) and n.builtin_called(node).startswith(("vload", "vstore"))):
        return None
    match node.arguments[-2:]:
        case [offset, n.Member(type=Array(Number(lanes=1), int(length)))]:
            pass
        case [offset, n.Unary(_, "&", n.Member(type=Number(lanes=1)))]:
            length = 1
        case _:
            return None
    if any(map(unions_of, node.arguments[-1].walk())):  # its fields overlap by design
        return None
    lanes = max(lanes_named_in(node.callee.text), 1)
    conditions = [f"{operand(0)} >= {-((lane - length) // lanes)}" for lane in range(lanes)]
    setup = f"ulong {operand(0)} = (", offset.span, ");"
    call = around(node, offset, (operand(0),))
    return Operation("field-bounds", node, setup, conditions, node.type, call, _others(node.type))


def _others(type_: Type) -> tuple[str, ...]:
    """Returns the other results of a call. One without a result may do nothing instead."""
    return extremes(type_) or ("",)


def image_overrun(case: Case, node: n.Expression) -> Operation | None:
    """Finds a coordinate that may be outside an image.

    Oclgrind lets a coordinate past the width run on into the next row.
    """
    if not (isinstance(node, n.Call) and _IMAGE_ACCESS.fullmatch(n.builtin_called(node))):
        return None
    match node.arguments:
        case [image, sampler, place] if sampler.type == Other("sampler_t"):
            if _has_addressing(case, sampler):
                return None
        case [image, place, *_]:
            pass
        case _:
            return None
    if not (
        isinstance(image, n.Identifier)
        and isinstance(image.type, Other)
        and isinstance(place.type, Number)
    ):
        return None
    sizes = ["width", "height", "depth"][: grammar.IMAGE_DIMENSIONS.get(image.type.name, 0)]
    sizes[-1:] = ["array_size"] if "array" in image.type.name else sizes[-1:]
    lanes = (operand(0) + lane for lane in lanes_of(place.type))
    inside = (
        f"{at} >= 0 && {at} < (int)get_image_{size}({image.text})"
        for at, size in zip(lanes, sizes, strict=False)
    )
    outside = [f"!({' && '.join(inside) or 1})"]
    setup = f"{place.type} {operand(0)} = (", place.span, ");"
    call = around(node, place, (operand(0),))
    return Operation("image-bounds", node, setup, outside, node.type, call, _others(node.type))


def _has_addressing(case: Case, sampler: n.Expression) -> bool:
    """Tells whether a sampler has an addressing mode, and assumes so if it cannot tell."""
    if not (isinstance(sampler, n.Identifier) and sampler.symbol):
        return True
    declarator = sampler.symbol.declarators[0]
    if declarator.initializer:
        text = case.source.text[slice(*declarator.initializer.span)]
        return "CLK_" not in text or bool(_ADDRESSED.search(text))
    function = n.function_of(declarator)
    own = (launch for kernel, launch in case.launches if function and kernel == function.name)
    details = (a.detail for launch in own for a in launch.arguments if a.name == sampler.text)
    return not any(isinstance(each, Sampler) and each.addressing == "NONE" for each in details)
