"""Tries the reduced case on the other drivers' devices, and lists what each makes of it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, TypedDict

from kreduce.execution.other_devices import other_devices
from kreduce.execution.protocol import Device
from kreduce.report.experiments.experimenter import Experimenter, NotRun
from kreduce.report.experiments.finding import (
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
    for shown, device in _as_shown(experimenter).items():
        if _change_for(shown) not in tried:
            yield _finding_on(experimenter, device, shown)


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


def _finding_on(experimenter: Experimenter, device: Device, shown: Device) -> Finding:
    change = _change_for(shown)
    ran = experimenter.on(device, lambda there: there.run(change, there.case))
    if isinstance(ran, NotRun):
        run = experiment(change, "could not run", ran.why)  # A vendor never gets this detail.
        said = f"was not run: {ran.why}" if ran.is_for_safety else run["result"]
    else:  # The vendor's report knows only the tested driver's folders.
        run = ran | {"detail": Redactor(device)(ran["detail"])}
        said = run["result"]
    return finding(_TOPIC, f"On {shown}, it {said}.", [run])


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
