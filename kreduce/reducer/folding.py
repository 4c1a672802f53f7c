"""Takes many edits for one failing run.

An edit that is valid and looks harmless is taken on trust, and the search goes on from it. Only
when such a chain has become likely to pass is its end run on the device. If it fails, all of it is
won. If it passes, which is cheap, the last edits come off.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from kreduce.case.case import Case
from kreduce.case.facts import Facts, Visits
from kreduce.reducer.prefetch import IsDue
from kreduce.reducer.risks import Risks, RiskWeights, merged, risk
from kreduce.reducer.schedule import Pass
from kreduce.reducer.sweep import Arbiter

# A cut of this share is worth a run at any odds, unless it takes what is known to be needed.
_LARGE_CUT = 0.1
_KNOWN_TO_BE_NEEDED = 0.8
# Under this risk, what is left of a chain that has passed is built on, and not run.
_TRUSTED_RISK = 0.5
# What passes on top of a chain may do so because of the chain, whose hazard grows by this.
_DOUBT_PER_PASS = 0.25


class Umpire(Arbiter, Protocol):
    @property
    def are_failures_dear(self) -> bool:
        """Whether one costs a reset or is counted, and not just a new worker."""

    def foresee(self, candidates: Sequence[Case], pass_name: str, is_due: IsDue = ...) -> None: ...

    def look(self, case: Case, pass_name: str) -> Visits | None:
        """What the reference sees. None if the case is invalid, or is known not to fail."""

    def hope_for(self, case: Case) -> None:
        """The search was cut short at this case, which is valid but has not been run."""

    def credit(self, pass_names: Sequence[str]) -> None:
        """These had a part in the last case that was accepted."""


class FoldPolicy(NamedTuple):
    risk_to_run: float  # of a chain
    share_to_drop: float  # of its hazard, after a pass


_USUAL = FoldPolicy(0.7, 0.25)
_FRUGAL = FoldPolicy(0.95, 0.05)


class _Step(NamedTuple):
    case: Case
    pass_name: str
    stakes: RiskWeights


@dataclass
class Folding:
    """An arbiter whose best case may be ahead of the last one that is known to fail."""

    main: Umpire
    passes: Sequence[Pass]
    risks: Risks
    # Riskier edits are left for later, and with `heeds_clues` those that undo what is needed.
    most_risk: float = 1
    heeds_clues: bool = True
    _chain: list[_Step] = field(default_factory=list)
    _doubt: float = 0

    @property
    def best(self) -> Case:
        return self._chain[-1].case if self._chain else self.main.best

    @property
    def foresight(self) -> int:
        return self.main.foresight

    def foresee(self, candidates: Sequence[Case], pass_name: str) -> None:
        """A candidate that is likely to be taken on trust is not run ahead: it would fail."""
        base = self.best
        by = self._pass(pass_name)
        texts = {each.digest: self.risks.of_text(base, each, by) for each in candidates}
        wanted = [c for c in candidates if not self._is_for_later(texts[c.digest], base, c)]
        before = self.main.look(base, "") or {} if wanted else {}

        def is_due(case: Case, visits: Visits) -> bool:
            stakes = merged([texts[case.digest], self.risks.of_visits(base, before, visits, by)])
            return self._is_due(stakes, stakes) and not self._is_for_later(stakes, base, case)

        self.main.foresee(wanted, pass_name, is_due)

    def facts(self, case: Case) -> Facts:
        return self.main.facts(case)

    def fails(self, candidate: Case, pass_name: str) -> bool:
        return self.main.fails(candidate, pass_name)

    def attempt(self, candidate: Case, pass_name: str) -> bool:
        base = self.best
        by = self._pass(pass_name)
        stakes = self.risks.of_text(base, candidate, by)
        if self._is_for_later(stakes, base, candidate):
            return False
        before = self.main.look(base, "") or {}
        if (visits := self.main.look(candidate, pass_name)) is None:
            return False
        stakes = merged([stakes, self.risks.of_visits(base, before, visits, by)])
        if self._is_for_later(stakes, base, candidate):
            return False
        # The last sweeps' verdicts are of use only if they are about the case that is kept.
        if self._chain and not self.heeds_clues and self._is_due(stakes, stakes):
            self.settle()
            if self.best is not base:
                return False
        self._chain.append(_Step(candidate, pass_name, stakes))
        if self._is_due(self._stakes(), stakes):
            self._run(leaves_a_rest=True)
        return self.best is candidate

    @contextmanager
    def striding(self) -> Iterator["Folding"]:
        try:
            yield self
            self.settle()
        finally:
            if self._chain:
                self.main.hope_for(self.best)

    def settle(self) -> None:
        self._run(leaves_a_rest=False)

    @property
    def _thrift(self) -> FoldPolicy:
        return _FRUGAL if self.main.are_failures_dear else _USUAL

    def _pass(self, name: str) -> Pass:
        return next(each for each in self.passes if each.name == name)

    def _is_due(self, chain: RiskWeights, last: RiskWeights) -> bool:
        return max(risk(chain), self.risks.known_share(last)) >= self._thrift.risk_to_run

    def _is_for_later(self, stakes: RiskWeights, base: Case, candidate: Case) -> bool:
        if candidate.source is base.source:  # launches are offered smallest first, so none waits
            return False
        is_large = candidate.tokens <= (1 - _LARGE_CUT) * base.tokens
        if not is_large and risk(stakes) > self.most_risk:
            return True
        return self.heeds_clues and self.risks.known_share(stakes) > _KNOWN_TO_BE_NEEDED

    def _stakes(self) -> RiskWeights:
        return merged([*(step.stakes for step in self._chain), {None: self._doubt}])

    def _risk(self) -> float:
        return risk(self._stakes())

    def _run(self, leaves_a_rest: bool) -> None:
        while self._chain:
            start = self.main.best
            top = self._chain[-1]
            chance = self._risk()
            has_failed = self.main.attempt(top.case, top.pass_name)
            if has_failed or self.main.best is start:
                steps = [(step.pass_name, step.stakes) for step in self._chain]
                self.risks.note(start, steps, top.case if has_failed else None)
            if has_failed:
                self.main.credit([step.pass_name for step in self._chain[:-1]])
            if self.main.best is not start:  # by this run, by a rollback, or by resuming
                self._chain.clear()
                break
            kept = (1 - self._thrift.share_to_drop) * sum(self._stakes().values())
            self._chain.pop()
            while len(self._chain) > 1 and sum(self._stakes().values()) > kept:
                self._chain.pop()
            self._doubt += _DOUBT_PER_PASS * sum(self._stakes().values())
            if leaves_a_rest and self._risk() < _TRUSTED_RISK * chance:
                break
        if not self._chain:
            self._doubt = 0
