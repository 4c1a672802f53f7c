"""This module reads entries that are not plain data: images, samplers, NULL and shared buffers."""

import math
from collections.abc import Collection

from kreduce.case.data import DATA_KEYS, RANDOM_KEYS, read_data
from kreduce.case.launch import Argument, Image, Sampler
from kreduce.case.tables import Table
from kreduce.case.type_names import numpy_scalar
from kreduce.errors import suggest
from kreduce.syntax import grammar
from kreduce.syntax.types import Number, Other, Type


def read_image(entry: Table, name: str, declared: Other, room: int) -> Argument:
    entry.allow_only(("size", "order", "channel", *DATA_KEYS, *RANDOM_KEYS))
    dimensions = grammar.IMAGE_DIMENSIONS[declared.name]
    size = entry.sizes("size")
    if size is None or len(size) != dimensions:
        entry.refuse("size", f"must be in pixels, as in {[8] * dimensions} for an {declared.name}")
    order = _choice(entry, "order", grammar.CHANNEL_ORDERS, "RGBA")
    image = Image(declared.name, size, order, _channel(entry))
    pixels = math.prod(size)
    expected = pixels * image.pixel_bytes
    if expected > room:
        entry.refuse("size", "arguments hold over 1 GB; lower the sizes")
    is_raw = bool(entry.entries.keys() & {"hex", "file"})
    counted = (
        entry if is_raw else Table(entry.path, entry.entries | {"count": pixels}, entry.prefix)
    )
    data, _ = read_data(counted, image.pixel, room)
    if "hex" in entry.entries and data and expected % len(data) == 0:
        data *= expected // len(data)
    if len(data) != expected:
        entry.refuse("", f"has {len(data)} bytes, but its pixels take {expected}; match them")
    return Argument(name, "image", data, image.pixel, image.pixel, image)


def _channel(entry: Table) -> str:
    """Reads OpenCL's name of the channel type, or numpy's if only one type is stored so."""
    if not (number := numpy_scalar(entry.text("channel") or "")):
        return _choice(entry, "channel", grammar.CHANNEL_TYPES, "FLOAT")
    names = [name for name, scalar in grammar.CHANNEL_TYPES.items() if scalar == number.scalar]
    if not names:
        entry.refuse("channel", f"no image holds {number.dtype.name}; convert the data to 32 bits")
    if len(names) > 1:
        remedy = f"write {names[0]} if the kernel reads floats, or else {names[1]}"
        entry.refuse("channel", f"{number.dtype.name} can be read in two ways; {remedy}")
    return names[0]


def read_sampler(entry: Table, name: str, declared: Type) -> Argument:
    entry.allow_only(("normalized", "addressing", "filter"))
    sampler = Sampler(
        entry.flag("normalized"),
        _choice(entry, "addressing", grammar.ADDRESSING_MODES, "CLAMP_TO_EDGE"),
        _choice(entry, "filter", grammar.FILTER_MODES, "NEAREST"),
    )
    return Argument(name, "sampler", b"", None, declared, sampler)


def read_pointer_without_data(
    entry: Table, name: str, declared: Type, buffers: Collection[str]
) -> Argument | None:
    """Reads a `null` or `same_as` entry, and returns None for any other.

    `buffers` are the arguments that have data of their own.
    """
    element = declared if isinstance(declared, Number) else None
    if entry.flag("null"):
        entry.allow_only(("null",), "a NULL pointer has no data")
        return Argument(name, "null", b"", element, declared)
    if (owner := entry.text("same_as")) is None:
        return None
    entry.allow_only(("same_as",), f"its data is that of {owner}")
    if owner not in buffers:
        entry.refuse("same_as", f"'{owner}' is no buffer with data; {suggest(owner, buffers)}")
    return Argument(name, "alias", b"", element, declared, owner)


def _choice(entry: Table, key: str, choices: Collection[str], default: str) -> str:
    word = (entry.text(key) or default).upper()
    for prefix in ("CLK_", "CL_", "ADDRESS_", "FILTER_"):
        word = word.removeprefix(prefix)
    if word not in choices:
        entry.refuse(key, f"unknown value '{word}'; {suggest(word, choices)}")
    return word
