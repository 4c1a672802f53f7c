"""The accepted cases, their confirmations, and the way back through them."""

from hypothesis import given, settings
from hypothesis import strategies as st
from simulation import HANG, size_of, sized

from kreduce.oracle.flakiness import Rate
from kreduce.reducer.history import Confirmation, History


def confirmed(seconds, is_repeated=True):
    return Confirmation(HANG, Rate(1, 1), seconds, is_repeated)


def history_of(count):
    """Returns a history in which each case has one statement fewer, down to none."""
    history = History(sized(count), confirmed(20))
    for size in reversed(range(count)):
        history.accept(sized(size))
    return history


def test_a_confirmation_counts_only_if_it_is_as_strong_as_is_asked():
    history = history_of(5)
    history.confirm(2, confirmed(3))
    history.confirm(4, confirmed(3, is_repeated=False))
    assert history.last_confirmed(3) == 4
    assert history.last_confirmed(3, is_repeated=True) == 2
    assert history.last_confirmed(20) == 0


def test_confirming_an_earlier_case_voids_the_later_confirmations():
    history = history_of(5)
    history.confirm(4, confirmed(3))
    history.confirm(2, confirmed(20))
    assert history.last_confirmed() == 2


def test_a_case_does_not_inherit_the_confirmation_of_one_that_was_cut_off():
    history = history_of(5)
    history.confirm(3, confirmed(3))
    assert list(map(size_of, history.cut_after(2))) == [2, 1, 0]
    history.accept(sized(1))
    assert (history.last, history.last_confirmed()) == (3, 0)


@settings(max_examples=20)
@given(st.lists(st.booleans(), max_size=15))
def test_bisection_finds_a_case_that_holds_before_one_that_does_not(between):
    holds = [True, *between, False]
    asked = []
    found = history_of(len(holds) - 1).bisect(0, lambda index: asked.append(index) or holds[index])
    assert holds[found] and not holds[found + 1]
    assert len(asked) <= 4
    assert not {0, len(holds) - 1} & set(asked)
