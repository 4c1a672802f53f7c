"""Delta debugging over the passes' edits, to a fixpoint. It does no I/O of its own."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Protocol

from kreduce.case.case import Case, Edit
from kreduce.search.schedule import CLEAN_UP, PASSES, Pass
from kreduce.syntax.source import Span

# How often a pass may succeed before the coarser ones get another turn.
_SUCCESSES_PER_TURN = 3


class Arbiter(Protocol):
    @property
    def best(self) -> Case:
        """The smallest case that is known to fail. It may go back to an earlier one."""

    def attempt(self, candidate: Case, pass_name: str) -> bool:
        """Tests a smaller case, which becomes the best if it fails in the same way."""


def shrink(arbiter: Arbiter, passes: Sequence[Pass] = PASSES) -> None:
    """Returns when no single edit of any pass gives a smaller case that is accepted."""
    before = None
    while before is not arbiter.best:
        # Within a sweep an edit is tried once; an edit that failed may work after others did.
        _Sweep(arbiter, tidies=True).run(passes)
        before = arbiter.best
        _Sweep(arbiter, tidies=False).run(passes)


class _Sweep:
    def __init__(self, arbiter: Arbiter, tidies: bool) -> None:
        self.arbiter = arbiter
        # Whether an edit takes along the code that it leaves unused, which saves a failing run.
        self.tidies = tidies
        self.refused: set[Hashable] = set()
        self.chunk_sizes: dict[Pass, int] = {}

    def run(self, passes: Sequence[Pass]) -> None:
        while any(self._take_turn(each) for each in passes):
            pass

    def _take_turn(self, current: Pass) -> bool:
        """Whether the best case changed."""
        start = self.arbiter.best
        for _ in range(_SUCCESSES_PER_TURN):
            if not self._improve(current):
                break
        return self.arbiter.best is not start

    def _improve(self, current: Pass) -> bool:
        """Tries chunks of edits until one works: half as many after a miss, twice after a hit."""
        case = self.arbiter.best
        keyed = {_key(case, edit): edit for edit in current.edits(case)}
        pending = {key: edit for key, edit in keyed.items() if key not in self.refused}
        size = len(pending) if current.is_safe else self.chunk_sizes.get(current, 1)
        # Unused code that is still here is needed, and tidying would lose the failure each time.
        tidies = bool(pending) and self.tidies and _tidied(case) is case
        while pending and self.arbiter.best is case:
            chunk = _independent(pending.values(), size, len(case.source.text))
            candidate = case.edited(Edit.merge(chunk))
            candidate = _tidied(candidate) if tidies else candidate
            if candidate.rank < case.rank and self.arbiter.attempt(candidate, current.name):
                self.chunk_sizes[current] = 2 * len(chunk)
                return True
            if len(chunk) == 1:
                key = next(iter(pending))
                self.refused.add(key)
                del pending[key]
            size = max(len(chunk) // 2, 1)
        self.chunk_sizes[current] = 1
        return False


def _tidied(case: Case) -> Case:
    while True:
        start = case
        for each in CLEAN_UP:
            edits = list(each.edits(case))
            if edits and (cleaner := case.edited(Edit.merge(edits))).rank < case.rank:
                case = cleaner
        if case is start:
            return case


def _key(case: Case, edit: Edit) -> Hashable:
    """Names an edit by the user's tokens that it touches, so that it is known after other edits."""
    mark = case.source.mark

    def ends(start: int, end: int) -> tuple[int, int]:
        return mark(start), mark(end - 1)

    return tuple(
        (ends(s.start, s.end), *(ends(*p) if isinstance(p, Span) else p for p in s.pieces))
        for s in edit.splices
    )


def _independent(edits: Iterable[Edit], count: int, text_length: int) -> list[Edit]:
    """The first edit, and after it those that touch nothing already touched."""
    touched = bytearray(text_length)
    chosen: list[Edit] = []
    for edit in edits:
        if all(touched.find(1, s.start, s.end) < 0 for s in edit.splices):
            chosen.append(edit)
            for splice in edit.splices:
                touched[splice.start : splice.end] = b"\1" * (splice.end - splice.start)
            if len(chosen) == count:
                break
    return chosen
