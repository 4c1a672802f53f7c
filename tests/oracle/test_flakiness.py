"""How many launches a flaky failure gets, and how its rate is measured."""

import itertools

import pytest
from simulation import Simulation, sized

from kreduce.oracle.flakiness import Flakiness, Rate
from kreduce.oracle.measuring import measured_anew


def test_the_interval_is_wilsons():
    assert Rate(8, 160).interval == pytest.approx((0.02555, 0.09556), abs=1e-4)
    assert Rate(5, 5).interval == pytest.approx((0.5655, 1), abs=1e-4)


def test_a_pass_needs_more_launches_the_more_depends_on_it():
    flaky = Flakiness(current=Rate(8, 160))
    assert 1 < flaky.tries() < flaky.tries(is_final=True) < flaky.for_a_confirmation.launches
    assert Flakiness(current=Rate(3, 3)).tries(is_final=True) == 1
    assert Flakiness(7, current=Rate(8, 160)).tries(is_final=True) == 7


@pytest.mark.parametrize(
    ("turns", "terms", "rate"),
    [
        (["hangs"], {}, Rate(3, 3)),
        (["passes", "passes", "hangs"], {}, Rate(8, 22)),
        (["hangs"], {"max_failures": 9}, Rate(1, 1)),
    ],
)
def test_a_rate_is_measured_only_until_it_is_known(turns, terms, rate):
    behaviours = itertools.cycle(turns)
    simulation = Simulation(lambda request: next(behaviours), **terms)
    assert measured_anew(simulation.tester, simulation.progress, sized(1), Rate(1, 1)) == rate
