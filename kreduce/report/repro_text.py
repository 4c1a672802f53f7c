"""Says what repro.c expects a kernel to print."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from kreduce.execution.printing import MOST_BYTES, Printed
from kreduce.validity.print_formats import Piece, Unit
from kreduce.validity.printed import expectations

_MOST_LINES = 1000  # repro.c tries each of them on each line that is printed.


@dataclass(frozen=True)
class ExpectedText:
    """The pieces of a text, in the form of repro.c's tables."""

    pieces: list[tuple[Piece, int, int]]  # each with its first number, and how often it is needed
    numbers: list[tuple[float, float]]  # each with its slack
    ignored: str
    has_lines: bool
    most: int | None  # pieces in all, if the failure is that too much is printed
    most_bytes: int = 2 * MOST_BYTES

    @classmethod
    def of(
        cls, actual: bytes | None, expected: bytes, tolerance: float, others: Sequence[bytes]
    ) -> "ExpectedText":
        """Makes the most lenient test that the failing run's text, `actual`, still fails."""
        text = Printed.from_buffer(actual or expected).text
        every = list(expectations(expected, tolerance, others))
        lacking = next((each for each in every if any(each.missing_from(text))), None)
        chosen = lacking or next((each for each in every if any(each.surplus_in(text))), every[0])
        has_lines = chosen.layout.unit == Unit.LINE
        pieces = list(chosen.allowed)
        if lacking and has_lines and len(pieces) > _MOST_LINES:
            pieces = list(dict.fromkeys([*lacking.missing_from(text), *pieces]))[:_MOST_LINES]
        firsts = accumulate((len(each.values) for each in pieces), initial=0)
        return cls(
            [(p, first, chosen.needed[p]) for p, first in zip(pieces, firsts, strict=False)],
            [pair for each in pieces for pair in zip(each.values, each.slacks, strict=True)],
            chosen.layout.ignored,
            has_lines,
            None if lacking or chosen.open_outlines else chosen.allowed.total(),
        )
