"""What the executor is asked: which kernel to run, where, and how."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from kreduce import keys
from kreduce.case.case import Case
from kreduce.case.launch import Launch
from kreduce.execution.failures import Failure
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Device


class Role(Enum):
    """Why a device is used. Each role has workers of its own, unless the device is a GPU."""

    TESTED = auto()
    REFERENCE = auto()
    OTHER = auto()  # an experiment tries the result there
    SWITCHED = auto()  # an experiment gives the tested device's driver other variables


class Target(NamedTuple):
    """Where a kernel runs: a device, with the variables that its driver gets."""

    device: Device
    role: Role = Role.TESTED
    environment: tuple[tuple[str, str | None], ...] = ()  # None unsets a variable


class HostProgram(NamedTuple):
    """A command that builds and launches a kernel by itself, in place of a worker."""

    command: str
    variables: Mapping[str, str]
    limits: Limits  # for the whole command


@dataclass(frozen=True)
class Request:
    """A kernel to build and, if it has a launch, to run."""

    source: str
    kernel: str
    launch: Launch | None
    options: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)  # for a simulator's worker
    include_dirs: tuple[Path, ...] = ()
    wants_binary: bool = False
    # For each kind of compiled code to collect, a glob for its files in the worker's folder.
    dump_files: Mapping[str, str] = field(default_factory=dict)
    reuses_build: bool = False  # if the worker has just built this source
    launches_per_build: float = 1  # when it is launched again and again
    host_program: HostProgram | None = None
    # A simulator's run is ended once the last lines of its findings match this regular expression.
    stops_at: str = ""

    @classmethod
    def of(cls, case: Case, options: tuple[str, ...], **environment: str) -> "Request":
        return cls(case.source.text, case.kernel, case.launch, options, environment)

    def key(self, *terms: object) -> str:
        """Returns the name under which the journal knows this request, made on these terms."""
        launch = self.launch and self.launch.identity
        return keys.digest(self.source, self.kernel, launch, self.options, terms)


class RetryLimit(NamedTuple):
    """How long to go on launching a case that passes, in case its failure is flaky."""

    launches: int = 1
    seconds: float = math.inf
    after: int = 0  # launches that the case has passed before

    @property
    def identity(self) -> object:
        return keys.record("Effort", launches=self.launches, seconds=self.seconds, after=self.after)


ONCE = RetryLimit()


@dataclass(frozen=True)
class Policy:
    """How a case under test is run."""

    limits: Limits
    retries: RetryLimit = ONCE
    is_fresh: bool = True  # in a worker that has run nothing else
    purpose: str = ""  # of an experiment; it tells its run from others of the same case
    is_sought: Callable[[Failure], bool] = lambda failure: True  # or else it is another bug
