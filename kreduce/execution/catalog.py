"""Finds the devices, and chooses the one under test and the reference."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from kreduce.errors import DriverError, InputError
from kreduce.execution import icd, obstacles, simulator
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Device, Ending, Listing, Start
from kreduce.execution.recovery import HealthProblem, Recovery
from kreduce.execution.remote import transport_to
from kreduce.execution.simulator import INSTALL_OCLGRIND
from kreduce.execution.transport import Transport

ICD = "--icd"
ALSO = "--also"
REFERENCE = "--reference"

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
    # The flag that asks for it. None is for registered drivers that only serve as witnesses.
    flag: str | None = ICD
    # The command's other drivers. Each is loaded in processes of its own.
    beside: tuple["Driver", ...] = field(default=(), repr=False)

    def named_by(self, flag: str | None) -> list["Driver"]:
        """Returns the drivers beside this one that a flag asks for."""
        return [each for each in self.beside if each.flag == flag]

    @property
    def _icd_path(self) -> str | None:
        return str(self.icd if self.host else self.icd.absolute()) if self.icd else None

    def require_its_file(self) -> None:
        """Raises InputError if its path, or that of one beside it, names no driver here."""
        if self.icd and not self.host and not icd.libraries(self.icd.absolute()):
            cause = "no .icd file in it" if self.icd.is_dir() else "no such file or folder"
            raise InputError(f"{self.flag} {self.icd}: {cause}; {_ICD_FORMS}")
        for each in self.beside:
            each.require_its_file()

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
        culprit = str(self.icd or "an OpenCL driver")
        remedy = "load another driver alone with --icd"
        if self.flag != ICD:
            culprit = f"{self.flag} {self.icd}: it" if self.icd else culprit
            remedy = f"name another driver with {self.flag or ALSO}"
        return HealthProblem(
            f"{culprit} failed while listing devices ({how})",
            f"repair it, or {remedy}",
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
    if not driver.host and (limit := obstacles.memory_limit(only_if_tight=True)):
        recovery.warn(limit)
    with ExitStack() as stack:
        # Both listings run at once, since each takes half a second.
        ahead = library and stack.enter_context(closing(Driver(library).start_listing(scratch)))
        listed = _listing(driver, scratch, recovery, awaited)
        _complain_of_missing_devices(driver, listed, recovery.warn)
        if driver.host and all(device.is_simulator for device in listed.devices):
            remedy = "run kreduce devices on that machine to see why"
            raise DriverError(f"ssh://{driver.host}: no OpenCL device found; {remedy}")
        found = Driver(library).read_listing(ahead) if ahead else Listed([], [])
        if isinstance(found, HealthProblem):
            raise DriverError(found.text)
    # A driver that is registered twice lists its devices twice.
    devices = list({(d.identity, d.host): d for d in (*listed.devices, *found.devices)}.values())
    simulators = [device for device in devices if device.is_simulator and not device.host]
    return [device for device in devices if not device.is_simulator] + simulators[-1:]


def devices_beside(
    driver: Driver, started: Transport, scratch: Path, warn: Callable[[str], None]
) -> list[Device]:
    """Returns the devices of a driver that is not the tested one, from a listing that has begun.

    A driver that the user has named must work. Registered ones that do not are passed over.
    """
    try:
        listed = _listing(driver, scratch, Recovery(), None, started)
    except DriverError as error:
        if driver.flag:
            raise
        warn(f"the other installed drivers cannot be used to compare results: {error}")
        return []
    _complain_of_missing_devices(driver, listed, warn)
    # Only --reference can name an Oclgrind. If pyopencl's wheel adds its own, the newer one counts.
    if real := [device for device in listed.devices if not device.is_simulator]:
        return list({device.identity: device for device in real}.values())
    if driver.flag == ALSO:
        remedy = f"give it as {REFERENCE}, or name another driver"
        raise InputError(f"{ALSO} {driver.icd}: its only device is Oclgrind; {remedy}")
    return [max(listed.devices, key=lambda device: device.release)] if driver.flag else []


def _complain_of_missing_devices(
    driver: Driver, listed: Listed, warn: Callable[[str], None]
) -> None:
    if driver.icd:
        _require_a_device(driver, listed)
    for error in listed.load_errors:
        remedy = "if you need them, reinstall it"
        if not driver.host and obstacles.memory_limit():
            remedy = "lift the limit on memory (see ulimit -a), or else reinstall it"
        warn(f"an OpenCL driver does not load, so its devices are missing: {error}; {remedy}")


def _require_a_device(driver: Driver, listed: Listed) -> None:
    named = f"{driver.flag} {driver.icd}"
    # pyopencl's wheel may bring an Oclgrind, which is then listed whatever --icd says.
    if listed.load_errors and all(device.is_simulator for device in listed.devices):
        reasons = "; ".join(listed.load_errors)
        raise DriverError(f"{named}: it does not load ({reasons}); repair it, or {_ICD_FORMS}")
    if not listed.devices:
        remedy = "check that its hardware is there, and that you may use it"
        raise DriverError(f"{named}: it loads, but offers no device; {remedy}")


def _listing(
    driver: Driver,
    scratch: Path,
    recovery: Recovery,
    awaited: str | None,
    started: Transport | None = None,
) -> Listed:
    """Lists the driver's devices, with recovery if that fails or the awaited one is missing."""
    listings: list[Listed] = []
    ahead = [started] if started else []

    def check() -> HealthProblem | None:
        transport = ahead.pop() if ahead else driver.start_listing(scratch)
        if isinstance(found := driver.read_listing(transport), HealthProblem):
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
            raise InputError(f"no OpenCL device found; {obstacles.why_no_device()}")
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
    is_empty = all(device.is_simulator for device in devices)
    if not matches and is_empty and wanted != "oclgrind":
        raise InputError(f"{flag} {name}: no OpenCL device found; {obstacles.why_no_device()}")
    if not matches and (limit := obstacles.memory_limit(only_if_tight=True)):
        raise InputError(f"{flag} {name}: no such device; {limit}")
    if not matches and wanted in ("pocl", "oclgrind"):
        remedy = INSTALL_OCLGRIND if wanted == "oclgrind" else "apt-get install pocl-opencl-icd"
        raise InputError(f"{flag} {name}: it is not installed; {remedy}")
    choices = ", ".join(f"{number} ({device.name})" for number, device in numbered.items())
    problem = "several devices match" if matches else "no such device"
    raise InputError(f"{flag} {name}: {problem}; use one of {choices}")


def choose_reference(
    devices: list[Device], name: str | None, tested: Device, flag: str = REFERENCE
) -> Device | None:
    """Returns the named reference.

    The default is Oclgrind, else a CPU of another family, else any CPU, else the tested device.
    """
    if name is not None:
        return None if name.lower() == "none" else choose_device(devices, name, flag)
    cpus = [device for device in devices if device.kind == "CPU"]
    cpus.sort(key=lambda device: device.family == tested.family)
    candidates = [device for device in devices if device.is_simulator] + cpus
    return candidates[0] if candidates else tested
