"""Works on candidates before the search asks about them.

The search still reads the verdicts in its own order, so the number of jobs never changes its way.
With one job only the validator works ahead, while the device is busy.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from kreduce.case.case import Case
from kreduce.case.facts import Visits
from kreduce.execution.budget import Budget
from kreduce.execution.requests import RetryLimit
from kreduce.execution.runs import Run
from kreduce.oracle.tester import Tester, Verdict, VerdictKind
from kreduce.validity.checks import Fault
from kreduce.validity.reference import Approval

# Says whether the search is sure to want a valid case run, given how often its branches ran.
WillRun = Callable[[Case, Visits], bool]


class _Prefetched(NamedTuple):
    validation: Approval | Fault
    retries: RetryLimit
    run: Run | None = None


class Prefetcher:
    """Validates candidates in threads, and runs them there if that is safe."""

    def __init__(self, jobs: int, budget: Budget) -> None:
        self._budget = budget
        self.jobs = jobs
        self._threads = ThreadPoolExecutor(jobs)
        self._begun: dict[str, Future[_Prefetched]] = {}

    def begin(
        self, tester: Tester, candidates: Iterable[tuple[Case, RetryLimit]], will_run: WillRun
    ) -> None:
        """Begins work on these candidates, and drops what is waiting or done for others."""
        wanted: dict[str, tuple[Case, RetryLimit]] = {}
        for case, retries in candidates:  # of two that are alike, the search asks about the first
            wanted.setdefault(case.digest, (case, retries))
        for digest in self._begun.keys() - wanted.keys():
            if self._begun[digest].cancel() or self._begun[digest].done():
                del self._begun[digest]
        for digest, (case, retries) in wanted.items():
            if digest not in self._begun:
                future = self._threads.submit(self._work_on, tester, case, retries, will_run)
                self._begun[digest] = future

    def _work_on(
        self, tester: Tester, case: Case, retries: RetryLimit, will_run: WillRun
    ) -> _Prefetched:
        validation = tester.validate(case)
        may_run = self.jobs > 1 and tester.can_run_in_parallel
        if isinstance(validation, Approval) and may_run and will_run(case, validation.visits):
            run = tester.run(case, validation, tester.search_policy(validation, retries))
            return _Prefetched(validation, retries, run)
        return _Prefetched(validation, retries)

    def validate(self, tester: Tester, case: Case) -> Approval | Fault:
        """Returns what `tester.validate` would."""
        future = self._begun.get(case.digest)
        return future.result().validation if future else tester.validate(case)

    def test(self, tester: Tester, case: Case, retries: RetryLimit) -> Verdict:
        """Returns what `tester.test` would, and makes only the steps that are not yet made."""
        if future := self._begun.get(case.digest):
            validation, planned, run = future.result()
            del self._begun[case.digest]  # only now, so that `drain` knows it after an interrupt
            if planned == retries:
                if isinstance(validation, Fault):
                    return Verdict(VerdictKind.INVALID)
                run = run or tester.run(case, validation, tester.search_policy(validation, retries))
                return tester.judge(case, validation, run)
        return tester.test(case, None, retries)

    def drain(self) -> None:
        """Waits until the device and the reference are idle, and forgets what was begun."""
        wait([future for future in self._begun.values() if not future.cancel()])
        self._begun.clear()

    def close(self) -> None:
        with self._budget.limited_to(0):  # which abandons the runs in flight
            self._threads.shutdown(cancel_futures=True)
