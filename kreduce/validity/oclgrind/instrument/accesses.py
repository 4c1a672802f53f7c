"""These traps catch accesses that are invalid although Oclgrind finds memory there."""

import re
from collections.abc import Iterator

from kreduce.case.case import Case
from kreduce.case.launch import Sampler
from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.access import record_of
from kreduce.syntax.dependencies import has_effects
from kreduce.syntax.source import Splice
from kreduce.syntax.swizzles import lanes_named_in
from kreduce.syntax.types import Array, Number, Other, Pointer
from kreduce.validity.oclgrind.instrument.checking import Trap, checked
from kreduce.validity.oclgrind.instrument.traps import trap
from kreduce.validity.sites import around

_IMAGE_ACCESS = re.compile(r"(read|write)_image(f|i|ui|h)")
_ADDRESSED = re.compile(r"CLK_ADDRESS_(?!NONE)")


def trap_accesses(case: Case) -> Iterator[tuple[str, Splice]]:
    """Yields the splices that add the traps, each with the name of its check."""
    for node in case.program.all(n.Expression):
        if isinstance(node, n.Call) and not node.callee.symbol:
            found = _field_overrun(node) or _image_overrun(case, node)
        else:
            found = _pointer_order(node)
        if found:
            yield found[0], node.replaced_by(*found[1])


def _pointer_order(node: n.Expression) -> Trap | None:
    """Traps when pointers into different objects are ordered or subtracted.

    The upper half of an address on Oclgrind says which object it is in.
    """
    match node:
        case n.Binary(_, "<" | ">" | "<=" | ">=" | "-", left, right) if all(
            isinstance(side.type, Pointer | Array) for side in (left, right)
        ) and not has_effects(node):
            apart = "if (((ulong)(", left.span, ") ^ (ulong)(", right.span, ")) >> 32)"
            return "pointer-order", (
                "({",
                *apart,
                f"{{ {trap('pointer-order')} }}",
                node.span,
                "; })",
            )
    return None


def _field_overrun(node: n.Call) -> Trap | None:
    """Traps a `vload` or `vstore` that runs into a struct's next field, as Oclgrind lets it."""
    if not node.callee.text.startswith(("vload", "vstore")):
        return None
    match node.arguments[-2:]:
        case [offset, n.Member(type=Array(Number(lanes=1), int(length)))]:
            pass
        case [offset, n.Unary(_, "&", n.Member(type=Number(lanes=1)))]:
            length = 1
        case _:
            return None
    holders = (record_of(each) for each in node.arguments[-1].walk() if isinstance(each, n.Member))
    if any(record and record.is_union for record in holders):  # its fields overlap by design
        return None
    is_bad = f"{{0}} >= {length // max(lanes_named_in(node.callee.text), 1)}"
    index = checked([offset.span], Number("ulong"), "field-bounds", is_bad)
    return "field-bounds", around(node, offset, index)


def _image_overrun(case: Case, node: n.Call) -> Trap | None:
    """Traps a coordinate outside an image.

    Oclgrind lets a coordinate past the width run on into the next row.
    """
    if not _IMAGE_ACCESS.fullmatch(node.callee.text):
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
    lanes = [
        f"kreduce_at.s{lane}" if place.type.lanes > 1 else "kreduce_at"
        for lane in range(len(sizes))
    ]
    inside = (
        f"{at} >= 0 && {at} < (int)get_image_{size}({image.text})"
        for at, size in zip(lanes, sizes, strict=True)
    )
    test = f"); if (!({' && '.join(inside) or 1})) {{ {trap('image-bounds')} }} kreduce_at; }})"
    return "image-bounds", around(
        node, place, (f"({{ {place.type} kreduce_at = (", place.span, test)
    )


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
