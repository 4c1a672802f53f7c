"""This module makes the bytes that one entry of a launch file's [args] describes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.case import contents, data_files
from kreduce.case.launch import MAX_DATA_BYTES
from kreduce.case.tables import Table
from kreduce.syntax.layout import LANES, layout_of
from kreduce.syntax.types import Number, Record, Type

DATA_KEYS = ("fill", "value", "hex", "file")
RANDOM_KEYS = ("seed", "min", "max")


def read_data(entry: Table, type_: Type, room: int) -> tuple[bytes, Number | None]:
    """Returns an entry's data, and its element type if it holds numbers.

    `room` is the most bytes that the data may take.
    """
    given = [key for key in DATA_KEYS if key in entry.entries]
    if len(given) > 1:
        entry.refuse("", f"has both {given[0]} and {given[1]}; keep one")
    key = given[0] if given else "fill"
    count = entry.whole("count")
    element = type_ if isinstance(type_, Number) else None
    if key == "file":
        return _from_file(entry, type_, count, room)
    if key == "hex":
        unit = _from_hex(entry)
        _check_room(entry, len(unit) * (count or 1), room)
        return unit * (count or 1), element
    if (layout := layout_of(type_)) is None:
        entry.refuse("", 'the layout of its type is not known; give its bytes as hex = "..."')
    values = entry.entries.get(key, 0)
    if isinstance(type_, Number):
        if count is None and isinstance(values, list):
            count = -(-len(values) // type_.slots)
        _check_room(entry, layout.size * (count or 1), room)
        return _numbers(entry, key, type_, count or 1), element
    items = values if isinstance(values, list) and isinstance(type_, Record) else [values]
    _check_room(entry, layout.size * max(count or 1, len(items)), room)
    raw = bytearray(len(items) * layout.size)
    records = np.frombuffer(raw, layout.dtype)
    for index, item in enumerate(items):
        _assign(entry, key, records[index : index + 1], item)
    cycle = np.frombuffer(raw, np.uint8)
    return np.resize(cycle, layout.size * (count or len(items))).tobytes(), None


def _check_room(entry: Table, size: int, room: int) -> None:
    if size > room:
        entry.refuse("", f"arguments hold over {MAX_DATA_BYTES >> 30} GB; lower the counts")


def _from_hex(entry: Table) -> bytes:
    try:
        return bytes.fromhex(entry.text("hex") or "")
    except ValueError:
        entry.refuse("hex", 'must be pairs of hex digits, as in "3f000000"')


def _from_file(
    entry: Table, type_: Type, count: int | None, room: int
) -> tuple[bytes, Number | None]:
    path = entry.path.parent / (entry.text("file") or "")
    try:
        if not path.is_file():
            entry.refuse("file", f"no such file {path}; paths are relative to the launch file")
        _check_room(entry, path.stat().st_size, room + 4096)  # a .npy file has a header
        data, element = data_files.decoded(entry, path, path.read_bytes(), type_)
    except OSError as error:
        entry.refuse("file", f"cannot read {path} ({error.strerror}); check its permissions")
    _check_room(entry, len(data), room)
    if element and entry.entries.get("type") == element.dtype.name:
        type_ = element
    if count and (layout := layout_of(type_)) and len(data) != count * layout.size:
        sizes = f"{len(data)} bytes, not {count * layout.size}"
        entry.refuse("count", f"{path.name} has {sizes}; correct count, or leave it out")
    return data, element


def _numbers(entry: Table, key: str, type_: Number, count: int) -> bytes:
    values = entry.entries.get(key, 0)
    size = count * type_.slots
    if isinstance(values, str) and values.lower() == "iota":
        return np.arange(size, dtype=np.uint32).astype(type_.dtype).tobytes()
    if isinstance(values, str) and values.lower() == "random":
        return _random(entry, type_.dtype, size).tobytes()
    cycle = _checked(entry, key, values, type_.dtype)
    if key == "value" and len(cycle) not in (1, type_.lanes, size):
        entry.refuse(
            key, f"{type_} takes {type_.lanes} numbers, not {len(cycle)}; correct the list"
        )
    if len(cycle) > size:
        entry.refuse(key, f"has {len(cycle)} numbers but room for {size}; raise count")
    return contents.repeated(cycle, count * type_.size)


def _random(entry: Table, dtype: np.dtype[Any], size: int) -> NDArray[Any]:
    # numpy keeps this generator's stream fixed across its releases, as launch files need.
    generator = np.random.RandomState(entry.whole("seed", least=0) or 0)
    widest = (0, 1) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    low, high = (
        _checked(entry, key, entry.entries.get(key, default), dtype)[0].item()
        for key, default in zip(("min", "max"), widest, strict=True)
    )
    if not 0 <= high - low < float("inf"):
        entry.refuse("min", f"{low} to {high} is no range; give a finite min and a max above it")
    if dtype.kind == "f":
        return generator.uniform(low, high, size).astype(dtype)
    return np.asarray(generator.randint(low, high + 1, size, dtype))


def _checked(entry: Table, key: str, values: object, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Returns one number or a list of them as an array, and refuses any that does not fit."""
    listed: list[Any] = values if isinstance(values, list) else [values]
    if not listed or not all(isinstance(value, int | float) for value in listed):
        entry.refuse(key, 'must be a number, a list of numbers, "iota" or "random"')
    for value in listed:
        if dtype.kind == "f":
            fits = not float(np.finfo(dtype).max) * (1 + 1e-7) < abs(value) != float("inf")
        else:
            fits = np.iinfo(dtype).min <= value <= np.iinfo(dtype).max and value == int(value)
        if not fits:
            entry.refuse(key, f"{value} does not fit {dtype.name}; change it or the type")
    return np.array(listed, dtype)


def _assign(entry: Table, key: str, target: NDArray[Any], value: object) -> None:
    """Sets one struct, or one of its members, from a table of its fields."""
    names = target.dtype.names
    if names == (LANES,):
        _assign(entry, key, target[LANES], value)
    elif names is None:
        numbers = _checked(entry, key, value, target.dtype)
        if len(numbers) not in (1, target.size):
            entry.refuse(key, f"takes {target.size} numbers, not {len(numbers)}; correct the list")
        target[...] = np.resize(numbers, target.shape)
    elif isinstance(value, list) and len(value) == target.size > 1:
        for index, item in zip(np.ndindex(target.shape), value, strict=True):
            _assign(entry, key, target[tuple(slice(i, i + 1) for i in index)], item)
    elif isinstance(value, dict):
        fields = entry.nested(key, value)
        fields.allow_only(names, "the struct has no such field")
        for name, member in value.items():
            _assign(fields, name, target[name], member)
    elif value != 0:
        entry.refuse(key, f"is a struct; give its fields, as in {{ {names[0]} = 1 }}, or use hex")
