"""What the controller and a worker say to each other.

Messages are single lines of JSON, short enough to cross a pipe whole even if the sender is killed.
Bulky things (the job, data, the build log) are files in the worker's folder.
"""

import json
import os
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypedDict, final

VERSION = 3  # of all in this file and in frames.py; two machines must agree on it
OCLGRIND = "Oclgrind"  # the name of its platform

JOB_FILE = "job.json"
LOG_FILE = "build.log"  # a worker that lists writes its Listing there, as JSON
BINARY_FILE = "program.bin"
FINDINGS_FILE = "findings.log"
SCRIPT_FOLDER = "test"


def input_file(digest: str) -> str:
    return f"in-{digest}"


def include_link(index: int) -> str:
    """Include folders go by links, since drivers differ on spaces and quotes in options."""
    return f"include{index}"


def output_file(index: int) -> str:
    return f"out-{index}"


TOO_MUCH_LOCAL_MEMORY = "DEVICE_LOCAL_MEM_SIZE"


class Phase(StrEnum):
    INIT = "init"
    BUILD = "build"
    QUEUED = "queued"  # where some drivers compile the kernel for its work size
    RUNNING = "running"
    READ = "read"


class Ending(StrEnum):
    DONE = "done"
    ERROR = "error"  # an OpenCL call returned one
    DIED = "died"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    LOST = "lost"  # another machine stopped answering
    ABSENT = "absent"  # the drivers no longer list the device
    UNWRITABLE = "unwritable"  # the worker could not write one of its own files


class Message(TypedDict, total=False):
    phase: str
    may_be_running: bool  # the kernel can start before the next message says so
    ending: str
    code: str
    status: int


class Start(TypedDict):
    """How a worker is started."""

    icd: str | None
    environment: dict[str, str | None]  # for the driver; None keeps one from being inherited
    arguments: list[str]


class JobArgument(TypedDict):
    kind: str
    size: int
    file: str
    name: str
    detail: Any  # the fields of an image or sampler, or the name of an alias's buffer


@final
class JobCall(TypedDict):
    kernel: str
    program: int  # its index among the job's `options`
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    offset: tuple[int, ...] | None
    repeat: int
    arguments: list[JobArgument]  # buffers and images go by their names


@final
class JobWrite(TypedDict):
    content: JobArgument
    start: int


class JobLaunch(TypedDict):
    buffers: list[JobArgument]  # and images
    steps: list[JobCall | JobWrite]


class Job(TypedDict):
    source: str
    options: list[str]  # for each program that is built from it; the first has the kernel
    include_dirs: list[str]
    kernel: str
    launch: JobLaunch | None
    environment: dict[str, str]
    wants_binary: bool
    reuses_build: bool


@dataclass(frozen=True)
class Device:
    name: str
    platform: str
    driver_version: str
    kind: str  # GPU, CPU or other
    instance: str = ""  # tells it from other devices of the same model, in any process
    icd: str | None = None  # the one driver to load; None for all that are registered
    host: str | None = None  # as in ssh://HOST; None for this machine

    def __str__(self) -> str:
        where = f" on {self.host}" if self.host else ""
        return f"{self.name} ({self.platform}, driver {self.driver_version}){where}"

    @property
    def identity(self) -> tuple[str, ...]:
        """What a worker finds it by. Its place in the list changes when drivers come and go."""
        return self.platform, self.name, self.driver_version, self.instance

    @property
    def model(self) -> str:
        """What stays the same when its driver is updated."""
        return f"{self.name} ({self.platform})"

    @property
    def is_oclgrind(self) -> bool:
        return self.platform == OCLGRIND

    @property
    def isolates_failures(self) -> bool:
        """Whether a failure stays in its worker. A GPU's reset ends every worker's run."""
        return self.kind == "CPU" or self.is_oclgrind


class Listing(TypedDict):
    devices: list[dict[str, Any]]  # the fields of each Device
    load_errors: list[str]  # for each driver that did not load, the reason


@dataclass(frozen=True)
class Observation:
    """What one run did, before any judgement."""

    ending: Ending
    phase: Phase
    code: str = ""  # the signal, exit status or OpenCL error
    build_log: str = ""
    stdout: str = ""
    stderr: str = ""
    buffers: dict[str, bytes] = field(default_factory=dict)
    seconds: dict[Phase, float] = field(default_factory=dict)  # the longest stay in each phase
    last_launch_seconds: float = 0
    status: int | None = None  # the OpenCL error as a number
    binary: bytes = b""  # the compiled program, if it was asked for
    is_doubtful: bool = False  # the known-good kernel failed in the same worker just after it

    @property
    def driver_seconds(self) -> float:
        return sum(self.seconds.values()) - self.seconds.get(Phase.INIT, 0)


def say(pipe: int, message: Message) -> None:
    os.write(pipe, f"{json.dumps(message)}\n".encode())
