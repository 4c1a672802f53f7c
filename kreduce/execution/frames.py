"""What crosses an ssh connection: a line of JSON, then the raw bytes that it announces."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import IO, Any

from kreduce.execution.protocol import Ending, Observation, Phase

# The agent's first line. The number after it is the protocol's version.
GREETING = b"kreduce agent, protocol "
_BINARY = "/binary"  # no buffer has such a name
_PART_BYTES = 1 << 14

Frame = tuple[dict[str, Any], dict[str, bytes]]


def write(stream: IO[bytes], header: Mapping[str, Any], blobs: Mapping[str, bytes]) -> None:
    sizes = {name: len(data) for name, data in blobs.items()}
    stream.writelines([json.dumps({**header, "sizes": sizes}).encode(), b"\n", *blobs.values()])
    stream.flush()


def read(stream: IO[bytes], on_bytes: Callable[[], None] = lambda: None) -> Frame | None:
    """None once the stream has ended, also in the middle of a frame.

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
    header = asdict(replace(seen, buffers={}))
    return header | {"binary": None}, seen.buffers | {_BINARY: seen.binary}


def unpacked(header: dict[str, Any], blobs: dict[str, bytes]) -> Observation:
    typed: dict[str, Any] = {
        "ending": Ending(header["ending"]),
        "phase": Phase(header["phase"]),
        "seconds": {Phase(phase): seconds for phase, seconds in header["seconds"].items()},
        "binary": blobs.pop(_BINARY),
        "buffers": blobs,
    }
    return Observation(**header | typed)
