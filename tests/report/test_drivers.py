"""Tests the report's rows for other drivers, on a real bug of PoCL 3.1 unless simulated."""

import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import drivers
import pytest
from simulation import HANG, Simulation
from support import CPU, GPU, copy_case, kreduce, result_of

from kreduce.cli.main import run
from kreduce.errors import DriverError
from kreduce.inputs.settings import Settings
from kreduce.report.experiments.drivers import driver_entries, on_other_devices
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import experiment


def outcomes(result):
    return [(each["version"].partition(".")[0], each["outcome"]) for each in result["drivers"]]


def test_a_stored_report_gets_a_row_for_a_new_driver(stored, prefix_of, pocl_3_1):
    folder = stored / "with-report"
    assert run(["report", str(folder), "--also", str(prefix_of("intel-2026.2"))]) == 0
    result = json.loads((folder / "result.json").read_text())
    assert outcomes(result) == [("3", "fails"), ("2026", "passes")]
    assert "Intel(R) OpenCL" in result["drivers"][1]["name"]
    assert "| Intel OpenCL 2026" in (folder / "report.md").read_text()


@pytest.mark.slow
def test_the_drivers_are_saved_and_a_vendor_gets_none_of_their_paths(tmp_path, prefix_of, pocl_3_1):
    kernel = copy_case("triggers/build-error-leaked-macro", tmp_path / "case")
    (private := tmp_path / "secret build").mkdir()
    shutil.copy(drivers.icd("pocl-3.1"), private)
    flags = "--also", private.name, "--no-experiments"
    assert kreduce(kernel, *flags, cwd=tmp_path).returncode == 0
    assert outcomes(result_of(kernel)) == [("3", "fails"), ("3", "not-run")]

    folder = kernel.with_suffix(".reduced")
    assert kreduce("report", folder).returncode == 0
    assert outcomes(result_of(kernel)) == [("3", "fails"), ("3", "fails")]

    flags = "--also", prefix_of("intel-2026.2"), "--zip"
    assert kreduce("report", folder, *flags).returncode == 0
    assert outcomes(result_of(kernel)) == [("3", "fails"), ("2026", "passes"), ("3", "fails")]
    with zipfile.ZipFile(next(folder.glob("*.zip"))) as archive:
        packed = b"".join(map(archive.read, archive.namelist())).decode()
    assert "Intel(R) OpenCL, driver 2026" in packed
    assert "secret" not in packed and "intel-2026.2" not in packed

    shutil.rmtree(private)
    done = kreduce("report", folder, "--no-experiments")
    assert (done.returncode, "is gone and so is left out" in done.stderr) == (0, True)
    assert len(json.loads((folder / "result.json").read_text())["drivers"]) == 3


def test_a_simulated_hang_is_tried_on_other_cpus_and_on_a_gpu_that_also_names(monkeypatch):
    other = replace(CPU, name="other", icd="/opt/secret sdk/lib/driver.so")
    broken = replace(CPU, name="broken")
    gpu = replace(GPU, name="gpu")
    tried = []

    def simulated(experimenter, change, case):
        tried.append(experimenter.device)
        if experimenter.device == broken:
            raise DriverError("it does not work")
        return experiment(change, "fails in another way", "/opt/secret sdk/include/a.h:1: error")

    monkeypatch.setattr(Experimenter, "run", simulated)
    executor = SimpleNamespace(
        devices=lambda driver: [gpu] if driver.icd else [gpu, CPU, other, broken],
        release=lambda target: None,
    )
    inputs = SimpleNamespace(driver=Settings(Path()).driver())
    tester = Simulation(None).tester
    experimenter = Experimenter(None, HANG, tester, executor, inputs, *[None] * 4)
    findings = list(on_other_devices(experimenter))
    entries = driver_entries(experimenter, findings, [])
    assert [each["outcome"] for each in entries] == ["fails", "other", "not-run", "not-run"]
    assert (tried, len(findings)) == ([other, broken], 3)
    assert "secret" not in json.dumps(findings)
    assert not list(on_other_devices(experimenter, None, findings))

    inputs.driver = Settings(Path(), also=(Path("named"),)).driver()
    assert len(list(on_other_devices(experimenter, None, findings))) == 1
    assert tried == [other, broken, gpu]

    other = replace(other, icd="/opt/rebuilt.so")  # The old build's result is not shown for it.
    assert driver_entries(experimenter, findings, [])[1]["outcome"] == "not-run"
    assert len(list(on_other_devices(experimenter, None, findings))) == 2
