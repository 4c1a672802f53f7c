"""Keeps track of all workers of this process, since they share the machine's devices.

A GPU gets one worker at a time. It may be in exclusive-process mode, where a second context is
refused, and its reset ends every context on it anyway. While a device is recovered there are no
workers at all, since a reset or a reload of its driver fails while any process has it open.
"""

import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Protocol

from kreduce.execution.protocol import Device


class User(Protocol):
    """An object that starts and stops one worker, and holds its lock while it talks to it."""

    device: Device
    lock: threading.RLock

    def close(self) -> None: ...


_users: "weakref.WeakSet[User]" = weakref.WeakSet()
_gpu_locks: dict[Device, threading.RLock] = {}
_registry_lock = threading.Lock()  # It guards `_users` and `_gpu_locks`.
_stopping = threading.Lock()


def lock_for(device: Device) -> threading.RLock:
    """Returns a lock for a new user. A GPU's users share one, so each can stop another's worker."""
    with _registry_lock:
        own = threading.RLock()
        return own if device.isolates_failures else _gpu_locks.setdefault(device, own)


def register(user: User) -> None:
    with _registry_lock:
        _users.add(user)


def _all_users() -> list[User]:
    with _registry_lock:
        return list(_users)


def vacate(device: Device) -> None:
    """Ends the worker that has this GPU open, if there is one. It does nothing on a CPU."""
    for user in _all_users():
        if user.device == device and not device.isolates_failures:
            user.close()


@contextmanager
def all_stopped() -> Iterator[None]:
    """Waits for the runs in flight, ends all workers, and lets none start within the block."""
    with _stopping, ExitStack() as locks:
        for user in _all_users():
            locks.enter_context(user.lock)
            user.close()
        yield
