"""Defines the Python API's `Case`, which is made from files or from a source and arrays."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from kreduce.api.reduction import default_output
from kreduce.case.data_files import data_file_names, name_by_content
from kreduce.case.recipes import recipes_in
from kreduce.case.tables import Table
from kreduce.errors import InputError, writing_to
from kreduce.inputs.settings import Settings
from kreduce.storage.file_names import KERNEL, LAUNCH
from kreduce.storage.ownership import fits_into
from kreduce.syntax.files import encoded, read_text
from kreduce.syntax.naming import numbered

PathLike = str | os.PathLike[str]
Sizes = int | Sequence[int]


@dataclass(frozen=True, eq=False)
class Case:
    """A kernel with its launch. Make one with `from_files` or `from_source`."""

    _settings: Settings = field(repr=False)
    _files: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # if not yet on disk

    @classmethod
    def from_files(
        cls,
        source: PathLike,
        launch: PathLike | None = None,
        *,
        include_dirs: Sequence[PathLike] = (),
        defines: Sequence[str] = (),
    ) -> "Case":
        """Makes a case from files. The launch file is by default the one beside the source."""
        read_text(Path(source))  # so that a wrong path is refused where it is written
        return cls(
            Settings(
                Path(source).absolute(),
                Path(launch).absolute() if launch else None,
                include_dirs=tuple(Path(each).absolute() for each in _listed(include_dirs)),
                defines=tuple(_listed(defines)),
            )
        )

    @classmethod
    def from_source(
        cls,
        source: str,
        global_size: Sizes | None = None,
        local_size: Sizes | None = None,
        args: Mapping[str, Any] | None = None,
        *,
        kernel: str | None = None,
        options: str = "",
        offset: Sizes | None = None,
        repeat: int | None = None,
        include_dirs: Sequence[PathLike] = (),
    ) -> "Case":
        """Makes a case from a source text. It is written to files only when it is used.

        `args` go by parameter name. The arrays are copied, and are never written to.
        """
        if not (isinstance(source, str) and isinstance(args or {}, Mapping)):
            raise InputError(
                "Case.from_source: give the source as a str and args as a dict by parameter name; "
                "for a path, use Case.from_files"
            )
        files = {KERNEL: encoded(source)}
        table = {"kernel": kernel, "global": global_size, "local": local_size, "offset": offset}
        table |= {"repeat": repeat, "options": options or None}
        document = {key: _plain(value) for key, value in table.items() if value is not None}
        if args:
            document["args"] = _entries(args, files)
        try:
            files[LAUNCH] = tomli_w.dumps(document).encode()
        except TypeError as error:
            raise InputError(f"Case.from_source: {error}; give arrays, numbers or dicts") from None
        # Include folders are relative to the caller, not to where the launch file will be written.
        here = Table(Path(LAUNCH), {"options": options})
        in_options = (each for each in recipes_in(here, here)[0].folders if each.is_dir())
        folders = tuple(Path(each).absolute() for each in (*_listed(include_dirs), *in_options))
        return cls(Settings(Path(KERNEL), include_dirs=folders), files)

    @property
    def source(self) -> str:
        if self._files:
            return self._files[KERNEL].decode(errors="replace")
        return read_text(self._settings.source)


def _listed(given: Sequence[Any]) -> Sequence[Any]:
    return [given] if isinstance(given, str | os.PathLike) else given


def _plain(value: Any) -> Any:
    """Converts numpy values and nested containers into values that TOML can hold."""
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return f"np.{np.dtype(value).name}"
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _entries(args: Mapping[str, Any], files: dict[str, bytes]) -> dict[str, Any]:
    """Returns the launch file's [args] table, and adds the arrays to `files`."""
    entries = dict[str, Any]()
    first_names = dict[int, str]()  # by the id of an array, since one may be passed twice
    for name, value in args.items():
        if value is None:
            entries[name] = {"null": True}
        elif isinstance(value, np.ndarray) and value.ndim:
            first = first_names.setdefault(id(value), name)
            entries[name] = _array(name, value, files) if first == name else {"same_as": first}
        elif isinstance(value, np.void | np.ndarray) and value.dtype.names:
            entries[name] = _array(name, np.asarray(value), files)
        elif isinstance(value, Mapping) and isinstance(value.get("data"), np.ndarray):
            rest = {key: each for key, each in value.items() if key != "data"}
            entries[name] = _plain(rest) | {"file": _array(name, value["data"], files)["file"]}
        else:
            entries[name] = _plain(value)
    return entries


def _array(name: str, array: np.ndarray[Any, Any], files: dict[str, bytes]) -> dict[str, str]:
    """Adds an array to `files` as .npy, so that its type is checked against the parameter's."""
    if array.dtype.hasobject:
        raise InputError(f"Case.from_source: {name} holds Python objects; give it a number type")
    try:
        np.save(stream := BytesIO(), np.ascontiguousarray(array))
        file = f"argument-{len(files)}.npy"
        data = stream.getvalue()
    except ValueError:  # the format cannot describe fields that overlap, as a union's do
        data = array.tobytes()
        file = name_by_content(data)
    files[file] = data
    return {"file": file}


def on_disk(case: Case, home: Path) -> Settings:
    """Returns the settings of a case whose files are on disk.

    A case that is only in memory is first written to a folder under `home` that is named by its
    content.
    """
    if not case._files:
        return case._settings
    digests = [hashlib.sha256(data).digest() for data in case._files.values()]
    stem = f"input-{hashlib.sha256(b''.join(digests)).hexdigest()[:8]}"
    folders = (home / name for name in numbered(stem, "-"))
    with writing_to(home, "output="):
        # A copy that the user has edited is left as it is.
        folder = next(each for each in folders if fits_into(each, case._files))
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in case._files.items():
            if not (folder / name).exists():
                (folder / name).write_bytes(data)
    return replace(case._settings, source=folder / KERNEL)


def as_it_is_in(folder: Path) -> Case:
    """Reads a reduction's result into memory, so that it survives a reuse of the folder."""
    names = KERNEL, LAUNCH, *sorted(data_file_names(folder / LAUNCH))
    return Case(Settings(folder / KERNEL), {name: (folder / name).read_bytes() for name in names})


def default_folder(case: Case) -> Path:
    return default_output(case._settings.source)
