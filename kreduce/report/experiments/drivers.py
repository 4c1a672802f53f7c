"""Tries the reduced case on the other drivers' devices, and lists what each makes of it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from kreduce import keys
from kreduce.execution import icd
from kreduce.execution.other_devices import other_devices
from kreduce.execution.protocol import Device
from kreduce.report.experiments.experimenter import Experimenter, NotRun
from kreduce.report.experiments.finding import (
    Experiment,
    ExperimentResult,
    Finding,
    Findings,
    experiment,
    finding,
)
from kreduce.report.experiments.original import Original
from kreduce.report.redaction import Redactor
from kreduce.report.versions import DriverEntry, driver_entry, outcome_of

TOPIC = "device"
_OF_THE_ORIGINAL = "the original "


def on_other_devices(
    experimenter: Experimenter, original: Original | None = None, known: Sequence[Finding] = ()
) -> Findings:
    """Reports what the case does on each other device that has not run it in `known`."""
    if experimenter.reads_binaries:
        return
    for shown, device in _as_shown(experimenter).items():
        result = _results_on(device, known).get(_change_for(shown))
        is_named_now = result == "could not run" and device in experimenter.named_devices
        if result is None or is_named_now:
            yield _finding_on(experimenter, original, device, shown) | {"build": _build_of(device)}


def driver_entries(
    experimenter: Experimenter,
    findings: Sequence[Finding],
    earlier: Sequence[DriverEntry],
    baseline: ExperimentResult | None = None,
) -> list[DriverEntry]:
    """Lists the tested driver, the others, and those that only an earlier command has tried.

    `baseline` is what the original does on the tested device, if that is known.
    """
    tested = experimenter.device
    known = earlier[0].get("original", "not-run") if earlier else "not-run"
    entries = [driver_entry(tested, "fails")]
    entries[0]["original"] = outcome_of(baseline) if baseline else known
    for shown, device in _as_shown(experimenter).items():
        change = _change_for(shown)
        results = _results_on(device, findings)
        outcome = outcome_of(results.get(change))
        entry = driver_entry(
            replace(shown, icd=device.icd), outcome, device.is_a_release_of(tested)
        )
        entries.append(entry | {"original": outcome_of(results.get(_OF_THE_ORIGINAL + change))})
    listed = {(each["name"], each["version"]) for each in entries}
    tried = (each for each in earlier if each["outcome"] != "not-run")
    return entries + [each for each in tried if (each["name"], each["version"]) not in listed]


def _finding_on(
    experimenter: Experimenter, original: Original | None, device: Device, shown: Device
) -> Finding:
    change = _change_for(shown)
    runs = experimenter.on(device, partial(_runs, change, original))
    if isinstance(runs, NotRun):
        run = experiment(change, "could not run", runs.why)  # A vendor never gets this detail.
        said = f"was not run: {runs.why}" if runs.is_for_safety else run["result"]
        return finding(TOPIC, f"On {shown.title}, it {said}.", [run])
    return finding(TOPIC, f"On {shown.title}, it {runs[0]['result']}.", runs)


def _runs(change: str, original: Original | None, there: Experimenter) -> list[Experiment]:
    run = there.run(change, there.case)
    # The vendor's report knows only the tested driver's folders.
    runs = [run | {"detail": Redactor(there.device)(run["detail"])}]
    if original:
        result = original.result(there, original.case.expanded)
        runs.append(experiment(_OF_THE_ORIGINAL + change, result))
    return runs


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


def _build_of(device: Device) -> str:
    """A patched or rebuilt driver has the name and the version of the one before it."""
    return keys.digest(device.icd, icd.changed_at(Path(device.icd)) if device.icd else None)


def _results_on(device: Device, findings: Iterable[Finding]) -> dict[str, ExperimentResult]:
    """Returns the runs on this very build of a driver, by their descriptions."""
    build = _build_of(device)
    own = (f for f in findings if f["topic"] == TOPIC and f.get("build", build) == build)
    return {run["change"]: run["result"] for each in own for run in each["runs"]}
