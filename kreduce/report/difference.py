"""Shows how the passing kernel differs from the failing one: in words, and token by token."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from kreduce.storage.file_names import PASSING
from kreduce.syntax.lexer import Token, code_tokens

_MOST_QUOTED_TOKENS = 12

Line = list[tuple[str, bool]]  # its pieces of text, each with whether it differs


@dataclass(frozen=True)
class Difference:
    """This is the difference between the texts of two kernels."""

    failing: str
    passing: str

    @cached_property
    def _changes(self) -> list[tuple[list[Token], list[Token]]]:
        """Lists each run of the failing kernel's tokens that differs, with what replaces it."""
        old = code_tokens(self.failing)
        new = code_tokens(self.passing)
        texts = ([token.text for token in each] for each in (old, new))
        matcher = difflib.SequenceMatcher(None, next(texts), next(texts), autojunk=False)
        return [
            (old[a:b], new[c:d]) for kind, a, b, c, d in matcher.get_opcodes() if kind != "equal"
        ]

    @property
    def _in_one_piece(self) -> tuple[list[Token], list[Token]]:
        """Returns the tokens of both kernels between their common start and their common end."""
        old = code_tokens(self.failing)
        new = code_tokens(self.passing)
        for end in (0, -1):
            while old and new and old[end].text == new[end].text:
                del old[end], new[end]
        return old, new

    @property
    def in_words(self) -> str:
        """Says the change as a phrase, such as "with `uint` in place of `int` in line 3"."""
        changes = self._changes
        if len({(_quoted(self.failing, a), _quoted(self.passing, b)) for a, b in changes}) > 1:
            changes = [self._in_one_piece]
        gone, added = changes[0]
        lines = {_line_of(self.failing, token) for token in gone}
        if len(lines) > 1 or max(len(gone), len(added)) > _MOST_QUOTED_TOKENS:
            return f"with the change in {PASSING}"
        old = _quoted(self.failing, gone)
        new = _quoted(self.passing, added)
        line = min(lines) if gone else _line_of(self.passing, added[0])
        where = f"in line {line} of the reduced kernel"
        if old and new:
            return f"with {new} in place of {old} {where}"
        return f"with {new} added {where}" if new else f"without {old} {where}"

    @property
    def as_a_diff(self) -> str:
        """Returns only the lines that differ."""
        lines = (each.splitlines() for each in (self.failing, self.passing))
        diff = difflib.unified_diff(next(lines), next(lines), n=0, lineterm="")
        return "\n".join(line for line in list(diff)[2:] if not line.startswith("@@"))

    @property
    def marked(self) -> tuple[list[Line], list[Line]]:
        """Returns the lines of both kernels, with the pieces that differ marked."""
        old, new = ([t for each in self._changes for t in each[side]] for side in (0, 1))
        return list(_marked(self.failing, old)), list(_marked(self.passing, new))


def _line_of(text: str, token: Token) -> int:
    return text.count("\n", 0, token.start) + 1


def _quoted(text: str, tokens: list[Token]) -> str:
    return f"`{' '.join(text[tokens[0].start : tokens[-1].end].split())}`" if tokens else ""


def _marked(text: str, tokens: list[Token]) -> Iterator[Line]:
    marked = {offset for token in tokens for offset in range(token.start, token.end)}
    start = 0
    for line in text.rstrip().split("\n"):
        runs = groupby(enumerate(line, start), lambda each: each[0] in marked)
        yield [("".join(letter for _, letter in run), differs) for differs, run in runs]
        start += len(line) + 1
