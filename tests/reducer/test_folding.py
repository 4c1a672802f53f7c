"""When a chain of edits is run, and what comes off if it passes. The device is simulated."""

from contextlib import closing

import pytest
from simulation import DELETING, Simulation, candidate, size_of, sized

from kreduce.errors import OutOfTimeError
from kreduce.reducer.folding import Folding
from kreduce.reducer.risks import Risks
from kreduce.validity.checks import Fault
from kreduce.validity.reference import Approval

NAME = DELETING[0].name
# The chances that an edit of such a weight loses the failure are 5%, 39% and 95%.
SLIGHT = 0.05
USUAL = 0.5
RISKY = 3


class GivenRisks(Risks):
    """Weighs an edit by the size that it leads to, and learns as usual."""

    def __init__(self, weights):
        super().__init__()
        self.weights = weights

    def of_text(self, before, after, by):
        return {size_of(after): self.weights.get(size_of(after), USUAL)}


def folding_from_100(fails_from=0, weights=(), simulated=(), **terms):
    """Returns a simulation in which the cases of at least that size fail, and a folding of it."""

    def behave(request):
        return "hangs" if size_of(request) >= fails_from else "passes"

    simulation = Simulation(behave, **dict(simulated)).start(sized(100))
    return simulation, Folding(simulation.problem, DELETING, GivenRisks(dict(weights)), **terms)


def offer(folding, *sizes):
    return [folding.consider(sized(size), NAME) for size in sizes]


def test_edits_are_taken_on_trust_until_one_run_wins_them_all():
    simulation, folding = folding_from_100()
    assert all(offer(folding, 99, 98, 97, 96))
    assert (size_of(folding.best), size_of(simulation.best.case)) == (96, 100)
    assert offer(folding, 95) == [True]
    assert (simulation.sizes_run, size_of(simulation.best.case)) == ([95], 95)
    assert simulation.progress.wins == simulation.progress.tries == {NAME: 5}


def test_a_chain_grows_longer_where_failures_are_costly():
    simulation, folding = folding_from_100(simulated={"max_failures": 9})
    offer(folding, *range(99, 80, -1))
    assert simulation.sizes_run == [94, 88, 82]


def test_after_a_pass_the_last_edits_come_off_until_the_rest_fails():
    simulation, folding = folding_from_100(fails_from=98)
    assert offer(folding, 99, 98, 97, 96, 95) == [True] * 4 + [False]
    assert simulation.sizes_run == [95, 96, 97, 98]
    assert folding.best is simulation.best.case
    assert (size_of(folding.best), simulation.progress.wins) == (98, {NAME: 2})


def test_a_chain_comes_off_in_halves_where_losing_the_failure_costs_a_reset_too():
    def runs(otherwise):
        def behave(request):
            return "hangs" if size_of(request) >= 98 else otherwise

        simulation = Simulation(behave, max_failures=99).start(sized(100))
        risks = GivenRisks(dict.fromkeys(range(100), USUAL / 2))
        offer(Folding(simulation.problem, DELETING, risks), *range(99, 87, -1))
        return len(simulation.sizes_run)

    assert runs("crashes") <= 5 < runs("passes")


def test_a_rest_that_is_likely_to_fail_is_built_on_and_is_run_at_the_end():
    weights = {99: SLIGHT, 98: SLIGHT, 97: RISKY, 96: SLIGHT}
    simulation, folding = folding_from_100(fails_from=98, weights=weights)
    with folding.settling():
        assert offer(folding, 99, 98, 97) == [True, True, False]
        assert (simulation.sizes_run, size_of(folding.best)) == ([97], 98)
    assert (simulation.sizes_run, size_of(simulation.best.case)) == ([97, 98], 98)
    assert simulation.problem.untested is None


def test_each_pass_on_top_of_a_chain_casts_doubt_on_it_until_it_is_run():
    weights = dict.fromkeys(range(99), RISKY)
    simulation, folding = folding_from_100(fails_from=100, weights=weights)
    offer(folding, 99, 98, 97, 96, 95, 94, 93)
    assert 1 < simulation.sizes_run.index(99) < 6
    assert size_of(folding.best) == 100


def test_a_chain_that_is_cut_short_is_handed_over_untested():
    simulation, folding = folding_from_100(simulated={"budget": 10})
    with pytest.raises(OutOfTimeError), folding.settling():
        offer(folding, 99, 98)
        simulation.clock.sleep(10)
        offer(folding, 97)
    assert (size_of(simulation.problem.untested), simulation.sizes_run) == (98, [])


def test_an_invalid_edit_does_not_join_the_chain():
    def decide(case):
        return Fault("bounds", "simulated") if size_of(case) == 98 else Approval()

    _, folding = folding_from_100(simulated={"decide": decide})
    assert offer(folding, 99, 98, 97) == [True, False, True]


def test_an_edit_that_changes_how_often_a_branch_runs_is_run_at_once():
    def decide(case):
        return Approval(visits={"loop": 8 if size_of(case) > 98 else 4})

    simulation, folding = folding_from_100(simulated={"decide": decide})
    offer(folding, 99, 98)
    assert simulation.sizes_run == [98]


def test_a_risky_edit_waits_for_later_unless_it_is_a_large_cut():
    simulation, folding = folding_from_100(weights={99: RISKY, 50: RISKY}, most_risk=0.6)
    assert offer(folding, 99, 50) == [False, True]
    assert (simulation.sizes_run, simulation.progress.tested) == ([50], 1)


@pytest.mark.parametrize(("avoids_needed", "sizes_run"), [(True, []), (False, [99, 98])])
def test_an_edit_that_takes_what_is_needed_waits_and_is_then_run_alone(avoids_needed, sizes_run):
    simulation, folding = folding_from_100(fails_from=99, avoids_needed=avoids_needed)
    folding.risks.note(sized(100), [(NAME, {98: USUAL})], None)
    assert offer(folding, 99, 98) == [True, False]
    assert simulation.sizes_run == sizes_run


@pytest.mark.parametrize(("avoids_needed", "runs"), [(True, 2), (False, 6)])
def test_a_pass_that_keeps_missing_long_shots_leaves_them_to_the_last_sweeps(avoids_needed, runs):
    simulation, folding = folding_from_100(
        50, dict.fromkeys(range(51), 9), avoids_needed=avoids_needed
    )
    offer(folding, *range(1, 7))
    assert len(simulation.sizes_run) == runs


def test_long_shots_are_tried_again_once_the_case_has_shrunk():
    simulation, folding = folding_from_100(50, dict.fromkeys(range(50), 9) | {60: RISKY})
    offer(folding, *range(1, 7), 60, 7)
    assert simulation.sizes_run == [1, 2, 60, 7]


def test_a_chain_is_dropped_when_a_replay_jumps_to_the_saved_case():
    simulation = Simulation(lambda request: "hangs").start(sized(100), earlier=sized(10))
    folding = Folding(simulation.problem, DELETING, GivenRisks({98: RISKY}))
    assert offer(folding, 99, 98) == [True, False]
    assert (size_of(folding.best), simulation.sizes_run) == (10, [10])
    assert folding.risks.known_share({98: RISKY}) == 0


@pytest.mark.parametrize("passes", [2, 3])
def test_only_a_candidate_that_is_sure_to_be_run_is_run_ahead_and_only_after_passes(passes):
    simulation, folding = folding_from_100(50, {98: RISKY}, simulated={"jobs": 2})
    simulation.after_refusals().consider(*range(passes))
    with closing(simulation.prefetcher):
        candidates = [candidate(99), candidate(98)]
        folding.prefetch(candidates)
        for each in candidates:
            folding.consider(folding.make(each), NAME)
    assert simulation.sizes_run[passes:] == [98]
    assert simulation.runner.launched[-1].is_ahead == (passes == 3)


def test_a_chain_of_next_to_no_weight_is_run_after_about_ten_passes_on_top_of_it():
    simulation, folding = folding_from_100(100, {99: 0.001} | dict.fromkeys(range(99), RISKY))
    offer(folding, *range(99, 80, -1))
    assert 5 < simulation.sizes_run.index(99) < 12
