"""Finds Oclgrind, the simulator that serves as the reference, and says how to start it."""

import importlib.util
import os
import shutil
from pathlib import Path

from kreduce import system

INSTALL_OCLGRIND = "apt-get install oclgrind, or pip install 'kreduce[oclgrind]'"
MODEL = "Oclgrind Simulator (Oclgrind)"  # its `Device.model`
# Oclgrind's defaults are those of a small device, but it must take what the tested device takes.
CAPACITY_VARIABLES = {
    "OCLGRIND_GLOBAL_MEM_SIZE": str(2**31 - 1),
    "OCLGRIND_CONSTANT_MEM_SIZE": str(2**30),
    "OCLGRIND_LOCAL_MEM_SIZE": str(2**24),
    "OCLGRIND_MAX_WGSIZE": "8192",
}


def find_library() -> Path | None:
    """Returns the path of Oclgrind's driver library, whether it is registered or not."""
    if (chosen := os.environ.get("KREDUCE_OCLGRIND")) is not None:
        return Path(chosen).absolute() if Path(chosen).is_file() else None
    prefixes = [Path("/usr"), Path("/usr/local")]
    if command := shutil.which("oclgrind"):
        prefixes.insert(0, Path(command).parent.parent)
    folders = [
        p / lib / sub for p in prefixes for lib in ("lib", "lib64") for sub in ("oclgrind", "")
    ]
    if (spec := importlib.util.find_spec("pyopencl")) and spec.origin:
        folders.append(Path(spec.origin).parent / ".libs")  # pyopencl's wheel puts it here.
    found = (path for folder in folders for path in folder.glob(system.OCLGRIND_LIBRARY))
    return next(found, None)
