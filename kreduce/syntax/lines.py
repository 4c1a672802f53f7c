"""Measures a text line by line, so that after an edit only the changed lines are read again."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from kreduce.syntax.lexer import code_tokens, count_tokens
from kreduce.syntax.source import Source
from kreduce.syntax.swizzles import lanes_named_in

# Without these, no token or comment goes on past the end of its line.
_JOINERS = ("/*", "\\\n", "\\\r\n")
_KEPT_LINES = 1 << 16
_LONGEST_KEPT_LINE = 10_000  # characters; each edit of a longer one would take much memory


class Measures(NamedTuple):
    """The sizes of a text, and its tokens with one space between them."""

    tokens: int
    lanes: int  # that are named in words such as `float4`
    words: int
    code: str


def measures_of(text: str) -> Measures:
    measured = (
        _measured(line) if len(line) > _LONGEST_KEPT_LINE else _measured_line(line)
        for line in _lines_of(text)
    )
    tokens, lanes, words, codes = zip(*measured, strict=True)
    return Measures(sum(tokens), sum(lanes), sum(words), " ".join(filter(None, codes)))


def _lines_of(text: str) -> list[str]:
    return [text] if any(each in text for each in _JOINERS) else text.split("\n")


def _measured(text: str) -> Measures:
    tokens = code_tokens(text)
    words = [token.text for token in tokens if token.kind == "word"]
    code = " ".join(token.text for token in tokens)
    return Measures(count_tokens(tokens), sum(map(lanes_named_in, words)), len(words), code)


_measured_line = lru_cache(_KEPT_LINES)(_measured)


@lru_cache(maxsize=8)
def tokens_lost(before: Source, after: Source) -> Counter[tuple[int, str]]:
    """Counts the tokens that only the first source has, by their mark and their text."""
    old = _marked_lines(before)
    new = _marked_lines(after)
    return _marked_tokens(before, old, new) - _marked_tokens(after, new, old)


# A line's text and marks, and for a line that repeats an earlier one also its offset.
_LineKey = tuple[str, bytes, int]


@lru_cache(maxsize=4)
def _marked_lines(source: Source) -> dict[_LineKey, int]:
    """Maps each line to its offset."""
    offsets: dict[_LineKey, int] = {}
    marks = source.marks.tobytes()
    width = source.marks.itemsize
    start = 0
    for line in _lines_of(source.text):
        key = line, marks[width * start : width * (start + len(line))], 0
        if key in offsets:
            key = *key[:2], start
        offsets[key] = start
        start += len(line) + 1
    return offsets


def _marked_tokens(
    source: Source, lines: dict[_LineKey, int], left_out: dict[_LineKey, int]
) -> Counter[tuple[int, str]]:
    own = ((key[0], start) for key, start in lines.items() if key not in left_out)
    tokens = [(start + t.start, t.text) for line, start in own for t in code_tokens(line)]
    marks = source.marks_at([offset for offset, _ in tokens])
    return Counter(zip(marks, (text for _, text in tokens), strict=True))
