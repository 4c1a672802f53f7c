"""Reads and writes the frames that cross an ssh connection.

A frame is a line of JSON, and then the raw bytes that the line announces. The line goes through
`json`, because msgspec's encoder refuses file names that are not UTF-8.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import IO, Any

import msgspec

from kreduce.execution.protocol import Observation

# The agent's first line is this text, followed by the protocol's version.
GREETING = b"kreduce agent, protocol "
_BINARY = "/binary"  # No buffer can have this name.
_PART_BYTES = 1 << 14

Frame = tuple[dict[str, Any], dict[str, bytes]]


def write(stream: IO[bytes], header: Mapping[str, Any], blobs: Mapping[str, bytes]) -> None:
    sizes = {name: len(data) for name, data in blobs.items()}
    stream.writelines([json.dumps({**header, "sizes": sizes}).encode(), b"\n", *blobs.values()])
    stream.flush()


def read(stream: IO[bytes], on_bytes: Callable[[], None] = lambda: None) -> Frame | None:
    """Returns the next frame, or None if the stream ends before that frame does.

    `on_bytes` is called whenever a part has arrived, since a whole frame can take minutes.
    """
    if not (line := stream.readline()).endswith(b"\n"):
        return None
    on_bytes()
    header = json.loads(line)
    blobs = {}
    for name, size in header.pop("sizes").items():
        data = bytearray()
        while len(data) < size:
            if not (part := stream.read(min(size - len(data), _PART_BYTES))):
                return None
            data += part
            on_bytes()
        blobs[name] = bytes(data)
    return header, blobs


def packed(seen: Observation) -> Frame:
    """Splits an observation into its plain fields, and its buffers and binary as raw bytes."""
    header = asdict(replace(seen, buffers={}))
    return header | {"binary": None}, seen.buffers | {_BINARY: seen.binary}


def unpacked(header: dict[str, Any], blobs: dict[str, bytes]) -> Observation:
    return msgspec.convert(header | {"binary": blobs.pop(_BINARY), "buffers": blobs}, Observation)
