import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import ROOT, compiled

from kreduce import system
from kreduce.execution import catalog
from kreduce.execution.runner import Runner
from kreduce.syntax.limits import allow_deep_recursion

sys.path.insert(0, str(ROOT / "benchmarks"))
import drivers

allow_deep_recursion()  # Hypothesis warns if the parser raises the limit during a test
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def scratch():
    with system.scratch_folder() as folder:
        yield folder


@pytest.fixture(scope="session")
def devices(scratch):
    return catalog.find_devices(scratch)


@pytest.fixture(scope="session")
def pocl(devices, scratch):
    with closing(Runner(catalog.choose_device(devices, "pocl"), scratch)) as runner:
        yield runner


@pytest.fixture(scope="session")
def oclgrind(devices, scratch):
    with closing(Runner(catalog.choose_device(devices, "oclgrind"), scratch)) as runner:
        yield runner


@pytest.fixture(scope="session")
def pocl_3_1(pocl):
    """For tests that need a real bug of that version."""
    if not pocl.device.driver_version.startswith("3.1"):
        reason = f"needs a bug of PoCL 3.1; this is {pocl.device.driver_version}"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def faulty_driver(tmp_path_factory):
    """The driver that simulates failures."""
    folder = tmp_path_factory.mktemp("driver")
    subprocess.run([Path(__file__).parent / "faulty_driver/build", folder], check=True)
    return folder / "libfaulty.so"


@pytest.fixture(scope="session")
def prefix_of():
    """Gives a real driver's prefix folder by its name, or skips the test with the reason."""

    def prefix(name):
        if drivers.icd(name):
            return drivers.prefix(name)
        if not drivers.installer():
            pytest.skip(f"needs {name}, and {drivers.NO_INSTALLER}")
        reason = f"needs {name}, which python benchmarks/drivers.py {name} has not installed"
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

    return prefix


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    """A program to capture."""
    folder = tmp_path_factory.mktemp("an application")
    return compiled(folder, ROOT / "tests/application.c", "-lOpenCL", "-pthread")


@pytest.fixture
def stored(tmp_path):
    """Gives a copy of what earlier releases stored."""
    return shutil.copytree(ROOT / "tests/stored", tmp_path / "stored")
