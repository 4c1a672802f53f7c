"""These functions number a name until it is free, whether it names a variable or a file."""

from collections.abc import Container, Iterator
from itertools import count


def numbered(name: str, separator: str) -> Iterator[str]:
    """Yields the name itself, and then the name with 2, 3 and so on after the separator."""
    yield name
    for number in count(2):
        yield f"{name}{separator}{number}"


def unused_name(wanted: str, taken: Container[str], separator: str = "_") -> str:
    return next(name for name in numbered(wanted, separator) if name not in taken)
