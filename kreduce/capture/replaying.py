"""Replays a saved case, and tells the user how to go on with it."""

import shlex
from collections.abc import Callable, Mapping
from typing import TypeVar

from kreduce.capture.case_writer import OUTPUTS, SEQUENCE
from kreduce.errors import InputError
from kreduce.inputs.settings import Settings
from kreduce.storage.file_names import LAUNCH

ALONE = "alone.toml"

T = TypeVar("T")


def replayed(
    settings: Settings,
    attempt: Callable[[bool], T],
    passes: Callable[[T], bool],
    tell: Callable[[str], None],
) -> T:
    """Tries the last launch alone, then with those before it. What fails stays the launch file.

    `attempt` is told whether it is the last attempt, and so worth the many tries that a flaky
    failure needs.
    """
    folder = settings.source.parent
    has_window = (folder / SEQUENCE).exists()
    if not passes(alone := attempt(not has_window)) or not has_window:
        return alone
    tell("the launch passes alone, so the launches before it are replayed too")
    (folder / LAUNCH).rename(folder / ALONE)
    (folder / SEQUENCE).rename(folder / LAUNCH)
    is_needed = False
    try:
        is_needed = not passes(whole := attempt(True))
        return whole
    except InputError as error:
        tell(f"the launches before it cannot be replayed: {error}")
        return alone
    except BaseException:
        is_needed = True  # so that the reduction can be resumed
        raise
    finally:
        if not is_needed:
            (folder / LAUNCH).rename(folder / SEQUENCE)
            (folder / ALONE).rename(folder / LAUNCH)


def comparison(settings: Settings, replayed_output: Mapping[str, bytes]) -> list[str]:
    """Returns lines that say whether a replay's buffers equal those of the program's launch."""
    paths = {name: settings.source.parent / OUTPUTS / f"{name}.bin" for name in replayed_output}
    same = {
        k: path.read_bytes() == replayed_output[k] for k, path in paths.items() if path.exists()
    }
    if others := [name for name, is_same in same.items() if not is_same]:
        return [f"The replay's output differs from the program's, in {', '.join(others)}."]
    line = f"The replay's output is the program's, byte for byte ({', '.join(same)})."
    return [line] if same else []


def hints(settings: Settings, was_replayed: bool = False) -> list[str]:
    """Returns the lines that tell the user how to go on with a saved case."""
    lines = [f"To reduce it: {command_for(settings)}"]
    window = settings.source.with_name(SEQUENCE)
    if window.exists() and not was_replayed:
        flag = shlex.join(["--launch", str(window)])
        lines.append(f"If it passes alone, add the launches before it with {flag}")
    return lines


def command_for(settings: Settings) -> str:
    """Returns the command line that reduces the case with these settings."""
    given = {
        "--oracle": settings.oracle,
        "--match": settings.match,
        "--tolerance": settings.tolerance,
        "--reference": settings.reference,
        "--allow": ",".join(settings.allow) or None,
    }
    flags = [str(word) for pair in given.items() if pair[1] is not None for word in pair]
    flags += [
        *settings.also_flags,
        *(f"-I{each}" for each in settings.include_dirs),
        *(f"-D{d}" for d in settings.defines),
    ]
    return shlex.join(["kreduce", str(settings.source), *settings.device_flags, *flags])
