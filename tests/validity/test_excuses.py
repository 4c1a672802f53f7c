"""The rule that excuses numbers, on simulated runs whose distribution is known."""

import numpy as np
import pytest
from support import case_of

from kreduce.validity.alternatives import Alternative
from kreduce.validity.excuses import REACH, Shown, unexcused
from kreduce.validity.outputs import open_bytes, wrong_numbers, wrong_values

CHAOS = {
    "bit": lambda random, count: (random.random(count) < 0.5).astype(np.int32),
    "rare bit": lambda random, count: (random.random(count) < 0.02).astype(np.int32),
    "logistic map": lambda random, count: np.sin(random.random(count) * np.pi) ** 2,
    "escape time": lambda random, count: random.geometric(np.linspace(0.02, 1, count)),
    "tangent": lambda random, count: random.standard_cauchy(count),
}
FIXED = Alternative("rounding", reach=REACH)
DRAWN = Alternative("rounding", reach=REACH, is_random=True)


def wrong_among(actual, expected, runs):
    shown = [Shown(FIXED if n < 2 else DRAWN, run, expected) for n, run in enumerate(runs)]
    return unexcused(actual, expected, np.zeros(expected.shape), shown)


@pytest.mark.parametrize("name", CHAOS)
def test_one_more_run_of_a_chaotic_kernel_is_excused_in_thousands_of_elements(name):
    random = np.random.default_rng(0)
    for _ in range(20):
        actual, expected, *runs = (CHAOS[name](random, 4000) for _ in range(14))
        assert not wrong_among(actual, expected, runs).any()
    actual = actual.copy()
    actual[7] = 2**30 if actual.dtype.kind == "i" else np.nan
    assert np.flatnonzero(wrong_among(actual, expected, runs)).tolist() == [7]


def test_far_more_rare_events_than_any_run_has_are_wrong():
    random = np.random.default_rng(0)
    expected, *runs = (CHAOS["rare bit"](random, 4000) for _ in range(13))
    assert wrong_among(CHAOS["bit"](random, 4000), expected, runs).sum() > 1000


def test_only_unexcused_numbers_are_wrong_and_only_open_ones_are_skipped():
    launch = case_of("kernel void k(global short2 *x) {}", "global = [1]\nargs.x.count = 2").launch
    (argument,) = launch.arguments
    expected, actual, other = (
        np.array(numbers, np.int16).tobytes()
        for numbers in ([1, 2, 3, 4], [999, 2, 9, 4], [0, 0, 3, 4])
    )
    others = [Alternative("any", {"x": other})]
    wrong = wrong_numbers(argument, actual, expected, 0, others)
    assert wrong.tolist() == [[False, False], [True, False]]
    assert open_bytes(argument, actual, expected, 0, others).tolist() == [True] * 4 + [False] * 4
    digests = {
        wrong_values(launch, {"x": first + actual[2:]}, {"x": expected}, 0, others)
        for first in (b"ab", b"cd")
    }
    assert len(digests) == 1
