"""Keeps known programs from loading compiled kernels, and leaves their caches as they are."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from tempfile import mkdtemp

_CACHES = tomllib.loads((files("kreduce.grammars") / "program_caches.toml").read_text("utf-8"))


def without_kernel_caches(environment: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """Returns the environment with the known kernel caches turned off or hidden.

    The user's own values give way, since no case can be made of a kernel from a cache.
    """
    variables = dict(environment)
    default_home = Path(variables.get("HOME", "/"), ".cache")
    home = Path(variables.get("XDG_CACHE_HOME") or default_home).absolute()
    hidden: set[Path] = set()
    for cache in _CACHES.values():
        if "hide" in cache:
            hidden.update(home.glob(cache["hide"]))
        elif "value" in cache:
            variables[cache["variable"]] = cache["value"]
        elif "folder" in cache:
            variables[cache["variable"]] = mkdtemp(dir=scratch)
        else:
            variables.pop(cache["variable"], None)
    if hidden:
        variables["XDG_CACHE_HOME"] = mkdtemp(dir=scratch)
        _link_all_but(hidden, home, Path(variables["XDG_CACHE_HOME"]))
    return variables


def _link_all_but(hidden: set[Path], folder: Path, view: Path) -> None:
    """Fills `view` with links into `folder`, so that the program still finds its other files."""
    for path in set(folder.iterdir()) - hidden:
        if any(path in each.parents for each in hidden):
            (view / path.name).mkdir()
            _link_all_but(hidden, path, view / path.name)
        else:
            (view / path.name).symlink_to(path)
