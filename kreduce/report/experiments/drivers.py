"""Tries the reduced case on the other drivers' devices, and lists what each makes of it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, TypedDict

from kreduce.errors import DeviceLostError, DriverError
from kreduce.execution.failures import Kind
from kreduce.execution.other_devices import other_devices
from kreduce.execution.protocol import Device
from kreduce.execution.requests import Role, Target
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import (
    Experiment,
    ExperimentResult,
    Finding,
    Findings,
    experiment,
    finding,
)
from kreduce.report.redaction import Redactor

Outcome = Literal["passes", "fails", "other", "not-run"]

_TOPIC = "device"
_OUTCOMES: dict[ExperimentResult | None, Outcome] = {
    "passes": "passes",
    "fails": "fails",
    "fails in another way": "other",
}


class DriverEntry(TypedDict):
    """This says what the result does on one driver's device."""

    name: str
    version: str
    outcome: Outcome


def driver_entry(device: Device, outcome: Outcome) -> DriverEntry:
    return DriverEntry(name=device.model, version=device.driver_version, outcome=outcome)


def on_other_devices(experimenter: Experimenter, known: Iterable[Finding] = ()) -> Findings:
    """Reports what the case does on each other device that has no finding among `known`."""
    if experimenter.reads_binaries:
        return
    tried = _results_in(known)
    is_harmless = experimenter.failure.kind not in (Kind.HANG, Kind.CRASH)
    for shown, device in _as_shown(experimenter).items():
        if (change := _change_for(shown)) in tried:
            continue
        # Nobody asked for the reset of another GPU, which may drive a display.
        if device.isolates_failures or is_harmless:
            run = _run_on(experimenter, device, change)
            yield finding(_TOPIC, f"On {shown}, it {run['result']}.", [run])
        else:
            why = "a hang or crash is tried on no other GPU"
            run = experiment(change, "could not run", why)
            yield finding(_TOPIC, f"On {shown}, it was not run: {why}.", [run])


def driver_entries(
    experimenter: Experimenter, findings: Iterable[Finding], earlier: Sequence[DriverEntry]
) -> list[DriverEntry]:
    """Lists the tested driver, the others, and those that only an earlier command has tried."""
    results = _results_in(findings)
    entries = [driver_entry(experimenter.device, "fails")] + [
        driver_entry(shown, _OUTCOMES.get(results.get(_change_for(shown)), "not-run"))
        for shown in _as_shown(experimenter)
    ]
    listed = {(each["name"], each["version"]) for each in entries}
    tried = (each for each in earlier if each["outcome"] != "not-run")
    return entries + [each for each in tried if (each["name"], each["version"]) not in listed]


def _run_on(experimenter: Experimenter, device: Device, change: str) -> Experiment:
    target = Target(device, Role.OTHER)
    try:
        run = experimenter.run(change, experimenter.case, target)
    except (DriverError, DeviceLostError) as error:
        return experiment(change, "could not run", error)  # A vendor never gets this detail.
    finally:
        experimenter.executor.release(target)
    # The vendor's report knows only the tested driver's folders.
    return run | {"detail": Redactor(device)(run["detail"])}


def _as_shown(experimenter: Experimenter) -> dict[Device, Device]:
    """Returns the other devices, each under the description that a report may show.

    That has no path and no host, so devices that look alike are numbered.
    """
    tested = experimenter.device
    seen = Counter([(tested.model, tested.driver_version)])
    devices = {}
    for device in other_devices(experimenter.executor, experimenter.inputs.driver, tested):
        looks = device.model, device.driver_version
        seen[looks] += 1
        name = f"{device.name} #{seen[looks]}" if seen[looks] > 1 else device.name
        devices[replace(device, name=name, icd=None, host=None)] = device
    return devices


def _change_for(shown: Device) -> str:
    return f"on {shown}"


def _results_in(findings: Iterable[Finding]) -> dict[str, ExperimentResult]:
    """Returns what the case did on each device that has a finding, by the run's description."""
    runs = (run for each in findings if each["topic"] == _TOPIC for run in each["runs"])
    return {run["change"]: run["result"] for run in runs}
