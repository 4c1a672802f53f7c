"""Tells a hang that a watchdog has ended from a crash."""

import re

from kreduce.execution.driver_messages import crash_reason
from kreduce.execution.protocol import Device, Ending, Observation, Phase
from kreduce.syntax.grammar import WATCHDOGS

_HANG_MESSAGE = re.compile("|".join(WATCHDOGS["messages"]))
_CRASH_MESSAGE = re.compile("|".join(WATCHDOGS["crash_messages"]))
_ABORT_PLACE = re.compile("|".join(WATCHDOGS["abort_places"]))


def sign_of_a_watchdog(seen: Observation, device: Device) -> str | None:
    """Returns how the driver showed that a watchdog ended the launch, if it did."""
    if seen.ending in (Ending.DONE, Ending.MEMORY) or Phase.RUNNING not in seen.seconds:
        return None
    printed = f"{seen.stdout}\n{seen.stderr}"
    if _CRASH_MESSAGE.search(printed):  # first, since a fault may be followed by a reset
        return None
    if said := _HANG_MESSAGE.search(printed):
        return f"'{said[0]}'"
    if device.isolates_failures or seen.last_launch_seconds < WATCHDOGS["least_seconds"]:
        return None
    if seen.ending == Ending.TIMEOUT:
        return None if seen.phase == Phase.RUNNING else "the next call blocks"
    if seen.code in WATCHDOGS["aborts"]:
        names_hangs = device.platform in WATCHDOGS["platforms_that_name_hangs"]
        has_another_reason = crash_reason(seen).line and not _ABORT_PLACE.search(printed)
        return None if names_hangs or has_another_reason else seen.code
    return seen.code if seen.status in WATCHDOGS["codes"] else None
