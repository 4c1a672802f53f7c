"""Does the commands that look and do not reduce: check, devices and init."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from kreduce import system
from kreduce.api.session import Session, new_executor
from kreduce.errors import DriverError, InputError, OutOfTimeError
from kreduce.examination.results import Behaviour
from kreduce.execution import catalog
from kreduce.execution.budget import Budget
from kreduce.execution.catalog import ALSO, Driver
from kreduce.execution.executor import Executor
from kreduce.execution.failures import Failure
from kreduce.execution.printing import with_plain_text
from kreduce.execution.protocol import Device
from kreduce.execution.recovery import HealthProblem
from kreduce.execution.remote import split_address
from kreduce.execution.requests import Target
from kreduce.inputs.files import Inputs, choose_kernels
from kreduce.inputs.probes import Prober
from kreduce.inputs.settings import Settings
from kreduce.inputs.template import launch_template
from kreduce.oracle.flakiness import Rate
from kreduce.progress import ProgressTracker
from kreduce.report import wording
from kreduce.report.other_drivers import DriverRow
from kreduce.validity.checks import Fault
from kreduce.validity.outputs import Outputs, as_arrays


@dataclass(frozen=True)
class Checked:
    """What `check` has found on one device."""

    device: Device | None  # only if several were checked
    behaviour: Behaviour | None  # None if this device, among several, could not be tried
    label: str
    text: str
    failure: Failure | None = None
    outputs: Outputs = field(default_factory=dict)  # of the last launch
    output_bytes: dict[str, bytes] = field(default_factory=dict)
    faults: tuple[Fault, ...] = ()  # the kernel's own
    rows: Sequence[
        DriverRow
    ] = ()  # the tested driver's and those of --also, if they were asked for


def check(
    settings: Settings,
    progress: ProgressTracker,
    all_devices: bool = False,
    seconds: float | None = None,
    wants_rows: bool = False,
) -> list[Checked]:
    """With `all_devices`, each gets an equal share of the seconds that are left."""
    inputs = Inputs.read(settings)
    budget = Budget(progress, seconds)
    if not all_devices:
        return [_check(inputs, progress, budget, None, wants_rows)]
    with _executor(Settings(settings.source), progress) as executor:
        drivers = inputs.driver, *inputs.driver.named_by(ALSO)
        devices = [device for driver in drivers for device in executor.devices(driver)]
    catalog.choose_device(devices, None)  # refuses a machine that has none
    results = []
    tested = [device for device in dict.fromkeys(devices) if not device.is_simulator]
    for index, device in enumerate(tested):
        try:
            with budget.limited_to(budget.remaining / (len(tested) - index)):
                results.append(_check(inputs, progress, budget, device))
        except (InputError, DriverError) as error:
            results.append(Checked(device, None, "error", str(error)))
    if all(result.behaviour is None for result in results):
        raise InputError(results[0].text)
    return results


@contextmanager
def _executor(
    settings: Settings, progress: ProgressTracker, budget: Budget | None = None
) -> Iterator[Executor]:
    with (
        system.scratch_folder() as scratch,
        closing(new_executor(settings, scratch, progress, budget or Budget(progress))) as executor,
    ):
        yield executor


def _check(
    inputs: Inputs,
    progress: ProgressTracker,
    budget: Budget,
    device: Device | None,
    wants_rows: bool = False,
) -> Checked:
    try:
        with _executor(inputs.settings, progress, budget) as executor:
            session = Session(inputs, executor, progress, budget, device)
            found = session.examiner().examine()
            text = wording.verdict(found, inputs.settings)  # A large launch may need runs for it.
            rows = session.driver_rows(found) if wants_rows else []
    except OutOfTimeError:
        text = f"It is undecided: the budget ran out while {progress.activity}. Raise --budget."
        return Checked(device, Behaviour.UNDECIDED, "undecided", text)
    given = found.as_given
    raw = with_plain_text(given.observation.buffers) if given.observation else {}
    arrays = as_arrays(given.case.launch, raw) if given.case.launch else {}
    label = wording.label(found)
    return Checked(
        device, found.behaviour, label, text, found.failure, arrays, raw, found.faults, rows
    )


def driver_at(address: str | None, icd: Path | None) -> Driver:
    host, _ = split_address(address)
    if address and not host:
        raise InputError(f"{address}: not another machine's address; write ssh://HOST")
    return Driver(icd, host)


def try_devices(driver: Driver, progress: ProgressTracker) -> Iterator[tuple[Device, str | None]]:
    """Yields each device, with why it cannot run a known-good kernel, if it cannot."""
    with _executor(Settings(Path()), progress) as executor:
        for device in executor.devices(driver):
            yield device, executor.health_problem(Target(device))


def measure_listing(driver: Driver, tries: int) -> tuple[Rate, Counter[str]]:
    """Measures how often a new process fails to list the devices, and in which ways."""
    with system.scratch_folder() as scratch:
        listings = (driver.read_listing(driver.start_listing(scratch)) for _ in range(tries))
        ways = Counter(each.cause for each in listings if isinstance(each, HealthProblem))
    return Rate(ways.total(), tries), ways


@contextmanager
def any_prober(settings: Settings) -> Iterator[Prober | None]:
    """Gives None on a machine that has no driver, where a launch file can still be written."""
    host, name = split_address(settings.device)
    with _executor(Settings(settings.source), ProgressTracker()) as executor:
        devices = executor.devices(Driver(settings.icd, host))
        if not settings.device and all(device.is_simulator for device in devices):
            yield None
        else:
            yield Prober(executor, Target(catalog.choose_device(devices, name)), ())


def init(settings: Settings, kernel_name: str | None) -> Path:
    inputs = Inputs.read(settings, use_launch_file=False)
    path = settings.launch or settings.source.with_suffix(".toml")
    if path.exists():
        raise InputError(f"{path}: it exists already; remove it, or name another with --launch")
    with any_prober(settings) as prober:
        program = inputs.program(prober)
        remedy = "choose one with --kernel"
        (kernel,) = choose_kernels(program, kernel_name, settings.source, remedy)
        if prober:
            prober.measure_structs(program, kernel)
    try:
        path.write_text(launch_template(program, kernel, inputs.flags()), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name another with --launch") from None
    return path
