"""Calls functions in other processes, since Python's threads cannot parse side by side.

Such a process starts no worker. It hands each run of a reference back to the controller, whose
executor keeps the journal and the budget as for any other run.
"""

import io
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields
from typing import IO, Any, NamedTuple, TypeVar

from kreduce import system
from kreduce.case.case import Case
from kreduce.case.launch import Argument
from kreduce.errors import AbandonedError
from kreduce.execution.executor import Executor
from kreduce.syntax import limits
from kreduce.syntax.source import Source

Result = TypeVar("Result")
# Objects that both sides have, by their id in the controller.
Shared = Mapping[int, object]

_EXECUTOR = 0  # this is no object's id


class ProcessLostError(Exception):
    """The other process has ended, as when the system has run out of memory."""


class _Call(NamedTuple):
    """Asks the other process for a call. It forgets the shared objects that are not listed."""

    pickled: bytes  # the function and its arguments
    listed: list[int]
    new: Shared


class _Pickler(pickle.Pickler):
    """Leaves out the trees of cases, and only names the objects that are shared."""

    def __init__(self, file: IO[bytes], shared: Shared) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.shared = dict(shared)
        self._names = {id(each): name for name, each in shared.items()}

    def persistent_id(self, value: object) -> int | None:
        return self._names.get(id(value))

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Case):
            return Case, tuple(getattr(value, each.name) for each in fields(value))
        return NotImplemented


class _SharingPickler(_Pickler):
    """Shares what is large and seldom changes: arguments' data, and the places of tokens."""

    def persistent_id(self, value: object) -> int | None:
        if isinstance(value, Source | Argument):
            large = value.places if isinstance(value, Source) else value
            self.shared[id(large)] = large
            self._names[id(large)] = id(large)
        return super().persistent_id(value)


def _dumped(value: object, pickler: type[_Pickler], shared: Shared) -> tuple[bytes, Shared]:
    file = io.BytesIO()
    writer = pickler(file, shared)
    writer.dump(value)
    return file.getvalue(), writer.shared


def _loaded(pickled: bytes, shared: Shared) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: int) -> object:
            return shared[name]

    return Unpickler(io.BytesIO(pickled)).load()


def _send(file: IO[bytes], message: object) -> None:
    pickle.dump(message, file, pickle.HIGHEST_PROTOCOL)
    file.flush()


class SearchProcess:
    """The controller's handle on one such process, which starts at the first call."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._process: subprocess.Popen[bytes] | None = None
        self._shared: Shared = {}  # holding them keeps their ids from being used again

    @property
    def is_cold(self) -> bool:
        return self._process is None

    def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Returns or raises what the function does there, or else raises ProcessLostError."""
        executor = {_EXECUTOR: self._executor}
        pickled, shared = _dumped((function, arguments), _SharingPickler, executor)
        listed = [name for name in shared if name != _EXECUTOR]
        new = {name: shared[name] for name in listed if name not in self._shared}
        self._shared = shared
        kind, value = self._exchange(_Call(pickled, listed, new))
        while kind == "observe":
            try:
                seen = self._executor.observe(*value)
            except BaseException:
                with suppress(ProcessLostError):
                    self._exchange(None)
                raise
            kind, value = self._exchange(seen)
        if kind == "raise":
            raise value
        result: Result = value
        return result

    def _exchange(self, message: object) -> tuple[str, Any]:
        if not self._process:
            command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
            variables = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._process = system.start_process(command, (), env=variables, **pipes)
        process = self._process
        assert process.stdin and process.stdout
        try:
            _send(process.stdin, message)
            answer = pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self.close()
            raise ProcessLostError from None
        kind, value = _loaded(answer, self._shared)
        return kind, value

    def close(self) -> None:
        process = self._process
        self._process = None
        self._shared = {}
        if process:
            process.kill()
            with suppress(OSError), process:  # this closes its pipes, and waits for it
                pass


class _Controller:
    """Stands in for the executor, in the other process."""

    def __init__(self, calls: IO[bytes], answers: IO[bytes]) -> None:
        self._calls = calls
        self._answers = answers
        self._shared: Shared = {}

    def observe(self, *terms: object) -> object:
        self._answer("observe", terms)
        if (seen := pickle.load(self._calls)) is None:
            raise AbandonedError
        return seen

    def work_ahead(self, *terms: object) -> None:
        """Does nothing, since the other cores have candidates of their own."""

    def serve_one_call(self) -> None:
        call: _Call = pickle.load(self._calls)
        known = {**self._shared, **call.new}
        self._shared = {_EXECUTOR: self} | {name: known[name] for name in call.listed}
        function, arguments = _loaded(call.pickled, self._shared)
        try:
            self._answer("return", function(*arguments))
        except Exception as error:
            self._answer("raise", error)

    def _answer(self, kind: str, value: object) -> None:
        _send(self._answers, _dumped((kind, value), _Pickler, self._shared)[0])


def serve() -> None:
    """Is the other process's main program. It ends when the controller's pipes close."""
    limits.allow_deep_recursion()
    limits.collect_garbage_seldom()
    controller = _Controller(sys.stdin.buffer, sys.stdout.buffer)
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            controller.serve_one_call()
    os._exit(0)  # flushing a closed pipe at the exit would print an error
