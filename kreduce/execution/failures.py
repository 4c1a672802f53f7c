"""What kind of failure an observation shows, and whether it is the one being reduced."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from kreduce.case.launch import Launch
from kreduce.execution.protocol import Device, Ending, Observation, Phase
from kreduce.execution import driver_messages
from kreduce.oracle.watchdogs import sign_of_a_watchdog
from kreduce.validity.outputs import Predicate, WrongValues, as_arrays, differences, wrong_values


class Kind(StrEnum):
    HANG = "hang"
    CRASH = "crash"
    WRONG = "wrong"
    COMPILE = "compile"
    BINARY = "binary"
    SCRIPT = "script"
    PREDICATE = "predicate"
    FAULT = "kernel-fault"  # the kernel's own, which only the reference sees


@dataclass(frozen=True)
class Failure:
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

    def __str__(self) -> str:
        what = ", ".join(filter(None, (self.code, self.detail)))
        where = f" in phase {self.phase}" if self.kind in (Kind.HANG, Kind.CRASH) else ""
        return f"{_NOUNS[self.kind]}{where}: {what}"

    @property
    def signature(self) -> str:
        parts = self.kind, self.phase, self.code, self.message, ", ".join(sorted(self.buffers))
        return ": ".join(filter(None, parts))

    @property
    def family(self) -> str:
        """The signature, but for which buffers are wrong."""
        return replace(self, buffers=frozenset()).signature

    @property
    def driver_words(self) -> str:
        """What the driver printed, without this machine's folders."""
        lines = (driver_messages.without_paths(line) for line in self.evidence.splitlines()[1:])
        return "\n".join(filter(None, lines))

    def saying(self, line: str) -> "Failure":
        """With other words from the driver, if it had any."""
        return (
            replace(self, message=driver_messages.without_numbers(line)) if self.message else self
        )

    def is_like(self, pinned: "Failure") -> bool:
        """A wrong result must stay in a buffer that was wrong at first."""
        same_buffers = bool(self.buffers & pinned.buffers) or self.kind != Kind.WRONG
        return same_buffers and replace(self, buffers=pinned.buffers) == pinned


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


def failure_in(
    seen: Observation,
    device: Device,
    launch: Launch | None,
    expected: Mapping[str, bytes] | None,
    tolerance: float,
    jittered: Sequence[Mapping[str, bytes]] = (),
) -> Failure | None:
    """None if the run passed. Without `expected`, any output passes."""
    evidence = f"{seen.code}\n{seen.build_log}\n{seen.stdout}\n{seen.stderr}"
    if seen.ending == Ending.DONE:
        if not (launch and expected):
            return None
        if not (wrong := differences(launch, seen.buffers, expected, tolerance, jittered)):
            return None
        return Failure(
            Kind.WRONG,
            seen.phase,
            buffers=frozenset(each.buffer for each in wrong),
            detail=str(wrong[0]),
            evidence=evidence + "\n".join(map(str, wrong)),
            output=seen.buffers,
            values=wrong_values(launch, seen.buffers, expected, tolerance),
        )
    if sign := sign_of_a_watchdog(seen, device):
        detail = f"a watchdog ended it after {seen.last_launch_seconds:.1f} s ({sign})"
        return Failure(
            Kind.HANG, Phase.RUNNING, detail=detail, evidence=evidence, is_by_a_watchdog=True
        )
    if seen.ending == Ending.TIMEOUT:
        seconds = seen.seconds[seen.phase]
        detail = f"no end after {seconds:.{int(seconds < 2)}f} s"
        return Failure(Kind.HANG, seen.phase, detail=detail, evidence=evidence)
    if seen.ending == Ending.ERROR and seen.phase == Phase.BUILD:
        kind = Kind.COMPILE
        reason = driver_messages.build_error(seen)
    else:
        kind = Kind.CRASH
        reason = driver_messages.crash_reason(seen)
    code = "over the memory limit" if seen.ending == Ending.MEMORY else seen.code
    # A kernel's damage may end the process at once or only while its output is read.
    is_delayed = seen.ending == Ending.DIED and seen.phase == Phase.READ
    phase = Phase.RUNNING if is_delayed else seen.phase
    return Failure(kind, phase, code, reason.key, detail=reason.line, evidence=evidence)


class Oracle:
    """Accepts failures of the wanted kinds, and pins the first of each kind that it accepts."""

    def __init__(
        self,
        kinds: frozenset[Kind] | None,
        match: re.Pattern[str] | None,
        predicate: Predicate | None = None,
    ) -> None:
        self.predicate = predicate
        self.kinds = kinds  # None until the first failure says, under `auto`
        self.match = match
        self.pinned: dict[Kind, Failure] = {}

    def wants(self, kind: Kind) -> bool:
        return self.kinds is None or kind in self.kinds

    @property
    def only_builds(self) -> bool:
        return self.kinds == frozenset({Kind.COMPILE}) or self.reads_binaries

    @property
    def reads_binaries(self) -> bool:
        return Kind.BINARY in (self.kinds or ())

    @property
    def needs_a_launch(self) -> bool:
        return not self.only_builds and Kind.SCRIPT not in (self.kinds or ())

    def satisfied_by(self, launch: Launch, buffers: Mapping[str, bytes]) -> Failure | None:
        """A candidate may lack a buffer or an element, so an exception on one means no."""
        assert self.predicate
        try:
            is_shown = bool(self.predicate(as_arrays(launch, buffers)))
        except Exception:
            if not self.pinned:
                raise
            is_shown = False
        return Failure(Kind.PREDICATE, Phase.READ, detail="it is true") if is_shown else None

    def accepts(self, failure: Failure | None) -> bool:
        if failure is None or not self.wants(failure.kind):
            return False
        if self.match and failure.kind != Kind.BINARY and not self.match.search(failure.evidence):
            return False
        self.kinds = self.kinds or frozenset({failure.kind})
        return failure.is_like(self.pinned.setdefault(failure.kind, failure))
