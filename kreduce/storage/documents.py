"""Reads the JSON that kreduce has stored, which may have been damaged since."""

import json
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0, le=2**48)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=2**48)]


def parsed(data: bytes) -> dict[str, Any]:
    """Empty unless it is a JSON object. Unlike msgspec, `json` takes names that are not UTF-8."""
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def document_in(path: Path) -> dict[str, Any]:
    return parsed(path.read_bytes()) if path.is_file() else {}


def shaped(value: object, shape: type[T]) -> T | None:
    """The value as that type, or None if any part of it has another shape."""
    try:
        return msgspec.convert(value, shape)
    except (msgspec.ValidationError, UnicodeError):
        return None
