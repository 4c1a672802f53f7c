"""Says whether a failure is the one that is being reduced."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kreduce.execution.failures import Failure, Kind
from kreduce.validity.outputs import Predicate


@dataclass(frozen=True)
class Signature:
    """The failures that count: those that the user asks for, and that are like the first seen."""

    kinds: frozenset[Kind] | None = None  # under `auto`, None until a failure is pinned
    match: re.Pattern[str] | None = None
    predicate: Predicate | None = None
    pinned: Mapping[Kind, Failure] = field(default_factory=dict)  # the first failure of each kind

    def wants(self, kind: Kind) -> bool:
        return self.kinds is None or kind in self.kinds

    def accepts(self, failure: Failure) -> bool:
        if self.match and failure.kind != Kind.BINARY and not self.match.search(failure.evidence):
            return False
        return self.wants(failure.kind) and failure.is_like(self.pinned.get(failure.kind, failure))

    def pinning(self, failure: Failure) -> "Signature":
        """Returns a copy under which later failures of this kind must be like the first."""
        kinds = self.kinds or frozenset({failure.kind})
        return replace(self, kinds=kinds, pinned={failure.kind: failure, **self.pinned})

    @property
    def only_builds(self) -> bool:
        """Whether the failure shows without a launch on the device."""
        return self.kinds == frozenset({Kind.COMPILE}) or self.reads_binaries

    @property
    def reads_binaries(self) -> bool:
        return Kind.BINARY in (self.kinds or ())

    @property
    def needs_a_launch(self) -> bool:
        return not self.only_builds and Kind.SCRIPT not in (self.kinds or ())
