"""These rewrites make every object seem to lie at another address that is as well aligned.

A pointer is encoded wherever it becomes a number or enters a union, and decoded on its way back,
so the accesses stay valid. The upper half of an address is taken to tell objects apart.
"""

from collections.abc import Iterator

from kreduce.syntax import nodes as n
from kreduce.syntax.access import is_changed_or_exposed, unions_of
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice
from kreduce.syntax.types import Number, Pointer
from kreduce.validity.addresses import (
    converted_pointer,
    holds_pointers,
    initial_pointers,
    shown_addresses,
)
from kreduce.validity.sites import must_be_constant

# Each has a factor that gives every object an offset of its own, and the upper bits to invert.
_ENCODINGS = ((0x9E3779B1, 0x2AAA), (0x85EBCA6B, 0x7FFFFFFF))
# An offset is a multiple of 128, which is the size of the largest type. A null pointer stays.
_CODERS = """
uint kreduce_offset(ulong a) {{ return ((uint)(a >> 32) * {0}u >> 10 ^ (uint)(a >> 48)) << 7; }}
ulong kreduce_encode(ulong a) {{
    return a ? (a >> 32 ^ {1}) << 32 | (uint)a + kreduce_offset(a) : 0;
}}
ulong kreduce_decode(ulong a) {{
    ulong upper = (a >> 32 ^ {1}) << 32;
    return a ? upper | (uint)a - kreduce_offset(upper) : 0;
}}
"""


def other_addresses(program: Program) -> Iterator[list[Splice]]:
    """Yields nothing if an address can get out in a way that is not rewritten."""
    shown = list(shown_addresses(program))
    if any(isinstance(node.type, Pointer) and isinstance(node, n.Cast) for node in shown):
        return
    encoded = list(filter(None, map(converted_pointer, shown)))
    decoded: list[n.Expression] = [
        cast
        for cast in program.all(n.Cast)
        if isinstance(cast.type, Pointer) and isinstance(cast.operand.type, Number)
        if not isinstance(n.bare(cast.operand), n.Constant)
    ]
    if any(isinstance(node, n.Member) for node in shown):
        encoded += (value for _, value in initial_pointers(program))
        for member in program.all(n.Member):
            if not (unions_of(member) and holds_pointers(member.type)):
                continue
            match member.type, member.parent:
                case Pointer(), n.Assignment(_, "=", target, value) if target is member:
                    encoded += [value] * (not isinstance(value.type, Number))
                case Pointer(), _ if not is_changed_or_exposed(member):
                    decoded.append(member)
                case _:
                    return
    if any(must_be_constant(program, node) for node in encoded):
        return
    splices = [_recoded(node, "encode") for node in dict.fromkeys(encoded)]
    splices += (_recoded(node, "decode") for node in decoded if not must_be_constant(program, node))
    for encoding in _ENCODINGS:
        yield [Splice(0, 0, (_CODERS.format(*encoding),)), *splices]


def _recoded(pointer: n.Expression, way: str) -> Splice:
    return pointer.replaced_by(
        "({ __auto_type kreduce_pointer = (",
        pointer.span,
        f"); (__typeof__(kreduce_pointer))kreduce_{way}((ulong)kreduce_pointer); }})",
    )
