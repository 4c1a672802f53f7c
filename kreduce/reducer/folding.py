"""Folds many edits into one run, as C-Vise does, since each failing run is costly.

An edit that is valid and looks harmless is taken on trust, and the search goes on from it. Only
when such a chain has become likely to pass is its end run on the device. If that still shows the
bug, all its edits are won. If it does not, which is cheap, the last edits come off.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from kreduce.case.case import Case
from kreduce.case.facts import Facts, Visits
from kreduce.reducer.candidate import Candidate
from kreduce.reducer.pass_list import Pass
from kreduce.reducer.problem import ReductionProblem
from kreduce.reducer.risks import Risks, RiskWeights, is_a_long_shot, merged, risk

# A cut of this share is worth a run at any odds, unless it takes what is known to be needed.
_LARGE_CUT = 0.1
_KNOWN_TO_BE_NEEDED = 0.8
# A long shot is an edit that will almost surely lose the failure. Until the case has shrunk by a
# quarter, a pass may miss this many of them, and one more for so many of the case's tokens.
_LEAST_LONG_SHOTS = 2
_TOKENS_PER_LONG_SHOT = 300
_TOKENS_PER_OTHER_OUTPUT = 60  # one of many values may be the first that is wrong
# Under this risk, what is left of a chain that has passed is built on, and not run.
_TRUSTED_RISK = 0.5
# What passes on top of a chain may do so because of the chain, whose weight grows by this.
_DOUBT_PER_PASS = 0.25
# It also grows by this, so that even a chain of no weight is run once the passes have cost as much.
_LEAST_DOUBT_PER_PASS = 0.02


class FoldPolicy(NamedTuple):
    """How long a chain may grow, and how much of it comes off when it passes."""

    risk_to_run: float  # a chain is run once its chance of passing is this high
    share_to_drop: float  # of its weight


_USUAL = FoldPolicy(0.9, 0.12)
_FRUGAL = FoldPolicy(0.95, 0.05)
# Those two spend many runs that lose the failure. If these fail in another way, halving is best.
_EVEN = FoldPolicy(0.5, 0.5)


class _Link(NamedTuple):
    case: Case
    pass_name: str
    weights: RiskWeights


@dataclass
class Folding:
    """A view of the problem whose best case may be ahead of the last that is known to fail."""

    inner: ReductionProblem
    passes: Sequence[Pass]
    risks: Risks
    # Riskier edits wait for later, and with `avoids_needed` those that take what is needed,
    # and the long shots of a pass that has missed too many.
    most_risk: float = 1
    avoids_needed: bool = True
    _chain: list[_Link] = field(default_factory=list)
    _doubt: float = 0

    @property
    def best(self) -> Case:
        return self._chain[-1].case if self._chain else self.inner.best

    def prefetch(self, candidates: Sequence[Candidate]) -> bool:
        """Has only risky candidates run ahead. The others would cost a failing run each."""
        base = self.best

        def will_run(candidate: Candidate, case: Case, visits: Visits) -> bool:
            before = self.inner.known_visits(base) or visits
            text = self.risks.of_text(base, case, candidate.by)
            weights = merged([text, self.risks.of_visits(base, before, visits, candidate.by)])
            is_for_later = self._is_for_later(weights, candidate.by, base, case)
            return self._is_due(weights, weights) and not is_for_later

        return self.inner.prefetch(candidates, self._is_wanted, will_run)

    def make(self, candidate: Candidate) -> Case | None:
        """An edit that is too risky by itself is not tidied, which would only add to that."""
        return self.inner.make(candidate) if self._is_wanted(candidate, candidate.draft) else None

    def _is_wanted(self, candidate: Candidate, case: Case) -> bool:
        weights = self.risks.of_text(candidate.base, case, candidate.by)
        return not self._is_for_later(weights, candidate.by, candidate.base, case)

    def facts(self, case: Case) -> Facts:
        return self.inner.facts(case)

    def consider(self, candidate: Case, pass_name: str) -> bool:
        """Adds a valid candidate to the chain, and runs the chain if that is due."""
        base = self.best
        by = self._pass(pass_name)
        weights = self.risks.of_text(base, candidate, by)
        if self._is_for_later(weights, by, base, candidate):
            return False
        before = self.inner.validate(base) or {}
        if (visits := self.inner.validate(candidate, pass_name)) is None:
            return False
        weights = merged([weights, self.risks.of_visits(base, before, visits, by)])
        if self._is_for_later(weights, by, base, candidate):
            return False
        # The last sweeps' verdicts are of use only if they are about the case that is kept.
        if self._chain and not self.avoids_needed and self._is_due(weights, weights):
            self._run(leaves_a_rest=False)
            if self.best is not base:
                return False
        self._chain.append(_Link(candidate, pass_name, weights))
        if self._is_due(self._weights(), weights):
            self._run(leaves_a_rest=True)
        return self.best is candidate

    @contextmanager
    def settling(self) -> Iterator[Self]:
        """Runs the rest of the chain after the block, or hands it over if that is cut short."""
        try:
            yield self
            self._run(leaves_a_rest=False)
        finally:
            if self._chain:
                self.inner.leave_untested(self.best)

    @property
    def _policy(self) -> FoldPolicy:
        cheap = _FRUGAL if self.inner.are_failures_costly else _USUAL
        share = self.risks.costly_share
        return FoldPolicy(*(a + share * (b - a) for a, b in zip(cheap, _EVEN, strict=True)))

    def _pass(self, name: str) -> Pass:
        return next(each for each in self.passes if each.name == name)

    def _is_due(self, chain: RiskWeights, last: RiskWeights) -> bool:
        """Whether a chain, of which `last` is the last edit, is risky enough to be run."""
        return max(risk(chain), self.risks.known_share(last)) >= self._policy.risk_to_run

    def _is_for_later(self, weights: RiskWeights, by: Pass, base: Case, candidate: Case) -> bool:
        if candidate.source == base.source:  # launches are offered smallest first, so none waits
            return False
        is_large = candidate.tokens <= (1 - _LARGE_CUT) * base.tokens
        if not is_large and risk(weights) > self.most_risk:
            return True
        if not self.avoids_needed:
            return False
        if is_a_long_shot(weights) and not self._has_a_long_shot_left(by, base):
            return True
        return self.risks.known_share(weights) > _KNOWN_TO_BE_NEEDED

    def _has_a_long_shot_left(self, by: Pass, base: Case) -> bool:
        is_apt = by.moves_the_output and self.inner.is_about_the_output
        tokens_for_each = _TOKENS_PER_OTHER_OUTPUT if is_apt else _TOKENS_PER_LONG_SHOT
        return self.risks.missed_long_shots(by) < _LEAST_LONG_SHOTS + base.tokens // tokens_for_each

    def _weights(self) -> RiskWeights:
        return merged([*(step.weights for step in self._chain), {None: self._doubt}])

    def _risk(self) -> float:
        return risk(self._weights())

    def _run(self, leaves_a_rest: bool) -> None:
        """Runs ever shorter parts of the chain until one still shows the bug.

        With `leaves_a_rest`, it stops at a part that is likely to show it, and builds on that.
        """
        while self._chain:
            start = self.inner.best
            top = self._chain[-1]
            chance = self._risk()
            shows_the_bug = self.inner.consider(top.case, top.pass_name)
            if shows_the_bug or self.inner.best is start:
                steps = [(step.pass_name, step.weights) for step in self._chain]
                self.risks.note(start, steps, top.case if shows_the_bug else None)
            if shows_the_bug:
                self.inner.credit([step.pass_name for step in self._chain[:-1]])
            else:
                self.risks.note_the_cost(self.inner.was_fatal_otherwise(top.case))
            if self.inner.best is not start:  # by this run, by a rollback, or by resuming
                self._chain.clear()
                break
            kept = (1 - self._policy.share_to_drop) * sum(self._weights().values())
            self._chain.pop()
            while len(self._chain) > 1 and sum(self._weights().values()) > kept:
                self._chain.pop()
            self._doubt += _DOUBT_PER_PASS * sum(self._weights().values())
            self._doubt += 0 if self.inner.are_failures_costly else _LEAST_DOUBT_PER_PASS
            if leaves_a_rest and self._risk() < _TRUSTED_RISK * chance:
                break
        if not self._chain:
            self._doubt = 0
