"""These are the types of OpenCL C."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from kreduce.syntax import grammar

_DTYPES = {scalar: np.dtype(code) for scalar, code in grammar.SCALARS.items()}


@dataclass(frozen=True)
class Number:
    """A number is a scalar or a vector type."""

    scalar: str
    lanes: int = 1
    # A bool or an enum is held as `scalar` but computes as this scalar, which is an empty string
    # if it is not known.
    promotion: str | None = field(default=None, compare=False, repr=False, kw_only=True)

    def __str__(self) -> str:
        return self.scalar if self.lanes == 1 else f"{self.scalar}{self.lanes}"

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return _DTYPES[self.scalar]

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def slots(self) -> int:
        """Returns how many scalars it takes in memory."""
        return 4 if self.lanes == 3 else self.lanes

    @property
    def size(self) -> int:
        """Returns how many bytes it takes in memory."""
        return self.slots * self.dtype.itemsize


@dataclass(frozen=True)
class Pointer:
    """This is the type of a pointer into an address space."""

    target: "Type"
    space: str = "private"


@dataclass(frozen=True)
class Array:
    """This is an array type. Its length is None if it is not known."""

    element: "Type"
    length: int | None


@dataclass(eq=False)
class Record:
    """A record is a struct or a union."""

    spelling: str  # as a program names it; empty if it has no name
    is_union: bool
    fields: dict[str, "Type"] = field(default_factory=dict)
    # This is false where attributes, bit fields or unnamed members may change the layout.
    is_plain: bool = True
    # These are the fields and, each under a key that is a number, the unnamed structs and unions.
    members: dict[str, "Type"] = field(default_factory=dict)
    # This holds the size and the fields' offsets, if a device has been asked for them.
    measured: tuple[int, list[int]] | None = None

    def route_to(self, name: str) -> list[tuple["Record", str]]:
        """Lists the members that lead to a field, each with its record. It is empty if none do."""
        if name in self.fields:
            return [(self, name)]
        for key, member in self.members.items():
            if key.isdigit() and isinstance(member, Record) and (rest := member.route_to(name)):
                return [(self, key), *rest]
        return []


@dataclass(frozen=True)
class Other:
    """This is void, an image or another type without arithmetic. An unknown type has no name."""

    name: str = ""


Type = Number | Pointer | Array | Record | Other

UNKNOWN = Other()
VOID = Other("void")
INT = Number("int")

NUMBERS = {
    str(number): number
    for scalar in grammar.SCALARS
    for number in (Number(scalar, lanes) for lanes in (1, *grammar.LANES))
}
BUILTIN_TYPES: dict[str, Type] = {
    **NUMBERS,
    **{alias: Number(scalar) for alias, scalar in grammar.SCALAR_ALIASES.items()},
    **{name: Other(name) for name in grammar.OPAQUE_TYPES},
    "bool": Number(grammar.SCALAR_ALIASES["bool"], promotion="int"),
    "void": VOID,
}


def type_from_words(words: list[str]) -> Type:
    """Returns the type that specifiers such as `unsigned long int` or `float4` name."""
    core = [word for word in words if word not in ("signed", "unsigned", "int")]
    name = core[-1] if core else "int"
    return BUILTIN_TYPES.get(f"u{name}" if "unsigned" in words else name, UNKNOWN)


def is_bool(type_: Type) -> bool:
    return isinstance(type_, Number) and (type_.scalar, type_.promotion) == ("uchar", "int")


def parts_of(type_: Type) -> Iterator[Type]:
    """Yields a type, and those of all the fields and elements inside it."""
    yield type_
    if isinstance(type_, Array):
        yield from parts_of(type_.element)
    elif isinstance(type_, Record):
        for inner in dict.fromkeys(type_.members.values()):
            yield from parts_of(inner)


def dereferenced(type_: Type) -> Type:
    """Returns what a pointer points to, and any other type as it is."""
    return type_.target if isinstance(type_, Pointer) else type_
