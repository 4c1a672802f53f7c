"""Tests the drivers beside the tested one: --also, --reference PATH and the registered ones."""

from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import drivers
import pytest
from support import OUT_16, kernel_with, write_case

from kreduce.api.session import Session, new_executor
from kreduce.cli.main import run
from kreduce.errors import InputError
from kreduce.execution.budget import Budget
from kreduce.execution.other_devices import (
    choose_reference,
    choose_stand_in,
    evidence_terms,
    other_devices,
    witnesses,
)
from kreduce.execution.protocol import Device
from kreduce.execution.requests import Role
from kreduce.inputs import saved_command
from kreduce.inputs.files import Inputs
from kreduce.inputs.settings import Settings
from kreduce.progress import Listener, ProgressTracker

GOOD = kernel_with("out[i] = i;")
POCL = Device("cpu", "Portable Computing Language", "3.1+debian", "CPU")
NVIDIA = Device("H100", "NVIDIA CUDA", "580.65.06", "GPU")
OLD_INTEL = Device("EPYC", "Intel(R) CPU Runtime for OpenCL(TM) Applications", "18.1.0.0920", "CPU")
NEW_INTEL = Device("EPYC", "Intel(R) OpenCL", "2026.22.10.0.01_160000", "CPU")
OCLGRIND = Device("Oclgrind Simulator", "Oclgrind", "Oclgrind 21.10", "GPU")


def listing(by_place):
    """Simulates an executor's listings, which are given by each driver's path or host."""

    def devices(driver):
        path = driver.icd and str(driver.icd)
        found = by_place[path or driver.host]
        own = [replace(each, icd=path, host=driver.host) for each in found]
        return own + [OCLGRIND] * (driver.flag == "--icd" and "oclgrind" in by_place)

    return SimpleNamespace(devices=devices)


@contextmanager
def session_of(tmp_path, warnings, **flags):
    inputs = Inputs.read(Settings(write_case(tmp_path, GOOD), **flags))
    listener = Listener()
    listener.warn = warnings.append
    progress = ProgressTracker(listener)
    with closing(new_executor(inputs.settings, tmp_path, progress, Budget(progress))) as executor:
        yield Session(inputs, executor, progress, Budget(progress))


def test_a_family_has_all_spellings_of_one_driver():
    families = [
        ["Portable Computing Language"],
        ["NVIDIA CUDA"],
        ["AMD Accelerated Parallel Processing"],
        ["rusticl", "Clover"],
        ["Apple"],
        ["ARM Platform"],
        [
            OLD_INTEL.platform,
            NEW_INTEL.platform,
            "Intel(R) FPGA Emulation Platform for OpenCL(TM)",
            "Intel(R) OpenCL Graphics",
        ],
    ]
    found = [{replace(POCL, platform=name).family for name in names} for names in families]
    assert all(len(each) == 1 for each in found)
    assert len(set.union(*found)) == len(families)


def test_witnesses_are_of_other_families_with_cpus_and_new_releases_first():
    newer = replace(POCL, driver_version="10.0")
    found = {None: [NVIDIA, POCL, OLD_INTEL], "a": [NEW_INTEL], "b": [newer], "oclgrind": ()}
    driver = Settings(Path(), also=(Path("a"), Path("b"), Path("a"))).driver()
    terms = listing(found), driver, POCL
    expected = [replace(NEW_INTEL, icd="a"), OLD_INTEL, NVIDIA]
    assert witnesses(*terms) == expected
    assert other_devices(*terms) == [*expected[:2], replace(newer, icd="b"), NVIDIA]
    assert (choose_reference(*terms[:2], None, POCL), choose_stand_in(*terms)) == (
        OCLGRIND,
        expected[0],
    )
    del found["oclgrind"]
    assert choose_reference(*terms[:2], None, POCL) == expected[0]
    assert choose_reference(*terms[:2], "intel(r) opencl", POCL) == expected[0]


def test_both_machines_give_witnesses_but_only_this_one_a_stand_in():
    executor = listing({"/nvidia": [NVIDIA], "lab": [NVIDIA, NEW_INTEL], None: [POCL]})
    driver = Settings(Path(), device="ssh://lab", icd=Path("/nvidia")).driver()
    tested = executor.devices(driver)[0]
    assert other_devices(executor, driver, tested) == [replace(NEW_INTEL, host="lab"), POCL]
    assert choose_stand_in(executor, driver, tested) == POCL


def test_stored_verdicts_depend_on_the_witnesses_and_on_their_files(tmp_path):
    def terms(found, *also):
        return evidence_terms(listing(found), Settings(Path(), also=also).driver(), POCL)

    assert terms({None: [POCL]}) == []
    assert terms({None: [POCL, NVIDIA]}) != terms({None: [POCL, NEW_INTEL]})
    library = tmp_path / "libintel.so"
    found = {None: [POCL], str(library): [NEW_INTEL]}
    before = terms(found, library)
    library.touch()
    assert before != terms(found, library)


@pytest.mark.slow
def test_real_releases_with_one_name_run_side_by_side(tmp_path, prefix_of, pocl):
    also = tuple(map(prefix_of, ("intel-2022.2", "pocl-7.1", "intel-2026.2")))
    with session_of(tmp_path, [], icd=prefix_of("pocl-6.0"), also=also) as session:
        new, old = targets = session.references.witnesses
        assert (new.device.release[0], old.device.release[0]) == (2026, 2022)
        assert (new.device.name, new.role) == (old.device.name, Role.REFERENCE)
        assert session.references.stand_in == new
        for target in targets:
            session.executor.check_health(target)
        newer, registered = (each.device for each in session.references.releases)
        assert (newer.driver_version, registered) == ("7.1", pocl.device)


def test_a_registered_driver_that_crashes_is_passed_over(tmp_path, faulty_driver, monkeypatch):
    """The crash is simulated."""
    monkeypatch.setenv("OCL_ICD_VENDORS", str(faulty_driver))
    monkeypatch.setenv("FAULTY_BUG", "listing")
    monkeypatch.setenv("FAULTY_LISTING_RATE", "1")
    warnings = []
    with session_of(tmp_path, warnings, icd=drivers.icd("pocl-3.1")) as session:
        assert session.references.witnesses == ()
    assert "drivers cannot be used to compare results" in warnings[0]


def test_the_reference_may_be_a_drivers_path(tmp_path, prefix_of):
    with session_of(tmp_path, [], reference=str(prefix_of("intel-2026.2"))) as session:
        assert session.references.device.family == "Intel"
        assert session.references.stand_in is None


@pytest.mark.parametrize("flag", ["--also", "--reference"])
@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("./gone", "no such file"),
        ("gone/too", "no such file"),
        ("./", "no .icd file in it"),
        ("./kernel.cl", "it does not load"),
    ],
)
def test_a_bad_path_gets_one_line_with_its_flag(tmp_path, monkeypatch, capsys, flag, path, said):
    monkeypatch.chdir(write_case(tmp_path, GOOD).parent)
    assert run(["check", "kernel.cl", flag, path]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"kreduce: {flag} {Path(path)}: {said}")


def test_a_reference_is_a_name_unless_it_is_clearly_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("pocl", "intel"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "vendor.icd").write_text("libvendor.so")
    (tmp_path / "nvidia").mkdir()
    names = "pocl", "nvidia", "Radeon RX 6700/6700 XT", "0", ""
    paths = "intel", "./pocl", "gone.icd", "libgone.so.2", "/gone", "nvidia/"
    found = [each for each in (*names, *paths) if Settings(Path(), reference=each).reference_icd]
    assert found == list(paths)


def test_a_launch_file_cannot_name_a_library_to_load(tmp_path):
    kernel = write_case(tmp_path, GOOD, f'{OUT_16}[failure]\nreference = "./libvendor.so"')
    with pytest.raises(InputError, match=r"failure\.reference: must be a device's name"):
        Inputs.read(Settings(kernel))


def test_a_saved_command_has_whole_paths_and_an_old_one_opens():
    stored = saved_command.stored_form(Settings(Path("k.cl"), also=(Path("a"),), reference="./b"))
    again = saved_command.from_stored(stored)
    assert (again.also, again.reference_icd) == ((Path.cwd() / "a",), Path.cwd() / "b")
    del stored["also"]
    assert saved_command.from_stored(stored).also == ()
