"""Defines the result of running a case under test, and its form in the journal."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec

from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Observation, Phase
from kreduce.storage.journal import WENT_DOWN, Entry

_MOST_KEPT_OUTPUT_BYTES = 16 << 20  # no validity check looks at more


@dataclass(frozen=True)
class Run:
    """What came of launching a case once or more. Only the last launch can have failed."""

    failure: Failure | None
    seconds: float = 0  # that the last launch ran
    launches: int = 1
    # The device did not work afterwards, so it may not have worked before either.
    is_suspect: bool = False
    observation: Observation | None = None  # of the last launch; the journal does not keep it
    # The compiler failed, in another way than is sought, and the device was well afterwards.
    is_harmless: bool = False

    @classmethod
    def machine_down(cls, detail: str, has_launch: bool, launches: int = 1) -> "Run":
        """Returns a run that has taken its whole machine down."""
        phase = Phase.RUNNING if has_launch else Phase.BUILD
        return cls(Failure(Kind.HANG, phase, detail=detail), 0, launches, is_suspect=True)

    def as_entry(self, with_output: bool) -> Entry:
        output = (self.failure and self.failure.output) or {}
        is_kept = with_output and sum(map(len, output.values())) <= _MOST_KEPT_OUTPUT_BYTES
        failure = self.failure and replace(self.failure, output=output if is_kept else {})
        stored = replace(self, failure=_with_output(failure, zlib.compress), observation=None)
        entry: Entry = msgspec.to_builtins(stored, order="deterministic")
        return entry

    @classmethod
    def from_entry(cls, entry: Entry, has_launch: bool = True) -> "Run":
        """Raises an error if the entry is damaged."""
        if WENT_DOWN in entry:
            launches = msgspec.convert(entry[WENT_DOWN], int)
            return cls.machine_down("the machine went down", has_launch, launches)
        run = msgspec.convert(entry, cls)
        return replace(run, failure=_with_output(run.failure, zlib.decompress))


def _with_output(failure: Failure | None, convert: Callable[[bytes], bytes]) -> Failure | None:
    if not (failure and failure.output):
        return failure
    return replace(failure, output={name: convert(data) for name, data in failure.output.items()})
