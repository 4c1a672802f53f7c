"""Estimates how likely an edit is to lose the failure, by what it touches and by past runs.

All that an edit takes away has a weight. A weight w stands for a chance of exp(-w) that the
failure stays, so the weights of several edits add up.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from kreduce.case.case import Case
from kreduce.case.facts import Visits
from kreduce.reducer.pass_list import Pass
from kreduce.syntax import grammar
from kreduce.syntax.lines import tokens_lost

RiskWeights = Mapping[Hashable, float]  # what an edit takes away or changes, each with its weight

# A failure needs about as much of a large kernel as of a small one: this many plain tokens' worth.
_NEEDED_WEIGHT = 9
# Of the benchmark's edits, 3 in 4 kept the failure if all branches ran as often as before, and
# 1 in 8 of the others.
_CONTROL_WEIGHT = 8
_BARRIER_WEIGHT = 25
_VISITS_WEIGHT = 20
# These do not depend on the kernel's size. A smaller launch kept the failure one time in four.
_WORK_SIZE_WEIGHT = 0.7  # for each of the global size, local size, offset and repeats
_DATA_WEIGHT = 0.2
_OTHER_OUTPUT_WEIGHT = 1.3  # at any size, the failure is taken to stay one time in four
_CONTROL_WORDS = {"if", "for", "while", "switch", "return", "break", "continue", "goto"}
_SHARE_IF_MEANING_STAYS = 0.05
_VOLATILE = "volatile"  # without it, a kernel computes the same but is optimised very differently
_LEAST_WEIGHT = 0.01
_LEARNING_RATE = 0.7
_COST_LEARNING_RATE = 0.5
_LEAST_CAUTION = 1 / 3
_MOST_CAUTION = 12
# What was needed may not be once the case has shrunk to this share.
_LOSSES_LAST_UNTIL = 0.75
_LONG_SHOT_WEIGHT = 4  # of the benchmark's edits that weigh more, 1 in 30 kept the failure


def risk(weights: RiskWeights) -> float:
    """Returns the chance that the failure is lost."""
    return -math.expm1(-sum(weights.values()))


def merged(weights: Iterable[RiskWeights]) -> dict[Hashable, float]:
    return {key: weight for each in weights for key, weight in each.items()}


class _Loss(NamedTuple):
    """What a case that passed had lost. The failure needs some part of it."""

    weights: RiskWeights
    tokens: int  # before the loss


def is_a_long_shot(weights: RiskWeights) -> bool:
    return sum(weights.values()) > _LONG_SHOT_WEIGHT


class Risks:
    """Weighs edits, and learns from each run which passes and which tokens are risky."""

    def __init__(self) -> None:
        self._losses: list[_Loss] = []
        self._missed_long_shots: list[
            tuple[str, int]
        ] = []  # each with its pass and the tokens then
        self._caution: dict[str, float] = defaultdict(lambda: 1)  # by pass
        self.costly_share = 0.0  # of the recent runs that lost the failure, and had another

    def of_text(self, before: Case, after: Case, by: Pass) -> RiskWeights:
        """Weighs the tokens that an edit removes, and the parts of the launch that it changes."""
        unit = self._unit(before, by)
        lost = sorted(tokens_lost(before.source, after.source))
        weights: dict[Hashable, float]
        if by.keeps_meaning:  # what other edits show of these tokens does not apply
            share = unit * _SHARE_IF_MEANING_STAYS + _LEAST_WEIGHT / max(len(lost), 1)
            weights = {(by.name, each): share for each in lost}
            weights |= {each: unit * _CONTROL_WEIGHT for each in lost if each[1] == _VOLATILE}
        elif by.moves_the_output:  # it is known again by the store that it adds
            added = sorted(tokens_lost(after.source, before.source))
            weight = unit * sum(_weight(word) for _, word in lost) + _OTHER_OUTPUT_WEIGHT
            weights = {(by.name, *added): weight}
        else:
            weights = {each: unit * _weight(each[1]) for each in lost}
            caution = self._caution[by.name]
            weights |= {key: caution * each for key, each in _launch_changes(before, after)}
        return weights or {(by.name, after.digest): _LEAST_WEIGHT}

    def of_visits(self, case: Case, before: Visits, after: Visits, by: Pass) -> RiskWeights:
        """Weighs the branches that no longer run as often on the reference."""
        changed = (name for name, count in after.items() if before.get(name, count) != count)
        return dict.fromkeys(changed, self._unit(case, by) * _VISITS_WEIGHT)

    def _unit(self, case: Case, by: Pass) -> float:
        return self._caution[by.name] * _NEEDED_WEIGHT / max(case.tokens, 1)

    def known_share(self, weights: RiskWeights) -> float:
        """Returns the chance that an edit takes what an earlier run has shown to be needed."""
        shares = (
            sum(loss[key] for key in weights if key in loss) / sum(loss.values())
            for loss, _ in self._losses
            if not loss.keys().isdisjoint(weights)
        )
        return max(shares, default=0)

    def missed_long_shots(self, by: Pass) -> int:
        """Counts this pass's long shots that have lost the failure, at about the present size."""
        return sum(name == by.name for name, _ in self._missed_long_shots)

    def note_the_cost(self, is_costly: bool) -> None:
        """Is told of each run that has lost the failure, and whether it had another instead."""
        self.costly_share += _COST_LEARNING_RATE * (is_costly - self.costly_share)

    def note(self, start: Case, steps: list[tuple[str, RiskWeights]], won: Case | None) -> None:
        """Learns from one run of these edits together, each given with its pass."""
        whole = merged(weights for _, weights in steps)
        surprise = 1 - risk(whole) - bool(won)
        for name, weights in steps:
            share = min(sum(weights.values()) / sum(whole.values()), 1)
            caution = self._caution[name] * math.exp(_LEARNING_RATE * share * surprise)
            self._caution[name] = min(max(caution, _LEAST_CAUTION), _MOST_CAUTION)
        if won:
            self._losses = [
                _Loss(rest, tokens)
                for weights, tokens in self._losses
                if won.tokens > _LOSSES_LAST_UNTIL * tokens
                if (rest := {key: weight for key, weight in weights.items() if key not in whole})
            ]
            self._missed_long_shots = [
                (name, tokens)
                for name, tokens in self._missed_long_shots
                if won.tokens > _LOSSES_LAST_UNTIL * tokens
            ]
        else:
            if is_a_long_shot(steps[-1][1]):
                self._missed_long_shots.append((steps[-1][0], start.tokens))
            wider = [each for each in self._losses if whole.keys() <= each.weights.keys()]
            self._losses = [each for each in self._losses if each not in wider]
            self._losses.append(_Loss(whole, start.tokens))


@lru_cache(maxsize=1 << 16)
def _weight(word: str) -> float:
    if word in _CONTROL_WORDS:
        return _CONTROL_WEIGHT
    family = grammar.builtin_family(word) if word.isidentifier() else None
    if family is None:
        return 1
    return _BARRIER_WEIGHT if family.effect == "barrier" else _CONTROL_WEIGHT / 2


def _launch_changes(before: Case, after: Case) -> Iterator[tuple[Hashable, float]]:
    old = before.launch
    new = after.launch
    if old and new and old is not new:
        for part in ("global_size", "local_size", "offset", "repeat"):
            if getattr(old, part) != getattr(new, part):
                yield (part, getattr(new, part)), _WORK_SIZE_WEIGHT
        kept = [step.identity for step in new.steps]
        for step in (step for step in old.steps if step.identity not in kept):
            yield repr(step.identity), _DATA_WEIGHT
        for argument in new.passed:
            if (earlier := old.argument(argument.name)) and earlier.digest != argument.digest:
                yield (argument.name, argument.digest), _DATA_WEIGHT
