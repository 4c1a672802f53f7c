"""Finds the devices, and chooses the one under test and the reference."""

import json
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from kreduce.errors import DriverError, InputError
from kreduce.execution import icd, simulator
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Device, Ending, Listing, Start
from kreduce.execution.recovery import HealthProblem, Recovery
from kreduce.execution.remote import transport_to
from kreduce.execution.simulator import INSTALL_OCLGRIND
from kreduce.execution.transport import Transport

INSTALL_DRIVER = "install your GPU's OpenCL driver, or for the CPU: apt-get install pocl-opencl-icd"

_ICD_FORMS = f"give a driver's library, its .icd file, or a folder with {icd.VENDORS.as_posix()}"
_LISTING_LIMITS = Limits(running=30, other=30, memory=4 << 30)
_ALIASES = {"pocl": "portable computing language"}


class Listed(NamedTuple):
    """The devices that one worker found."""

    devices: list[Device]
    load_errors: list[str]  # for each driver that did not load, the reason


@dataclass(frozen=True)
class Driver:
    """Says which OpenCL drivers to load, and on which machine."""

    icd: Path | None = None  # None stands for all registered drivers.
    host: str | None = None
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def _icd_path(self) -> str | None:
        return str(self.icd if self.host else self.icd.absolute()) if self.icd else None

    def require_its_file(self) -> None:
        """Raises InputError if a path on this machine names no driver."""
        if self.icd and not self.host and not icd.libraries(self.icd.absolute()):
            cause = "no .icd file in it" if self.icd.is_dir() else "no such file or folder"
            raise InputError(f"--icd {self.icd}: {cause}; {_ICD_FORMS}")

    def start_listing(self, scratch: Path) -> Transport:
        """Starts a worker that lists the devices. `read_listing` waits for its answer."""
        self.require_its_file()
        start = Start(icd=self._icd_path, environment=dict(self.environment), arguments=["list"])
        transport = transport_to(self.host, scratch, start)
        transport.submit(None, {}, _LISTING_LIMITS)
        return transport

    def read_listing(self, transport: Transport) -> Listed | HealthProblem:
        with closing(transport):
            seen = transport.collect(lambda: None)
        if seen.ending == Ending.DONE:
            listing: Listing = json.loads(seen.build_log)
            devices = [
                replace(Device(**entry), icd=self._icd_path, host=self.host)
                for entry in listing["devices"]
            ]
            return Listed(devices, listing["load_errors"])
        how = " ".join([seen.code or seen.ending, *seen.stderr.strip().splitlines()[-1:]])
        if seen.ending == Ending.LOST:
            remedy = "ssh to it must work without a question or a password"
            return HealthProblem(f"ssh://{self.host}: {how}", remedy, is_unreachable=True)
        return HealthProblem(
            f"{self.icd or 'an OpenCL driver'} failed while listing devices ({how})",
            "repair it, or load another driver alone with --icd",
            is_quick=seen.ending != Ending.TIMEOUT,
        )


def find_devices(
    scratch: Path,
    driver: Driver | None = None,
    recovery: Recovery | None = None,
    awaited: str | None = None,
) -> list[Device]:
    """Returns the driver's devices, and then this machine's Oclgrind, registered or not.

    `awaited` is the model that a resumed reduction ran on. It is waited for if it is missing.
    """
    driver = driver or Driver()
    recovery = recovery or Recovery()
    library = simulator.find_library()
    with ExitStack() as stack:
        # Both listings run at once, since each takes half a second.
        ahead = library and stack.enter_context(closing(Driver(library).start_listing(scratch)))
        listed = _listing(driver, scratch, recovery, awaited)
        if driver.icd:
            _require_a_device(driver.icd, listed)
        for error in listed.load_errors:
            recovery.warn(f"an OpenCL driver does not load, so its devices are missing: {error}")
        found = Driver(library).read_listing(ahead) if ahead else Listed([], [])
        if isinstance(found, HealthProblem):
            raise DriverError(found.text)
    # A driver that is registered twice lists its devices twice.
    devices = list({(d.identity, d.host): d for d in (*listed.devices, *found.devices)}.values())
    simulators = [device for device in devices if device.is_simulator and not device.host]
    return [device for device in devices if not device.is_simulator] + simulators[-1:]


def _require_a_device(path: Path, listed: Listed) -> None:
    # pyopencl's wheel may bring an Oclgrind, which is then listed whatever --icd says.
    if listed.load_errors and all(device.is_simulator for device in listed.devices):
        reasons = "; ".join(listed.load_errors)
        raise DriverError(f"--icd {path}: it does not load ({reasons}); repair it, or {_ICD_FORMS}")
    if not listed.devices:
        remedy = "check that its hardware is there, and that you may use it"
        raise DriverError(f"--icd {path}: it loads, but offers no device; {remedy}")


def _listing(driver: Driver, scratch: Path, recovery: Recovery, awaited: str | None) -> Listed:
    """Lists the driver's devices, with recovery if that fails or the awaited one is missing."""
    listings: list[Listed] = []

    def check() -> HealthProblem | None:
        if isinstance(found := driver.read_listing(driver.start_listing(scratch)), HealthProblem):
            return found
        # Oclgrind is never waited for, since it is listed apart from the driver's devices.
        if awaited and awaited not in (simulator.MODEL, *(each.model for each in found.devices)):
            return HealthProblem(
                f"{awaited} is no longer listed", "reset it, or start anew with --fresh"
            )
        listings.append(found)
        return None

    recovery.ensure(check)
    return listings[-1]


def choose_device(devices: list[Device], name: str | None, flag: str = "--device") -> Device:
    """Returns the device with that number or name. The default is the first GPU, else a CPU."""
    if name is None:
        real = [device for device in devices if not device.is_simulator]
        if not real:
            raise InputError(f"no OpenCL device found; {INSTALL_DRIVER}")
        return min(real, key=lambda device: ("GPU", "CPU", "other").index(device.kind))
    wanted = name.strip().lower()
    numbered = {str(number): device for number, device in enumerate(devices)}
    if wanted in numbered:
        return numbered[wanted]
    part = _ALIASES.get(wanted, wanted)
    if exact := [device for device in devices if device.name.lower() == wanted]:
        return exact[0]  # Devices with the same name are alike.
    matches = [device for device in devices if part in f"{device.platform} {device.name}".lower()]
    if len(matches) == 1 or (matches and wanted in _ALIASES):
        return matches[0]
    if not matches and wanted in ("pocl", "oclgrind"):
        remedy = INSTALL_OCLGRIND if wanted == "oclgrind" else "apt-get install pocl-opencl-icd"
        raise InputError(f"{flag} {name}: it is not installed; {remedy}")
    choices = ", ".join(f"{number} ({device.name})" for number, device in numbered.items())
    problem = "several devices match" if matches else "no such device"
    raise InputError(
        f"{flag} {name}: {problem}; {f'use one of {choices}' if devices else INSTALL_DRIVER}"
    )


def choose_reference(
    devices: list[Device], name: str | None, tested: Device, flag: str = "--reference"
) -> Device | None:
    """Returns the named reference. The default is Oclgrind, else a CPU, else the tested device."""
    if name is not None:
        return None if name.lower() == "none" else choose_device(devices, name, flag)
    candidates = [d for d in devices if d.is_simulator] + [d for d in devices if d.kind == "CPU"]
    return candidates[0] if candidates else tested
