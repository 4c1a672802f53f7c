"""Says what in this machine's set-up may keep an installed driver from working."""

import os
from pathlib import Path

from kreduce import system
from kreduce.execution import icd

INSTALL_DRIVER = "install your GPU's OpenCL driver, or for the CPU: apt-get install pocl-opencl-icd"

# With less memory than this, PoCL fails to load, fails to build, or hangs as it starts.
_TIGHT_KILOBYTES = 2 << 20
_MEMORY_FLAGS = ("-v", "-d")
# The words of an error that a limit leads to, with that limit's flag in ulimit.
_SIGNS = {"Too many open files": "-n", "File too large": "-f", "SIGXFSZ": "-f", "SIGXCPU": "-t"}
_DEVICE_FILES = ("dri/renderD*", "kfd", "nvidia[0-9]*", "nvidiactl")
_CHOOSING_VARIABLES = (
    *("OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH", "POCL_DEVICES", "RUSTICL_ENABLE"),
    *("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"),
)


def memory_limit(only_if_tight: bool = False) -> str | None:
    """Returns the cause and the remedy if memory is limited.

    Any limit may be too low for a GPU's driver, which reserves far more addresses than it uses.
    """
    for flag in _MEMORY_FLAGS:
        size = system.ulimit(flag)
        if size is not None and (size < _TIGHT_KILOBYTES or not only_if_tight):
            return (
                f"memory is limited to {size >> 10:,} MB (ulimit {flag}), which can make a driver "
                f"fail or hang; lift that with ulimit {flag} unlimited, or ask for more for the job"
            )
    return None


def limit_behind(error: str) -> str | None:
    """Returns the cause and the remedy if an error's text shows that a limit was reached."""
    for sign, flag in _SIGNS.items():
        if sign in error and (value := system.ulimit(flag)) is not None:
            return f"ulimit {flag} is only {value}; raise it"
    return None


def why_no_device(devices: Path = Path("/dev")) -> str:
    """Returns the likeliest cause with its remedy. A missing driver is only one of several."""
    drivers = _registered()
    variables = [f"{name}={os.environ[name]}" for name in _CHOOSING_VARIABLES if name in os.environ]
    files = (path for pattern in _DEVICE_FILES for path in sorted(devices.glob(pattern)))
    closed = next((path for path in files if not os.access(path, os.R_OK | os.W_OK)), None)
    if limit := memory_limit(only_if_tight=not drivers):
        return limit
    if variables and (drivers or "OCL_ICD_VENDORS" in os.environ):
        otherwise = "" if drivers else f", or {INSTALL_DRIVER}"
        return f"{' and '.join(variables)} may hide it; unset or correct that{otherwise}"
    if not drivers:
        return INSTALL_DRIVER
    if closed:
        return f"you may not open {closed}; join the group that owns it, and log in again"
    return (
        f"the installed drivers ({', '.join(drivers)}) offer none; see what clinfo says, and "
        f"whether this container or job has the GPU, or {INSTALL_DRIVER}"
    )


def _registered() -> list[str]:
    return [Path(name).name for name in icd.own_libraries() if "oclgrind" not in name]
