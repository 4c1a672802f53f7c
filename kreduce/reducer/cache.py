"""Whether candidates fail: from memory, from the journal, or by a test.

One failure is proof. Passes are only evidence, so they are counted, and added to on demand.
"""

import sys
from collections.abc import Sequence

from kreduce.case.case import Case
from kreduce.case.facts import Visits
from kreduce.oracle.flakiness import Effort
from kreduce.oracle.tester import Bench, Verdict
from kreduce.reducer.answers import LOOK, VERDICT
from kreduce.reducer.prefetch import IsDue, Scouts

_FAILS = -1
_NEVER = sys.maxsize


class Verdicts:
    def __init__(self, bench: Bench, jobs: int) -> None:
        self._bench = bench
        self._scouts = Scouts(bench, jobs)
        self._passes: dict[str, int] = {}  # by digest: the launches that it passed, or as above
        self._visits: dict[str, Visits | None] = {}  # by digest, of the cases looked at
        self.others: dict[str, Case] = {}  # the smallest case of each other family of failure

    def close(self) -> None:
        self._scouts.close()

    def pause(self) -> None:
        """Leaves the device and the guard alone until the next candidate."""
        self._scouts.recall()

    def forget_failures(self) -> None:
        self.pause()
        self._passes = {digest: count for digest, count in self._passes.items() if count != _FAILS}

    def refuse(self, case: Case) -> None:
        self._passes[case.digest] = _NEVER
        self._bench.journal.revise(_question(case), {"passes": _NEVER})

    def _owed(self, case: Case) -> Effort | None:
        passed = self._passes.get(case.digest, 0)
        wanted = self._bench.odds.tries
        # A few launches more are not worth another build.
        is_settled = passed == _FAILS or 4 * passed >= 3 * wanted
        return None if is_settled else Effort(wanted - passed, after=passed)

    def is_known(self, case: Case) -> bool:
        return not self._owed(case) or self._bench.journal.peek(_question(case)) is not None

    def foresee(self, candidates: Sequence[Case], is_due: IsDue) -> None:
        unknown = (case for case in candidates if not self._is_on_record(case, is_due))
        self._scouts.send(
            [(case, effort) for case in unknown if (effort := self._owed(case))], is_due
        )

    def _is_on_record(self, case: Case, is_due: IsDue) -> bool:
        if (visits := self._visits.get(case.digest)) is not None and not is_due(case, visits):
            return True
        return self.is_known(case) or self._bench.journal.peek(_look_question(case)) is not None

    def look(self, case: Case, pass_name: str) -> Visits | None:
        """None if it is invalid or is known not to fail. A pass is charged for a new case."""
        journal = self._bench.journal
        question = _look_question(case)
        if self._passes.get(case.digest, _FAILS) != _FAILS and not self._owed(case):
            return None
        if case.digest not in self._visits:
            self._count(pass_name)
            if not (answer := journal.recall(question)):
                approval = self._scouts.look(case)
                journal.record(question, answer := {"visits": approval and approval.visits})
            self._visits[case.digest] = answer["visits"]
            if answer["visits"] is None:
                self._passes.setdefault(case.digest, _NEVER)
        return self._visits[case.digest]

    def _count(self, pass_name: str) -> None:
        if pass_name:
            self._bench.progress.tested += 1
            self._bench.progress.tries[pass_name] += 1

    def fails(self, case: Case, pass_name: str) -> bool:
        journal = self._bench.journal
        while effort := self._owed(case):
            if case.digest in self._passes or case.digest not in self._visits:
                self._count(pass_name)
            if not (answer := journal.recall(_question(case))):
                outcome = self._scouts.outcome(case, effort)
                counts = {
                    Verdict.SAME_FAILURE: _NEVER if outcome.is_by_chance else _FAILS,
                    Verdict.PASSES: effort.after + outcome.launches,
                }
                answer = {"passes": counts.get(outcome.verdict, _NEVER)}
                if outcome.verdict == Verdict.OTHER_FAILURE and outcome.failure:
                    answer["other"] = outcome.failure.family
                journal.record(_question(case), answer)
            if (family := answer.get("other")) and case.rank <= self.others.get(family, case).rank:
                self.others[family] = case
            self._passes[case.digest] = answer["passes"]
        return self._passes[case.digest] == _FAILS


def _question(case: Case) -> str:
    return f"{VERDICT} {case.digest}"


def _look_question(case: Case) -> str:
    return f"{LOOK} {case.digest}"
