"""How a kernel is run: work sizes and arguments."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.lib.recfunctions import assign_fields_by_name

from kreduce.syntax.layout import layout_of
from kreduce.syntax.types import Number, Pointer, Type

MAX_DATA_BYTES = 2**30  # over all arguments


@dataclass(frozen=True)
class Argument:
    name: str
    kind: Literal["buffer", "local", "value"]
    data: bytes  # zeros for local memory, of which only the size counts
    element: Number | None  # what the launch file says the data is; None for raw bytes
    declared: Type  # what the kernel reads it as

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()[:24]

    def retyped(self, parameter: Type) -> "Argument":
        """Follows a struct that has lost fields: those that remain keep their values."""
        new_type = parameter.target if isinstance(parameter, Pointer) else parameter
        old, new = layout_of(self.declared), layout_of(new_type)
        if not (old and new) or old.dtype == new.dtype or len(self.data) % old.size:
            return replace(self, declared=new_type)
        data = bytearray(len(self.data) // old.size * new.size)
        assign_fields_by_name(np.frombuffer(data, new.dtype), np.frombuffer(self.data, old.dtype))
        return replace(self, data=bytes(data), declared=new_type)


@dataclass(frozen=True)
class Launch:
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    arguments: tuple[Argument, ...]  # in the order of the kernel's parameters
    offset: tuple[int, ...] | None = None
    repeat: int = 1

    @property
    def data_bytes(self) -> int:
        return sum(len(argument.data) for argument in self.arguments)

    @property
    def identity(self) -> str:
        arguments = [(a.name, a.kind, a.digest) for a in self.arguments]
        return repr((self.global_size, self.local_size, self.offset, self.repeat, arguments))
