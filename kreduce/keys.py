"""Makes the keys that are stored in journals, ledgers and folder names.

A key is the digest of plain values, written as Python literals. What users have stored is found by
it, so the text for a given thing must never change. No key may depend on a class's own `repr`:
a class that is part of one spells out its stored name and fields with `record`.
"""

import hashlib


class _Text(str):
    """Text that goes into a key as it is, without quotes."""

    def __repr__(self) -> str:
        return self[:]


def record(name: str, /, **fields: object) -> object:
    """Returns the part of a key that is written as `name(field=value, ...)`."""
    return _Text(f"{name}({', '.join(f'{field}={value!r}' for field, value in fields.items())})")


def digest(*parts: object) -> str:
    """Each part is a string, a number, None, a `record`, or a tuple or list of those."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()
