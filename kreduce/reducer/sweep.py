"""Tries the passes' edits in chunks, as delta debugging does. It does no I/O of its own."""

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, Protocol

from kreduce.case.case import Case, Edit
from kreduce.case.facts import Facts
from kreduce.reducer import edits
from kreduce.reducer.gains import Gains
from kreduce.reducer.pass_list import CLEAN_UP, Pass

# How often a pass may succeed before the coarser ones get another turn.
_SUCCESSES_PER_TURN = 3
# After an edit that must stay, a search for large cuts goes on with a run of this many.
_RUN_LENGTH = 8


class ProblemView(Protocol):
    """What a sweep needs of the ReductionProblem. Folding and pumps stand in for that."""

    @property
    def best(self) -> Case:
        """The case to edit, which fails or is trusted to. It may go back to an earlier one."""

    @property
    def prefetch_depth(self) -> int:
        """How many candidates it can work on at once."""

    def prefetch(self, candidates: Sequence[Case], pass_name: str) -> None:
        """Announces the candidates that will be asked about next, unless one of them wins."""

    def consider(self, candidate: Case, pass_name: str) -> bool:
        """Tests a smaller case, which becomes the best if it fails in the same way."""

    def facts(self, case: Case) -> Facts: ...


class _Attempt(NamedTuple):
    candidate: Case | None  # None if it is not smaller
    size: int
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
    # Above 0, cuts of less than this share of the tokens are left out, and the largest go first.
    least_share: float = 0
    _refused: set[Hashable] = field(default_factory=set)
    _chunk_sizes: dict[Pass, int] = field(default_factory=dict)
    _last_tidy: Case | None = None
    _gains: tuple[Case, Gains] | None = None

    def run(self) -> None:
        while any(self._take_turn(each) for each in self.passes):
            pass

    def _take_turn(self, current: Pass) -> bool:
        """Lets one pass win a few times. Returns whether the best case changed."""
        start = self.problem.best
        for _ in range(_SUCCESSES_PER_TURN):
            if not self._improve(current):
                break
        return self.problem.best is not start

    def _improve(self, current: Pass) -> bool:
        """Tries chunks of edits until one works: half as many after a miss, twice after a hit."""
        problem = self.problem
        case = self.problem.best
        attempts = self._attempts(case, current)
        window = deque[_Attempt]()
        while problem.best is case:
            window.extend(islice(attempts, problem.prefetch_depth - len(window)))
            if not window:
                break
            if problem.prefetch_depth > 1:
                problem.prefetch(
                    [each.candidate for each in window if each.candidate], current.name
                )
            candidate, size, keys = window.popleft()
            if candidate and problem.consider(candidate, current.name):
                self._chunk_sizes[current] = 2 * size
                self.on_success(case, current)
                return True
            if problem.best is case:  # or else it was not this edit that was refused
                self._refused.update(keys)
        self._chunk_sizes[current] = self._size_after_a_refusal(current)
        return False

    def _attempts(self, case: Case, current: Pass) -> Iterator[_Attempt]:
        """Yields what to try while all is refused. That does not depend on the number of jobs."""
        offered = edits.keyed(case, edits.allowed(case, current.offer(case, self.problem.facts)))
        pending = {
            key: edit
            for key, edit in offered.items()
            if key not in self._refused and self.is_wanted(case, edit)
        }
        least = 0 if current.keeps_meaning else self.least_share * case.tokens
        if least and not (current.starts_whole or current.always_whole):
            gains = {key: self._gain(case, edit) for key, edit in pending.items()}
            order = sorted(pending, key=gains.__getitem__, reverse=True)
            pending = {key: pending[key] for key in order if gains[key] >= least}
        first = len(pending) if current.starts_whole else 1
        size = len(pending) if current.always_whole else self._chunk_sizes.get(current, first)
        tidies = bool(pending) and self.tidies and self._is_tidy(case)
        last_gain = None
        while pending:
            chunk = edits.independent(pending, size, len(case.source.text))
            edit = Edit.merge(chunk.values())
            gain = self._gain(case, edit) if least else math.inf
            done = list(chunk) if len(chunk) == 1 or gain < least else []
            # Half a chunk that takes as much away as the whole is the same candidate.
            is_new = gain == math.inf or gain != last_gain
            yield _Attempt(
                self._made(case, edit, tidies) if gain >= least and is_new else None,
                len(chunk),
                done,
            )
            for key in done:
                del pending[key]
            size = self._size_after_a_refusal(current) if done else len(chunk) // 2
            last_gain = None if done else gain

    def _made(self, case: Case, edit: Edit, tidies: bool) -> Case | None:
        if tidies and self.least_share and CLEAN_UP[0] in self.passes and not case.kept:
            edit = self._gains_of(case).with_dead_functions(edit)
        candidate = self._tidied(case.edited(edit)) if tidies else case.edited(edit)
        return candidate if candidate.rank < case.rank else None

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
        if case is not self._last_tidy and self._tidied(case) is case:
            self._last_tidy = case
        return case is self._last_tidy

    def _tidied(self, case: Case) -> Case:
        while True:
            start = case
            for each in (each for each in CLEAN_UP if each in self.passes):
                found = list(edits.allowed(case, each.edits(case)))
                if found and (cleaner := case.edited(Edit.merge(found))).rank < case.rank:
                    case = cleaner
            if case is start:
                return case
