"""Puts devices, references and the oracle together for the user's files."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kreduce.case.case import Case
from kreduce.errors import InputError
from kreduce.execution import catalog
from kreduce.execution.pacing import Pacer
from kreduce.execution.protocol import Device
from kreduce.execution.remote import split_address
from kreduce.execution.runner import Runner
from kreduce.execution.runner_pool import Fleet
from kreduce.execution.script import ScriptRunner
from kreduce.inputs.files import Inputs
from kreduce.inputs.probes import Prober
from kreduce.oracle.device_tester import DeviceBench
from kreduce.execution.failures import Kind
from kreduce.oracle.flakiness import FOR_AN_ORIGINAL, Effort, Flakiness
from kreduce.oracle.script_tester import ScriptBench
from kreduce.oracle.tester import Bench
from kreduce.oracle.timeouts import ScriptTimeouts, Timeouts
from kreduce.progress import ProgressTracker
from kreduce.validity.references import References

# A worker's memory: a fixed part, and a multiple of the arguments' size.
_DEVICE_MEMORY = 4 << 30
_DEVICE_COPIES = 4
_SCRIPT_MEMORY = 16 << 30  # compilers are greedy


@dataclass(frozen=True)
class Rig:
    inputs: Inputs
    bench: Bench
    cases: list[Case]  # without a launch file, one for each kernel
    # Both are None under a script that is given neither a launch file nor a reference.
    references: References | None = None
    prober: Prober | None = None
    devices: tuple[Device, ...] = ()  # all that are present
    # A runner of its own, with other variables for the driver.
    new_runner: Callable[[Device, Mapping[str, str | None]], Runner] | None = None
    is_persistent: bool = False  # whether an original that passes may yet be flaky
    # A first look, in a used worker and with a short wait: only a pass can be trusted.
    is_a_screening: bool = False
    is_waited_out: bool = False  # the original has been seen to fail under the long limit
    search_seconds: float | None = None  # for finding a launch

    @property
    def effort(self) -> Effort:
        """For the original."""
        tries = self.inputs.settings.tries or 1
        is_on_a_device = (
            isinstance(self.bench, DeviceBench) and not self.bench.oracle.reads_binaries
        )
        if self.is_persistent and is_on_a_device and tries < FOR_AN_ORIGINAL.launches:
            return FOR_AN_ORIGINAL._replace(seconds=FOR_AN_ORIGINAL.seconds * tries)
        return Effort(tries)


@contextmanager
def rigged(
    inputs: Inputs,
    scratch: Path,
    progress: ProgressTracker,
    device: Device | None = None,
    awaited: str | None = None,
) -> Iterator[Rig]:
    """`device` overrides the settings' choice. `awaited` is the one that is resumed on."""
    settings = inputs.settings
    with ExitStack() as stack:
        script = None
        if settings.script:
            runner = ScriptRunner(settings.script, scratch, progress.heartbeat, settings.jobs)
            script = ScriptBench(
                settings.new_oracle(),
                ScriptTimeouts(settings.timeout, _SCRIPT_MEMORY),
                progress,
                stack.enter_context(closing(runner)),
                settings.source.name,
                odds=Flakiness(settings.tries),
            )
            if not (inputs.launch_file or settings.reference):
                yield Rig(inputs, script, [inputs.as_text()])
                return
        fleet = stack.enter_context(closing(Fleet(settings, scratch, progress, awaited)))
        yield rig_on(fleet, inputs, device, script)


def rig_on(
    fleet: Fleet, inputs: Inputs, device: Device | None = None, script: ScriptBench | None = None
) -> Rig:
    settings = inputs.settings
    driver = inputs.driver
    progress = fleet.progress
    oracle = settings.new_oracle()
    offered = fleet.devices(driver)
    has_only_oclgrind = all(each.is_oclgrind for each in offered)
    name = split_address(settings.device)[1]
    wanted = name or ("oclgrind" if script and has_only_oclgrind else None)
    device = device or catalog.choose_device(offered, wanted, inputs.origin_of("device"))
    devices = fleet.devices(None) if driver.host else offered

    def new_runner(chosen: Device, environment: Mapping[str, str | None]) -> Runner:
        return fleet.new_runner(chosen, environment if chosen == device else None)

    def reference_runner(chosen: Device) -> Runner:
        return fleet.runner("reference", chosen, driver.environment if chosen == device else None)

    origin = inputs.origin_of("reference")
    reference = fleet.reference(driver, settings.reference, device, origin)
    if reference is None and oracle.kinds and Kind.WRONG in oracle.kinds:
        raise InputError(f"{origin} none: the wrong oracle needs a reference; name one")
    others = [each for each in devices if not each.is_oclgrind]
    fallback = None if settings.reference else catalog.choose_reference(others, None, device)
    tested = fleet.runner("tested", device, driver.environment)
    tested.warm_up()
    if reference:
        reference_runner(reference).warm_up()
    prober = fleet.prober(tested, inputs.options)
    cases = inputs.cases(prober)
    if script:
        tested.close()  # the script may need the device to itself
    data = cases[0].launch.data_bytes if cases[0].launch else 0
    patience = Timeouts(settings.timeout, _DEVICE_MEMORY + _DEVICE_COPIES * data)
    patience.build_timeout = settings.build_timeout
    warn = cache(progress.listener.warn)
    references = References(settings, reference, fallback, reference_runner, patience, warn)
    bench = script or DeviceBench(
        oracle,
        patience,
        progress,
        tested,
        settings.float_tolerance,
        Pacer(settings.resets_per_minute, resets=progress.resets),
        settings.disassemble,
        odds=Flakiness(settings.tries),
    )
    return Rig(inputs, bench, cases, references, prober, tuple(offered), new_runner)
