"""Source text remembers, through any edits, where each character came from."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_TOKEN_BITS = 32  # of a mark; above them is one bit for each of the user's lanes that is left
_TOKEN_MASK = (1 << _TOKEN_BITS) - 1
_MAY_FUSE = re.compile(r"""[\w$.][\w$."']|[eEpP][-+]|[-+*/%&|^<>=!:#]{2}""")


class Place(NamedTuple):
    """A place is a line in one of the user's files."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Span(NamedTuple):
    """A span is a range of offsets in a source's text, without its end."""

    start: int
    end: int


Lanes = tuple[int, ...]  # the numbers of some lanes of a vector


@dataclass(frozen=True)
class Narrowed:
    """This is new text for the token at `origin`, whose vector now has only these lanes."""

    text: str
    origin: int
    lanes: Lanes


Piece = Span | str | Narrowed
Pieces = tuple[Piece, ...]


@dataclass(frozen=True)
class Splice:
    """A splice replaces a span by pieces, each of which is new text or a copy of a span.

    New text takes the origin of the span that it replaces.
    """

    start: int
    end: int
    pieces: Pieces = ()
    # Deleting from a list takes one comma along, whichever neighbours go at the same time.
    in_list: bool = False


@dataclass(frozen=True, eq=False)
class Source:
    """A source is text whose every character is marked with the user's token it stands for."""

    text: str
    marks: NDArray[np.int64]  # for each character, the number of the user's token it stands for
    places: Sequence[Place]  # for each of the user's tokens

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, Source) and self.text == other.text):
            return False
        return self.places is other.places and np.array_equal(self.marks, other.marks)

    def __hash__(self) -> int:
        return hash(self.text)

    @classmethod
    def join(cls, parts: Iterable[tuple[str, int]], places: Sequence[Place]) -> "Source":
        """Builds a source from pieces of text, each with its mark."""
        listed = list(parts)
        marks = np.array([mark for _, mark in listed], np.int64)
        lengths = np.array([len(text) for text, _ in listed], np.int64)
        return cls("".join(text for text, _ in listed), np.repeat(marks, lengths), places)

    @classmethod
    def from_runs(cls, text: str, runs: list[tuple[int, int]], places: Sequence[Place]) -> "Source":
        """Builds a source from its text and what `runs` returned."""
        marks, lengths = np.array(runs, np.int64).reshape(-1, 2).T
        if lengths.sum() != len(text) or (marks & _TOKEN_MASK).max(initial=0) >= len(places):
            raise ValueError("these are not the marks of this text")
        return cls(text, np.repeat(marks, lengths), places)

    @property
    def runs(self) -> list[tuple[int, int]]:
        """Lists each mark with the number of characters in a row that bear it."""
        starts = np.flatnonzero(np.diff(self.marks, prepend=-1))
        lengths = np.diff(starts, append=len(self.marks))
        return list(zip(self.marks[starts].tolist(), lengths.tolist(), strict=True))

    def mark(self, offset: int) -> int:
        return self.marks.item(min(offset, len(self.text) - 1)) & _TOKEN_MASK if self.text else 0

    def marks_at(self, offsets: list[int]) -> list[int]:
        marks: list[int] = (self.marks[offsets] & _TOKEN_MASK).tolist()
        return marks

    def lanes(self, offset: int) -> Lanes:
        """Returns the original numbers of a token's lanes, or none if it has lost no lane."""
        left = int(self.marks[offset]) >> _TOKEN_BITS
        return tuple(lane for lane in range(left.bit_length()) if left >> lane & 1)

    def place(self, offset: int) -> Place:
        return self.places[self.mark(offset)]

    def spliced(self, splices: Iterable[Splice]) -> "Source":
        """Applies splices. One that lies inside another acts on the spans that the other copies."""
        ordered = sorted(dict.fromkeys(splices), key=lambda s: (s.start, s.end > s.start, -s.end))
        writer = _Writer(self)
        writer.copy(Span(0, len(self.text)), ordered)
        return Source("".join(writer.texts), writer.marks(), self.places)


class _Writer:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.texts: list[str] = []  # none is empty
        # For each text, the offset that it is copied from. New text has the complement of its mark.
        self._origins: list[int] = []

    def marks(self) -> NDArray[np.int64]:
        """Works out the marks of all that was written, in a few steps on whole arrays."""
        lengths = np.fromiter(map(len, self.texts), np.int64, len(self.texts))
        origins = np.array(self._origins, np.int64)
        marks = np.repeat(~origins, lengths)
        is_copied = marks < 0
        shifts = np.repeat(origins - (np.cumsum(lengths) - lengths), lengths)
        marks[is_copied] = self.source.marks[np.flatnonzero(is_copied) + shifts[is_copied]]
        return marks

    def copy(self, span: Span, splices: Sequence[Splice]) -> None:
        position = span.start
        index = 0
        while index < len(splices):
            splice = splices[index]
            index += 1
            first_inner = index
            while index < len(splices) and splices[index].start < splice.end:
                index += 1
            self._keep(position, splice.start)
            self._replace(splice, splices[first_inner:index])
            position = self._past_comma(splice.end) if splice.in_list else splice.end
        self._keep(position, span.end)

    def _replace(self, splice: Splice, inner: Sequence[Splice]) -> None:
        for piece in splice.pieces:
            if isinstance(piece, str):
                self._add(piece, ~self.source.mark(splice.start))
            elif isinstance(piece, Narrowed):
                self._add(piece.text, ~self._mark_of(piece))
            else:
                self.copy(piece, [s for s in inner if piece.start <= s.start <= s.end <= piece.end])

    def _mark_of(self, piece: Narrowed) -> int:
        numbers = dict(enumerate(self.source.lanes(piece.origin)))
        left = sum({1 << numbers.get(lane, lane) for lane in piece.lanes})
        return left << _TOKEN_BITS | self.source.mark(piece.origin)

    def _past_comma(self, end: int) -> int:
        """Skips the comma after a deleted item, or takes back the one before a last item."""
        text = self.source.text
        after = end
        while after < len(text) and text[after].isspace():
            after += 1
        if text.startswith(",", after):
            return after + 1
        for index in reversed(range(len(self.texts))):
            if written := self.texts[index].rstrip():
                if written.endswith(","):
                    origin = self._origins[index]
                    del self.texts[index:], self._origins[index:]
                    self._write(written[:-1], origin)
                break
        return end

    def _keep(self, start: int, end: int) -> None:
        self._add(self.source.text[start:end], start)

    def _add(self, text: str, origin: int) -> None:
        if text and self.texts:
            self._write(_gap_between(self.texts[-1][-1], text), origin)
        self._write(text, origin)

    def _write(self, text: str, origin: int) -> None:
        if text:
            self.texts.append(text)
            self._origins.append(origin)


def _gap_between(before: str, text: str) -> str:
    """Returns the gap that keeps tokens from fusing, or a directive at the start of its line."""
    if before != "\n" and text[0] in " #" and text.lstrip(" ").startswith("#"):
        return "\n"
    return " " if _MAY_FUSE.match(before + text[0]) else ""
