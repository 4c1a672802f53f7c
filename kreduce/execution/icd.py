"""Chooses which drivers the OpenCL loader loads, and sets up a process to load them.

A driver is named by its library, by an `.icd` file that holds the library's name, by a folder of
such files, or by a prefix folder that has them in `etc/OpenCL/vendors`.
"""

import ctypes
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kreduce import system

VENDORS = Path("etc/OpenCL/vendors")
_LIBRARY_FOLDERS = (
    "lib",
    "lib64",
    "lib/*-linux-gnu",
    "usr/lib",
    "usr/lib64",
    "usr/lib/*-linux-gnu",
    "usr/local/lib",  # Intel's packages put the GPU's compiler here.
)
_PATH = re.compile(r"^([.~]*[/\\]|[a-z]:[/\\])|\.(icd|dll|dylib|so(\.\d+)*)$", re.IGNORECASE)
_ENTRY_POINT = "clGetExtensionFunctionAddress"  # the one function that every driver exports


def _icd_files(path: Path) -> list[Path]:
    folder = path / VENDORS if (path / VENDORS).is_dir() else path
    files = sorted(folder.iterdir()) if folder.is_dir() else [path]
    return [file for file in files if file.suffix.lower() == ".icd" and file.is_file()]


def _prefix_of(path: Path) -> Path | None:
    """Returns the folder that the driver is installed in, or None for the system's own drivers."""
    folders = (each for each in (path, *path.parents) if each != each.parent)
    return next((folder for folder in folders if os.path.isdir(folder / VENDORS)), None)  # noqa: PTH112


def libraries(path: Path) -> list[str]:
    """Returns the names or paths of the driver libraries that `path` stands for."""
    if path.is_file() and path.suffix.lower() != ".icd":
        return [str(path)]
    prefix = _prefix_of(path)
    names = []
    for file in _icd_files(path):
        name = file.read_text(encoding="utf-8-sig", errors="surrogateescape").strip()
        # A package that was unpacked into a folder still names its library as if installed.
        unpacked = prefix / name.lstrip("/") if prefix and name.startswith("/") else None
        names.append(str(unpacked) if unpacked and os.path.isfile(unpacked) else name)  # noqa: PTH113
    return names


def is_a_path(text: str) -> bool:
    """Tells a driver's path from a device's name, which may have a slash in it too."""
    if _PATH.search(text):
        return True
    with suppress(OSError, ValueError):
        path = Path(text)
        has_a_slash = path.parent != Path() or text.endswith("/")
        return path.exists() if has_a_slash else bool(text and _icd_files(path))
    return False


def changed_at(path: Path | None) -> int | None:
    """Returns when the driver was last replaced, in nanoseconds, or None if that is not known."""
    if path is None or not path.exists():
        return None
    files = [*_icd_files(path), *map(Path, libraries(path))] if path.is_dir() else [path]
    return max((file.stat().st_mtime_ns for file in files if file.is_file()), default=None)


def load_only(path: Path, environment: dict[str, str], scratch: Path) -> None:
    """Changes a new process's variables, so that it loads this driver and no registered one."""
    # The loader gets a folder, since Khronos's and CUDA's loaders take no single driver there.
    vendors = Path(tempfile.mkdtemp(dir=scratch))
    names = libraries(path)
    for number, name in enumerate(names):
        (vendors / f"{number}.icd").write_bytes(os.fsencode(name))
    environment["OCL_ICD_VENDORS"] = f"{vendors}/"
    environment.pop("OCL_ICD_FILENAMES", None)
    if dlls := [name for name in names if name.lower().endswith(".dll")]:
        environment["OCL_ICD_FILENAMES"] = os.pathsep.join(dlls)  # Windows can only add drivers.
    if prefix := _prefix_of(path):
        # A driver may need newer libraries than the system's, such as its own libstdc++.
        own = [str(folder) for pattern in _LIBRARY_FOLDERS for folder in prefix.glob(pattern)]
        inherited = environment.get(system.LIBRARY_PATH_VARIABLE)
        environment[system.LIBRARY_PATH_VARIABLE] = os.pathsep.join(filter(None, [*own, inherited]))


def own_libraries() -> list[str]:
    """Returns the driver libraries that the OpenCL loader loads in this process."""
    with suppress(OSError):  # Then the loader could not read the folder either.
        return libraries(Path(os.environ.get("OCL_ICD_VENDORS") or Path("/") / VENDORS))
    return []


def load_errors() -> Iterator[str]:
    """Yields the reason for each of this process's drivers that did not load. Only workers call it.

    The OpenCL loader passes over such a driver in silence, so each library is opened again here.
    """
    for name in own_libraries():
        try:
            if not hasattr(ctypes.CDLL(name), _ENTRY_POINT):
                yield f"{name}: it is a library, but no OpenCL driver"
        except (OSError, ValueError) as error:
            yield str(error) if name in str(error) else f"{name}: {error}"
