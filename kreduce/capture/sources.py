"""Writes a draft's sources and headers to a folder, and finds their kernels' signatures."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from kreduce.capture.case_folder import CaseFolder
from kreduce.capture.draft import DraftLaunch, DraftUnit
from kreduce.case.recipes import recipes_in
from kreduce.case.tables import Table
from kreduce.case.writer import Entries
from kreduce.errors import InputError
from kreduce.inputs.files import choose_kernels, unit_of
from kreduce.inputs.probes import Prober
from kreduce.inputs.settings import Settings
from kreduce.storage.file_names import KERNEL, LAUNCH
from kreduce.syntax import nodes as n
from kreduce.syntax.naming import unused_name
from kreduce.syntax.preprocessor import Unit, preprocess
from kreduce.syntax.program import Program

_WORD = re.compile(r"""(?:"[^"]*"|\S)+""")
_INCLUDES_ITS_NAMESAKE = re.compile(rb'(#\s*include\s*")(?:\./)?%s(?=")' % KERNEL.encode())


class Sources:
    """The source files of a case that is being written. Each is written when it is first needed."""

    def __init__(
        self,
        settings: Settings,
        files: CaseFolder,
        main: tuple[DraftUnit, ...],
        prober: Callable[[], Prober | None],
    ) -> None:
        """`main` is the case's own program, and its first unit goes to `settings.source`."""
        self._settings = settings
        self._prober = prober
        self._files = files
        self.folder = files.path
        self._names: dict[bytes, str] = {}
        self._header_folders: dict[object, str] = {}
        self._entries = cache(self._written)
        self._program = cache(self._parsed)
        self.head = {key: value for key, value in self.keys(main).items() if key != "source"}

    def keys(self, units: tuple[DraftUnit, ...]) -> Entries:
        """Returns the keys by which a launch file names this program."""
        first, *linked = map(self._entries, units)
        return {**first, "link": linked} if linked else first

    def _written(self, unit: DraftUnit) -> Entries:
        """Writes a unit's source and headers, and returns its keys for a launch file."""
        words = [*(f"-I{each}" for each in self._headers(unit)), *_words(unit)]
        text = unit.text.rstrip(b"\0")
        # The application may have a file by the name that its source gets here.
        paths = (self.folder / word[2:] / KERNEL for word in words if word.startswith("-I"))
        if namesake := next((path for path in paths if path.is_file()), None):
            text = _INCLUDES_ITS_NAMESAKE.sub(lambda m: m[1] + bytes(namesake.absolute()), text)
        if text not in self._names:
            name = f"source-{len(self._names) + 1}.cl" if self._names else KERNEL
            self._files.write(name, text)
            self._names[text] = name
        options = {"options": shlex.join(words)} if words else {}
        return {"source": self._names[text], **options}

    def _headers(self, unit: DraftUnit) -> Iterator[str]:
        """Writes a unit's headers, if it has any, and yields the folder to include them from."""
        if not unit.headers:
            return
        folder = unused_name("include", self._header_folders.values())
        folder = self._header_folders.setdefault(unit.headers, folder)
        # The headers lie deep enough for the names that begin with "../".
        depth = max(Path(name).parts.count("..") for name, _ in unit.headers)
        start = Path(folder, *["up"] * depth)
        self._files.make_folder(self.folder / start)
        # Of two headers with one name, OpenCL takes the first.
        paths = {
            os.path.normpath(start / name.lstrip("/")): text for name, text in unit.headers[::-1]
        }
        for path, text in paths.items():
            self._files.write(path, text)
        yield start.as_posix()

    def kernel(self, launch: DraftLaunch) -> n.Function:
        """Returns the function that a launch runs.

        A device is asked for its macros only if need be, since it may just have hung.
        """
        try:
            return self._kernel(launch, asks=False)
        except InputError:
            return self._kernel(launch, asks=True)

    def _kernel(self, launch: DraftLaunch, asks: bool) -> n.Function:
        table = Table(self.folder / LAUNCH, dict(self.keys(launch.units)))
        programs = [
            self._program(unit_of(self._settings, r), asks) for r in recipes_in(table, table)
        ]
        program = next((each for each in programs if launch.kernel in each.kernels), programs[0])
        if launch.global_size is None and not launch.kernel:
            return choose_kernels(program, None, launch.origin, None)[0]
        remedy = "choose one with --kernel"
        (kernel,) = choose_kernels(program, launch.kernel or None, launch.origin, remedy)
        given = len(launch.arguments)
        wanted = len(kernel.parameters)
        if launch.global_size and given != wanted:
            raise InputError(
                f"{launch.origin}: it gives {given} arguments, but {kernel.name} takes {wanted}; "
                "capture it again, or correct it"
            )
        return kernel

    def _parsed(self, unit: Unit, asks: bool) -> Program:
        prober = self._prober() if asks else None
        return Program(preprocess(unit, prober.macros) if prober else preprocess(unit))


def _words(unit: DraftUnit) -> Iterator[str]:
    """Yields a unit's options with absolute folders, and without quotes that only join words."""
    words = iter(_WORD.findall(unit.options))
    home = unit.folder or Path()
    for word in words:
        word += next(words, "") if word in ("-I", "-D") else ""
        if not word.startswith("-D") or word.startswith('-D"') or " " in word:
            word = word.replace('"', "")
        yield f"-I{(home / word[2:]).absolute()}" if word.startswith("-I") else word
    if unit.folder and b"include" in unit.text:
        yield f"-I{unit.folder.absolute()}"
