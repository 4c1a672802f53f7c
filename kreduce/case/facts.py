"""Some passes need to know how a case runs on the reference, and get that as `Facts`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from kreduce.case.launch import KernelCall
from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.source import Span

# This maps each expression that ran to the lanes of its first value and, if it varies, of another.
Values = Mapping[Span, tuple[NDArray[Any], ...]]
# This maps each name from `branches_of` to how often that branch ran, over all work-items.
Visits = Mapping[str, int]


def branches_of(program: Program) -> Iterator[tuple[str, n.Statement]]:
    """Yields the arms of each `if` and the body of each loop, with names that outlast edits."""
    for node in program.all(n.Statement):
        if isinstance(node, n.If | n.Loop):
            arms = (node.then, node.otherwise) if isinstance(node, n.If) else (node.body,)
            mark = program.source.mark(node.start)
            yield from ((f"{mark}_{index}", arm) for index, arm in enumerate(arms) if arm)


@dataclass(frozen=True)
class Facts:
    """The facts are what a pass can ask the reference about one case."""

    record: Callable[[], Values] = dict
    # This is true if a buffer that is too short would be noticed.
    are_bounds_checked: bool = False
    count_visits: Callable[[], Visits] = dict
    # This returns what each buffer holds after a step, or nothing if that is not known.
    buffers_after: Callable[[KernelCall], Mapping[str, bytes]] = lambda call: {}

    @cached_property
    def values(self) -> Values:
        """Returns the expressions' values, recorded lazily since that takes a reference run."""
        return self.record()
