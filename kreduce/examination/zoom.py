"""Finds the work-groups of a large launch that fail by themselves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kreduce.case.case import Case
from kreduce.case.launch import Launch
from kreduce.case.windows import Window, windowed
from kreduce.examination.cropping import with_cropped_buffers
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.requests import RetryLimit
from kreduce.oracle.tester import Tester
from kreduce.progress import ProgressTracker
from kreduce.validity.checks import Fault
from kreduce.validity.large.independence import are_groups_independent, with_free_work_items
from kreduce.validity.reference import Approval
from kreduce.validity.references import References

# A window is cut into so many parts, which run in turn until one fails. With more parts there are
# more runs that pass, and fewer that fail.
_PARTS = 8
_PARTS_IF_COSTLY = 128


@dataclass(frozen=True)
class Zoom:
    """Searches the windows of a single launch that has failed."""

    references: References
    tester: Tester  # has that failure pinned
    progress: ProgressTracker
    case: Case
    failure: Failure
    retries: RetryLimit

    @property
    def _launch(self) -> Launch:
        assert self.case.launch
        return self.case.launch

    def small_cases(self) -> Iterator[tuple[Window, Case]]:
        """Yields cases that are likely to fail in the same way, the smallest first."""
        seen = {self.case.digest}
        for window, case in self._windowed_cases():
            if case.digest in seen and window != Window.of(self._launch):
                continue
            self.progress.begin("cropping the buffers")
            for each in (with_cropped_buffers(self.references, case), case):
                if each.digest not in seen:
                    seen.add(each.digest)
                    yield window, each.formatted()

    def _windowed_cases(self) -> Iterator[tuple[Window, Case]]:
        launch = self._launch
        whole = Window.of(launch)
        known = self.failure.window
        around = known.in_whole_groups(launch) if known else whole
        if known and known != around and with_free_work_items(self.case) is not self.case:
            part = windowed(with_free_work_items(self.case), known)
            assert part.launch
            yield known, replace(part, launch=replace(part.launch, local_size=known.size))
        # A driver may compile a launch with an offset in another way, and so not fail.
        for uses_an_offset in (True, False):
            window = around if known else self._smallest_in(whole, uses_an_offset)
            if window != whole or known or launch.groups == 1:
                yield window, windowed(self.case, window, uses_an_offset)

    def _smallest_in(self, window: Window, uses_an_offset: bool) -> Window:
        """Most failures need no special data, so the first work-group is tried first."""
        launch = self._launch
        first = window.first_group(launch)
        if first == window or self._fails(first, uses_an_offset):
            return first
        is_costly = self.tester.are_failures_costly and uses_an_offset
        while window.groups(launch) > 1:
            parts = window.parts(launch, _PARTS_IF_COSTLY if is_costly else _PARTS)
            failing = (each for each in parts if self._fails(each, uses_an_offset))
            if not (part := next(failing, None)):
                break
            window = part
        return window

    def _fails(self, window: Window, uses_an_offset: bool) -> bool:
        tester = self.tester
        self.progress.begin(
            f"looking for the work-groups that fail, among {window.work_items:,} work-items"
        )
        case = windowed(self.case, window, uses_an_offset)
        # Such a window is as valid as the whole launch, and a hang or crash needs no output.
        needs_no_reference = self.failure.kind != Kind.WRONG and are_groups_independent(self.case)
        approval = Approval() if needs_no_reference else tester.validate(case)
        if isinstance(approval, Fault):
            return False
        failure = tester.run(case, approval, tester.search_policy(approval, self.retries)).failure
        return bool(failure and tester.signature.accepts(failure))
