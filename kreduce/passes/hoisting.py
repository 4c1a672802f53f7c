"""This pass brings a deep subexpression to the top in few steps, as a binary search does."""

from bisect import bisect_left
from collections.abc import Iterator

from kreduce.case.case import Case, Edit
from kreduce.passes import splices as s
from kreduce.passes.expressions import by_constants, can_replace, inputs_of
from kreduce.syntax import nodes as n
from kreduce.syntax.access import is_written
from kreduce.syntax.program import Program
from kreduce.syntax.types import Number

# Smaller cuts are left to `replace_expressions`, so that a small kernel gets no more candidates.
_LEAST_TOKENS = 24


def halve_expressions(case: Case) -> Iterator[Edit]:
    """Cuts halves, then quarters and so on, out of the chain of an expression's largest operands.

    A cut puts a lower link of the chain in the place of a higher one. The largest come first.
    """
    program = case.program
    cuts: list[tuple[int, Edit]] = []
    for chain in _chains(program):
        sizes = [s.size_of(program, link) for link in chain]
        cuts += ((sizes[0], edit) for edit in by_constants(case, chain[0]))
        ranges = [(0, len(chain) - 1)]
        for top, bottom in ranges:
            if (gain := sizes[top] - sizes[bottom]) < _LEAST_TOKENS:
                continue
            if can_replace(chain[bottom].type, chain[top]):
                cuts.append((gain, s.edit(s.substitute(chain[top], chain[bottom]))))
            if bottom - top > 1:
                half = gain // 2 - sizes[top]
                middle = bisect_left(sizes, half, top + 1, bottom - 1, key=lambda size: -size)
                ranges += [(top, middle), (middle, bottom)]
    return (edit for _, edit in sorted(cuts, key=lambda cut: -cut[0]))


def _chains(program: Program) -> Iterator[list[n.Expression]]:
    """Yields the numbers on the way from an expression down through its largest operands.

    Each operand that is passed by begins a chain of its own.
    """
    pending: list[n.Node] = [program.tree]
    while pending:
        node = pending.pop()
        if s.size_of(program, node) < _LEAST_TOKENS:
            continue
        is_store = isinstance(node, n.Assignment) and isinstance(node.parent, n.Statement)
        if is_store or isinstance(node, n.InitializerList) or not isinstance(node, n.Expression):
            pending += node.children()
            continue
        links = [node]
        while operands := sorted(inputs_of(links[-1]), key=lambda x: s.size_of(program, x)):
            links.append(n.bare(operands.pop()))
            pending += operands
        numbers = (link for link in links if isinstance(link.type, Number))
        if chain := [link for link in numbers if not is_written(link)]:
            yield chain
