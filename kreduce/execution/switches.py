"""Reads grammars/driver_switches.toml: how to get a driver's compiled code, or change it."""

import re
import shlex

import msgspec
from msgspec import Struct

from kreduce.execution.protocol import Device, release_of
from kreduce.syntax.grammar import DRIVER_SWITCHES


class Switch(Struct, frozen=True, forbid_unknown_fields=True):
    """A switch is some variables and build options that change how a driver compiles."""

    does: str = ""  # what it does, to follow the word "which"
    variables: dict[str, str] = {}
    options: tuple[str, ...] = ()
    since: str = "0"  # the driver's first version that has it

    def exists_on(self, device: Device) -> bool:
        """An older driver may take an unknown value for another, and be cured by that instead."""
        return device.release[:-1] >= release_of(self.since)[:-1]  # Pre-releases count too.

    def __str__(self) -> str:
        settings = (f"{name}={shlex.quote(value)}" for name, value in self.variables.items())
        return " ".join([*settings, *self.options])


class Dump(Switch, frozen=True):
    """This switch makes a driver show its compiled code. Each kind of code has a file suffix."""

    files: dict[str, str] = {}  # for each kind, a glob in the worker's folder
    binary: str = ""  # the kind of the program's binary, if that is text
    stderr: str = ""  # the kind of what the driver prints there
    needs_a_launch: bool = False  # The driver compiles only then.


class DriverSwitches(Struct, frozen=True, forbid_unknown_fields=True):
    """These are the switches of one driver."""

    platform: str = ""  # a regular expression for its platform's name
    kind: str = ""  # of its devices, if the platform has others too
    source: str = ""  # where its makers document the switches
    has_been_run: bool = False
    dump: Dump | None = None
    switches: tuple[Switch, ...] = ()


DRIVERS = msgspec.convert(DRIVER_SWITCHES, dict[str, DriverSwitches])


def switches_of(device: Device) -> DriverSwitches:
    """Returns the switches of the device's driver. An unknown driver has none."""
    for driver in DRIVERS.values():
        if re.search(driver.platform, device.platform) and driver.kind in ("", device.kind):
            return driver
    return DriverSwitches()
