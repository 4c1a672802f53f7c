"""These are C99's rules on the types through which an object may be accessed."""

from functools import lru_cache

from kreduce.syntax import grammar
from kreduce.syntax.types import Array, Number, Other, Record, Type, parts_of

# The types of one family may access each other's objects: a scalar, its unsigned twin, and the
# vectors of both. `char` is not among these, since it may access any object.
FAMILIES = [name for name in grammar.SCALARS if not name.startswith("u") and name != "char"]


def family_of(type_: Type) -> str | None:
    family = type_.scalar.removeprefix("u") if isinstance(type_, Number) else None
    return family if family in FAMILIES else None


@lru_cache(maxsize=1024)
def may_access(declared: Type, leaf: Type, through: Record | None) -> bool:
    """Tells whether some part of an object may be accessed as a number, or as a field of a struct.

    It is taken to be allowed wherever a union or a type that is not fully known is involved.
    """
    parts = list(parts_of(declared))
    inner = list(parts_of(through)) if through else []
    if any(map(_is_open, parts + inner)):
        return True
    while isinstance(declared, Array):
        declared = declared.element
    if through and isinstance(declared, Record) and through not in parts and declared not in inner:
        return False
    return not family_of(leaf) or family_of(leaf) in map(family_of, parts)


def _is_open(type_: Type) -> bool:
    return type_.is_union if isinstance(type_, Record) else isinstance(type_, Other)
