"""Settles the differences between a device's output of a large launch and a quick reference's.

The quick reference may round in another way, or have a bug of its own. So the largest difference
is traced to the work-groups that write it, and those run on Oclgrind with all their alternatives.
That either proves the device wrong there, or clears it, and then the next largest is taken.
"""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.case.case import Case
from kreduce.case.launch import Argument, Launch
from kreduce.case.windows import Window, windowed
from kreduce.validity.alternatives import Alternative
from kreduce.validity.checks import TOO_BIG, UNSUPPORTED, Fault
from kreduce.validity.large.independence import with_free_work_items
from kreduce.validity.outputs import element_dtype, error_sizes, wrong_numbers
from kreduce.validity.reference import Approval, Reviewed

Buffers = Mapping[str, bytes]
Run = Callable[[Case], Approval | Fault]
# Runs a window on Oclgrind, on a part of each buffer that holds the given bytes. It returns the
# outcome, and the ranges of the buffers that it has cut down.
LookCloser = Callable[[Case, Mapping[str, range]], tuple[Approval | Fault, Mapping[str, range]]]

_MOST_WORK_ITEMS = 64  # in a closer look, unless one work-group has more
_LOOKS_BEFORE_ANOTHER_REFERENCE = 3
_MOST_LOOKS = 12
_MOST_BYTES_FOR_WHOLE_RUNS = 64 << 20  # the outputs of a dozen runs are held at once
_SLIGHT = 2  # integer steps or tolerances, which is how far rounding mostly goes


@dataclass
class Reviewer:
    """Reviews outputs of one case, whose work-groups must be independent."""

    case: Case
    quick: Approval  # from the quick reference
    tolerance: float
    look_closer: LookCloser
    on_the_device: Run
    on_the_reference: Run
    other_references: Sequence[Run]  # for when the quick one turns out to be wrong
    alternatives: Callable[[], Sequence[Alternative]]  # of the whole launch, if that is affordable
    show: Callable[[str], None]
    passes_over_slight_errors: bool = False  # as they were legal in an earlier launch of the kernel
    _last: tuple[Buffers, Reviewed] | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __call__(self, output: Buffers) -> Reviewed:
        with self._lock:
            if not (self._last and self._last[0] == output):
                self._last = output, _Review(self, output).result()
            return self._last[1]


@dataclass
class _Review:
    """The review of one output."""

    terms: Reviewer
    output: Buffers
    _outvoted: int = 0  # how often Oclgrind has sided with the device against the quick reference

    @property
    def _launch(self) -> Launch:
        assert self.terms.case.launch
        return self.terms.case.launch

    @property
    def _expected(self) -> dict[str, bytes]:
        return self.terms.quick.expected or {}

    @cached_property
    def _errors(self) -> dict[Argument, NDArray[np.float32]]:
        """How far off each element of the buffers that differ is, or 0 once that is settled."""
        errors = {}
        for each in self._launch.passed:
            actual = self.output.get(each.name)
            if actual and actual != (expected := self._expected[each.name]):
                errors[each] = error_sizes(each, actual, expected, self.terms.tolerance)
                if self.terms.quick.share < 1:  # the reference may not have got to the others
                    errors[each][_rows(each, expected) == _rows(each, each.data)] = 0
        return errors

    def result(self) -> Reviewed:
        errors = self._errors
        looks = Counter[Argument]()
        least = dict.fromkeys(errors, _SLIGHT * self.terms.passes_over_slight_errors)
        while looks.total() < _MOST_LOOKS and (pending := self._pending(least)):
            self.terms.show("looking at the values that differ")
            argument = min(pending, key=looks.__getitem__)
            size = pending[argument]
            if not looks:  # An early work-group makes the simpler case, so any large error will do.
                size = min(math.sqrt(size) + _SLIGHT, size)
            if settled := self._look_at(argument, int((errors[argument] >= size).argmax())):
                return settled
            looks[argument] += 1
            if not self._pending(least):
                break
            if self._outvoted and looks.total() == _LOOKS_BEFORE_ANOTHER_REFERENCE:
                self._ask_another_reference()
            elif not (self._outvoted or self._has_whole_runs):
                least[argument] = _SLIGHT
        return Reviewed(self._expected, int(sum(map(np.count_nonzero, errors.values()))))

    def _pending(self, least: Mapping[Argument, float]) -> dict[Argument, float]:
        """Returns the largest error of each buffer that has one above its limit."""
        largest = {each: float(sizes.max()) for each, sizes in self._errors.items()}
        return {each: size for each, size in largest.items() if size > least[each]}

    @cached_property
    def _has_whole_runs(self) -> bool:
        """Weighs each error against how far the whole launch's alternatives move that value."""
        if sum(len(each.data) for each in self._errors) > _MOST_BYTES_FOR_WHOLE_RUNS:
            return False
        alternatives = self.terms.alternatives()
        for each, sizes in self._errors.items():
            runs = self.output[each.name], self._expected[each.name], self.terms.tolerance
            np.minimum(sizes, error_sizes(each, *runs, alternatives), out=sizes)
        return not any(each.obstacle for each in alternatives)

    def _ask_another_reference(self) -> None:
        terms = self.terms
        if other := first_output(terms.other_references, terms.case):
            for each, sizes in self._errors.items():
                runs = self.output[each.name], other[each.name], terms.tolerance
                np.minimum(sizes, error_sizes(each, *runs), out=sizes)

    def _without_a_look(self) -> Reviewed:
        """Oclgrind cannot run a window, so all stands that the alternatives do not excuse."""
        terms = self.terms
        wrong = {}
        for each, sizes in self._errors.items():
            runs = self.output[each.name], self._expected[each.name], terms.tolerance
            is_wrong = wrong_numbers(each, *runs, terms.alternatives()).any(axis=1)
            wrong[each] = np.flatnonzero(is_wrong & (sizes > 0))
        return self._proven(None, wrong)

    def _look_at(self, argument: Argument, index: int) -> Reviewed | None:
        """Settles an element, with all that its window writes. Returns those that are wrong."""
        size = element_dtype(argument).itemsize
        place = range(index * size, (index + 1) * size)
        case = with_free_work_items(self.terms.case)
        windows = self._writers(case, argument, place)
        window = next(windows)
        while True:
            outcome, ranges = self.terms.look_closer(windowed(case, window), {argument.name: place})
            if isinstance(outcome, Fault) and outcome.check in (TOO_BIG, UNSUPPORTED, "build"):
                return self._without_a_look()
            if isinstance(outcome, Fault):  # the window's own examination will say what that means
                return self._proven(window, {argument: np.array([index])})
            at = place.start - ranges.get(argument.name, range(0)).start
            after = (outcome.expected or {})[argument.name][at : at + size]
            is_written = after != argument.data[place.start : place.stop]
            if is_written or not (other := next(windows, None)):
                break
            window = other
        wrong = {
            each: self._settle(each, outcome, ranges, index if each is argument else None)
            for each in self._errors
        }
        return self._proven(window, wrong) if any(map(len, wrong.values())) else None

    def _settle(
        self, argument: Argument, close: Approval, ranges: Mapping[str, range], index: int | None
    ) -> NDArray[np.intp]:
        """Holds what a window writes to one buffer against Oclgrind. Returns the wrong elements."""
        name = argument.name
        span = ranges.get(name, range(len(argument.data)))
        first = span.start // element_dtype(argument).itemsize
        right = (close.expected or {})[name]
        before, actual, quick = (
            data[span.start : span.stop]
            for data in (argument.data, self.output[name], self._expected[name])
        )
        is_its_own = _rows(argument, right) != _rows(argument, before)
        if index is not None:
            is_its_own[index - first] = True
        errors = self._errors[argument][first : first + len(is_its_own)]
        is_open = is_its_own & (errors > 0)
        errors[is_open] = 0

        def wrong_in(data: bytes) -> NDArray[np.intp]:
            own = np.where(is_open, _rows(argument, data), _rows(argument, right)).tobytes()
            terms = argument, own, right, self.terms.tolerance
            is_wrong = wrong_numbers(*terms)
            if is_wrong.any():
                is_wrong = wrong_numbers(*terms, close.alternatives())
            return first + np.flatnonzero(is_wrong.any(axis=1))

        wrong = wrong_in(actual)
        is_slight = not is_open.any() or self._is_slight(argument, quick, right, is_open)
        self._outvoted += not (len(wrong) or is_slight) and bool(len(wrong_in(quick)))
        return wrong

    def _is_slight(
        self, argument: Argument, data: bytes, right: bytes, where: NDArray[np.bool_]
    ) -> bool:
        return bool(
            error_sizes(argument, data, right, self.terms.tolerance)[where].max() <= _SLIGHT
        )

    def _proven(
        self, window: Window | None, wrong: Mapping[Argument, NDArray[np.intp]]
    ) -> Reviewed:
        taken = {
            each.name: mixed(each, self._expected[each.name], self.output[each.name], indices)
            for each, indices in wrong.items()
        }
        return Reviewed(self._expected | taken, window=window)

    def _writers(self, case: Case, argument: Argument, place: range) -> Iterator[Window]:
        """Yields the window that changes some bytes on the device, and that on the reference."""
        terms = self.terms

        def changes(buffers: Buffers | None) -> bool:
            data = (buffers or {}).get(argument.name, argument.data)
            return data[place.start : place.stop] != argument.data[place.start : place.stop]

        def bisected(run: Run) -> Window:
            """Cuts between the launch's own groups first, since a driver builds for each size."""
            window = Window.of(self._launch)
            for cut in (terms.case, case):
                launch = cut.launch
                assert launch
                while window.groups(launch) > 1 and window.work_items > _MOST_WORK_ITEMS:
                    head, tail = window.parts(launch, 2)
                    window = head if changes(first_output([run], windowed(cut, head))) else tail
            return window

        if changes(self.output):
            yield bisected(terms.on_the_device)
        if changes(self._expected):
            yield bisected(terms.on_the_reference)


def first_output(references: Sequence[Run], case: Case) -> Buffers | None:
    outcomes = (run(case) for run in references)
    return next((each.expected for each in outcomes if isinstance(each, Approval)), None)


def mixed(argument: Argument, base: bytes, other: bytes, indices: NDArray[np.intp]) -> bytes:
    """Returns a buffer with some of its elements, in rising order, taken from another."""
    if not len(indices):
        return base
    rows = _rows(argument, base)
    first = indices[0]
    middle = rows[first : indices[-1] + 1].copy()  # to copy only this spares memory
    middle[indices - first] = _rows(argument, other)[indices]
    return b"".join(part.data for part in (rows[:first], middle, rows[indices[-1] + 1 :]))


def _rows(argument: Argument, data: bytes) -> NDArray[Any]:
    """Views data as elements that are equal only if all their bytes are."""
    size = element_dtype(argument).itemsize
    return np.frombuffer(data, f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")
