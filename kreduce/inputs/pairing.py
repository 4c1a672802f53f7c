"""Finds the launch file that belongs to a source, by its name."""

import os
import time
import unicodedata
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from kreduce.errors import InputError

# A folder that has changed more recently could change again without its time showing it.
_SETTLED_NANOSECONDS = 2 * 10**9


def launch_file_beside(source: Path) -> Path | None:
    """Returns the .toml file that has the source's name, if there is one.

    Letter case and the encoding of accents do not count, as on macOS. But a launch file that has
    exactly the name of another source belongs to that source alone.
    """
    folder = source.parent
    if (exact := folder / f"{source.stem}.toml").exists():
        return exact
    names = _names_in(folder)
    found = names.get(_folded(exact.name), [])
    own = [name for name in found if Path(name).stem == source.stem]
    taken = {Path(name).stem for name in names.get(_folded(source.name), [])}
    found = own or [name for name in found if Path(name).stem not in taken]
    if len(found) > 1:
        raise InputError(
            f"{source}: {' and '.join(sorted(found))} differ only in letter case; "
            f"rename the right one to {exact.name}"
        )
    return folder / found[0] if found else None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


def _names_in(folder: Path) -> dict[str, list[str]]:
    """Returns the folder's file names, grouped by their folded form.

    The listing is cached, since a batch asks once for each input.
    """
    try:
        changed = folder.stat().st_mtime_ns
        is_settled = abs(time.time_ns() - changed) > _SETTLED_NANOSECONDS
        return (_listing if is_settled else _listing.__wrapped__)(folder.absolute(), changed)
    except OSError:  # Reading the source will say what is wrong.
        return {}


@lru_cache(maxsize=16)
def _listing(folder: Path, changed: int) -> dict[str, list[str]]:
    """Lists the folder. `changed` serves only as a part of the cache's key."""
    names = defaultdict(list)
    for name in os.listdir(folder):  # noqa: PTH208 (paths take ten times as long)
        names[_folded(name)].append(name)
    return names
