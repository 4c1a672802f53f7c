"""Remembers the verdicts on candidates, in memory and in the journal.

One failing launch is proof. Launches without the failure are only evidence, so they are counted,
and added to on demand.
"""

import sys

from kreduce.case.case import Case
from kreduce.case.facts import Visits
from kreduce.execution.failures import Kind
from kreduce.execution.protocol import Phase
from kreduce.execution.requests import RetryLimit
from kreduce.oracle.tester import Verdict, VerdictKind
from kreduce.storage.journal import VALIDATION, VERDICT, Entry, Journal

# These stand in the place of a count of launches: the case fails, or is not to be run again.
_FAILS = -1
_REFUSED = sys.maxsize


class VerdictCache:
    """What is known of each candidate, by its digest. It runs nothing itself."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._clean_launches: dict[str, int] = {}  # that each case has had without failing
        self.visits: dict[str, Visits | None] = {}  # of each validated case; None if it is invalid
        self.tidied: dict[str, str] = {}  # for the digest of a draft, that of its case
        self.fatal_otherwise: set[str] = set()  # cases whose launch hung or crashed in another way
        self.others: dict[str, Case] = {}  # the smallest case of each other family of failure

    def fails(self, case: Case) -> bool:
        return self._clean_launches.get(case.digest) == _FAILS

    def has_negative_verdict(self, case: Case) -> bool:
        """Whether it has been run without the failure, or has been refused."""
        return self._clean_launches.get(case.digest, _FAILS) != _FAILS

    def owed(self, case: Case, launches: int) -> RetryLimit | None:
        """Returns the launches that a case still needs, if each candidate gets so many."""
        passed = self._clean_launches.get(case.digest, 0)
        is_settled = passed == _FAILS or self.is_refused(case.digest, launches)
        return None if is_settled else RetryLimit(launches - passed, after=passed)

    def is_refused(self, digest: str, launches: int) -> bool:
        """Whether a case has had about so many launches without failing, or is to get none."""
        # A few launches more are not worth another build.
        return 4 * self._clean_launches.get(digest, 0) >= 3 * launches

    def is_journalled(self, case: Case, kind: str = VERDICT) -> bool:
        """Whether an earlier command has left the next entry of this kind for the case."""
        return self._journal.peek(f"{kind} {case.digest}") is not None

    def recall_validation(self, case: Case) -> bool:
        """Takes the case's validation from the journal. Returns whether it was there."""
        if entry := self._journal.recall(f"{VALIDATION} {case.digest}"):
            self._note_validation(case, entry["visits"])
        return bool(entry)

    def record_validation(self, case: Case, visits: Visits | None) -> None:
        self._journal.record(f"{VALIDATION} {case.digest}", {"visits": visits})
        self._note_validation(case, visits)

    def _note_validation(self, case: Case, visits: Visits | None) -> None:
        self.visits[case.digest] = visits
        if visits is None:
            self._clean_launches.setdefault(case.digest, _REFUSED)

    def recall_verdict(self, case: Case) -> bool:
        """Takes the case's next verdict from the journal. Returns whether it was there."""
        if entry := self._journal.recall(f"{VERDICT} {case.digest}"):
            self._note_verdict(case, entry)
        return bool(entry)

    def record_verdict(self, case: Case, verdict: Verdict) -> None:
        entry: Entry = {"passes": _REFUSED}
        if verdict.kind == VerdictKind.PASSES:
            entry["passes"] = self._clean_launches.get(case.digest, 0) + verdict.launches
        elif verdict.is_same_failure and not verdict.is_by_chance:
            entry["passes"] = _FAILS
        elif verdict.kind == VerdictKind.OTHER_FAILURE and verdict.failure:
            entry["other"] = verdict.failure.generalized.family
            is_running = verdict.failure.phase == Phase.RUNNING
            entry["is_fatal"] = is_running and verdict.failure.kind in (Kind.HANG, Kind.CRASH)
        self._journal.record(f"{VERDICT} {case.digest}", entry)
        self._note_verdict(case, entry)

    def _note_verdict(self, case: Case, entry: Entry) -> None:
        if (family := entry.get("other")) and case.rank <= self.others.get(family, case).rank:
            self.others[family] = case
        if entry.get("is_fatal"):
            self.fatal_otherwise.add(case.digest)
        self._clean_launches[case.digest] = entry["passes"]

    def refuse(self, case: Case) -> None:
        """Takes back a case's failure, for a replay too."""
        self._clean_launches[case.digest] = _REFUSED
        self._journal.revise(f"{VERDICT} {case.digest}", {"passes": _REFUSED})

    def forget_failures(self) -> None:
        """Has cases that failed tested again, for when the test has become stricter."""
        self._clean_launches = {
            digest: count for digest, count in self._clean_launches.items() if count != _FAILS
        }
