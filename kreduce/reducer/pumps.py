"""Ways down that first go up. They run on a side copy, and only a smaller case comes back."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from kreduce.case.case import Case, Edit
from kreduce.case.facts import Facts
from kreduce.case.launch import Launch
from kreduce.passes.sizes import keep_one_work_item
from kreduce.reducer import edits
from kreduce.reducer.schedule import LAUNCH, Pass
from kreduce.reducer.sweep import Arbiter, Sweep
from kreduce.syntax.layout import layout_of
from kreduce.syntax.source import Span

# Most detours lead back to where they began, so each gets few tests, and there are few of them.
_TESTS_PER_DETOUR = 25
_MOST_GROWTHS = 8


class _DetourOverError(Exception):
    pass


@dataclass
class _Side:
    """An arbiter with a best case of its own."""

    main: Arbiter
    best: Case
    name: str
    tests_left: int

    @property
    def foresight(self) -> int:
        return self.main.foresight

    def foresee(self, candidates: Sequence[Case], pass_name: str) -> None:
        self.main.foresee(candidates, pass_name)

    def facts(self, case: Case) -> Facts:
        return self.main.facts(case)

    def fails(self, candidate: Case, pass_name: str) -> bool:
        return self.main.fails(candidate, self.name)

    def attempt(self, candidate: Case, pass_name: str) -> bool:
        self.tests_left -= 1
        start = self.main.best
        if candidate.rank < start.rank and candidate.code != start.code:
            self.main.attempt(candidate, self.name)
        elif candidate.code != start.code and self.fails(candidate, pass_name):
            self.best = candidate
        if self.main.best is not start or self.tests_left <= 0:
            raise _DetourOverError
        return self.best is candidate


class Pumps:
    def __init__(self, arbiter: Arbiter, passes: Sequence[Pass]) -> None:
        self._arbiter = arbiter
        self._passes = passes
        self._before_launch_edits: list[Case] = []
        self._grown: set[Hashable] = set()

    def note(self, before: Case, winner: Pass) -> None:
        if winner in LAUNCH or winner.edits is keep_one_work_item:
            self._before_launch_edits.append(before)

    def take(self) -> None:
        """Returns at the first that makes the best case smaller."""
        start = self._arbiter.best
        self._go_back_to_a_larger_launch(start)
        for each, grown, is_near in self._growths(start):
            if self._arbiter.best is not start:
                return
            if self._arbiter.fails(grown, each.name):
                self._search(_Side(self._arbiter, grown, each.name, _TESTS_PER_DETOUR), is_near)

    def _search(self, side: _Side, is_wanted: Callable[[Case, Edit], bool]) -> None:
        on_source = [each for each in self._passes if each not in LAUNCH]
        with suppress(_DetourOverError):
            Sweep(side, on_source, tidies=True, is_wanted=is_wanted).run()

    def _go_back_to_a_larger_launch(self, case: Case) -> None:
        name = "larger-launch"
        # While the source is the same, its edits have been tried under that launch.
        for earlier in (each for each in self._before_launch_edits if each.code != case.code):
            if case.launch and earlier.launch and (launch := _like(case.launch, earlier.launch)):
                larger = replace(case, launch=launch)
                if larger.digest != case.digest and self._arbiter.fails(larger, name):
                    side = _Side(self._arbiter, larger, name, _TESTS_PER_DETOUR)
                    self._search(side, lambda _, edit: bool(edit.splices))
                    return

    def _growths(self, case: Case) -> Iterator[tuple[Pass, Case, Callable[[Case, Edit], bool]]]:
        for each in (each for each in self._passes if each.may_grow):
            offered = edits.allowed(case, each.offer(case, self._arbiter.facts))
            for key, edit in edits.keyed(case, offered).items():
                is_new = key not in self._grown and len(self._grown) < _MOST_GROWTHS
                if is_new and (grown := case.edited(edit)).rank > case.rank:
                    self._grown.add(key)
                    yield each, grown, _near(case, edit)


def _near(case: Case, growth: Edit) -> Callable[[Case, Edit], bool]:
    """Tells the edits that touch what a growth has rewritten; the others have been tried."""
    copied = (p for splice in growth.splices for p in splice.pieces if isinstance(p, Span))
    spans = [*copied, *(Span(splice.start, splice.end) for splice in growth.splices)]
    marks = {case.source.mark(offset) for span in spans for offset in range(*span)}
    return lambda side, edit: any(side.source.mark(each.start) in marks for each in edit.splices)


def _like(launch: Launch, earlier: Launch) -> Launch | None:
    """An earlier launch, for the arguments that the kernel has now."""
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
