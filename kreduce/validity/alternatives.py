"""Describes the other outputs that a case may give without any bug in the driver."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kreduce.validity.checks import Fault


@dataclass(frozen=True)
class Alternative:
    """What the reference gives when it makes another choice that is open to a device."""

    choice: str  # as in "with other rounding"
    buffers: Mapping[str, bytes] = field(default_factory=dict)
    fault: Fault | None = None  # if the kernel then does not end, or strays; there are no buffers
