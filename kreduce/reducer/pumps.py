"""Gets out of a local minimum by making the case larger first, as Shrink Ray's pumps do.

The larger case is reduced on the side, and only a case that is smaller than the best comes back.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from kreduce.case.case import Case, Edit
from kreduce.case.facts import Facts
from kreduce.case.launch import Launch
from kreduce.passes.sizes import keep_one_work_item
from kreduce.reducer import edits
from kreduce.reducer.candidate import Candidate
from kreduce.reducer.pass_list import LAUNCH, Pass
from kreduce.reducer.problem import ReductionProblem
from kreduce.reducer.sweep import Sweep
from kreduce.syntax.layout import layout_of
from kreduce.syntax.source import Span

# Most pumps lead back to where they began, so each gets few tests, and there are few of them.
_TESTS_PER_PUMP = 25
_MOST_GROWTHS = 8
# Until the source has shrunk to this share, most of its edits have been tried under a launch.
_SHARE_FOR_AN_EARLIER_LAUNCH = 0.75


class _PumpOverError(Exception):
    pass


@dataclass
class _SideProblem:
    """A view of the problem with a best case of its own, which is larger than the real one."""

    inner: ReductionProblem
    best: Case
    name: str
    tests_left: int

    def prefetch(self, candidates: Sequence[Candidate]) -> bool:
        return self.inner.prefetch(candidates)

    def make(self, candidate: Candidate) -> Case | None:
        return self.inner.make(candidate)

    def facts(self, case: Case) -> Facts:
        return self.inner.facts(case)

    def consider(self, candidate: Case, pass_name: str) -> bool:
        self.tests_left -= 1
        start = self.inner.best
        if candidate.rank < start.rank and candidate.code != start.code:
            self.inner.consider(candidate, self.name)
        elif candidate.code != start.code and self.inner.is_interesting(candidate, self.name):
            self.best = candidate
        if self.inner.best is not start or self.tests_left <= 0:
            raise _PumpOverError
        return self.best is candidate


class Pumps:
    """Tries an earlier, larger launch, and the edits that make the source grow."""

    def __init__(self, problem: ReductionProblem, passes: Sequence[Pass]) -> None:
        self._problem = problem
        self._passes = passes
        self._before_launch_edits: list[Case] = []
        self._grown: set[Hashable] = set()

    def note(self, before: Case, winner: Pass) -> None:
        """Is told of each win, to remember the launches that there have been."""
        if winner in LAUNCH or winner.edits is keep_one_work_item:
            self._before_launch_edits.append(before)

    def take(self) -> None:
        """Tries the pumps in turn, until one makes the best case smaller."""
        start = self._problem.best
        self._go_back_to_a_larger_launch(start)
        for each, grown, is_near in self._growths(start):
            if self._problem.best is not start:
                return
            if self._problem.is_interesting(grown, each.name):
                self._search(
                    _SideProblem(self._problem, grown, each.name, _TESTS_PER_PUMP), is_near
                )

    def _search(self, side: _SideProblem, is_wanted: Callable[[Case, Edit], bool]) -> None:
        on_source = [each for each in self._passes if each not in LAUNCH]
        with suppress(_PumpOverError):
            Sweep(side, on_source, tidies=True, is_wanted=is_wanted).run()

    def _go_back_to_a_larger_launch(self, case: Case) -> None:
        name = "larger-launch"
        for earlier in self._before_launch_edits:
            if case.tokens > _SHARE_FOR_AN_EARLIER_LAUNCH * earlier.tokens:
                continue
            if case.launch and earlier.launch and (launch := _like(case.launch, earlier.launch)):
                larger = replace(case, launch=launch)
                if larger.digest != case.digest and self._problem.is_interesting(larger, name):
                    side = _SideProblem(self._problem, larger, name, _TESTS_PER_PUMP)
                    self._search(side, lambda _, edit: bool(edit.splices))
                    return

    def _growths(self, case: Case) -> Iterator[tuple[Pass, Case, Callable[[Case, Edit], bool]]]:
        for each in (each for each in self._passes if each.may_grow):
            offered = edits.allowed(case, each.offer(case, self._problem.facts))
            for key, edit in edits.keyed(case, offered).items():
                is_new = key not in self._grown and len(self._grown) < _MOST_GROWTHS
                if is_new and (grown := case.edited(edit)).rank > case.rank:
                    self._grown.add(key)
                    yield each, grown, _near(case, edit)


def _near(case: Case, growth: Edit) -> Callable[[Case, Edit], bool]:
    """Returns a test for edits near what a growth has rewritten. The others have been tried."""
    copied = (p for splice in growth.splices for p in splice.pieces if isinstance(p, Span))
    spans = [*copied, *(Span(splice.start, splice.end) for splice in growth.splices)]
    marks = {case.source.mark(offset) for span in spans for offset in range(*span)}
    return lambda side, edit: any(side.source.mark(each.start) in marks for each in edit.splices)


def _like(launch: Launch, earlier: Launch) -> Launch | None:
    """Fits an earlier launch to the arguments that the kernel has now."""
    if len(earlier.global_size) != len(launch.global_size):
        return None
    growth = -(-earlier.work_items // launch.work_items)
    arguments = []
    for argument in launch.arguments:
        old = earlier.argument(argument.name)
        if (
            old
            and old.kind == argument.kind
            and layout_of(old.declared) == layout_of(argument.declared)
        ):
            argument = replace(argument, data=old.data, detail=old.detail)
        elif argument.kind in ("buffer", "local"):
            argument = replace(argument, data=argument.data * growth)
        arguments.append(argument)
    return replace(earlier, arguments=tuple(arguments), steps=launch.steps, buffers=launch.buffers)
