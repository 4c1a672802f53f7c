"""Finds the devices beside the tested one: the reference, the witnesses and those of a report."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kreduce.errors import InputError
from kreduce.execution import catalog, icd
from kreduce.execution.catalog import ALSO, REFERENCE, Driver
from kreduce.execution.executor import Executor
from kreduce.execution.protocol import Device
from kreduce.execution.requests import Role, Target

_CHOOSES_FILES = re.compile(r"OCL_ICD_|OPENCL_VENDOR_PATH$|LD_|DYLD_|PATH$")


def other_devices(executor: Executor, driver: Driver, tested: Device) -> list[Device]:
    """Returns the real devices of `driver` and of those beside it, without the tested one.

    CPUs come first, and within a family the newest release does.
    """
    own = executor.devices(driver)
    found = [tested]
    for device in named_devices(executor, driver):
        # A patched build may have the name and the version of the one that it is compared with.
        if all(_build_of(device) != _build_of(each) for each in found):
            found.append(device)
    for device in own + _devices_of(executor, driver.named_by(None)):
        if all(device.identity != each.identity for each in found):
            found.append(device)
    others = [device for device in found[1:] if not device.is_simulator]
    others.sort(key=lambda device: device.release, reverse=True)
    return sorted(others, key=lambda device: (device.kind != "CPU", device.family))


def named_devices(executor: Executor, driver: Driver) -> list[Device]:
    """Returns the devices of the drivers that --also names."""
    return _devices_of(executor, driver.named_by(ALSO))


def target_beside(tested: Target, device: Device) -> Target:
    """Gives a driver of the tested one's family its variables too, since the bug may need them.

    Those that choose a driver's files are left out, or it would be the tested driver again.
    """
    is_kin = device.family == tested.device.family
    shared = (each for each in tested.environment if is_kin and not _CHOOSES_FILES.match(each[0]))
    return Target(device, Role.OTHER, tuple(shared))


def witnesses(executor: Executor, driver: Driver, tested: Device) -> list[Device]:
    """Returns the other devices that are of another family, and so do not share its bugs."""
    others = other_devices(executor, driver, tested)
    return [device for device in others if device.family != tested.family]


def choose_reference(
    executor: Executor, driver: Driver, name: str | None, tested: Device, flag: str = REFERENCE
) -> Device | None:
    """Returns the reference that --reference names by a device or a path, or else the default."""
    own = executor.devices(driver)
    if of_the_path := _devices_of(executor, driver.named_by(REFERENCE)):
        return min(of_the_path, key=lambda device: (device.is_simulator, device.kind != "CPU"))
    if name is None:
        simulator = next((device for device in own if device.is_simulator), None)
        return simulator or choose_stand_in(executor, driver, tested)
    registered = _registered_here(executor, driver)
    loaded = registered if driver.host else own
    # Each listing is asked by itself, so that a number means what `kreduce devices` shows.
    for devices in (loaded, registered, *map(executor.devices, driver.named_by(ALSO))):
        with suppress(InputError):
            return catalog.choose_reference(devices, name, tested, flag)
    if "/" in name and flag == REFERENCE:
        remedy = "check the path, or see the names with kreduce devices"
        raise InputError(f"{flag} {name}: no such file, folder or device; {remedy}")
    return catalog.choose_reference(registered, name, tested, flag)


def choose_stand_in(executor: Executor, driver: Driver, tested: Device) -> Device | None:
    """Returns the device for what Oclgrind cannot run: a CPU, if possible of another family."""
    loaded = _registered_here(executor, driver) if driver.host else executor.devices(driver)
    devices = witnesses(executor, driver, tested) + loaded
    real = [device for device in devices if not (device.is_simulator or device.host)]
    return catalog.choose_reference(real, None, tested)


def evidence_terms(executor: Executor, driver: Driver, tested: Device) -> list[str]:
    """Describes the drivers beside the tested one on which a verdict may rest.

    A stored verdict counts only while this stays the same. It is empty if there are none.
    """
    devices = witnesses(executor, driver, tested)
    devices += _devices_of(executor, [*driver.named_by(ALSO), *driver.named_by(REFERENCE)])
    changed_at = {each: icd.changed_at(Path(each.icd)) for each in devices if each.icd}
    return sorted({f"{device} {changed_at.get(device)}" for device in devices})


def _devices_of(executor: Executor, drivers: Iterable[Driver]) -> list[Device]:
    return [device for driver in drivers for device in executor.devices(driver)]


def _registered_here(executor: Executor, driver: Driver) -> list[Device]:
    """Returns the devices that `kreduce devices` lists on this machine."""
    own = executor.devices(driver)
    if here := [each for each in driver.named_by(None) if not each.host]:
        return _devices_of(executor, here) + [device for device in own if device.is_simulator]
    return own


def _build_of(device: Device) -> tuple[object, ...]:
    """Tells a device apart by its driver's files too."""
    libraries = icd.libraries(Path(device.icd).resolve()) if device.icd else None
    return device.identity, device.host, libraries
