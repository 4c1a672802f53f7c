"""Tests candidates ahead of the search. The search still reads the outcomes in its own order."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, partial
from typing import NamedTuple

from kreduce.case.case import Case
from kreduce.case.facts import Visits
from kreduce.oracle.flakiness import Effort
from kreduce.oracle.tester import Bench, Outcome, Verdict
from kreduce.validity.validator import Approval

# Whether the search is sure to want a valid case run, given what the reference has seen of it.
IsDue = Callable[[Case, Visits], bool]


class _Begun(NamedTuple):
    approval: Approval | None
    effort: Effort
    finish: Callable[[], Outcome]


class Scouts:
    """With one job, only the guard works ahead, while the device is busy."""

    def __init__(self, bench: Bench, jobs: int) -> None:
        self._bench = bench
        self._jobs = jobs
        self._threads = ThreadPoolExecutor(jobs)
        self._sent: dict[str, Future[_Begun]] = {}

    def send(self, candidates: Sequence[tuple[Case, Effort]], is_due: IsDue) -> None:
        wanted: dict[str, tuple[Case, Effort]] = {}
        for case, effort in candidates:  # of twins, the search asks about the first
            wanted.setdefault(case.digest, (case, effort))
        for digest in self._sent.keys() - wanted.keys():
            if self._sent[digest].cancel() or self._sent[digest].done():
                del self._sent[digest]
        for digest, (case, effort) in wanted.items():
            if digest not in self._sent:
                self._sent[digest] = self._threads.submit(self._begin, case, effort, is_due)

    def _begin(self, case: Case, effort: Effort, is_due: IsDue) -> _Begun:
        bench = self._bench
        if not (approval := bench.look(case)):
            return _Begun(None, effort, lambda: Outcome(Verdict.INVALID))
        order = bench.order(case, approval, None, effort)
        observed = cache(partial(bench.observe, order))
        if self._jobs > 1 and bench.runs_side_by_side and is_due(case, approval.visits):
            observed()
        return _Begun(approval, effort, lambda: bench.judge(order, observed()))

    def look(self, candidate: Case) -> Approval | None:
        future = self._sent.get(candidate.digest)
        return future.result().approval if future else self._bench.look(candidate)

    def outcome(self, candidate: Case, effort: Effort) -> Outcome:
        if future := self._sent.get(candidate.digest):
            begun = future.result()
            del self._sent[candidate.digest]
            if begun.effort == effort:
                return begun.finish()
        return self._bench.test(candidate, None, effort)

    def recall(self) -> None:
        """Waits until the device and the guard are left alone, and forgets what was begun."""
        wait([future for future in self._sent.values() if not future.cancel()])
        self._sent.clear()

    def close(self) -> None:
        self._bench.progress.is_over = True
        self._threads.shutdown(cancel_futures=True)
        self._bench.progress.is_over = False
