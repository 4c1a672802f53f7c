"""Builds the capture layer, and gives a command the environment that loads it."""

import os
import shlex
import subprocess
from pathlib import Path

from kreduce import system
from kreduce.capture.caches import without_kernel_caches
from kreduce.errors import InputError, last_line
from kreduce.execution.icd import load_only

SOURCES = Path(__file__).parent / "layer"
_FLAGS = ("-O2", "-std=gnu11", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread")
# The driver holds the layer's callbacks after a loader has let go of it.
_STAYS_LOADED = "-Wl,-z,nodelete"
NEVER_LOADED = (
    "kreduce saw none of its OpenCL calls; if it made any, its libOpenCL cannot be captured "
    "(CUDA's cannot), so load that of ocl-icd 2.3 or of Khronos, as in "
    "LD_PRELOAD=/usr/lib/x86_64-linux-gnu/libOpenCL.so.1 (apt-get install ocl-icd-libopencl1)"
)


def built(folder: Path) -> Path:
    """Compiles the capture layer into a folder, and returns the library's path."""
    if not system.CAN_CAPTURE:
        raise InputError(
            "capture needs Linux; here, record with the Intercept Layer for OpenCL Applications, "
            "and give its folder to kreduce"
        )
    library = folder / "libkreduce-capture.so"
    compiler = os.environ.get("CC") or "cc"
    sources = sorted(SOURCES.glob("*.c"))
    try:
        command = [*shlex.split(compiler), *_FLAGS, _STAYS_LOADED, *sources, "-o", library]
        done = subprocess.run(list(map(str, command)), capture_output=True, errors="replace")
    except (OSError, ValueError):
        raise InputError(
            f"capture builds its layer with '{compiler}', which cannot be run; "
            "apt-get install gcc, or set CC"
        ) from None
    if done.returncode:
        raise InputError(
            f"the capture layer does not build ({last_line(done.stderr)}); "
            "apt-get install gcc libc6-dev, or set CC"
        )
    return library


def environment(
    library: Path, recording: Path, kernel: str | None, icd: Path | None
) -> dict[str, str]:
    """Returns the environment in which a command loads the layer and records to `recording`."""
    variables = without_kernel_caches(os.environ, library.parent)
    # The first layer is nearest to the driver, so it sees what other layers have made of a call.
    layers = filter(None, [str(library), variables.get("OPENCL_LAYERS")])
    variables |= {
        "OPENCL_LAYERS": os.pathsep.join(layers),
        "KREDUCE_RECORDING": str(recording.absolute()),
    }
    variables.pop("KREDUCE_KERNEL", None)
    if kernel:
        variables["KREDUCE_KERNEL"] = kernel
    if icd:
        load_only(icd.absolute(), variables, library.parent)
    return variables
