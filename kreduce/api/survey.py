"""The commands that look and do not reduce: check, devices and init."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kreduce.device import catalog, system
from kreduce.device.protocol import Device
from kreduce.device.runner import Runner
from kreduce.errors import InputError
from kreduce.prepare.inputs import Inputs, choose_kernel
from kreduce.prepare.original import Examination, examine
from kreduce.prepare.probes import device_macros
from kreduce.prepare.rig import rigged
from kreduce.prepare.settings import Settings
from kreduce.prepare.template import launch_template
from kreduce.syntax.preprocessor import preprocess
from kreduce.syntax.program import Program
from kreduce.trials.progress import Progress


@dataclass(frozen=True)
class Checked:
    device: Device
    found: Examination | InputError  # the error only where several devices were asked for


def check(settings: Settings, progress: Progress, all_devices: bool = False) -> list[Checked]:
    inputs = Inputs.read(settings)
    with system.scratch_folder() as scratch:
        devices = catalog.find_devices(scratch, settings.icd)
        chosen = [catalog.choose_device(devices, None if all_devices else inputs.settings.device)]
        results = []
        for device in [d for d in devices if not d.is_oclgrind] if all_devices else chosen:
            try:
                with rigged(inputs, devices, device, scratch, progress) as (bench, case):
                    results.append(Checked(device, examine(bench, inputs, case)))
            except InputError as error:
                results.append(Checked(device, error))
    errors = [result.found for result in results if isinstance(result.found, InputError)]
    if len(errors) == len(results):
        raise errors[0]
    return results


def try_devices(icd: Path | None) -> Iterator[tuple[Device, str | None]]:
    """Each device, with why it cannot run a known-good kernel, if it cannot."""
    with system.scratch_folder() as scratch:
        for device in catalog.find_devices(scratch, icd):
            with closing(Runner(device, scratch)) as runner:
                yield device, runner.health_problem()


def init(settings: Settings, kernel_name: str | None) -> Path:
    path = settings.launch or settings.source.with_suffix(".toml")
    inputs = Inputs.read(settings, use_launch_file=False)
    if path.exists():
        raise InputError(f"{path}: it exists already; remove it, or name another with --launch")
    program = Program(preprocess(inputs.unit, partial(_macros_of_any_device, settings)))
    kernel = choose_kernel(program, kernel_name, settings.source, "choose one with --kernel")
    folders = (f"-I{folder.absolute()}" for folder in settings.include_dirs)
    options = [*folders, *(f"-D{define}" for define in settings.defines)]
    try:
        path.write_text(launch_template(program, kernel, options), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name another with --launch") from None
    return path


def _macros_of_any_device(settings: Settings, names: dict[str, bool]) -> dict[str, int]:
    """A launch file can be written on a machine that has no driver."""
    with system.scratch_folder() as scratch:
        devices = catalog.find_devices(scratch, settings.icd)
        if settings.device is None and all(device.is_oclgrind for device in devices):
            return {}
        with closing(Runner(catalog.choose_device(devices, settings.device), scratch)) as runner:
            return device_macros(runner, (), names)
