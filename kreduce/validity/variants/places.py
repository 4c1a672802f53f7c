"""These functions help a rewrite to reach the memory that an expression stands for."""

from kreduce.syntax import nodes as n
from kreduce.syntax.caching import once_per_program
from kreduce.syntax.program import Program
from kreduce.syntax.source import Pieces
from kreduce.syntax.types import Array, Number, Pointer, Record


def without_swizzles(place: n.Expression) -> tuple[n.Expression, str]:
    """Splits a place into the part that has an address, and the text that selects lanes of it."""
    whole = n.bare(place)
    lanes = ""
    while isinstance(whole, n.Member) and isinstance(whole.base.type, Number):
        lanes = f".{whole.name}{lanes}"
        whole = n.bare(whole.base)
    return whole, lanes


def address_saved(place: n.Expression) -> Pieces:
    """Declares `kreduce_place` as a pointer to a place, which is evaluated once."""
    return "__typeof__(&(", place.span, ")) kreduce_place = &(", place.span, ");"


def pointer_like(program: Program, pointer: n.Expression) -> str:
    """Spells the type of a pointer or a decayed array, in whatever address space it has."""
    return f"__typeof__(({' '.join(program.words_in(pointer.span))}) + 0)"


@once_per_program
def has_reinterpretation(program: Program) -> bool:
    has_unions = "union" in program.source.text
    return any(map(_reinterprets, program.nodes if has_unions else program.all(n.Cast)))


def _reinterprets(node: n.Node) -> bool:
    """Tells whether a node lets memory be read as another type than it was written as."""
    match node:
        case n.Cast(type=Pointer(new), operand=n.Expression(type=Pointer(old) | Array(old))):
            return new != old
        case n.Expression(type=Record(is_union=True) | Pointer(Record(is_union=True))):
            return True
    return False
