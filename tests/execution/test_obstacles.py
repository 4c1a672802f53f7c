"""A limit or a variable that hides a driver is named, in the place of "install a driver"."""

import os

import pytest
from support import kernel_with, shell, write_case

from kreduce.execution import obstacles


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("ulimit -v 300000", "memory is limited to 292 MB (ulimit -v)"),
        ("ulimit -n 12", "ulimit -n is only 12; raise it"),
        ("export POCL_DEVICES=none", "POCL_DEVICES=none may hide it"),
    ],
)
def test_the_last_line_names_the_cause(tmp_path, pocl, setting, cause):
    write_case(tmp_path, kernel_with(""))
    script = f"{setting}; kreduce check kernel.cl"
    (vendors := tmp_path / "vendors").mkdir()
    (vendors / "pocl.icd").write_text("libpocl.so.2")
    done = shell(script, tmp_path, OPENBLAS_NUM_THREADS="1", OCL_ICD_VENDORS=f"{vendors}/")
    assert done.returncode == 2
    assert cause in done.stderr.splitlines()[-1]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Has one driver, no limit and no variable. Its device files are in the folder."""
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(obstacles.system, "ulimit", lambda flag: None)
    monkeypatch.setattr(obstacles.icd, "libraries", lambda folder: ["libamdocl64.so"])
    return tmp_path


def test_only_a_machine_without_a_driver_is_just_told_to_install_one(machine, monkeypatch):
    assert "(libamdocl64.so) offer none" in obstacles.why_no_device(machine)
    monkeypatch.setattr(obstacles.icd, "libraries", lambda folder: [])
    assert obstacles.why_no_device(machine) == obstacles.INSTALL_DRIVER


def test_a_device_file_that_may_not_be_opened(machine, monkeypatch):
    (machine / "kfd").touch()
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert obstacles.why_no_device(machine).startswith(f"you may not open {machine / 'kfd'};")
