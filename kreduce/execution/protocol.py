"""Defines what the controller and a worker say to each other.

Messages are single lines of JSON, short enough to cross a pipe whole even if the sender is killed.
Bulky things (the job, data, the build log) are files in the worker's folder.
"""

import json
import os
import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypedDict, final

from kreduce.execution.families import family_of

VERSION = 6  # It covers this file and frames.py. Two machines must agree on it.
OCLGRIND = "Oclgrind"  # the name of Oclgrind's platform

JOB_FILE = "job.json"
LOG_FILE = "build.log"  # A worker that lists devices writes its Listing here, as JSON.
BINARY_FILE = "program.bin"
FINDINGS_FILE = "findings.log"
SCRIPT_FOLDER = "test"

_VERSION_PARTS = 8  # more than any driver's version has
_TRADE_MARK = re.compile(r"\((R|TM)\)", re.IGNORECASE)
_POCL_PREFIX = re.compile(r"^(pthread|basic|cpu)(-[a-z\d_.]+)*-")  # as in pthread-haswell-AMD EPYC


def input_file(digest: str) -> str:
    return f"in-{digest}"


def include_link(index: int) -> str:
    """Names the link to an include folder. Drivers differ on spaces and quotes in a real path."""
    return f"include{index}"


def output_file(index: int) -> str:
    return f"out-{index}"


TOO_MUCH_LOCAL_MEMORY = "DEVICE_LOCAL_MEM_SIZE"


class Phase(StrEnum):
    """The part of a job that a worker is in."""

    INIT = "init"
    BUILD = "build"
    QUEUED = "queued"  # Some drivers compile the kernel for its work size here.
    RUNNING = "running"
    READ = "read"


class Ending(StrEnum):
    """The way in which a job ended."""

    DONE = "done"
    ERROR = "error"  # An OpenCL call returned an error.
    DIED = "died"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    LOST = "lost"  # Another machine stopped answering.
    ABSENT = "absent"  # The drivers no longer list the device.
    UNWRITABLE = "unwritable"  # The worker could not write one of its own files.


class Message(TypedDict, total=False):
    """A worker's report that it has entered a phase, or that its job has ended."""

    phase: str
    may_be_running: bool  # The kernel can start before the next message says so.
    ending: str
    code: str
    status: int


class Start(TypedDict):
    """Says how to start a worker."""

    icd: str | None
    environment: dict[str, str | None]  # A variable that is None is not inherited.
    arguments: list[str]


class JobArgument(TypedDict):
    """A kernel's argument, whose data is in a file in the worker's folder."""

    kind: str
    size: int
    file: str
    name: str
    detail: Any  # the fields of an image or sampler, or the name of an alias's buffer


@final
class JobCall(TypedDict):
    """A step that enqueues a kernel."""

    kernel: str
    program: int  # its index among the job's `options`
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    offset: tuple[int, ...] | None
    repeat: int
    arguments: list[JobArgument]  # Buffers and images are referred to by name.


@final
class JobWrite(TypedDict):
    """A step that writes data into a buffer or an image."""

    content: JobArgument
    start: int


class JobLaunch(TypedDict):
    """The memory objects to create, and the steps to run on them."""

    buffers: list[JobArgument]  # buffers and images
    steps: list[JobCall | JobWrite]


class Job(TypedDict):
    """A source for a worker to build, and the launch to run on it, if any."""

    source: str
    options: list[str]  # The source is built once with each. The first program has the kernel.
    include_dirs: list[str]
    kernel: str
    launch: JobLaunch | None
    environment: dict[str, str]
    wants_binary: bool
    dump_files: dict[str, str]  # as in a Request
    reuses_build: bool
    stops_at: str  # as in a Request


def release_of(version: str) -> tuple[int, ...]:
    """Orders versions by their first dotted number. A pre-release comes before its release."""
    found = re.search(r"(\d+(?:\.\d+)*)(\W?(?:pre|rc|dev|alpha|beta))?", version, re.IGNORECASE)
    numbers = [int(each) for each in found[1].split(".")] if found else []
    return *numbers, *[0] * (_VERSION_PARTS - len(numbers)), int(not (found and found[2]))


def short_version(version: str) -> str:
    """Cuts off what follows the numbers, as in 3.1+debian."""
    return re.split(r"(?<=\d)[+_ ]", version)[0]


@dataclass(frozen=True)
class Device:
    """Describes an OpenCL device, and how a worker reaches it."""

    name: str
    platform: str
    driver_version: str
    kind: str  # GPU, CPU or other
    instance: str = ""  # It tells devices of the same model apart, in any process.
    icd: str | None = None  # the one driver to load, or None for all that are registered
    host: str | None = None  # the HOST of ssh://HOST, or None for this machine
    has_denormals: bool = field(default=False, compare=False)  # in single precision
    platform_version: str = field(default="", compare=False)  # It often names the compiler too.
    pci_id: str = field(default="", compare=False)  # of a GPU, as in 10de:2330, if it is known

    def __str__(self) -> str:
        where = f" on {self.host}" if self.host else ""
        return f"{self.name} ({self.platform}, driver {self.driver_version}){where}"

    @property
    def driver_name(self) -> str:
        """The driver's name as people say it, such as PoCL or Intel OpenCL."""
        is_known_by_its_family = self.family.lower() not in self.platform.lower()
        return self.family if is_known_by_its_family else _TRADE_MARK.sub("", self.platform)

    @property
    def title(self) -> str:
        """Names the device for people. Unlike `str`, it is part of no stored key."""
        if self.is_simulator:
            return OCLGRIND
        hardware = _TRADE_MARK.sub("", _POCL_PREFIX.sub("", self.name))
        version = short_version(self.driver_version)
        where = f" on {self.host}" if self.host else ""
        if self.kind != "GPU":
            return f"{self.driver_name} {version} ({hardware}){where}"
        driver = "driver" if self.family.lower() in hardware.lower() else self.driver_name
        return f"{hardware} ({driver} {version}){where}"

    @property
    def identity(self) -> tuple[str, ...]:
        """A worker finds the device by this, since its index changes when drivers come and go."""
        return self.platform, self.name, self.driver_version, self.instance

    @property
    def model(self) -> str:
        """This name stays the same when the device's driver is updated."""
        return f"{self.name} ({self.platform})"

    @property
    def family(self) -> str:
        """Names the driver, whatever its release. The drivers of one family share their bugs."""
        return family_of(self.platform)

    @property
    def release(self) -> tuple[int, ...]:
        """The numbers in the driver's version, by which the releases of a family are ordered."""
        return release_of(self.driver_version)

    def is_a_release_of(self, other: "Device") -> bool:
        """Whether it is the same CPU or GPU as `other`, under another version of its driver."""
        # A release may give a GPU another name, but not another UUID or PCI address.
        has_one_id = self._uid and self._uid == other._uid
        is_same_unit = self.kind == "CPU" or self.name == other.name or bool(has_one_id)
        return is_same_unit and self._driver == other._driver and self.release != other.release

    @property
    def _uid(self) -> str:
        return re.sub(r" ?\d+ of \d+$", "", self.instance)

    @property
    def _driver(self) -> tuple[object, ...]:
        """Platforms get new names, but keep their first word. Mesa's two differ in that."""
        return self.family, self.platform.split()[:1], self.kind, self.host

    def is_older_than(self, other: "Device") -> bool:
        return self.is_a_release_of(other) and self.release < other.release

    @property
    def is_simulator(self) -> bool:
        """Whether it is Oclgrind, which serves as a reference and is not tested by default."""
        return self.platform == OCLGRIND

    @property
    def isolates_failures(self) -> bool:
        """Says whether a failure stays in its own worker. A GPU's reset ends every worker's run."""
        return self.kind == "CPU" or self.is_simulator


class Listing(TypedDict):
    """The answer of a worker that lists devices."""

    devices: list[dict[str, Any]]  # the fields of each Device
    load_errors: list[str]  # for each driver that did not load, the reason


@dataclass(frozen=True)
class Observation:
    """Records what one run did, before any judgement."""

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
    dumps: dict[str, str] = field(default_factory=dict)  # each kind of code that was asked for
    is_suspect: bool = False  # The known-good kernel failed in the same worker just after it.

    @property
    def driver_seconds(self) -> float:
        return sum(self.seconds.values()) - self.seconds.get(Phase.INIT, 0)


def say(pipe: int, message: Message) -> None:
    os.write(pipe, f"{json.dumps(message)}\n".encode())
