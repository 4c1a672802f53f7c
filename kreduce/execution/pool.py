"""Lends workers to threads."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar


class _Closable(Protocol):
    def close(self) -> None: ...


Member = TypeVar("Member", bound=_Closable)


class Pool(Generic[Member]):
    """A fixed set of members, each of which is lent to one thread at a time."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members
        self._idle = deque(members)
        self._returned = threading.Condition()

    @contextmanager
    def borrowed(
        self, cost: Callable[[Member], tuple[bool, ...]] = lambda member: ()
    ) -> Iterator[Member]:
        """Waits for an idle member and lends the cheapest. A tie goes to the one idle longest."""
        with self._returned:
            self._returned.wait_for(lambda: self._idle)
            member = min(self._idle, key=cost)
            self._idle.remove(member)
        try:
            yield member
        finally:
            with self._returned:
                self._idle.append(member)
                self._returned.notify()

    def close(self) -> None:
        for member in self.members:
            member.close()
