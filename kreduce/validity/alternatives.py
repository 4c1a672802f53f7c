"""Describes the other outputs that a case may give without any bug in the driver."""

import math
from collections.abc import Mapping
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
