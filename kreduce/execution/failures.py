"""Describes how a run has failed. The oracle finds that out, and the journal stores it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from kreduce.case.windows import Window
from kreduce.execution import driver_messages
from kreduce.execution.protocol import Phase


class Kind(StrEnum):
    """The kinds of failure, under the names that --oracle takes."""

    HANG = "hang"
    CRASH = "crash"
    WRONG = "wrong"
    COMPILE = "compile"
    BINARY = "binary"
    SCRIPT = "script"
    PREDICATE = "predicate"
    FAULT = "kernel-fault"  # the kernel's own, which only the reference sees


class WrongValues(NamedTuple):
    """A summary of the wrong values in a run's output."""

    digest: str  # of the places and the values that are wrong
    are_all_meant_to_be_zero: bool


@dataclass(frozen=True)
class Failure:
    """One way in which a run has failed. Two are equal if their signatures are."""

    kind: Kind
    phase: Phase
    code: str = ""
    message: str = ""  # the driver's, without what changes from one candidate to the next
    buffers: frozenset[str] = frozenset()  # those that are wrong
    detail: str = field(default="", compare=False)  # for people
    evidence: str = field(default="", compare=False, repr=False)  # what --match searches
    output: Mapping[str, bytes] | None = field(default=None, compare=False, repr=False)  # if wrong
    is_by_a_watchdog: bool = field(default=False, compare=False)
    values: WrongValues | None = field(default=None, compare=False, repr=False)  # if wrong
    # Of a large launch: the work-groups that are shown to write the wrong values.
    window: Window | None = field(default=None, compare=False, repr=False)
    gist: str = field(default="", compare=False, repr=False)  # the message, for any kernel
    # Of a slow compile: how long it was seen to take, and the time above which the case is slow.
    compile_seconds: float = field(default=0, compare=False, repr=False)
    compile_limit: float = field(default=0, compare=False, repr=False)

    def __str__(self) -> str:
        what = ", ".join(filter(None, (self.code, self.detail)))
        where = f" in phase {self.phase}" if self.kind in (Kind.HANG, Kind.CRASH) else ""
        noun = "a slow compile" if self.is_a_slow_compile else _NOUNS[self.kind]
        return f"{noun}{where}: {what}"

    @property
    def is_a_slow_compile(self) -> bool:
        """Such a failure has the kind `hang`, but is never called one."""
        return self.compile_seconds > 0

    @property
    def launch_settings(self) -> dict[str, float]:
        """What the launch file's [failure] table must say, for the case to show this again."""
        return {"build_timeout": self.compile_limit} if self.is_a_slow_compile else {}

    @property
    def signature(self) -> str:
        parts = self.kind, self.phase, self.code, self.message, ", ".join(sorted(self.buffers))
        return ": ".join(filter(None, parts))

    @property
    def is_in_the_compiler(self) -> bool:
        """Whether it came before any work-item ran. Some drivers compile at the first launch."""
        return self.phase in (Phase.BUILD, Phase.QUEUED)

    @property
    def family(self) -> str:
        """The signature, without the names of the buffers that are wrong."""
        return replace(self, buffers=frozenset()).signature

    @property
    def generalized(self) -> "Failure":
        """A copy whose message lacks the kernel's own types and names."""
        return replace(self, message=self.gist or self.message)

    @property
    def driver_words(self) -> str:
        """What the driver printed, without this machine's folders."""
        lines = (driver_messages.without_paths(line) for line in self.evidence.splitlines()[1:])
        return "\n".join(filter(None, lines))

    def saying(self, line: str) -> "Failure":
        """Returns a copy whose message is this line, if the driver gave a message at all."""
        message = driver_messages.without_numbers(line)
        return replace(self, message=message, gist="") if self.message else self

    def is_like(self, pinned: "Failure") -> bool:
        """Whether it is the same bug. A wrong result must share a wrong buffer with `pinned`."""
        same_buffers = bool(self.buffers & pinned.buffers) or self.kind != Kind.WRONG
        this = replace(self, buffers=pinned.buffers)
        if self.gist and pinned.gist:  # An earlier release has journalled none.
            return this.generalized == pinned.generalized
        return same_buffers and this == pinned


_NOUNS = {
    Kind.HANG: "a hang",
    Kind.CRASH: "a crash",
    Kind.WRONG: "a wrong result",
    Kind.COMPILE: "a build error",
    Kind.BINARY: "a match in its compiled program",
    Kind.SCRIPT: "what the script looks for",
    Kind.PREDICATE: "what the predicate looks for",
    Kind.FAULT: "a fault of its own",
}
