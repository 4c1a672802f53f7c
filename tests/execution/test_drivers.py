"""What must hold on every real driver, and the ways of naming one."""

import shutil
import struct
import subprocess
from collections import Counter
from contextlib import closing
from ctypes import c_void_p
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import drivers
import pytest
from support import (
    BENCHMARKS,
    OUT_16,
    case_of,
    copy_case,
    judge,
    kernel_with,
    kreduce,
    result_of,
    write_case,
)

from kreduce.errors import DeviceLostError, DriverError
from kreduce.execution import catalog, icd
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.opencl.launch_phases import LaunchPhases
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Phase
from kreduce.execution.recovery import Recovery
from kreduce.execution.requests import Request
from kreduce.execution.runner import Runner
from kreduce.inputs.files import Inputs
from kreduce.inputs.settings import Settings
from kreduce.oracle.classification import failure_in
from kreduce.report.repro import FailureCriteria, repro_files
from kreduce.report.verification import _build

LIMITS = Limits(running=30, other=60, memory=4 << 30)
DRIVERS = ["pocl-3.1", "pocl-7.1", "intel-2026.2"]
WILD = kernel_with("out[(long)(i + 1) << 44] = 1;")
GOOD = kernel_with("out[i] = i;")


def request(source, launch=OUT_16):
    case = case_of(source, launch)
    return Request(case.source.text, case.kernel, case.launch)


@pytest.fixture
def runner_on(prefix_of, scratch):
    runners = []

    def start(name):
        device = catalog.find_devices(scratch, catalog.Driver(prefix_of(name)))[0]
        runners.append(Runner(device, scratch))
        return runners[-1]

    yield start
    for runner in runners:
        runner.close()


def signatures(runner, request, runs):
    seen = (runner.run(request, LIMITS) for _ in range(runs))
    return Counter(failure_in(each, runner.device, None, None, 0).signature for each in seen)


@pytest.mark.parametrize("name", DRIVERS)
def test_a_driver_works_from_its_prefix_alone(prefix_of, name):
    done = kreduce("devices", "--icd", prefix_of(name))
    first = done.stdout.splitlines()[0]
    assert (done.returncode, first.endswith("[CPU]  ok"), done.stderr) == (0, True, "")
    assert f"driver {name.partition('-')[2].partition('.')[0]}." in first


@pytest.mark.parametrize("name", DRIVERS)
def test_phases_are_exact(runner_on, name):
    runner, good = runner_on(name), replace(request(GOOD), reuses_build=True)
    passes = [runner.run(good, LIMITS) for _ in range(100)]
    assert {(seen.phase, Phase.RUNNING in seen.seconds) for seen in passes} == {(Phase.READ, True)}
    wild = request(WILD, "global=[1]\nargs.out.count=1")
    assert signatures(runner, wild, 4) == {"crash: running: SIGSEGV": 4}


def test_a_compiler_s_crash_at_launch_is_not_the_kernel_s(runner_on):
    files = (BENCHMARKS / "vendors/audit" / name for name in ("kernel.cl", "kernel.toml"))
    audit = request(*(file.read_text() for file in files))
    assert signatures(runner_on("pocl-7.1"), audit, 3) == {"crash: queued: SIGSEGV": 3}


def test_a_device_that_runs_its_kernels_inside_the_enqueue_works(scratch):
    variables = {"POCL_DEVICES": "basic"}
    driver = catalog.Driver(drivers.icd("pocl-3.1"), environment=variables)
    device = catalog.find_devices(scratch, driver)[0]
    with closing(Runner(device, scratch, environment=variables)) as runner:
        assert runner.run(request(GOOD), LIMITS).buffers["out"] == struct.pack("16i", *range(16))
        assert runner.run(request(WILD), LIMITS).code == "SIGSEGV"


def test_a_simulated_late_callback_says_nothing():
    opencl, said = Mock(**{"clSetEventCallback.return_value": 0}), []
    phases = LaunchPhases(opencl, lambda message: said.append(message["phase"]))
    with phases.following():
        phases.enqueued(1)
        _, _, callback, first = opencl.clSetEventCallback.call_args.args
    callback(c_void_p(1), 1, first)
    with phases.following():
        phases.enqueued(2)
        callback(c_void_p(1), 1, first)
        assert said == [Phase.QUEUED, Phase.RUNNING, Phase.QUEUED]


def test_a_second_build_does_not_come_from_the_driver_s_cache(tmp_path, pocl):
    with closing(Runner(pocl.device, tmp_path)) as runner:
        compiled = []
        for _ in range(2):
            runner.run(request(GOOD), LIMITS)
            compiled.append({path for path in tmp_path.rglob("*.so") if path.stem.startswith("k")})
    assert compiled[0] and compiled[1] - compiled[0]


@pytest.fixture
def both_registered(prefix_of, tmp_path, monkeypatch):
    """Intel's runtime and PoCL, as on a machine that has the two."""
    (vendors := tmp_path / "vendors").mkdir()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(prefix_of("intel-2026.2") / "lib"))
    monkeypatch.setenv("OCL_ICD_VENDORS", str(vendors))
    for name in ("intel-2026.2", "pocl-3.1"):
        shutil.copy(drivers.icd(name), vendors / f"{name}.icd")
    return vendors


@pytest.mark.parametrize("index", [0, 1])
def test_a_device_whose_driver_is_removed_is_lost_and_no_other_takes_its_place(
    both_registered, scratch, index
):
    devices = catalog.find_devices(scratch)[:2]
    removed, other = devices[index], devices[1 - index]
    recovery = Recovery()
    recovery.pause = lambda seconds: None
    with (
        closing(Runner(removed, scratch, recovery=recovery)) as runner,
        closing(Runner(other, scratch)) as survivor,
    ):
        assert runner.health_problem() is None
        runner.close()
        next(both_registered.glob("intel*" if "Intel" in removed.platform else "pocl*")).unlink()
        with pytest.raises(DeviceLostError, match="no longer lists it"):
            runner.run(request(GOOD), LIMITS)
        assert survivor.run(request(GOOD), LIMITS).buffers["out"] == struct.pack("16i", *range(16))


def test_repro_c_finds_its_device_among_others_of_a_like_name(both_registered, scratch, tmp_path):
    for device in catalog.find_devices(scratch)[:2]:
        terms = FailureCriteria(Failure(Kind.COMPILE, Phase.BUILD), device, {}, 0, 20, 1, False)
        assert _build(repro_files(case_of(GOOD), terms), tmp_path) is None
        for words in ([], [device.name]):
            done = subprocess.run([tmp_path / "repro.exe", *words], capture_output=True, text=True)
            assert f"driver {device.driver_version}\n" in done.stdout


def prefix_with(folder, entry):
    (folder / icd.VENDORS).mkdir(parents=True)
    (folder / icd.VENDORS / "Vendor.ICD").write_bytes(entry)
    return folder


def test_an_icd_file_may_be_saved_by_any_editor(tmp_path, scratch, pocl):
    (library,) = icd.libraries(drivers.icd("pocl-3.1"))
    prefix = prefix_with(tmp_path / "mon pilote é", f"\ufeff{library}\r\n".encode())
    for path in (prefix, prefix / icd.VENDORS, prefix / icd.VENDORS / "Vendor.ICD"):
        assert (
            catalog.find_devices(scratch, catalog.Driver(path))[0].identity == pocl.device.identity
        )


def test_an_unpacked_package_s_own_library_is_loaded_and_not_the_installed_one(tmp_path):
    prefix = prefix_with(tmp_path, b"/usr/lib/libvendor.so\n")
    (prefix / "usr/lib").mkdir(parents=True)
    (prefix / "usr/lib/libvendor.so").touch()
    variables = {"LD_LIBRARY_PATH": "/mine"}
    icd.load_only(prefix, variables, tmp_path)
    assert icd.libraries(Path(variables["OCL_ICD_VENDORS"])) == [f"{prefix}/usr/lib/libvendor.so"]
    assert variables["LD_LIBRARY_PATH"] == f"{prefix}/usr/lib:/mine"


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        (b"libgone.so.3", "libgone.so.3: cannot open shared object"),
        (b"libm.so.6", "no OpenCL driver"),
    ],
)
def test_a_driver_that_does_not_load_gives_the_reason(tmp_path, scratch, entry, reason):
    with pytest.raises(DriverError, match=f"does not load .*{reason}"):
        catalog.find_devices(scratch, catalog.Driver(prefix_with(tmp_path, entry)))


def test_a_registered_driver_that_does_not_load_is_named(tmp_path):
    vendors = prefix_with(tmp_path, b"libgone.so.3") / icd.VENDORS
    shutil.copy(drivers.icd("pocl-3.1"), vendors)
    done = kreduce("devices", OCL_ICD_VENDORS=str(vendors))
    assert (done.returncode, "libgone.so.3: cannot open shared object" in done.stderr) == (0, True)


@pytest.mark.parametrize(("stored", "left"), [("Radeon", None), ("ssh://box/Radeon", "ssh://box")])
def test_icd_wins_over_the_device_in_a_launch_file(tmp_path, stored, left):
    kernel = write_case(tmp_path, GOOD, f'{OUT_16}[failure]\ndevice = "{stored}"\n')
    assert Inputs.read(Settings(kernel)).settings.device == stored
    assert Inputs.read(Settings(kernel, icd=tmp_path)).settings.device == left
    assert Inputs.read(Settings(kernel, icd=tmp_path, device="1")).settings.device == "1"


def test_a_registered_device_can_be_the_reference_for_another_driver(tmp_path, prefix_of):
    flags = "--icd", prefix_of("intel-2026.2"), "--reference", "pocl"
    done = kreduce("check", write_case(tmp_path, GOOD), *flags)
    assert (done.returncode, "Intel OpenCL 2026" in done.stdout) == (0, True)
    assert "agrees with the reference's" in done.stdout


@pytest.mark.parametrize("command", [["k.cl"], ["devices"], ["batch", "."], ["capture"]])
def test_icd_twice_is_refused(command):
    done = kreduce(*command, "--icd", "a", "--icd=b")
    assert (done.returncode, "--icd is given twice" in done.stderr) == (2, True)


def test_a_folder_without_a_driver_is_refused(tmp_path):
    done = kreduce("devices", "--icd", tmp_path)
    assert (done.returncode, "no .icd file in it" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "driver", "oracle", "most_tokens"),
    [
        pytest.param("audit", "pocl-7.1", "crash", 68, marks=pytest.mark.slow),
        ("negation", "intel-2026.2", "wrong", 40),
    ],
)
def test_a_vendor_s_real_bug_comes_to_its_report(
    tmp_path, prefix_of, name, driver, oracle, most_tokens
):
    kernel = copy_case(f"vendors/{name}", tmp_path / "case")
    assert kreduce(kernel, "--oracle", oracle, "--icd", prefix_of(driver)).returncode == 0
    folder, result = kernel.with_suffix(".reduced"), result_of(kernel)
    assert (result["status"], result["rate"], result["repro"]["verified"]) == ("reduced", 1, True)
    assert result["tokens"]["after"] <= most_tokens
    assert judge(f"vendors/{name}", folder).startswith(f"valid, {oracle}")
    version = result["device"].rpartition("driver ")[2].removesuffix(")")
    assert version.startswith(driver.partition("-")[2][:4])
    assert version in (folder / "report.md").read_text().replace("\\", "")
