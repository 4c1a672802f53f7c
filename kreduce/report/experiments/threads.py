"""Collects what experiments find side by side, and makes none of them twice."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, Generic, TypeVar

from kreduce.execution.background import Task

T = TypeVar("T")


class Gathering(Generic[T]):
    """A gathering collects what several searches yield, in the order of the searches."""

    def __init__(self, searches: Iterable[Iterable[T]]) -> None:
        pairs = [(list[T](), search) for search in searches]
        self._parts = [part for part, _ in pairs]
        self.tasks: list[Task] = [partial(part.extend, search) for part, search in pairs]

    @property
    def found(self) -> list[T]:
        """Returns all that has been yielded so far, even by a task that was stopped."""
        return [each for part in self._parts for each in part]


class Memo:
    """A memo works out each answer once. A second thread that needs it waits for the first."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = defaultdict(threading.Lock)
        self._lock = threading.Lock()

    def get(self, key: Hashable, work_out: Callable[[], T]) -> T:
        with self._lock:
            lock = self._locks[key]
        with lock:
            if key not in self._answers:
                self._answers[key] = work_out()
        answer: T = self._answers[key]
        return answer
