"""Decides which of a device's numbers the alternatives explain.

A number is excused if it is about as close to the expected one as some alternative's is. Random
runs cannot show every rare event, such as a rounding that tips one comparison in thousands. But the
device is just one more such run: if some of them have rare events that the others lack, it may have
about as many of its own, of about the same size.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kreduce.validity.alternatives import Alternative

Numbers = NDArray[Any]
Mask = NDArray[np.bool_]

# A few runs do not find the worst sum of many errors, so their distances are multiplied by this.
REACH = 3
_RARE = 2  # an event is rare if at most this many runs have it
# The device may have this many rare events, and this many times as many as the average run,
# and this many times as large.
_SPARE_EVENTS = 3
_EVENT_FACTOR = 4
# If no run has a rare event, a float may be only this many times as far off as in some run.
_UNLUCKY = 16


class Shown(NamedTuple):
    """The numbers of one field in an alternative, and those that they are to be compared with."""

    alternative: Alternative
    numbers: Numbers
    baseline: Numbers


def distance(left: Numbers, right: Numbers) -> Numbers:
    """NaNs are equal to each other, and infinitely far from any number."""
    if left.dtype.kind != "f":
        gap = np.maximum(left, right) - np.minimum(left, right)
        return gap.view(f"u{gap.itemsize}").astype(np.float64)
    with np.errstate(all="ignore"):
        gap = np.abs(left.astype(np.float64) - right)
    gap[np.isnan(gap)] = math.inf
    gap[(left == right) | (np.isnan(left) & np.isnan(right))] = 0
    return gap


@np.errstate(all="ignore")
def unexcused(actual: Numbers, expected: Numbers, slack: Numbers, shown: Sequence[Shown]) -> Mask:
    """Marks the numbers that are further than `slack` from the expected ones, with no excuse."""
    error = distance(actual, expected)
    wrong: Mask = error > slack + allowance(shown, slack)
    choices = [each.alternative.is_random and each.alternative.choice for each in shown]
    for choice in filter(None, dict.fromkeys(choices)):
        drawn = [each for each, own in zip(shown, choices, strict=True) if own == choice]
        others = [each for each, own in zip(shown, choices, strict=True) if own != choice]
        if len(drawn) <= _RARE:
            continue
        by_others = allowance(others, slack)
        if wrong.any():
            wrong &= ~_rare_events(wrong, error, expected, slack + by_others, drawn)
        if _only_reorder(drawn, expected, slack):
            wrong |= (error > slack) & _surplus(actual, expected, slack.max() + by_others.max())
    return wrong


@np.errstate(all="ignore")
def allowance(shown: Sequence[Shown], slack: Numbers) -> Numbers:
    """Returns how much further than `slack` each number may be off, rare events apart."""
    allowed = np.zeros(slack.shape)
    for each in shown:
        gap = distance(each.numbers, each.baseline)
        if (reach := each.alternative.reach) == math.inf:
            gap = np.where(gap > slack, math.inf, gap * REACH * each.alternative.is_random)
        else:
            gap *= reach
        allowed = np.maximum(allowed, gap)
    return allowed


def _rare_events(
    wrong: Mask, error: Numbers, expected: Numbers, slack: Numbers, drawn: Sequence[Shown]
) -> Mask:
    """Marks the wrong numbers that pass for rare events. If they are too many, none does."""
    gaps = np.sort([distance(each.numbers, expected) for each in drawn], axis=0)
    is_rare = gaps[-1] > slack + REACH * gaps[-1 - _RARE]
    # Chaos also shows in numbers that random errors move much further than the largest errors do.
    is_erratic = gaps[-1] > slack
    is_bounded = drawn[0].alternative.reach < math.inf
    sizes = gaps[-1][is_erratic if is_bounded and is_erratic.sum() > _RARE else is_rare]
    if not sizes.size:
        return np.zeros_like(wrong)
    # If the sizes vary widely, the next may be far larger than any so far.
    is_alike: Mask = error <= sizes.max() * np.fmax(_EVENT_FACTOR, sizes.max() / np.median(sizes))
    if not is_bounded:
        is_alike |= np.isin(expected, expected[is_rare])
    elif expected.dtype.kind == "f" and not is_rare.any():
        is_alike &= error <= _UNLUCKY * gaps[-1]
    events = wrong & is_alike
    most = _SPARE_EVENTS + _EVENT_FACTOR * is_rare.sum() / len(drawn)
    return events if events.sum() <= most else np.zeros_like(wrong)


def _only_reorder(drawn: Sequence[Shown], expected: Numbers, slack: Numbers) -> bool:
    """Tells whether the runs all have the expected numbers, and some have them in other places."""
    if drawn[0].alternative.reach < math.inf:
        return False
    wanted = np.sort(expected, axis=None)
    return any((distance(each.numbers, expected) > slack).any() for each in drawn) and not any(
        distance(np.sort(each.numbers, axis=None), wanted).any() for each in drawn
    )


def _surplus(actual: Numbers, expected: Numbers, slack: float) -> Mask:
    """Marks the numbers that are wrong even when both sides are sorted."""
    order = np.argsort(actual, axis=None)
    marks = np.zeros(actual.size, np.bool_)
    marks[order] = distance(actual.ravel()[order], np.sort(expected, axis=None)) > slack
    return marks.reshape(actual.shape)
