"""Tries the passes' edits in chunks, as delta debugging does. It does no I/O of its own."""

import math
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from kreduce.case.case import Case, Edit, Form
from kreduce.case.facts import Facts
from kreduce.reducer import edits
from kreduce.reducer.candidate import Candidate, is_tidy
from kreduce.reducer.gains import Gains
from kreduce.reducer.pass_list import CLEAN_UP, Pass

# How often a pass may succeed before the coarser ones get another turn.
_SUCCESSES_PER_TURN = 3
# After an edit that must stay, a search for large cuts goes on with a run of this many.
_RUN_LENGTH = 8
# A pass that has lost so often in a row lets the others go first. Tries cost more on a large case.
_LEAST_LOSSES_PER_TURN = 20
_TOKENS_TIMES_LOSSES = 8000
# After so many such turns, a search for large cuts leaves the pass to the later sweeps.
_TURNS_FOR_LARGE_CUTS = 4
_LARGE_TOKENS = 1000


class ProblemView(Protocol):
    """What a sweep needs of the ReductionProblem. Folding and pumps stand in for that."""

    @property
    def best(self) -> Case:
        """The case to edit, which fails or is trusted to. It may go back to an earlier one."""

    def prefetch(self, candidates: Sequence[Candidate]) -> bool:
        """Announces the candidates that will be asked about next, unless one of them wins.

        Returns whether there is time and room to work on one more.
        """

    def make(self, candidate: Candidate) -> Case | None:
        """Returns the candidate's case, unless its draft shows that it would be refused."""

    def consider(self, candidate: Case, pass_name: str) -> bool:
        """Tests a smaller case, which becomes the best if it fails in the same way."""

    def facts(self, case: Case) -> Facts: ...


class _Attempt(NamedTuple):
    by: Pass
    candidate: Candidate | None  # None if there is nothing to test
    size: int  # its number of edits, which is 0 once the pass has no more
    keys: list[Hashable]  # of the edits that are not tried again if it is refused


@dataclass
class Sweep:
    """Tries each edit once, though one that was refused may work after others did."""

    problem: ProblemView
    passes: Sequence[Pass]
    # Whether an edit takes along the code that it leaves unused, which saves a failing run.
    tidies: bool
    is_wanted: Callable[[Case, Edit], bool] = lambda case, edit: True
    on_success: Callable[[Case, Pass], None] = lambda before, winner: None
    # Is told of a refused case, and of the keys of the edits that are not tried again.
    on_refusal: Callable[[Case, Sequence[Hashable]], None] = lambda case, keys: None
    # Above 0, cuts of less than this share of the tokens are left out, and the largest go first.
    least_share: float = 0
    refused: set[Hashable] = field(default_factory=set)  # the keys of edits that are not tried
    _chunk_sizes: dict[Pass, int] = field(default_factory=dict)
    _losses: Counter[Pass] = field(default_factory=Counter)  # since each pass's last win
    _tidiness: tuple[Case, bool] | None = None
    _gains: tuple[Case, Gains] | None = None

    def run(self) -> None:
        """Lets a pass win a few times in a row, and then begins with the first one again."""
        streak: list[Pass] = []
        while True:
            case = self.problem.best
            winner = self._improve(case, list(dict.fromkeys([*streak[:1], *self.passes])))
            self._announce([])
            if self.problem.best is case:
                return
            streak = [each for each in (*streak, winner) if each and each is winner]
            streak = streak if len(streak) < _SUCCESSES_PER_TURN else []

    def _improve(self, case: Case, passes: Sequence[Pass]) -> Pass | None:
        """Tries chunks of edits until one works: half as many after a miss, twice after a hit.

        Returns the pass that has won. The best case may also change without one.
        """
        problem = self.problem
        for by, candidate, size, keys in self._announced(self._in_turn(case, passes)):
            made = candidate and problem.make(candidate)
            if made and made.rank < case.rank and problem.consider(made, by.name):
                self._chunk_sizes[by] = 2 * size
                self._losses[by] = 0
                self.on_success(case, by)
                return by
            if problem.best is not case:  # so it was not this edit that was refused
                break
            self.refused.update(keys)
            if made:
                self.on_refusal(made, keys)
            self._losses[by] += bool(candidate)
            if not size:
                self._chunk_sizes[by] = self._size_after_a_refusal(by)
        return None

    def _announced(self, attempts: Iterator[_Attempt]) -> Iterator[_Attempt]:
        """Yields the attempts in their order, while the problem works on those that follow."""
        window = deque[_Attempt]()
        for attempt in attempts:
            window.append(attempt)
            while window and not (window[0].candidate and self._announce(window)):
                yield window.popleft()
        yield from window

    def _announce(self, window: Iterable[_Attempt]) -> bool:
        return self.problem.prefetch([each.candidate for each in window if each.candidate])

    def _in_turn(self, case: Case, passes: Sequence[Pass]) -> Iterator[_Attempt]:
        """Yields what to try while all is refused, which does not depend on the number of jobs.

        The passes come in their order, but one that keeps losing has to wait for its next turn.
        """
        refused = set(self.refused)
        losses = self._losses.copy()
        per_turn = max(_LEAST_LOSSES_PER_TURN, _TOKENS_TIMES_LOSSES // max(case.tokens, 1))
        left = {each: self._attempts(case, each, refused) for each in passes}
        turn = 0
        while left and not (self.least_share and turn == _TURNS_FOR_LARGE_CUTS):
            turn += 1
            for each in list(left):
                while each in left and losses[each] < turn * per_turn:
                    yield (attempt := next(left[each]))
                    losses[each] += bool(attempt.candidate)
                    if not attempt.size:
                        del left[each]

    def _attempts(self, case: Case, current: Pass, refused: set[Hashable]) -> Iterator[_Attempt]:
        """Yields one pass's attempts, and adds their edits to `refused` as it goes."""
        offered = edits.keyed(case, edits.allowed(case, current.offer(case, self.problem.facts)))
        pending = {
            key: edit
            for key, edit in offered.items()
            if key not in refused and self.is_wanted(case, edit)
        }
        # Another output may gain little by itself, but frees the code that computed the old one.
        is_any_size = current.keeps_meaning or (
            current.moves_the_output and case.tokens > _LARGE_TOKENS
        )
        least = 0 if is_any_size else self.least_share * case.tokens
        if least and not (current.starts_whole or current.always_whole):
            gains = {key: self._gain(case, edit) for key, edit in pending.items()}
            order = sorted(pending, key=gains.__getitem__, reverse=True)
            pending = {key: pending[key] for key in order if gains[key] >= least}
        first = len(pending) if current.starts_whole else 1
        size = len(pending) if current.always_whole else self._chunk_sizes.get(current, first)
        # A script refuses most candidates of a bare text, so those are not parsed to be tidied.
        tidies = bool(pending) and self.tidies and case.form != Form.TEXT and self._is_tidy(case)
        # A case that is not tidy is first offered with all of its unused code gone.
        tidies_all = self.tidies and current in CLEAN_UP and size > 1
        last_gain = None
        while pending:
            chunk = edits.independent(pending, size, len(case.source.text))
            edit = Edit.merge(chunk.values())
            gain = self._gain(case, edit) if least else math.inf
            done = list(chunk) if len(chunk) == 1 or gain < least else []
            # Half a chunk that takes as much away as the whole is the same candidate.
            is_new = gain == math.inf or gain != last_gain
            is_tried = gain >= least and is_new
            is_tidied = tidies or tidies_all
            candidate = self._candidate(case, edit, current, is_tidied) if is_tried else None
            tidies_all = False
            yield _Attempt(current, candidate, len(chunk), done)
            refused.update(done)
            for key in done:
                del pending[key]
            size = self._size_after_a_refusal(current) if done else len(chunk) // 2
            if gain < least:  # it takes more of the next edits to make a large cut
                size = max(size, 2 * len(chunk))
            last_gain = None if done else gain
        yield _Attempt(current, None, 0, [])

    def _candidate(self, case: Case, edit: Edit, by: Pass, tidies: bool) -> Candidate:
        if tidies and self.least_share and CLEAN_UP[0] in self.passes and not case.kept:
            edit = self._gains_of(case).with_dead_functions(edit)
        return Candidate(case, edit, by, self._cleaners if tidies else ())

    @property
    def _cleaners(self) -> tuple[Pass, ...]:
        return tuple(each for each in CLEAN_UP if each in self.passes)

    def _size_after_a_refusal(self, current: Pass) -> int:
        return (
            _RUN_LENGTH
            if self.least_share and (current.starts_whole or current.always_whole)
            else 1
        )

    def _gain(self, case: Case, edit: Edit) -> float:
        """Estimates the tokens that an edit saves. An edit of the launch is always worth a try."""
        return self._gains_of(case).of(edit) if edit.splices else math.inf

    def _gains_of(self, case: Case) -> Gains:
        if not (self._gains and self._gains[0] is case):
            self._gains = case, Gains(case.program)
        return self._gains[1]

    def _is_tidy(self, case: Case) -> bool:
        """Whether it has no unused code. If it has, the failure needs that, so it must stay."""
        if not (self._tidiness and self._tidiness[0] is case):
            self._tidiness = case, is_tidy(case, self._cleaners)
        return self._tidiness[1]
