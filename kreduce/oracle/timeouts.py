"""How long to wait before calling a run hung."""

from dataclasses import dataclass

from kreduce.execution.process import Limits

CHECKPOINT_SECONDS = 3.0
# A 32-bit counter that wraps looks like a hang for about 8 s on a CPU.
LONG_SECONDS = 20.0
_LEAST_SECONDS = 0.3  # above the scheduling delays of a busy machine
_SCRIPT_SECONDS = 300
_LEAST_SCRIPT_SECONDS = 10


@dataclass
class Timeouts:
    timeout: float | None  # the user's limit for the search
    memory: int
    floor: float = 0  # raised when a case proves slow, or when the original takes long to fail
    build_timeout: float | None = None  # the user's limit for each phase but `running`

    @property
    def long(self) -> Limits:
        """For the original and the result, and at all times for building."""
        seconds = max(LONG_SECONDS, 3 * (self.timeout or 0))
        return Limits(seconds, self.build_timeout or seconds, self.memory)

    @property
    def checkpoint(self) -> Limits:
        return self._running(max(CHECKPOINT_SECONDS, self.timeout or 0))

    def search(self, reference_seconds: float | None) -> Limits:
        """A device that is well is faster than the reference was on the same candidate."""
        if self.timeout or reference_seconds is None:
            return self._running(self.timeout or CHECKPOINT_SECONDS)
        return self._running(min(_LEAST_SECONDS + 2 * reference_seconds, CHECKPOINT_SECONDS))

    def saw_end_after(self, seconds: float) -> None:
        self.floor = max(self.floor, 2 * seconds)

    def _running(self, seconds: float) -> Limits:
        return Limits(
            min(max(seconds, self.floor), self.long.running), self.long.other, self.memory
        )


class ScriptTimeouts(Timeouts):
    """A script that runs out of time has said no, so only generous limits are safe."""

    @property
    def long(self) -> Limits:
        return Limits(self.timeout or _SCRIPT_SECONDS, LONG_SECONDS, self.memory)

    @property
    def checkpoint(self) -> Limits:
        return self.long

    def search(self, reference_seconds: float | None) -> Limits:
        return self._running(self.timeout or max(_LEAST_SCRIPT_SECONDS, 5 * self.floor))
