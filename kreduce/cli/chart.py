"""Draws a reduction's size over time in block characters."""

from bisect import bisect_right
from collections.abc import Sequence


def chart(
    first: int,
    sizes: Sequence[tuple[float, int]],
    seconds: float,
    width: int,
    height: int,
    blocks: str,
) -> list[str]:
    """Returns the rows from the top down. The first column is the start, and the last is now.

    `sizes` has the time of each change from the `first` size. `blocks` go from empty to full.
    """
    times = (seconds * (column / max(width - 1, 1)) for column in range(1, width))
    changes = (bisect_right(sizes, time, key=lambda each: each[0]) for time in times)
    columns = [first, *(sizes[count - 1][1] if count else first for count in changes)]
    steps = len(blocks) - 1
    levels = [max(round(size / max(first, 1) * height * steps), 1) for size in columns]
    return [
        "".join(blocks[min(max(level - row * steps, 0), steps)] for level in levels).rstrip()
        for row in reversed(range(height))
    ]
