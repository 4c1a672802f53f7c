"""Writes kreduce's stored JSON, and reads it back although it may have been damaged since.

msgspec checks the shapes. The text goes through `json`, because msgspec's own encoder and decoder
refuse file names that are not UTF-8.
"""

import json
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0, le=2**48)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=2**48)]


def serialized(record: msgspec.Struct) -> bytes:
    return json.dumps(msgspec.to_builtins(record)).encode()


def parsed(data: bytes) -> dict[str, Any]:
    """Returns the JSON object in the data, or an empty dict if it holds anything else."""
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def document_in(path: Path) -> dict[str, Any]:
    return parsed(path.read_bytes()) if path.is_file() else {}


def shaped(value: object, shape: type[T]) -> T | None:
    """Converts the value to that type. Returns None if any part of it has another shape."""
    try:
        return msgspec.convert(value, shape)
    except (msgspec.ValidationError, UnicodeError):
        return None
