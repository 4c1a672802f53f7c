"""Defines drafts: launches as another tool or the capture layer tells of them, without types."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kreduce.case.launch import Image, Sampler


@dataclass(frozen=True)
class DraftUnit:
    """One source, as it is given to the compiler."""

    text: bytes
    options: str = ""
    headers: tuple[tuple[str, bytes], ...] = ()  # by the names under which they are included
    folder: Path | None = None  # where relative includes, and relative -I folders, begin


@dataclass(frozen=True)
class DraftArgument:
    """What is known of one argument. The kernel's signature decides which fields count."""

    raw: bytes | None = None  # what clSetKernelArg got; None for NULL
    size: int = 0  # the bytes of local memory
    contents: bytes | None = None  # a buffer's or image's data before the launch
    detail: Image | Sampler | None = None
    # Arguments with equal identities are one buffer; None stands for a buffer passed only here.
    # It is part of a stored key, so it holds only plain values and `keys.record`s.
    identity: Hashable = None
    # These digest its contents before and after the launch. A change between launches is a write.
    digests: tuple[str, str] = ("before", "after")
    problem: str = ""  # why it could not be saved, as in "it is a pipe"


@dataclass(frozen=True)
class DraftLaunch:
    """One launch or build of a program. Its arguments go by position."""

    origin: Path  # the file to name in an error
    units: tuple[DraftUnit, ...]  # several if they were linked
    kernel: str  # empty for the program's only kernel
    global_size: tuple[int, ...] | None  # None if the program is only built
    local_size: tuple[int, ...] | None = None
    offset: tuple[int, ...] | None = None
    arguments: tuple[DraftArgument, ...] = ()
    outputs: Mapping[int, bytes] = field(default_factory=dict)  # by argument, if they were seen
    queries_binary: bool = False  # whether the program asked for the binary after the build


@dataclass(frozen=True)
class Draft:
    """All that an importer has read, ready to be written as a case."""

    launches: tuple[DraftLaunch, ...]  # the last is the case; those before it led up to it
    failure: Mapping[Literal["device", "oracle", "build_timeout"], str | float] = field(
        default_factory=dict
    )
    notes: tuple[str, ...] = ()  # for the user


@dataclass(frozen=True)
class Choice:
    """Says which launch the user means, where there are several."""

    kernel: str | None = None
    number: int | None = None  # from 1; among that kernel's, if one is named
