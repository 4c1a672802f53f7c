"""Puts devices, guard and oracle together for the user's case."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from kreduce.case.case import Case
from kreduce.device import catalog
from kreduce.device.protocol import Device
from kreduce.device.runner import Runner
from kreduce.errors import InputError
from kreduce.oracle.failures import Kind
from kreduce.oracle.guard import Guard, StandInGuard
from kreduce.oracle.oclgrind_guard import OclgrindGuard
from kreduce.prepare.inputs import Inputs
from kreduce.prepare.probes import device_macros
from kreduce.trials.bench import Bench
from kreduce.trials.patience import Patience
from kreduce.trials.progress import Progress

# A worker's memory: a fixed part, and a multiple of the arguments' size.
_DEVICE_MEMORY, _DEVICE_COPIES = 4 << 30, 4
_OCLGRIND_MEMORY, _OCLGRIND_COPIES = 700 << 20, 64  # its checks keep records for every byte
_MOST_OCLGRIND_MEMORY = 4 << 30


@contextmanager
def rigged(
    inputs: Inputs, devices: list[Device], device: Device, scratch: Path, progress: Progress
) -> Iterator[tuple[Bench, Case]]:
    settings, oracle = inputs.settings, inputs.settings.new_oracle()
    reference = catalog.choose_reference(devices, settings.reference, device)
    if reference is None and oracle.kinds and Kind.WRONG in oracle.kinds:
        raise InputError("--reference none: the wrong oracle needs a reference; name one")
    with ExitStack() as stack:
        runners = [
            stack.enter_context(closing(Runner(each, scratch, progress.heartbeat)))
            for each in filter(None, (device, reference))
        ]
        for runner in runners:
            runner.warm_up()
        case = inputs.case(partial(device_macros, runners[0], inputs.options))
        if case.launch is None and oracle.kinds and not oracle.only_builds:
            raise InputError(no_launch_message(inputs))
        data = case.launch.data_bytes if case.launch else 0
        patience = Patience(settings.timeout, _DEVICE_MEMORY + _DEVICE_COPIES * data)
        if reference and reference.is_oclgrind:
            memory = min(_OCLGRIND_MEMORY + _OCLGRIND_COPIES * data, _MOST_OCLGRIND_MEMORY)
            limits = replace(patience.long, memory=memory)
            guard: Guard = OclgrindGuard(runners[1], limits, settings.float_tolerance)
        else:
            guard = StandInGuard(runners[1], patience.long) if reference else Guard()
            progress.listener.warn(_weak_guard_warning(reference, settings.reference))
        yield Bench(runners[0], guard, oracle, patience, progress, settings.float_tolerance), case


def no_launch_message(inputs: Inputs) -> str:
    source = inputs.settings.source
    if inputs.launch_file:
        return f"{inputs.launch_file.table.path}: global is missing; add the sizes and [args]"
    return f"{source.with_suffix('.toml')}: no launch file; write one with: kreduce init {source}"


def _weak_guard_warning(reference: Device | None, asked_for: str | None) -> str:
    if reference is None:
        return "with no reference, nothing keeps the result from being an invalid kernel"
    weakness = f"the reference is {reference.name}, which cannot see races or reads out of bounds"
    return (
        weakness if asked_for else f"Oclgrind is missing, so {weakness}; {catalog.INSTALL_OCLGRIND}"
    )
