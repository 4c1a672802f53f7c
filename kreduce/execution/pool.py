"""Lends workers to threads."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from kreduce.execution.budget import HEARTBEAT_SECONDS


class _Closable(Protocol):
    def close(self) -> None: ...


Member = TypeVar("Member", bound=_Closable)


class Pool(Generic[Member]):
    """A fixed set of members, each of which is lent to one thread at a time."""

    def __init__(
        self, members: Sequence[Member], heartbeat: Callable[[], None] = lambda: None
    ) -> None:
        """`heartbeat` is called while a thread waits for a member, and may raise."""
        self.members = members
        self._heartbeat = heartbeat
        self._idle = deque(members)
        self._returned = threading.Condition()

    @contextmanager
    def borrowed(
        self, cost: Callable[[Member], tuple[float, ...]] = lambda member: ()
    ) -> Iterator[Member]:
        """Waits for an idle member and lends the cheapest. A tie goes to the one idle longest."""
        while True:
            with self._returned:
                if self._returned.wait_for(lambda: self._idle, HEARTBEAT_SECONDS):
                    member = min(self._idle, key=cost)
                    self._idle.remove(member)
                    break
            self._heartbeat()
        try:
            yield member
        finally:
            with self._returned:
                self._idle.append(member)
                self._returned.notify()

    @contextmanager
    def all_idle(self) -> Iterator[list[Member]]:
        """Lends all idle members for a moment, in which other threads wait."""
        with self._returned:
            yield list(self._idle)

    def close(self) -> None:
        for member in self.members:
            member.close()
