"""Finds a batch's inputs, and the files that each of them reads."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from kreduce.capture import intercept, oclgrind_sim, recorded
from kreduce.capture.case_writer import SEQUENCE
from kreduce.capture.replaying import ALONE
from kreduce.case.data_files import names_in
from kreduce.case.tables import MAX_TOML_BYTES
from kreduce.errors import InputError
from kreduce.inputs.files import Inputs, unit_of
from kreduce.inputs.pairing import launch_file_beside
from kreduce.inputs.settings import Settings
from kreduce.report.pages import HTML, MARKDOWN
from kreduce.storage.file_names import FOUND_LAUNCH, KERNEL, LAUNCH, PASSING, RESULT, STATE
from kreduce.syntax.files import read_text

MOST_INPUTS = 100_000
_SUFFIXES = (".cl", ".sim", ".program_test")
_LAUNCH_LINE = re.compile(
    r"""^[ \t]*(global\s*=\s*[\[\d]|kernel\s*=\s*["']\w+["']|\[(args|failure|\[step\])\])""",
    re.MULTILINE,
)
_INCLUDE = re.compile(r'^\s*#\s*include\s*(?:["<]([^">\n\0]+)[">])?', re.MULTILINE)


def find_inputs(root: Path, output: Path) -> list[str]:
    """Returns the sorted paths of the inputs below `root`, relative to it."""
    if not root.is_dir():
        cause = "not a folder" if root.exists() else "no such folder"
        raise InputError(f"{root}: {cause}; give the folder that holds the kernels")
    names = []
    for path in _walk(root, output.resolve(), _SUFFIXES):
        names.append(path.relative_to(root).as_posix())
        if len(names) > MOST_INPUTS:
            raise InputError(f"{root}: over {MOST_INPUTS:,} inputs; run its folders one by one")
    if not names:
        raise InputError(f"{root}: no .cl file or importable case below it; check the path")
    return sorted(names)


def unused_launch_files(root: Path, output: Path, inputs: Iterable[str]) -> list[str]:
    """Returns the launch files below `root` that belong to no input, relative to it."""
    used = set()
    for name in inputs:
        with suppress(InputError, OSError):  # that input is reported as broken
            if launch_file := launch_file_beside(root / name):
                used.add(_identity(launch_file))
    return sorted(
        path.relative_to(root).as_posix()
        for path in _walk(root, output.resolve(), (".toml",))
        if _is_a_launch_file(path) and _identity(path) not in used
    )


def _identity(path: Path) -> tuple[int, int]:
    """Identifies a file by its inode, since it has many paths where letter case does not count."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _is_a_launch_file(path: Path) -> bool:
    """Tells a launch file from other TOML files, and from the spare ones that kreduce leaves."""
    if path.name in (ALONE, SEQUENCE, FOUND_LAUNCH) and (path.parent / LAUNCH).exists():
        return False
    with suppress(InputError):
        return bool(_LAUNCH_LINE.search(read_text(path, MAX_TOML_BYTES)))
    return False


def _walk(root: Path, output: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """Yields the files with these suffixes, the captures, and the folders that cannot be read."""
    unreadable: list[OSError] = []
    for name, folders, files in os.walk(root, onerror=unreadable.append):
        here = Path(name)
        if recorded.recognizes(here) or intercept.is_one_launch(here):
            folders.clear()
            yield here
            continue
        # An output folder keeps its own input and its earlier results.
        passed_over = (".", "previous-", "input-") if STATE in files else (".",)
        folders[:] = [
            each
            for each in folders
            if not each.startswith(passed_over) and (here / each).resolve() != output
        ]
        yield from (
            here / each
            for each in files
            if each.lower().endswith(suffixes) and not each.startswith(".")
            if not _is_a_results_passing_kernel(each, files)
        )
    yield from (Path(error.filename) for error in unreadable)  # so that they are reported


def _is_a_results_passing_kernel(name: str, beside: list[str]) -> bool:
    """A report's passing.cl shares the launch file of its kernel, and is no input of its own."""
    if name != PASSING or f"{Path(name).stem}.toml" in beside:
        return False
    return {KERNEL, LAUNCH} <= set(beside) and not {HTML, MARKDOWN, RESULT}.isdisjoint(beside)


def parts_of(path: Path, settings: Settings, files: list[Path]) -> set[str]:
    """Returns the real paths of the other sources that an input includes, links or names."""
    parts = [oclgrind_sim.program_of(path)] if oclgrind_sim.recognizes(path) else []
    if sum(each.suffix.lower() == ".cl" for each in files) > 1:
        inputs = Inputs.read(settings)
        parts += [recipe.path for each in inputs.programs for recipe in each if recipe.path]
        try:
            parts += inputs.files(None)
        except InputError:  # it needs a device's macros
            parts += files
    return set(map(os.path.realpath, parts)) - {os.path.realpath(path)}


def files_of(settings: Settings) -> list[Path]:
    """Returns every file that the case may read.

    Includes count even under an `#if`, since which of them are enabled depends on the device.
    """
    inputs = Inputs.read(settings)
    recipes = (recipe for each in inputs.programs for recipe in each)
    found = dict.fromkeys(inputs.paths)
    for unit in {inputs.unit, *(unit_of(settings, recipe) for recipe in recipes)}:
        pending = [unit.path]
        seen = {unit.path.resolve()}
        while pending:
            found[file := pending.pop()] = None
            folders = file.parent, unit.path.parent, *unit.include_dirs
            for each in _included(file, folders, inputs):
                if each.resolve() not in seen:
                    seen.add(each.resolve())
                    pending.append(each)
    if inputs.launch_file:
        table = inputs.launch_file.table
        found |= dict.fromkeys(table.path.parent / name for name in names_in(table.entries))
    return sorted(filter(os.path.isfile, found))


def _included(file: Path, folders: tuple[Path, ...], inputs: Inputs) -> Iterator[Path]:
    with suppress(InputError):  # the check reports it, if the preprocessor gets there
        names = _INCLUDE.findall(read_text(file))
        yield from filter(os.path.isfile, (folder / name for name in names for folder in folders))
        if "" in names:  # a macro gives the name of an included file
            yield from inputs.files(None)


def digest_of(files: list[Path]) -> str:
    """Hashes the files' contents but not their paths, so that a checkout may move."""
    digests = []
    for path in files:
        try:
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; check its permissions") from None
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]
