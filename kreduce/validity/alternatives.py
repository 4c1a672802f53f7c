"""Describes the other outputs that a case may give without any bug in the driver."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from kreduce.validity.checks import Fault


@dataclass(frozen=True)
class Alternative:
    """What the reference gives when it makes another choice that is open to a device."""

    choice: str  # as in "with other rounding"
    buffers: Mapping[str, bytes] = field(default_factory=dict)
    fault: Fault | None = None  # if the kernel then does not end, or strays; there are no buffers
    # A device's value may be this many times as far from the expected one as the value here is.
    # By default, a value that differs here may be anything.
    reach: float = math.inf
    is_random: bool = False  # it is one of several that were drawn for the same choice
    # If the rewrite has changed the kernel's meaning, the buffers are compared with these instead.
    baseline: Mapping[str, bytes] | None = None
    obstacle: Fault | None = None  # if the reference could not build or run the rewritten copy


class Alternatives:
    """Gives a case's alternatives when it is called, and makes the runs for them only once.

    It can be pickled if its finders can. Once it has found all, it lets go of them and their case.
    """

    def __init__(self, *finders: Callable[[], Iterable[Alternative]]) -> None:
        self._finders = finders
        self._found: tuple[Alternative, ...] | None = None

    def __call__(self) -> tuple[Alternative, ...]:
        finders = self._finders  # read first, since another thread may finish meanwhile
        if self._found is None:
            self._found = tuple(each for find in finders for each in find())
            self._finders = ()
        return self._found
