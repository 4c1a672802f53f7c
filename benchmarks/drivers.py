"""Installs the real drivers that tests and benchmarks name, from conda-forge and without root.

    python benchmarks/drivers.py NAME ...

It needs micromamba, mamba or conda, and prints each driver's prefix folder for `kreduce --icd`.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

SYSTEM = "pocl-3.1"  # Debian's pocl-opencl-icd
PACKAGES = {
    "pocl-6.0": "pocl-cpu=6.0",
    "pocl-7.1": "pocl-cpu=7.1",
    "intel-2022.2": "intel-opencl-rt=2022.2.0",
    "intel-2024.2": "intel-opencl-rt=2024.2.1",
    "intel-2026.2": "intel-opencl-rt=2026.2.0",
}
NO_INSTALLER = "there is no micromamba, mamba or conda to install it with"


def installer() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def prefix(name: str) -> Path:
    return Path("/") if name == SYSTEM else Path.home() / ".cache/kreduce-drivers" / name


def icd(name: str) -> Path | None:
    """The driver's .icd file, or None if it is not installed."""
    vendor = name.partition("-")[0]
    return next((prefix(name) / "etc/OpenCL/vendors").glob(f"{vendor}*.icd"), None)


def environment(name: str) -> dict[str, str]:
    """For the judge. Intel's runtime needs its own libstdc++, not the one that Python loads."""
    own = {"LD_LIBRARY_PATH": str(prefix(name) / "lib")} if name.startswith("intel") else {}
    return os.environ | own


def install(name: str) -> str | None:
    """Returns the reason if the driver is not there afterwards."""
    if icd(name):
        return None
    if name not in PACKAGES:
        return f"this script installs only {', '.join(PACKAGES)}"
    if not (command := installer()):
        return NO_INSTALLER
    channel = "--override-channels", "--channel", "conda-forge"
    create = command, "create", "--quiet", "--yes", "--prefix", str(prefix(name))
    subprocess.run([*create, *channel, PACKAGES[name]], stdout=sys.stderr, check=False)
    return None if icd(name) else f"{Path(command).name} could not install {PACKAGES[name]}"


def main(names: list[str]) -> int:
    reasons = {name: install(name) for name in names}
    for name, reason in reasons.items():
        print(f"{name}: {f'not installed, since {reason}' if reason else prefix(name)}")
    return int(any(reasons.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
