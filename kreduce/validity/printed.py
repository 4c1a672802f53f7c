"""Compares the text that two runs of a kernel have printed, in any order of the work-items.

Both texts are cut into pieces. Each expected piece must be printed as often as it is expected, and
no piece more often. Floats get the tolerance, and one step of their last digit.
"""

import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, takewhile

from kreduce.execution.printing import PRINTED, Printed
from kreduce.validity.alternatives import Alternative
from kreduce.validity.print_formats import MARKS, NUMBER_CHARACTERS, Layout, Piece, Unit

__all__ = ["PRINTED", "Expectation", "excusing_texts", "expectations", "printed_difference"]

# A device's buffer has 1 MiB or more, but a call takes more room there than its text does.
_MOST_PIECES_THAT_FIT = 4096
_MOST_BYTES_THAT_FIT = 1 << 18
_MOST_SHOWN_CHARACTERS = 100
_WORD = re.compile(r"[a-z]{3,}")
_WORD_OF_A_NUMBER = re.compile(r"[a-fxp]*(?:inf|infinity|nan|nil|null)?")


@dataclass(frozen=True)
class Expectation:
    """What a device must print, and what it may."""

    layout: Layout
    tolerance: float
    allowed: Counter[Piece]
    needed: Counter[Piece]  # Text that a full buffer may lose, or an alternative changes, is not.
    open_outlines: frozenset[str]  # Any piece with one of these outlines is allowed too.
    vocabulary: str  # all the words that the kernel can print
    may_be_cut: bool

    def missing_from(self, text: str) -> Iterator[Piece]:
        return _unmatched(self.needed, self.layout.pieces(text, self.tolerance))

    def surplus_in(self, text: str) -> Iterator[Piece]:
        """Yields nothing if the driver has spoken too, since its text cannot be told apart."""
        words = set(_WORD.findall(text.lower()))
        if any(w not in self.vocabulary and not _WORD_OF_A_NUMBER.fullmatch(w) for w in words):
            return
        if self.may_be_cut:
            text = text[
                : max(map(text.rfind, "\n" if self.layout.unit == Unit.LINE else "\n ,")) + 1
            ]
        surplus = _unmatched(self.layout.pieces(text, self.tolerance), self.allowed)
        yield from (each for each in surplus if _outline(each) not in self.open_outlines)


def expectations(
    expected: bytes, tolerance: float, others: Sequence[bytes] = ()
) -> Iterator[Expectation]:
    """Yields what a device's text is held to. `others` are the alternatives' texts."""
    printed = Printed.from_buffer(expected)
    texts = {Printed.from_buffer(each).text for each in others if each} - {printed.text}
    if not (layout := Layout.of(printed, texts)):
        return
    vocabulary = " ".join((printed.text, *printed.strings, *texts)).lower()
    # A line in which an alternative changes only a float must still be right in all else.
    for each in (tolerance, math.inf) if texts and layout.fields else (tolerance,):
        allowed = layout.pieces(printed.text, each)
        alternatives = [layout.pieces(text, each) for text in texts]
        lost = {piece for other in alternatives for piece in _unmatched(allowed, other)}
        gained = (piece for other in alternatives for piece in _unmatched(other, allowed))
        outlines = frozenset(map(_outline, (*lost, *gained)))
        may_be_cut = (
            allowed.total() > _MOST_PIECES_THAT_FIT or len(printed.text) > _MOST_BYTES_THAT_FIT
        )
        needed = Counter({p: n for p, n in allowed.items() if not (may_be_cut or p in lost)})
        yield Expectation(layout, each, allowed, needed, outlines, vocabulary, may_be_cut)


def printed_difference(
    actual: bytes, expected: bytes, tolerance: float, others: Sequence[bytes] = ()
) -> tuple[str, str] | None:
    """Returns what was printed and what should have been, in words, if the two differ."""
    text = Printed.from_buffer(actual).text
    if text == Printed.from_buffer(expected).text:
        return None
    for expectation in expectations(expected, tolerance, others):
        missing = next(expectation.missing_from(text), None)
        surplus = list(expectation.surplus_in(text))
        if missing and surplus:
            return _shown(max(surplus, key=lambda each: _likeness(each, missing))), _shown(missing)
        if piece := missing or next(iter(surplus), None):
            pieces = expectation.layout.pieces(text, expectation.tolerance), expectation.allowed
            seen, wanted = (_Index(each).count(piece) for each in pieces)
            return f"{_shown(piece)} {_times(seen)}", _times(wanted)
    return None


def excusing_texts(alternatives: Sequence[Alternative], tolerance: float) -> list[bytes]:
    """Returns the alternatives' texts. One with a baseline counts only if it differs from that."""
    texts = (
        (each.buffers.get(PRINTED), (each.baseline or {}).get(PRINTED)) for each in alternatives
    )
    return [
        text
        for text, base in texts
        if text and (not base or printed_difference(text, base, tolerance))
    ]


def _unmatched(wanted: Counter[Piece], offered: Counter[Piece]) -> Iterator[Piece]:
    """Yields the wanted pieces that are not offered often enough."""
    index = _Index(offered)
    for piece, count in wanted.items():
        if offered[piece] < count and not any(n >= count for n in accumulate(index.like(piece))):
            yield piece


class _Index:
    """Finds the pieces that agree with a given one, without looking at all of them."""

    def __init__(self, pieces: Counter[Piece]) -> None:
        self._pieces = pieces
        self._by_shape = defaultdict(list)
        for piece in pieces:
            self._by_shape[piece.shape].append(piece)
        self._sorted = cache(self._sort)

    def _sort(self, shape: str) -> tuple[int, list[Piece]]:
        """Sorts the pieces of one shape by the value in which they differ most often."""
        pieces = self._by_shape[shape]
        varieties = [len(set(each)) for each in zip(*(p.values for p in pieces), strict=True)]
        column = varieties.index(max(varieties)) if varieties else 0
        return column, sorted(pieces, key=lambda piece: piece.values[column : column + 1])

    def like(self, piece: Piece) -> Iterator[int]:
        """Yields the count of each piece that agrees."""
        column, pieces = self._sorted(piece.shape)
        near: Iterator[Piece] = iter(pieces)
        if piece.values:
            value = piece.values[column]
            slack = piece.slacks[column]
            start = bisect_left(pieces, value - slack, key=lambda each: each.values[column])
            following = map(pieces.__getitem__, range(start, len(pieces)))
            near = takewhile(lambda each: each.values[column] <= value + slack, following)
        for each in near:
            triples = zip(each.values, piece.values, piece.slacks, strict=True)
            if all(abs(one - other) <= most for one, other, most in triples):
                yield self._pieces[each]

    def count(self, piece: Piece) -> int:
        return sum(self.like(piece))


def _outline(piece: Piece) -> str:
    """Returns what is left of a piece without anything that could be part of a number."""
    return piece.shape.translate(dict.fromkeys(map(ord, NUMBER_CHARACTERS + MARKS)))


def _likeness(one: Piece, other: Piece) -> tuple[bool, int]:
    pairs = zip(one.text, other.text, strict=False)
    return _outline(one) == _outline(other), len(list(takewhile(lambda p: p[0] == p[1], pairs)))


def _shown(piece: Piece) -> str:
    text = piece.text.strip(" ").encode("latin-1").decode(errors="replace")
    return repr(text[:_MOST_SHOWN_CHARACTERS] + "..." * (len(text) > _MOST_SHOWN_CHARACTERS))


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"
