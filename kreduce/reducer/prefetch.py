"""Makes, validates and runs candidates before the search asks about them.

The search still reads the results in its own order, so the number of jobs never changes its way.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from threading import Event
from typing import Any, NamedTuple

from kreduce.case.case import Case, Form
from kreduce.case.facts import Visits
from kreduce.execution.budget import Budget
from kreduce.execution.executor import Executor
from kreduce.execution.pool import Pool
from kreduce.execution.requests import RetryLimit
from kreduce.execution.runs import Run
from kreduce.oracle.tester import Tester, Verdict, VerdictKind, validation_of
from kreduce.reducer.candidate import Candidate, tidied
from kreduce.reducer.processes import ProcessLostError, SearchProcess
from kreduce.validity.checks import Fault
from kreduce.validity.reference import Approval
from kreduce.validity.validator import Validator

# On a smaller case, threads seldom wait for each other's parsing.
_LEAST_TOKENS_FOR_PROCESSES = 800
_MOST_BYTES_FOR_PROCESSES = 16 << 20  # each of them holds a copy of the launch's data
# A case that is validated for a chain of edits may be run several candidates later.
_KEPT_VALIDATIONS = 12
# Each holds its case's tree and many outputs, so only the last of a larger case is kept.
_MOST_KEPT_TOKENS = 10_000
_MOST_KEPT_BYTES = 1 << 19
_CANDIDATES_PER_JOB = 2  # so that a thread goes on while the search waits for a slower one


class Plan(NamedTuple):
    """Predicts what the search will ask. Threads call it, and a wrong answer only costs time."""

    may_need_work: Callable[[Candidate], bool]
    # Returns the launches that a candidate's case would get, or None if it needs no work.
    owed: Callable[[Candidate, Case], RetryLimit | None]
    # Says whether a valid case, whose branches ran so often, is sure to be run.
    will_run: Callable[[Candidate, Case, Visits], bool]


class _Prefetched(NamedTuple):
    case: Case
    validation: Approval | Fault | None = None
    run: tuple[RetryLimit, Run] | None = None


class _Work(NamedTuple):
    future: Future[_Prefetched]
    is_dropped: Event


class Prefetcher:
    """Works on each candidate in a thread, which leaves long parsing to a process."""

    def __init__(self, jobs: int, budget: Budget, executor: Executor | None = None) -> None:
        """Without an executor, it starts no process."""
        self._budget = budget
        self.jobs = jobs
        self._threads = ThreadPoolExecutor(jobs)
        self._processes = Pool([SearchProcess(executor) for _ in range(jobs)] if executor else [])
        self._announced: dict[Candidate, _Work | None] = {}  # with None if it needs no work
        self._refusals = 0  # since the last win
        self._dropped: list[Future[_Prefetched]] = []
        self._last: _Prefetched | None = None  # of the candidate that the search has now
        self._validations: dict[str, Approval | Fault] = {}  # by digest, the oldest first
        self._validator: Validator | None = None  # that has given those

    def begin(self, tester: Tester, candidates: Sequence[Candidate], plan: Plan) -> bool:
        """Begins work on these candidates, and drops the work on all others.

        Returns whether the first is still being worked on, and there is room for one more.
        No candidates are announced after a win.
        """
        self._drop(self._announced.keys() - set(candidates))
        self._refusals = self._refusals if candidates else 0
        # After so many refusals in a row, about as many more are likely. Work past a win is lost.
        room = min(1 + self._refusals, _CANDIDATES_PER_JOB * self.jobs)
        if room == 1 or self.jobs == 1:
            return False
        for candidate in (each for each in candidates if each not in self._announced):
            # The search asks only about the first of two that are alike.
            is_new = all(each.draft.digest != candidate.draft.digest for each in self._begun)
            self._announced[candidate] = None
            if is_new and plan.may_need_work(candidate):
                is_dropped = Event()
                future = self._threads.submit(self._work_on, tester, candidate, plan, is_dropped)
                self._announced[candidate] = _Work(future, is_dropped)
        first = self._announced[candidates[0]]
        return bool(first and not first.future.done() and len(self._begun) < room)

    @property
    def _begun(self) -> list[Candidate]:
        return [candidate for candidate, work in self._announced.items() if work]

    def _drop(self, candidates: Iterable[Candidate]) -> None:
        self._dropped = [each for each in self._dropped if not each.done()]
        for candidate in list(candidates):
            if work := self._announced.pop(candidate):
                work.is_dropped.set()
                work.future.cancel()
                self._dropped.append(work.future)

    def _work_on(
        self, tester: Tester, candidate: Candidate, plan: Plan, is_dropped: Event
    ) -> _Prefetched:
        case = candidate.draft
        can_validate = tester.validator.can_work_ahead
        with self._budget.abandoning_on(is_dropped), self._caller(case) as call:
            if candidate.cleaners:
                case = call(tidied, case, candidate.cleaners)
            retries = plan.owed(candidate, case)
            if is_dropped.is_set() or not (retries and can_validate):
                return _Prefetched(case)
            validation = call(validation_of, case, tester.validator)
        may_run = tester.can_run_in_parallel and not (tester.is_serial or is_dropped.is_set())
        if isinstance(validation, Fault) or not may_run:
            return _Prefetched(case, validation)
        if not plan.will_run(candidate, case, validation.visits):
            return _Prefetched(case, validation)
        with self._budget.abandoning_on(is_dropped):
            run = tester.run(case, validation, tester.search_policy(validation, retries))
        return _Prefetched(case, validation, (retries, run))

    @contextmanager
    def _caller(self, case: Case) -> Iterator[Callable[..., Any]]:
        """Yields what calls a function for this case: in one process if that pays, or else here."""
        pays = case.tokens >= _LEAST_TOKENS_FOR_PROCESSES
        # Only this process can expand macros, since that may ask the device.
        can_go = case.form != Form.MACROS and case.data_bytes <= _MOST_BYTES_FOR_PROCESSES
        if not (self._processes.members and pays and can_go):
            yield lambda function, *arguments: function(*arguments)
            return
        with self._processes.borrowed(lambda each: (each.is_cold,)) as process:

            def call(function: Callable[..., Any], *arguments: object) -> Any:
                with suppress(ProcessLostError):
                    return process.call(function, *arguments)
                return function(*arguments)

            yield call

    def make(self, candidate: Candidate) -> Case:
        """Returns the candidate's case, and keeps what else is known of it for the next calls."""
        self._refusals += 1  # unless it wins
        if not (work := self._announced.get(candidate)):
            return tidied(candidate.draft, candidate.cleaners)
        self._last = work.future.result()
        return self._last.case

    def validate(self, tester: Tester, case: Case) -> Approval | Fault:
        """Returns what `tester.validate` would."""
        kept = self._validations if tester.validator is self._validator else {}
        validation = self._known_of(case).validation or kept.pop(case.digest, None)
        kept[case.digest] = validation = validation or tester.validate(case)
        is_small = case.tokens <= _MOST_KEPT_TOKENS and case.data_bytes <= _MOST_KEPT_BYTES
        most = _KEPT_VALIDATIONS if is_small else 1
        self._validations = dict(list(kept.items())[-most:])
        self._validator = tester.validator
        return validation

    def _known_of(self, case: Case) -> _Prefetched:
        return self._last if self._last and self._last.case is case else _Prefetched(case)

    def test(self, tester: Tester, case: Case, retries: RetryLimit) -> Verdict:
        """Returns what `tester.test` would, and makes only the steps that are not yet made."""
        validation = self.validate(tester, case)
        if isinstance(validation, Fault):
            return Verdict(VerdictKind.INVALID)
        planned, run = self._known_of(case).run or (None, None)
        self._last = None  # a run serves only once
        if not run or planned != retries:
            run = tester.run(case, validation, tester.search_policy(validation, retries))
        return tester.judge(case, validation, run)

    def drain(self) -> None:
        """Waits until the device and the reference are idle, and forgets what was begun."""
        self._drop(self._announced)
        wait([each for each in self._dropped if not each.cancelled()])
        self._last = None

    def close(self) -> None:
        self._drop(self._announced)
        self._threads.shutdown()
        self._processes.close()
