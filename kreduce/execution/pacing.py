"""Spaces out the failures that reset a GPU."""

from dataclasses import dataclass, field

# Windows stops the machine at the sixth reset in 60 s (TdrLimitCount and TdrLimitTime).
RESETS_PER_MINUTE = 5
_WINDOW_SECONDS = 62


@dataclass
class Pacer:
    """Remembers when one device was reset, and says how long the next run must wait."""

    most: int = RESETS_PER_MINUTE  # 0 for no limit
    applies: bool = False  # the device is a GPU, or has shown a watchdog
    resets: list[float] = field(default_factory=list)  # when, by the wall clock

    def delay(self, now: float) -> float:
        """Returns the seconds until one more reset would be safe."""
        recent = sorted(at for at in self.resets if 0 <= now - at < _WINDOW_SECONDS)
        if not (self.applies and self.most) or len(recent) < self.most:
            return 0
        return recent[-self.most] + _WINDOW_SECONDS - now
