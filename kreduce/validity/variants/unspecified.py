"""These rewrites make the other choices, apart from rounding and order, that a compiler has."""

from collections.abc import Iterator
from itertools import groupby, takewhile

import numpy as np

from kreduce.case.case import Case
from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.access import effect_of
from kreduce.syntax.layout import Layout, layout_of, leaves
from kreduce.syntax.program import Program
from kreduce.syntax.source import Pieces, Span, Splice
from kreduce.syntax.types import Array, Number, Other, Pointer, Type
from kreduce.validity import sites
from kreduce.validity.variants.places import (
    address_saved,
    has_reinterpretation,
    pointer_like,
    without_swizzles,
)
from kreduce.validity.variants.printing import PRINTF_RESULTS, printf_returning

# Any number differs from at least one of the two that these bytes make.
_FILLS = (0x55, 0xAA)
_ADDRESS_SIZED = frozenset({"size_t", "ptrdiff_t", "intptr_t", "uintptr_t"})


def other_choices(case: Case) -> Iterator[tuple[str, list[Splice]]]:
    """Yields the name and the splices of each choice. There are none if the case leaves none."""
    program = case.program
    for fill in _FILLS:
        yield "with other padding", [*_filled_padding(case, fill), *_fourth_lanes(program, fill)]
    for zero, nan in grammar.ACCURACY["ilogb"]["values"]:
        yield "with other values of ilogb", list(_other_ilogb(program, zero, nan))
    yield "with more bits of remquo's quotient", list(_longer_quotients(program))
    for result in PRINTF_RESULTS:
        yield "when printf returns another value", list(printf_returning(program, result))
    yield "with other sizes of types", list(_other_sizes(program))
    yield "with operands evaluated last to first", list(_reversed_operands(program))


def _at_run_time(program: Program, *kinds: type[n.Expression]) -> Iterator[n.Expression]:
    return (each for each in program.tree.all(*kinds) if not sites.must_be_constant(program, each))


# Padding.


def _filled_padding(case: Case, fill: int) -> Iterator[Splice]:
    """Fills the padding of structs and 3-vectors as they are set, if anything can see it."""
    program = case.program
    is_shared = any(a.kind == "alias" for _, launch in case.launches for a in launch.arguments)
    if not (is_shared or has_reinterpretation(program)):
        return
    for node in program.all(n.Assignment):
        whole, lanes = without_swizzles(node.target)
        if filling := _filling("kreduce_place", whole.type, _space_of(whole), fill):
            place = f"(*kreduce_place){lanes}"
            assigned = place, node.operator, node.value.span
            yield node.replaced_by("({", *address_saved(whole), *assigned, f";{filling}{place};}})")
    for declaration in program.all(n.Declaration):
        fillings = "".join(
            _filling(f"&{symbol.name}", symbol.type, None, fill)
            for symbol in (declarator.symbol for declarator in declaration.declarators)
            if symbol.kind == "variable" and symbol.space in (None, "private")
        )
        if fillings and isinstance(declaration.parent, n.Block):
            yield declaration.replaced_by(declaration.span, fillings)


def _filling(pointer: str, type_: Type, space: str | None, fill: int) -> str:
    """Returns the statements that fill the padding behind a pointer, if there is any."""
    while isinstance(type_, Array):
        type_ = type_.element
    layout = layout_of(type_)
    if not (layout and (gaps := _padding_of(layout))):
        return ""
    qualifier = f"__{space}" if space in ("global", "local") else ""  # or private, or generic
    return "".join(
        f"for (uint kreduce_at = {gap.start}; kreduce_at < sizeof *{pointer}; "
        f"kreduce_at += {layout.size}) for (uint kreduce_in = 0; kreduce_in < {len(gap)}; "
        f"kreduce_in++) (({qualifier} uchar *){pointer})[kreduce_at + kreduce_in] = {fill};"
        for gap in gaps
    )


def _padding_of(layout: Layout) -> list[range]:
    memory = np.zeros(layout.size, np.uint8)
    for _, numbers in leaves(memory.view(layout.dtype)):
        numbers[...] = np.full(numbers.itemsize, 1, np.uint8).view(numbers.dtype)[0]
    runs = (list(run) for is_used, run in groupby(range(layout.size), memory.item) if not is_used)
    return [range(run[0], run[-1] + 1) for run in runs]


def _space_of(place: n.Expression) -> str | None:
    match n.bare(place):
        case n.Index(base=whole) | n.Member(base=whole) | n.Unary(operator="*", operand=whole):
            return whole.type.space if isinstance(whole.type, Pointer) else _space_of(whole)
        case n.Identifier(symbol=n.Symbol(space=space)):
            return space
    return None


def _fourth_lanes(program: Program, fill: int) -> Iterator[Splice]:
    """Gives a value to the lane that `as_` makes of a 3-vector's padding."""
    for call in program.all(n.Call):
        if n.builtin_called(call).startswith("as_") and call.arguments:
            vector = call.arguments[0]
            type_ = vector.type
            if isinstance(type_, Number) and type_.lanes == 3 and call.callee.text[-1] != "3":
                size = type_.dtype.itemsize
                lane = f"as_{type_.scalar}((uchar{size if size > 1 else ''})({fill}))"
                yield vector.replaced_by(f"({type_.scalar}4)(", vector.span, f", {lane})")


# Integers that are up to the implementation.


def _other_ilogb(program: Program, zero: str, nan: str) -> Iterator[Splice]:
    if "ilogb" not in program.source.text.lower():
        return
    for node in _at_run_time(program, n.Identifier, n.Call):
        match node:
            case n.Identifier(symbol=None, text="FP_ILOGB0" | "FP_ILOGBNAN"):
                yield node.replaced_by(zero if node.text == "FP_ILOGB0" else nan)
            case n.Call(arguments=[x]) if n.builtin_called(node) == "ilogb":
                if isinstance(x.type, Number) and isinstance(ints := node.type, Number):
                    yield node.replaced_by(
                        f"({{ {x.type} kreduce_x; {ints} kreduce_log =",
                        node.span,
                        f"; convert_{ints}(kreduce_x == 0) ? ({ints})({zero})"
                        f": convert_{ints}(isnan(kreduce_x)) ? ({ints})({nan}) : kreduce_log; }})",
                    )
                    yield x.replaced_by("(kreduce_x =", x.span, ")")


def _longer_quotients(program: Program) -> Iterator[Splice]:
    """Changes the bits of remquo's quotient above the seven that are required, if it has any."""
    for call in program.all(n.Call):
        if n.builtin_called(call) == "remquo" and isinstance(type_ := call.type, Number):
            x, y, quotient = call.arguments
            ints = Number("int", type_.lanes)
            is_long = "isfinite(kreduce_rest) && fabs(kreduce_x) >= 127 * fabs(kreduce_y)"
            yield call.replaced_by(
                f"({{ {type_} kreduce_x, kreduce_y;",
                f"{pointer_like(program, quotient)} kreduce_to; {type_} kreduce_rest =",
                call.span,
                f"; *kreduce_to ^= (convert_{ints}({is_long}) & 1) << 30; kreduce_rest; }})",
            )
            for name, argument in (("x", x), ("y", y), ("to", quotient)):
                yield argument.replaced_by(f"(kreduce_{name} =", argument.span, ")")


def _other_sizes(program: Program) -> Iterator[Splice]:
    """Halves the size of an address or an opaque type, and doubles that of a bool or an enum."""
    for node in _at_run_time(program, n.SizeOf):
        if isinstance(node, n.SizeOf) and node.operator == "sizeof":
            type_ = node.operand.type
            is_opaque = isinstance(type_, Other) and type_.name in grammar.OPAQUE_TYPES
            words = program.words_in(node.operand.span)
            is_named = isinstance(node.operand, n.TypeName) and not _ADDRESS_SIZED.isdisjoint(words)
            if isinstance(type_, Pointer) or is_opaque or is_named:
                yield node.replaced_by("(", node.span, "/ 2)")
            elif isinstance(type_, Number) and type_.promotion is not None:
                yield node.replaced_by("(", node.span, "* 2)")


# The order of evaluation.


def _reversed_operands(program: Program) -> Iterator[Splice]:
    """Evaluates operands from the last, wherever a call in one may change what another gives."""
    writers = _functions_with_effects(program)
    with_effects: set[n.Node] = set()
    for call in program.all(n.Call):
        if call.callee.symbol in writers or _writes(call):
            with_effects.add(call)
            with_effects.update(takewhile(lambda each: each not in with_effects, call.ancestors()))
    for node in _at_run_time(program, n.Call, n.VectorLiteral, n.Binary):
        if node not in with_effects:
            continue
        match node:
            case n.Call(arguments=operands) | n.VectorLiteral(items=operands):
                pass
            case n.Binary(_, operator, left, right) if operator not in ("&&", "||", ",", "?:"):
                operands = [left, right]
            case _:
                continue
        moved = [o for o in operands if isinstance(o.type, Number) and o.type.scalar != "half"]
        moved = [each for each in moved if not isinstance(n.bare(each), n.Constant)]
        if len(moved) > 1 and not with_effects.isdisjoint(moved):
            yield node.replaced_by(*_evaluated_backward(node, moved))


def _evaluated_backward(node: n.Expression, operands: list[n.Expression]) -> Pieces:
    saved: Pieces = ()
    rest: Pieces = ()
    position = node.start
    for operand in operands:
        name = f"kreduce_operand{operand.start}_{operand.end}"
        saved = f"{operand.type} {name} =", operand.span, ";", *saved
        rest += Span(position, operand.start), name
        position = operand.end
    return "({", *saved, *rest, Span(position, node.end), "; })"


def _functions_with_effects(program: Program) -> set[n.Symbol]:
    """Returns the functions that write through a pointer or to a variable outside them."""
    writes = filter(_writes, program.tree.all(n.Assignment, n.Unary, n.Call))
    pending = [function.symbol for function in map(n.function_of, writes) if function]
    found = set()
    while pending:
        if (symbol := pending.pop()) not in found:
            found.add(symbol)
            pending += (caller.symbol for caller in map(n.function_of, symbol.uses) if caller)
    return found


def _writes(node: n.Node) -> bool:
    if place := n.changed_by(node):
        if not isinstance(name := n.bare(place), n.Identifier):
            parts = (part for part in place.walk() if isinstance(part, n.Expression))
            return any(isinstance(part.type, Pointer) for part in parts)
        return bool(name.symbol and not n.function_of(name.symbol.declarators[0]))
    return effect_of(node) in ("atomic", "memory")
