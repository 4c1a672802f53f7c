"""Says how long to wait before a run is called hung."""

import math
from dataclasses import dataclass, replace
from typing import Self

from kreduce.execution.failures import Failure
from kreduce.execution.process import Limits

CHECKPOINT_SECONDS = 3.0
# A 32-bit counter that wraps looks like a hang for about 8 s on a CPU.
LONG_SECONDS = 20.0
_LEAST_SECONDS = 0.3  # above the scheduling delays of a busy machine
# A compile that is too slow is given this many times its limit to end, or a minute more at most.
_COMPILE_WAIT_FACTOR = 4
_MOST_EXTRA_COMPILE_SECONDS = 60
# While a slow compile is reduced, the limit falls to this share of the original's. That is 3 s by
# default, where healthy drivers take under 1 s for a small kernel,
_SMALL_KERNELS_SHARE = 0.15
_TOKENS_FOR_THE_WHOLE_LIMIT = 60_000  # and it grows with the kernel's size.
_SCRIPT_SECONDS = 300
_LEAST_SCRIPT_SECONDS = 10


@dataclass(frozen=True)
class Timeouts:
    """Three limits for a device: short for the search, longer for checkpoints, and long."""

    timeout: float | None  # the user's limit for the search
    memory: int
    build_timeout: float | None = None  # the user's limit for each phase but `running`
    floor: float = 0  # no limit is below this
    slow_compile: Failure | None = None  # the original's, if that is what is being reduced

    @property
    def long(self) -> Limits:
        """The limits for the original and the result. Every build gets these too."""
        seconds = max(LONG_SECONDS, 3 * (self.timeout or 0))
        return Limits(seconds, self.build_timeout or seconds, self.memory)

    @property
    def checkpoint(self) -> Limits:
        return self._running(max(CHECKPOINT_SECONDS, self.timeout or 0))

    def search(self, reference_seconds: float | None) -> Limits:
        """Returns a candidate's limits. A healthy device is faster than the reference was."""
        if self.timeout or reference_seconds is None:
            return self._running(self.timeout or CHECKPOINT_SECONDS)
        return self._running(min(_LEAST_SECONDS + 2 * reference_seconds, CHECKPOINT_SECONDS))

    def waiting_at_least(self, seconds: float) -> Self:
        """Returns a copy for after a launch has been seen to end after so many seconds."""
        return replace(self, floor=max(self.floor, 2 * seconds))

    def after(self, failure: Failure) -> Self:
        """Returns a copy for after a failure has been pinned."""
        is_new = failure.is_a_slow_compile and not self.slow_compile
        return replace(self, slow_compile=failure) if is_new else self

    @property
    def compile_wait(self) -> float:
        """How long the original and the result may compile, so that their time can be told."""
        limit = self.long.other
        return min(_COMPILE_WAIT_FACTOR * limit, limit + _MOST_EXTRA_COMPILE_SECONDS)

    def compile_limit(self, tokens: int) -> float:
        """Returns the time above which the compile of a case of this size is slow."""
        whole = self.long.other
        if not self.slow_compile:
            return whole
        share = _SMALL_KERNELS_SHARE + tokens / _TOKENS_FOR_THE_WHOLE_LIMIT
        return min(max(math.floor(share * whole), CHECKPOINT_SECONDS), whole)

    def candidates_compile_limit(self, tokens: int) -> float:
        """Is twice the limit, so that the result is clearly slow, unless the original is not."""
        limit = self.compile_limit(tokens)
        first = self.slow_compile.compile_seconds if self.slow_compile else 0
        return max(limit, min(2 * limit, first / 2))

    def _running(self, seconds: float) -> Limits:
        return replace(self.long, running=min(max(seconds, self.floor), self.long.running))


class ScriptTimeouts(Timeouts):
    """Generous limits for a script, since one that runs out of time is taken to say no."""

    @property
    def long(self) -> Limits:
        return Limits(self.timeout or _SCRIPT_SECONDS, LONG_SECONDS, self.memory)

    @property
    def checkpoint(self) -> Limits:
        return self.long

    def search(self, reference_seconds: float | None) -> Limits:
        return self._running(self.timeout or max(_LEAST_SCRIPT_SECONDS, 5 * self.floor))
