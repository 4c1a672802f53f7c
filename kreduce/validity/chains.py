"""Keeps the rewrites of a long chain, such as `a + b + ...`, from nesting too deep to compile.

Each operator's result goes into a variable, from which the next operator takes its left operand.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from kreduce.syntax import nodes as n
from kreduce.syntax.caching import once_per_program
from kreduce.syntax.program import Program
from kreduce.syntax.source import Narrowed, Piece, Span, Splice
from kreduce.syntax.types import Number

_MOST_NESTED = 32  # rewrites in one chain; compilers refuse more than 256 levels of brackets


def unnested(program: Program, splices: Sequence[Splice]) -> Sequence[Splice]:
    """Returns splices with the same effect, in which those of each long chain follow each other."""
    if not (chains := _long_chains(program)):
        return splices
    by_span: dict[Span, list[Splice]] = defaultdict(list)
    for splice in dict.fromkeys(splices):
        by_span[Span(splice.start, splice.end)].append(splice)
    added: list[Splice] = []
    replaced: set[Splice] = set()
    for links in chains:
        own = [(link, splice) for link in links[1:] for splice in by_span[link.span]]
        if len(own) > _MOST_NESTED and all(_takes_left_first(*each) for each in own):
            added += _in_turn(links, by_span)
            replaced.update(splice for _, splice in own)
    return [*added, *(splice for splice in splices if splice not in replaced)]


@once_per_program
def _long_chains(program: Program) -> list[list[n.Binary]]:
    """Lists each chain's operators from the left. The last is left out, as it may have any use."""
    chains = []
    seen: set[n.Node] = set()
    for last in program.all(n.Binary):
        links = []
        link = last.left
        while isinstance(link, n.Binary) and isinstance(link.type, Number) and link not in seen:
            seen.add(link)
            links.append(link)
            link = link.left
        if len(links) > _MOST_NESTED:
            chains.append(links[::-1])
    return chains


def _takes_left_first(link: n.Binary, splice: Splice) -> bool:
    """Tells whether a rewrite evaluates the left operand first, and copies it only as a whole."""
    spans = [piece for piece in splice.pieces if isinstance(piece, Span)]
    with_left = [span for span in spans if span.start < link.left.end]
    are_whole = all(span.start == link.start and span.end >= link.left.end for span in with_left)
    return are_whole and bool(with_left) and with_left[0] is spans[0]


def _in_turn(links: list[n.Binary], by_span: dict[Span, list[Splice]]) -> Iterator[Splice]:
    yield links[0].replaced_by(f"({{ __auto_type {_variable_of(links[0])} = (", links[0].span, ");")
    for left, link in pairwise(links):
        rewritten: list[Piece] = [link.span]
        for splice in by_span[link.span]:  # the earlier goes around the later
            nested = (splice.pieces if each == link.span else [each] for each in rewritten)
            rewritten = [piece for pieces in nested for piece in pieces]
        pieces: list[Piece] = [f"__auto_type {_variable_of(link)} = ("]
        for piece in rewritten:
            if isinstance(piece, Span) and piece.start == link.start:
                pieces += _variable_of(left), Span(left.end, piece.end)
            else:
                pieces.append(piece)
        pieces.append(f"); {_variable_of(link)}; }})" if link is links[-1] else ");")
        # A finding in the new text must name the line on which the operation starts.
        placed = (Narrowed(p, link.start, ()) if isinstance(p, str) else p for p in pieces)
        yield Splice(left.end, link.end, tuple(placed))


def _variable_of(link: n.Binary) -> str:
    return f"kreduce_link{link.end}"
