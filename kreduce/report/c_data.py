"""An argument's bytes as a C array, in the shortest form that is still legible."""

import textwrap
from dataclasses import dataclass, replace

import numpy as np

from kreduce.case import contents
from kreduce.case.launch import Argument
from kreduce.syntax import grammar
from kreduce.syntax.types import Number

# More would take a compiler many seconds, and make the file too large to attach.
_MOST_INLINE_BYTES = 1 << 20


@dataclass(frozen=True)
class CData:
    name: str
    size: int  # in bytes, once the array has been repeated
    scalar: str = ""
    lines: tuple[str, ...] = ()  # of the initializer; none for zeros, or with a file
    file: str = ""
    content: bytes = b""

    @classmethod
    def of(cls, name: str, argument: Argument, data: bytes) -> "CData":
        if not data.strip(b"\0"):
            return cls(name, len(data))
        element = argument.declared if isinstance(argument.declared, Number) else argument.element
        cycle = contents.cycle_in(data, element)
        if cycle.nbytes > _MOST_INLINE_BYTES:
            file = f"data-{replace(argument, data=data).digest[:12]}.bin"
            return cls(name, len(data), file=file, content=data)
        if cycle.dtype.kind == "f" and cycle.itemsize > 2 and np.isfinite(cycle).all():
            items = [f"{number!s}{'f' * (cycle.itemsize == 4)}" for number in cycle]
        elif element and cycle.dtype.kind != "f" and np.abs(cycle.astype(float)).max() < 2**62:
            items = list(map(str, cycle.tolist()))
        else:  # C has no literal that keeps all its bits
            cycle = cycle.view(f"u{cycle.itemsize}")
            items = [f"{number:#0{2 + 2 * cycle.itemsize}x}" for number in cycle.tolist()]
        scalar = next(
            name for name, code in grammar.SCALARS.items() if np.dtype(code) == cycle.dtype
        )
        return cls(name, len(data), scalar, tuple(textwrap.wrap(", ".join(items), 92)))

    @property
    def is_filled(self) -> bool:
        return not self.file

    @property
    def loaded(self) -> str:
        """An expression that gives its bytes on the heap."""
        if self.file:
            return f'from_file("{self.file}", {self.size})'
        pattern = f"{self.name}, sizeof {self.name}" if self.lines else "NULL, 0"
        return f"filled({self.size}, {pattern})"
