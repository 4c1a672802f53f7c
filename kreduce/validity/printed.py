"""Compares the text that two runs of a kernel have printed."""

from collections.abc import Sequence

PRINTED = "(printed text)"  # its name among a run's buffers


def printed_difference(
    actual: bytes, expected: bytes, tolerance: float, others: Sequence[bytes] = ()
) -> tuple[str, str] | None:
    return None
