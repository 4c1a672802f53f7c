"""A launch file can name .npy arrays and files of raw bytes. Other formats are refused."""

import codecs
import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.case import arrays
from kreduce.case.tables import Table
from kreduce.errors import InputError
from kreduce.syntax.layout import layout_of
from kreduce.syntax.types import Number, Type

_TABLE = "numbers as text"
_TEXT = "text"
_ARCHIVE = "an .npz or zip archive"
_PICKLE = "a Python pickle"
_PICTURE = "an encoded picture"
_COMPRESSED = "compressed data"
_SCIENTIFIC = "an HDF5 or MATLAB file"
# These magic numbers are too long for raw data to begin with one by chance.
_FORMAT_BY_START = {
    b"PK\x03\x04": _ARCHIVE,
    b"\x89PNG\r\n\x1a\n": _PICTURE,
    b"\x89HDF\r\n\x1a\n": _SCIENTIFIC,
    b"MATLAB 5.0": _SCIENTIFIC,
}
_FORMAT_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv"), _TABLE),
    **dict.fromkeys((".pkl", ".pickle"), _PICKLE),
    **dict.fromkeys((".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".pgm", ".ppm"), _PICTURE),
    **dict.fromkeys((".gz", ".bz2", ".xz", ".zst"), _COMPRESSED),
}
_TEXT_SUFFIXES = (".txt", ".json")
_SNIFFED_BYTES = 4096
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_NUMBERS_IN_A_ROW = re.compile(rb'\d"?[,;\s]+"?[-+.]?\d')
_ONLY_NUMBERS = re.compile(rb'(?:\xef\xbb\xbf)?[-+.,;eE\d\s"\[\]]+')


def data_file_names(launch_file: Path) -> set[str]:
    """Returns the data files' names as a launch file spells them; none if it is unreadable."""
    with suppress(InputError):
        return set(names_in(Table.load(launch_file).entries))
    return set()


def names_in(entry: object) -> Iterator[str]:
    """Yields the data files that a launch file's table, or a part of it, names."""
    if isinstance(entry, dict):
        if isinstance(name := entry.get("file"), str):
            yield name
        entry = list(entry.values())
    for each in entry if isinstance(entry, list) else ():
        if isinstance(each, dict | list):
            yield from names_in(each)


def name_by_content(data: bytes, prefix: str = "data") -> str:
    return f"{prefix}-{hashlib.sha256(data).hexdigest()[:12]}.bin"


def decoded(entry: Table, path: Path, data: bytes, type_: Type) -> tuple[bytes, Number | None]:
    """Returns the bytes that the kernel gets from a file, and their type if they are numbers."""
    element = type_ if isinstance(type_, Number) else None
    # A buffer that kreduce has saved is raw, whatever it happens to look like.
    if path.suffix == ".bin" and path.name.endswith(name_by_content(data, "")):
        return data, element
    if path.suffix.lower() == ".npy" or data.startswith(np.lib.format.MAGIC_PREFIX):
        array = _array_in(entry, path, data)
        if entry.entries.get("type") == array.dtype.name:  # uint8 is then no vector
            type_ = arrays.number_for(array.dtype) or type_
        try:
            return arrays.laid_out(array, type_, "type" in entry.entries)
        except arrays.MismatchError as error:
            other_way = _type_remedy(entry, arrays.number_for(array.dtype))
            entry.refuse("file", f"{error}; convert it{other_way}")
    layout = layout_of(type_)
    takes_bytes = layout is None or layout.size == 1
    is_meant_raw = bool(layout and layout.size == 1 and "type" in entry.entries)
    if not is_meant_raw and (format_ := _format_of(path, data, takes_bytes)):
        loaded = {_TABLE: "numpy.loadtxt(...)", _ARCHIVE: "numpy.load(...)[NAME]"}
        convert = f'.astype("{element.dtype}")' if element else ""
        entry.refuse(
            "file",
            f"{path.name} is {format_}, not an array or raw numbers; write a .npy file with "
            f"numpy.save(FILE, {loaded.get(format_, 'array')}{convert})"
            f"{_type_remedy(entry, None)}",
        )
    return data, element


def _type_remedy(entry: Table, actual: Number | None) -> str:
    """Words the remedy of naming another type. An image's type is its `channel`."""
    if "size" in entry.entries:
        return ", or change the channel" if actual else ""
    return f', or say type = "{actual or "uchar"}" to pass its bytes as they are'


def _array_in(entry: Table, path: Path, data: bytes) -> NDArray[Any]:
    stream = io.BytesIO(data)
    try:
        array: NDArray[Any] = np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, TypeError, OverflowError, MemoryError, SyntaxError, TokenError) as error:
        if "allow_pickle" in str(error):
            entry.refuse("file", f"{path.name} holds Python objects; save it with a number type")
        entry.refuse("file", f"{path.name} is no .npy array ({error}); write it with numpy.save")
    if stream.read(1):
        entry.refuse("file", f"{path.name} holds more than one array; save each to its own file")
    return array


def _format_of(path: Path, data: bytes, takes_bytes: bool) -> str | None:
    """Names a file's format, or returns None if the file may be raw data.

    A kernel that takes bytes may well work on text.
    """
    suffix = path.suffix.lower()
    head = data[:_SNIFFED_BYTES]
    by_start = (name for start, name in _FORMAT_BY_START.items() if head.startswith(start))
    if known := next(by_start, _FORMAT_BY_SUFFIX.get(suffix)):
        return known
    is_named_as_text = suffix in _TEXT_SUFFIXES
    if is_named_as_text and head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return _TEXT
    if not head or _CONTROL_CHARACTER.search(head):
        return None
    if _NUMBERS_IN_A_ROW.search(head) and (_ONLY_NUMBERS.fullmatch(head) or not takes_bytes):
        return _TABLE
    return _TEXT if is_named_as_text and not takes_bytes else None
