"""Lists the exit statuses."""

from enum import IntEnum


class Exit(IntEnum):
    """The status with which a command exits. Users' scripts rely on the numbers."""

    DONE = 0
    BAD_INPUT = 2
    DEVICE_LOST = 3
    NOT_REPRODUCED = 4
    FAILURE_FOUND = 5
    KERNEL_FAULT = 6
    UNDECIDED = 7
    INTERRUPTED = 130
