"""Takes this machine's paths and the host's name out of what a driver or a compiler has said."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kreduce.execution.driver_messages import without_paths
from kreduce.execution.protocol import Device

_GAP = "..."
# This matches the folders of an absolute path, in the form of POSIX or of Windows.
_FOLDERS = re.compile(r"(?<![\w.)\]/\\])(?:[A-Za-z]:|~|\\)?(?:[/\\][^\s/\\:'\"`]+)+[/\\]")
# In compiled code a backslash begins an escape, so there a path of Windows needs its drive.
_FOLDERS_IN_CODE = re.compile(r"(?<![\w.)\]/\\])(?:(?:/[\w.+@-]+)+/|[A-Z]:(?:\\+[\w. -]{3,})+\\+)")
_INNER_FOLDERS = r"(?:[/\\][^\s/\\]+(?=[/\\]))*"


class Redactor:
    """A redactor removes folders, and the name of the device's host, from a text."""

    def __init__(self, device: Device) -> None:
        # Longer ones come first, so that a path goes whole, whatever characters it has.
        known = sorted(filter(None, _known_texts(device)), key=len, reverse=True)
        choices = "|".join(map(re.escape, known))
        self._known = re.compile(rf"(?<![\w-])(?:{choices})(?![\w-]){_INNER_FOLDERS}")

    def __call__(self, text: str) -> str:
        return _FOLDERS.sub("", self._known.sub(_GAP, text))

    def in_code(self, text: str) -> str:
        return _FOLDERS_IN_CODE.sub("", self._known.sub(_GAP, text))


def _known_texts(device: Device) -> Iterator[str]:
    """Yields what no pattern can recognize: folders that may have spaces, and host names."""
    paths = [Path(tempfile.gettempdir())]
    with suppress(RuntimeError):  # A container's user may have no home.
        paths.append(Path.home())
    if device.icd:
        paths += Path(device.icd).parents
    for folder in (str(path) for path in paths if path != path.parent):
        yield folder
        # A failure's own words have lost their folders, but for what stood before a space.
        yield from without_paths(f"{folder}/").split()
    if device.host:
        yield device.host
        yield re.sub(r".*@|:\d+$", "", device.host)
