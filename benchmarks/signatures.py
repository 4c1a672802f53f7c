"""Checks one failing kernel many times on each driver, and counts the signatures that it gets.

    python benchmarks/signatures.py [--checks N] [DRIVER ...]

Each check is a whole one, with new workers, as `kreduce check` makes it. The kernel's first store
is far out of bounds, so that it crashes as soon after its start as a kernel can, which is when a
late callback is most likely to be lost. No reference is used, since the kernel is invalid.
Exit 1 if a driver gives more than one signature.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

import drivers

from kreduce.api import survey
from kreduce.inputs.settings import Settings
from kreduce.progress import ProgressTracker

SOURCE = "kernel void wild(global int *out) { out[(long)(get_global_id(0) + 1) << 44] = 1; }\n"
LAUNCH = "global = [1]\nlocal = [1]\nargs.out.count = 1\n"


def signature(kernel: Path, driver: str) -> str:
    settings = Settings(kernel, icd=drivers.prefix(driver), reference="none")
    (checked,) = survey.check(settings, ProgressTracker())
    return checked.failure.signature if checked.failure else checked.label


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drivers", nargs="*", default=[drivers.SYSTEM, *drivers.PACKAGES])
    parser.add_argument("--checks", type=int, default=200)
    parser.add_argument("--kernel", type=Path, help="another kernel, beside its launch file")
    arguments = parser.parse_args()
    is_steady = True
    with tempfile.TemporaryDirectory() as folder:
        (kernel := Path(folder, "wild.cl")).write_text(SOURCE)
        kernel.with_suffix(".toml").write_text(LAUNCH)
        for driver in arguments.drivers:
            if reason := drivers.install(driver):
                sys.exit(f"{driver}: {reason}")
            checked = arguments.kernel or kernel
            seen = Counter(signature(checked, driver) for _ in range(arguments.checks))
            print(driver, dict(seen), flush=True)
            is_steady &= len(seen) == 1
    return 0 if is_steady else 1


if __name__ == "__main__":
    sys.exit(main())
