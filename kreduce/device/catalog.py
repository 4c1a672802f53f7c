"""Finding devices, and choosing the one under test and the reference."""

import importlib.util
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

from kreduce.device import protocol
from kreduce.device.process import Limits, WorkerProcess
from kreduce.device.protocol import Device, Ending
from kreduce.errors import InputError

INSTALL_OCLGRIND = "apt-get install oclgrind, or pip install 'kreduce[oclgrind]'"
INSTALL_DRIVER = "install your GPU's OpenCL driver, or for the CPU: apt-get install pocl-opencl-icd"

_LISTING_LIMITS = Limits(running=30, other=30, memory=4 << 30)
_ALIASES = {"pocl": "portable computing language"}


def find_devices(scratch: Path, icd: Path | None = None) -> list[Device]:
    """The registered devices, or those of `icd`, then Oclgrind whether registered or not."""
    if icd and not icd.is_file():
        raise InputError(f"--icd {icd}: no such file; give a driver's .so or .icd file")
    library = _oclgrind_library()
    drivers = [str(icd.absolute()) if icd else None, *([str(library)] if library else [])]
    workers = [WorkerProcess.for_driver(scratch, driver, "list") for driver in drivers]
    try:
        listings = [_listing(*pair) for pair in zip(workers, drivers, strict=True)]
    finally:
        for worker in workers:
            worker.close()
    if icd and not listings[0]:
        raise InputError(f"--icd {icd}: it offers no device; give a driver's .so or .icd file")
    # A driver that is registered twice lists its devices twice.
    unique = {(str(d), d.device_index): d for listing in listings for d in listing}
    devices = list(unique.values())
    simulators = [device for device in devices if device.is_oclgrind]
    return [device for device in devices if not device.is_oclgrind] + simulators[-1:]


def _listing(worker: WorkerProcess, icd: str | None) -> list[Device]:
    seen = worker.watch(_LISTING_LIMITS, lambda: None)
    if seen.ending != Ending.DONE:
        last_words = "".join(seen.stderr.strip().splitlines()[-1:])
        raise InputError(
            f"{icd or 'an OpenCL driver'} failed while listing devices ({seen.code or seen.ending} "
            f"{last_words}); repair it, or load another driver alone with --icd"
        )
    entries = json.loads((worker.folder / protocol.DEVICES_FILE).read_text(encoding="utf-8"))
    return [replace(Device(**entry), icd=icd) for entry in entries]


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
    found = (path for folder in folders for path in folder.glob("liboclgrind-rt-icd*.so"))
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
    matches = [device for device in devices if device.name.lower() == wanted] or [
        device for device in devices if part in f"{device.platform} {device.name}".lower()
    ]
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


def choose_reference(devices: list[Device], name: str | None, tested: Device) -> Device | None:
    """By default Oclgrind, else a CPU device, else the tested device itself."""
    if name is not None:
        return None if name.lower() == "none" else choose_device(devices, name, "--reference")
    candidates = [d for d in devices if d.is_oclgrind] + [d for d in devices if d.kind == "CPU"]
    return candidates[0] if candidates else tested
