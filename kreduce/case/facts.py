"""What the reference knows of a case, for the passes that need it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from kreduce.case.launch import KernelCall
from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.source import Span

# For each expression that ran, the lanes of its first value and, if it varies, of another.
Values = Mapping[Span, tuple[NDArray[Any], ...]]
# How often each branch ran, over all work-items; by the names that `branches_of` gives.
Visits = Mapping[str, int]


def branches_of(program: Program) -> Iterator[tuple[str, n.Statement]]:
    """The arms of each `if` and the body of each loop, under names that outlast edits."""
    for node in program.all(n.Statement):
        if isinstance(node, n.If | n.Loop):
            arms = (node.then, node.otherwise) if isinstance(node, n.If) else (node.body,)
            mark = program.source.mark(node.start)
            yield from ((f"{mark}_{index}", arm) for index, arm in enumerate(arms) if arm)


@dataclass(frozen=True)
class Facts:
    record: Callable[[], Values] = dict
    # Whether a buffer that is too short would be noticed.
    are_bounds_checked: bool = False
    count_visits: Callable[[], Visits] = dict
    # What each buffer holds after a step; nothing if that is not known.
    buffers_after: Callable[[KernelCall], Mapping[str, bytes]] = lambda call: {}

    @cached_property
    def values(self) -> Values:
        """Recorded when first asked for, since that takes a run on the reference."""
        return self.record()
