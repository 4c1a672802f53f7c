"""Defines the reduction problem, which is all that sweeps, folding and pumps see of the tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from kreduce.case.case import Case
from kreduce.case.facts import Facts, Visits
from kreduce.errors import EnoughError
from kreduce.execution.budget import Budget
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.requests import RetryLimit
from kreduce.oracle.tester import VerdictKind
from kreduce.progress import ProgressTracker
from kreduce.reducer.best_case import BestCase
from kreduce.reducer.cache import VerdictCache
from kreduce.reducer.candidate import Candidate
from kreduce.reducer.prefetch import Plan, Prefetcher
from kreduce.storage.journal import VALIDATION
from kreduce.validity.reference import Approval
from kreduce.validity.validator import Validator

# A needless run that fails costs a new worker. So the fewer the jobs, the more runs must have
# passed in a row before others are begun ahead.
_PASSES_TIMES_JOBS = 6
# A replay that takes more of the budget than this is cut short.
_BUDGET_SHARE_FOR_REPLAY = 0.25

# Is told of each accepted case, and says whether the search should end with it.
IsEnough = Callable[[Case, Failure], bool]


@dataclass
class ReductionProblem:
    """Tests candidates, through the cache and the prefetcher, and hands winners to `BestCase`."""

    _best: BestCase
    _cache: VerdictCache
    _prefetcher: Prefetcher
    _progress: ProgressTracker
    _budget: Budget
    _is_enough: IsEnough
    _facts: tuple[tuple[Case, Validator], Facts] | None = None
    _is_final: bool = False
    _passes_in_a_row: int = 0
    untested: Case | None = None  # see `leave_untested`

    @property
    def best(self) -> Case:
        return self._best.case

    def consider(self, candidate: Case, pass_name: str) -> bool:
        """Tests a smaller case, which becomes the best if it fails in the same way.

        Returns whether it is now the best. A checkpoint may also take the best back.
        """
        is_known = self._is_known(candidate)
        # A resumed search replays the journal until that ends, or until it has taken too long.
        is_slow = self._progress.seconds > _BUDGET_SHARE_FOR_REPLAY * self._budget.seconds
        if (is_slow or not is_known) and self._best.end_replay():
            self._best.confirm()
            return False
        if self.is_interesting(candidate, pass_name):
            self._best.accept(candidate)
            self.credit([pass_name])
            if self._is_enough(candidate, self._best.failure) and self._best.confirm():
                raise EnoughError
        self._best.checkpoint_if_due(candidate, is_known)
        return self.best is candidate

    def is_interesting(self, case: Case, pass_name: str) -> bool:
        """Whether a case of any size is valid and fails in the same way."""
        cache = self._cache
        self._begin(pass_name)
        while retries := cache.owed(case, self.launches_per_candidate):
            if cache.has_negative_verdict(case) or case.digest not in cache.visits:
                self._count_a_try(pass_name)
            if not cache.recall_verdict(case):
                with self._budget.timing("test"):
                    verdict = self._prefetcher.test(self._best.tester, case, retries)
                if verdict.is_same_failure and verdict.failure:
                    self._best.pin(verdict.failure)
                if verdict.kind != VerdictKind.INVALID:
                    self._passes_in_a_row = 0 if verdict.failure else self._passes_in_a_row + 1
                cache.record_verdict(case, verdict)
        return cache.fails(case)

    def validate(self, case: Case, pass_name: str = "") -> Visits | None:
        """Runs a case on the reference alone, and says how often each of its branches ran.

        Returns None if the case is invalid, or is known not to fail.
        """
        cache = self._cache
        self._begin(pass_name)
        if cache.is_refused(case.digest, self.launches_per_candidate):
            return None
        if case.digest not in cache.visits:
            self._count_a_try(pass_name)
            if not cache.recall_validation(case):
                with self._budget.timing("validation"):
                    outcome = self._prefetcher.validate(self._best.tester, case)
                visits = outcome.visits if isinstance(outcome, Approval) else None
                cache.record_validation(case, visits)
        return cache.visits[case.digest]

    def facts(self, case: Case) -> Facts:
        """Returns what the reference can tell the passes about a case."""
        validator = self._best.tester.validator
        if self._facts is None or self._facts[0] != (case, validator):
            facts = replace(validator.facts(case), count_visits=lambda: self.validate(case) or {})
            self._facts = (case, validator), facts
        return self._facts[1]

    def known_visits(self, case: Case) -> Visits | None:
        """Is like `validate`, but runs nothing, so any thread may call it."""
        return self._cache.visits.get(case.digest)

    def prefetch(
        self,
        candidates: Sequence[Candidate],
        is_wanted: Callable[[Candidate, Case], bool] = lambda candidate, case: True,
        will_run: Callable[[Candidate, Case, Visits], bool] = lambda candidate, case, visits: True,
    ) -> bool:
        """Begins work on the candidates that will be asked about next, unless one of them wins.

        `is_wanted` is asked about a candidate's draft, and then about its case. Returns whether
        there is time and room to work on one more.
        """
        cache = self._cache

        def owed(candidate: Candidate, case: Case) -> RetryLimit | None:
            if case.rank >= candidate.base.rank or not is_wanted(candidate, case):
                return None
            visits = cache.visits.get(case.digest)
            if visits is not None and not will_run(candidate, case, visits):
                return None
            if cache.is_journalled(case) or cache.is_journalled(case, VALIDATION):
                return None
            return cache.owed(case, self.launches_per_candidate)

        def may_need_work(candidate: Candidate) -> bool:
            if not candidate.cleaners:
                return owed(candidate, candidate.draft) is not None
            return not self._is_refused(candidate) and is_wanted(candidate, candidate.draft)

        def may_run(candidate: Candidate, case: Case, visits: Visits) -> bool:
            is_worth_it = self._passes_in_a_row * self._prefetcher.jobs >= _PASSES_TIMES_JOBS
            return is_worth_it and will_run(candidate, case, visits)

        plan = Plan(may_need_work, owed, may_run)
        return self._prefetcher.begin(self._best.tester, candidates, plan)

    def make(self, candidate: Candidate) -> Case | None:
        """Returns a candidate's case. It is not tidied again if that case has been refused."""
        self._begin(candidate.by.name)
        if self._is_refused(candidate):
            return None
        case = self._prefetcher.make(candidate)
        if candidate.cleaners:
            self._cache.tidied[candidate.draft.digest] = case.digest
        return case

    def _is_refused(self, candidate: Candidate) -> bool:
        digest = candidate.draft.digest
        made = self._cache.tidied.get(digest) if candidate.cleaners else None
        return bool(made and self._cache.is_refused(made, self.launches_per_candidate))

    @property
    def is_about_the_output(self) -> bool:
        """Whether a wrong result has been seen, and counts as the failure."""
        return Kind.WRONG in self._best.tester.signature.pinned

    @property
    def are_failures_costly(self) -> bool:
        return self._best.tester.are_failures_costly

    def was_run(self, case: Case) -> bool:
        """Whether `validate` has approved it, and it has then been run without the failure."""
        cache = self._cache
        return cache.has_negative_verdict(case) and cache.visits.get(case.digest) is not None

    def was_fatal_otherwise(self, case: Case) -> bool:
        """Whether its launch hung or crashed in another way, which costs as much as a win."""
        return case.digest in self._cache.fatal_otherwise

    def credit(self, pass_names: Sequence[str]) -> None:
        """Counts a win for each pass that had a part in the last accepted case."""
        self._progress.wins.update(pass_names)

    def leave_untested(self, case: Case) -> None:
        """Notes that the search was cut short at this case, which is valid but has not been run."""
        self.untested = case

    def _begin(self, pass_name: str) -> None:
        if pass_name:
            self._progress.note_pass(pass_name)
        self._budget.heartbeat()

    def _count_a_try(self, pass_name: str) -> None:
        if pass_name:
            self._progress.tested += 1
            self._progress.tries[pass_name] += 1

    def _is_known(self, case: Case) -> bool:
        return not self._cache.owed(case, self.launches_per_candidate) or self._cache.is_journalled(
            case
        )

    @property
    def launches_per_candidate(self) -> int:
        """How many launches a candidate gets before it is taken to pass."""
        return self._best.tester.flakiness.tries(self._is_final)

    def choose_launches(self, is_final: bool) -> int:
        """The final sweeps give a flaky failure more launches. Returns the number."""
        self._is_final = is_final
        return self.launches_per_candidate
