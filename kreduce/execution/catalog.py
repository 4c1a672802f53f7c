"""Finding devices, and choosing the one under test and the reference."""

import importlib.util
import json
import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from kreduce import system
from kreduce.errors import DriverError, InputError
from kreduce.execution import icd
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Device, Ending, Listing, Start
from kreduce.execution.recovery import HealthProblem, Recovery
from kreduce.execution.remote import transport_to
from kreduce.execution.transport import Transport

INSTALL_OCLGRIND = "apt-get install oclgrind, or pip install 'kreduce[oclgrind]'"
INSTALL_DRIVER = "install your GPU's OpenCL driver, or for the CPU: apt-get install pocl-opencl-icd"

_ICD_FORMS = f"give a driver's library, its .icd file, or a folder with {icd.VENDORS.as_posix()}"
_LISTING_LIMITS = Limits(running=30, other=30, memory=4 << 30)
_ALIASES = {"pocl": "portable computing language"}


class Listed(NamedTuple):
    devices: list[Device]
    load_errors: list[str]  # for each driver that did not load, the reason


@dataclass(frozen=True)
class Driver:
    """Which drivers to load, and where."""

    icd: Path | None = None  # None for those that are registered
    host: str | None = None
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def _icd_path(self) -> str | None:
        return str(self.icd if self.host else self.icd.absolute()) if self.icd else None

    def require_its_file(self) -> None:
        if self.icd and not self.host and not icd.libraries(self.icd.absolute()):
            cause = "no .icd file in it" if self.icd.is_dir() else "no such file or folder"
            raise InputError(f"--icd {self.icd}: {cause}; {_ICD_FORMS}")

    def start_listing(self, scratch: Path) -> Transport:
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
            return HealthProblem(f"ssh://{self.host}: {how}; {remedy}", is_unreachable=True)
        return HealthProblem(
            f"{self.icd or 'an OpenCL driver'} failed while listing devices ({how}); "
            "repair it, or load another driver alone with --icd",
            is_quick=seen.ending != Ending.TIMEOUT,
        )


def find_devices(
    scratch: Path,
    driver: Driver | None = None,
    recovery: Recovery | None = None,
    awaited: str | None = None,
) -> list[Device]:
    """The driver's devices, then this machine's Oclgrind whether it is registered or not."""
    driver = driver or Driver()
    recovery = recovery or Recovery()
    library = _oclgrind_library()
    with ExitStack() as stack:
        # Both at once, since each takes half a second.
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
    simulators = [device for device in devices if device.is_oclgrind and not device.host]
    return [device for device in devices if not device.is_oclgrind] + simulators[-1:]


def _require_a_device(path: Path, listed: Listed) -> None:
    # pyopencl's wheel may bring an Oclgrind, which is then listed whatever --icd says.
    if listed.load_errors and all(device.is_oclgrind for device in listed.devices):
        reasons = "; ".join(listed.load_errors)
        raise DriverError(f"--icd {path}: it does not load ({reasons}); repair it, or {_ICD_FORMS}")
    if not listed.devices:
        remedy = "check that its hardware is there, and that you may use it"
        raise DriverError(f"--icd {path}: it loads, but offers no device; {remedy}")


def _listing(driver: Driver, scratch: Path, recovery: Recovery, awaited: str | None) -> Listed:
    listings: list[Listed] = []

    def check() -> HealthProblem | None:
        if isinstance(found := driver.read_listing(driver.start_listing(scratch)), HealthProblem):
            return found
        models = [device.model for device in found.devices]
        if awaited and "Oclgrind" not in awaited and awaited not in models:
            return HealthProblem(
                f"{awaited} is no longer listed; reset it, or start anew with --fresh"
            )
        listings.append(found)
        return None

    recovery.ensure(check)
    return listings[-1]


def _oclgrind_library() -> Path | None:
    if (chosen := os.environ.get("KREDUCE_OCLGRIND")) is not None:
        return Path(chosen).absolute() if Path(chosen).is_file() else None
    prefixes = [Path("/usr"), Path("/usr/local")]
    if command := shutil.which("oclgrind"):
        prefixes.insert(0, Path(command).parent.parent)
    folders = [
        p / lib / sub for p in prefixes for lib in ("lib", "lib64") for sub in ("oclgrind", "")
    ]
    if (spec := importlib.util.find_spec("pyopencl")) and spec.origin:
        folders.append(Path(spec.origin).parent / ".libs")  # where the wheel puts it
    found = (path for folder in folders for path in folder.glob(system.OCLGRIND_LIBRARY))
    return next(found, None)


def choose_device(devices: list[Device], name: str | None, flag: str = "--device") -> Device:
    if name is None:
        real = [device for device in devices if not device.is_oclgrind]
        if not real:
            raise InputError(f"no OpenCL device found; {INSTALL_DRIVER}")
        return min(real, key=lambda device: ("GPU", "CPU", "other").index(device.kind))
    wanted = name.strip().lower()
    numbered = {str(number): device for number, device in enumerate(devices)}
    if wanted in numbered:
        return numbered[wanted]
    part = _ALIASES.get(wanted, wanted)
    if exact := [device for device in devices if device.name.lower() == wanted]:
        return exact[0]  # of several, all are alike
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
    """By default Oclgrind, else a CPU device, else the tested device itself."""
    if name is not None:
        return None if name.lower() == "none" else choose_device(devices, name, flag)
    candidates = [d for d in devices if d.is_oclgrind] + [d for d in devices if d.kind == "CPU"]
    return candidates[0] if candidates else tested
