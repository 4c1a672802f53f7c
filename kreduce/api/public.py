"""Offers the Python API. Drivers run in other processes, and leave the caller's OpenCL alone."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Literal

from kreduce import system
from kreduce.api import reduction, survey
from kreduce.api.public_case import Case, PathLike, as_it_is_in, default_folder, on_disk
from kreduce.errors import DeviceLostError, DriverError, InputError, StorageError
from kreduce.examination.results import Behaviour
from kreduce.execution.budget import Budget
from kreduce.execution.printing import PRINTED
from kreduce.inputs.settings import Settings
from kreduce.progress import Listener, ProgressTracker
from kreduce.report.options import ReportOptions
from kreduce.report.result import ResultStatus
from kreduce.validity.outputs import Outputs, Predicate

OutcomeStatus = Literal[
    "passes", "fails", "fails-otherwise", "slow", "kernel-fault", "undecided", "not-run"
]
_STATUSES: dict[Behaviour | None, OutcomeStatus] = {
    Behaviour.PASSES: "passes",
    Behaviour.FAILS: "fails",
    Behaviour.FAILS_OTHERWISE: "fails-otherwise",
    Behaviour.SLOW: "slow",
    Behaviour.INVALID: "kernel-fault",
    Behaviour.UNDECIDED: "undecided",
    Behaviour.UNTRIED: "not-run",
}


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What `check` has found."""

    status: OutcomeStatus
    summary: str
    failure: str | None  # hang, crash, wrong, compile, binary or predicate
    outputs: Outputs = field(repr=False)  # the device's buffers, if the launch ended
    printed: str = field(default="", repr=False)  # by the kernel, on the device
    kernel_faults: tuple[str, ...] = ()  # a driver's bug may come with some too


@dataclass(frozen=True, kw_only=True)
class Result:
    """What `reduce` has come to. The file result.json in `folder` says more."""

    status: str  # reduced, stopped, not-reproduced, slow, kernel-fault or undecided
    summary: str
    failure: str | None
    case: Case | None  # the smallest that fails
    folder: Path
    minimal: bool
    tokens_before: int
    tokens_after: int
    findings: tuple[str, ...]
    workarounds: tuple[str, ...]
    kernel_faults: tuple[str, ...] = ()  # the original's


@dataclass(frozen=True, kw_only=True)
class Progress:
    """The state of a reduction, as `on_progress` gets it."""

    seconds: float
    activity: str
    tokens_before: int
    tokens: int
    device_runs: int
    failing_runs: int
    message: str | None  # a warning, in the one call that brings it


@contextmanager
def _as_input_errors() -> Iterator[None]:
    """Callers get one type for all that ends a command with exit 2."""
    try:
        yield
    except (DriverError, StorageError) as error:
        raise InputError(str(error)) from None


@_as_input_errors()
def check(
    case: Case,
    oracle: str | Predicate | None = None,
    *,
    device: str | None = None,
    icd: PathLike | None = None,
    also: PathLike | Sequence[PathLike] = (),
    reference: PathLike | None = None,
    match: str | None = None,
    timeout: float | None = None,
    tolerance: float | None = None,
    tries: int | None = None,
    allow: Sequence[str] = (),
) -> Outcome:
    """Runs a case on the reference and on the device, as `kreduce check` does."""
    _require_a_case(case)
    with system.scratch_folder() as scratch:
        terms = device, icd, also, reference, match, timeout, tolerance, tries, allow
        settings = _settings(on_disk(case, scratch), oracle, *terms)
        gone = f"{settings.source.parent}/" if settings.source.is_relative_to(scratch) else "\0"
        try:
            (found,) = survey.check(settings, ProgressTracker())
        except InputError as error:
            raise InputError(str(error).replace(gone, "")) from None
    return Outcome(
        status=_STATUSES[found.behaviour],
        summary=found.text.replace(gone, ""),
        failure=str(found.failure.kind) if found.failure else None,
        outputs=found.outputs,
        printed=found.output_bytes.get(PRINTED, b"").decode(errors="replace"),
        kernel_faults=tuple(str(fault).replace(gone, "") for fault in found.faults),
    )


@_as_input_errors()
def reduce(
    case: Case,
    oracle: str | Predicate | None = None,
    *,
    output: PathLike | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    budget: float | None = None,
    max_failures: int | None = None,
    fresh: bool = False,
    experiments: bool = True,
    jobs: int | None = None,
    device: str | None = None,
    icd: PathLike | None = None,
    also: PathLike | Sequence[PathLike] = (),
    reference: PathLike | None = None,
    match: str | None = None,
    timeout: float | None = None,
    tolerance: float | None = None,
    tries: int | None = None,
    allow: Sequence[str] = (),
) -> Result:
    """Shrinks a case while it fails in the same way, as `kreduce KERNEL.cl` does."""
    _require_a_case(case)
    budget = _number("budget", budget)
    max_failures = _count("max_failures", max_failures)
    folder = Path(output or default_folder(case)).absolute()
    terms = device, icd, also, reference, match, timeout, tolerance, tries, allow
    settings = _settings(replace(on_disk(case, folder), jobs=_count("jobs", jobs)), oracle, *terms)
    listener = _Callback(on_progress) if on_progress else Listener()
    progress = ProgressTracker(listener)
    options = ReportOptions(experiments, fresh=fresh)
    result = reduction.reduce(
        settings, folder, options, progress, Budget(progress, budget, max_failures)
    )
    listener.update(progress)
    if result.interrupted:
        raise KeyboardInterrupt(f"the best case so far is in {folder}")
    if result.status == ResultStatus.DEVICE_LOST:
        raise DeviceLostError(result.summary)
    written = json.loads(result.as_json())
    return Result(
        status=written["status"],
        summary=result.summary,
        failure=str(result.failure.kind) if result.failure else None,
        case=as_it_is_in(folder) if result.case else None,
        folder=folder,
        minimal=result.is_minimal,
        tokens_before=written["tokens"]["before"],
        tokens_after=written["tokens"]["after"],
        findings=tuple(each["text"] for each in written["findings"]),
        workarounds=tuple(each["text"] for each in written["workarounds"]),
        kernel_faults=tuple(map(str, result.kernel_faults)),
    )


def _settings(
    files: Settings,
    oracle: str | Predicate | None,
    device: str | None,
    icd: PathLike | None,
    also: PathLike | Sequence[PathLike],
    reference: PathLike | None,
    match: str | None,
    timeout: float | None,
    tolerance: float | None,
    tries: int | None,
    allow: Sequence[str],
) -> Settings:
    return replace(
        files,
        oracle=None if callable(oracle) else oracle,
        predicate=oracle if callable(oracle) else None,
        device=None if device is None else str(device),
        icd=Path(icd) if icd else None,
        also=tuple(map(Path, [also] if isinstance(also, str | os.PathLike) else also)),
        reference=_reference(reference),
        match=match,
        timeout=_number("timeout", timeout),
        tolerance=0.0 if tolerance == 0 else _number("tolerance", tolerance),
        tries=_count("tries", tries),
        allow=(allow,) if isinstance(allow, str) else tuple(allow),
    )


def _reference(given: PathLike | None) -> str | None:
    """A `Path` is always a driver, and a text may be a device's name too."""
    return str(Path(given).absolute()) if isinstance(given, os.PathLike) else given


def _require_a_case(case: object) -> None:
    if not isinstance(case, Case):
        raise InputError(f"{case!r:.60} is not a Case; use Case.from_files or Case.from_source")


def _number(name: str, given: object) -> float | None:
    if given is None:
        return None
    if isinstance(given, Real) and 0 < float(given) < 1e9:
        return float(given)
    raise InputError(f"{name}={given!r}: not a number above zero; give one, or None")


def _count(name: str, given: object) -> int | None:
    if (number := _number(name, given)) and not number.is_integer():
        raise InputError(f"{name}={given!r}: not a whole number; give one, or None")
    return int(number) if number else None


class _Callback(Listener):
    """Calls back in the caller's own thread, and only when something has changed."""

    def __init__(self, callback: Callable[[Progress], object]) -> None:
        self._callback = callback
        self._thread = threading.current_thread()
        self._last: Progress | None = None
        self._messages: list[str] = []

    def warn(self, text: str) -> None:
        self._messages.append(text)

    def update(self, progress: ProgressTracker) -> None:
        if threading.current_thread() is not self._thread:
            return
        now = Progress(
            seconds=progress.seconds,
            activity=progress.activity,
            tokens_before=progress.tokens_before,
            tokens=progress.tokens,
            device_runs=progress.device_runs,
            failing_runs=progress.failing_runs,
            message=None,
        )
        while self._messages:
            self._callback(replace(now, message=self._messages.pop(0)))
        if self._last != (state := replace(now, seconds=0)):
            self._last = state
            self._callback(now)
