"""Whether candidates fail: from memory, from the journal, or by a test.

One failure is proof. Passes are only evidence, so they are counted, and added to on demand.
"""

import sys
from collections.abc import Sequence

from kreduce.case.case import Case
from kreduce.trials.bench import Bench, Verdict
from kreduce.trials.odds import Effort
from kreduce.trials.scouts import Scouts

_FAILS, _NEVER = -1, sys.maxsize


class Verdicts:
    def __init__(self, bench: Bench, jobs: int) -> None:
        self._bench = bench
        self._scouts = Scouts(bench, jobs)
        self._passes: dict[str, int] = {}  # by digest: the launches that it passed, or as above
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
        passed, wanted = self._passes.get(case.digest, 0), self._bench.odds.tries
        # A few launches more are not worth another build.
        is_settled = passed == _FAILS or 4 * passed >= 3 * wanted
        return None if is_settled else Effort(wanted - passed, after=passed)

    def is_known(self, case: Case) -> bool:
        return not self._owed(case) or self._bench.journal.peek(_question(case)) is not None

    def foresee(self, candidates: Sequence[Case]) -> None:
        unknown = (case for case in candidates if not self.is_known(case))
        self._scouts.send([(case, effort) for case in unknown if (effort := self._owed(case))])

    def fails(self, case: Case, pass_name: str) -> bool:
        journal, progress = self._bench.journal, self._bench.progress
        while effort := self._owed(case):
            progress.tested += 1
            progress.tries[pass_name] += 1
            if not (answer := journal.recall(_question(case))):
                outcome = self._scouts.outcome(case, effort)
                counts = {
                    Verdict.SAME_FAILURE: _FAILS,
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
    return f"verdict {case.digest}"
