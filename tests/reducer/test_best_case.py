"""Checkpoints, rollback and resuming, on a simulated device."""

from dataclasses import replace

import pytest
from simulation import FOREVER, HANG, SimulatedValidator, Simulation, boot, size_of, sized
from support import GPU

from kreduce.errors import OutOfTimeError
from kreduce.execution.failures import Kind
from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.oracle.timeouts import Timeouts
from kreduce.validity.checks import Fault
from kreduce.validity.reference import Approval

LONG = Timeouts(None, 0).long
CHECKPOINT = Timeouts(None, 0).checkpoint


def started(seconds_for=lambda size: FOREVER, **terms):
    """Starts from 20 statements. A case runs for as long as `seconds_for` says of its size."""
    return Simulation(lambda request: seconds_for(size_of(request))).start(sized(20), **terms)


def test_checkpoints_come_with_time_and_are_formatted():
    simulation = started()
    simulation.consider(19)
    assert not simulation.folder.events
    simulation.clock.sleep(61)
    simulation.consider(18)
    assert simulation.folder.events == [18]
    assert simulation.store.last.case.source.text == sized(18).formatted().source.text
    assert simulation.best.confirmed_seconds == 3
    assert [each.is_fresh for each in simulation.runner.launched] == [False, False, True]


def test_checkpoints_come_by_count_if_the_clock_stands_still():
    simulation = Simulation(lambda request: "hangs").start(sized(20))
    simulation.consider(*range(19, 0, -1))
    assert simulation.folder.events == [11, 1]


def test_a_gpu_is_not_reset_for_a_checkpoint_by_time_since_the_journal_has_the_progress(tmp_path):
    with boot(tmp_path / "journal", "a", lambda request: "hangs", device=GPU) as simulation:
        simulation.start(sized(20)).clock.sleep(61)
        simulation.consider(19)
    assert simulation.sizes_run == [19]


def test_a_checkpoint_that_came_by_the_clock_is_made_again_on_a_replay(tmp_path):
    def command(seconds_before):
        with boot(tmp_path / "journal", "a", lambda request: "hangs") as simulation:
            simulation.start(sized(20))
            for size in (19, 18, 17, 16):
                simulation.clock.sleep(seconds_before(size))
                simulation.consider(size)
        return simulation.folder.events, simulation.sizes_run

    assert command(lambda size: 61 * (size == 18)) == ([18], [19, 18, 18, 17, 16])
    assert command(lambda size: 0) == ([18], [])
    assert command(lambda size: 61) == ([18], [])


def test_a_slow_case_is_rolled_back_and_not_taken_again():
    simulation = started(lambda size: FOREVER if size >= 12 else 8)
    best = simulation.best
    assert all(simulation.consider(*range(19, 5, -1)))
    assert best.confirm()
    assert not best.confirm(LONG)
    assert size_of(best.case) == simulation.folder.events[-1] == 12
    assert simulation.consider(7) == [False]
    assert best.confirm(LONG)
    assert len(simulation.warnings) == 1


def test_a_rollback_brings_back_the_case_s_own_failure():
    simulation = started(lambda size: FOREVER if size == 20 else 8)
    assert simulation.consider(19) == [True]
    assert simulation.best.confirm()
    assert simulation.store.last.failure.detail == "no end after 3 s"
    assert not simulation.best.confirm(LONG)
    assert simulation.store.last.failure is simulation.best.failure is HANG


def failing_only_in_a_used_worker_under(size):
    def behave(request):
        is_fresh = request.source != sized(size_of(request)).source.text  # it has been formatted
        return "passes" if is_fresh and size_of(request) < size else "hangs"

    return behave


def test_after_two_rollbacks_each_case_is_confirmed_at_once():
    simulation = Simulation(failing_only_in_a_used_worker_under(10)).start(sized(20))
    for size in (9, 8):
        assert simulation.consider(size) == [True]
        assert not simulation.best.confirm()
    assert simulation.consider(7, 15) == [False, True]
    assert simulation.folder.events[-1] == 15


def test_a_replay_does_not_take_a_case_that_was_rolled_back(tmp_path):
    behave = failing_only_in_a_used_worker_under(10)
    with boot(tmp_path / "journal", "a", behave) as simulation:
        assert simulation.start(sized(20)).consider(15, 9) == [True, True]
        assert not simulation.best.confirm()
    with boot(tmp_path / "journal", "a", behave) as simulation:
        assert simulation.start(sized(20)).consider(15, 9) == [True, False]
    assert not simulation.runner.launched


def test_a_fault_that_a_much_smaller_case_has_lost_is_not_tolerated_again():
    class Lenient(SimulatedValidator):
        def tightened(self, case, failure=None):
            return SimulatedValidator(lambda case: Fault("race", "simulated"))

    simulation = Simulation(lambda request: "hangs")
    validator = Lenient(lambda case: Approval(), inherited=(Fault("race", "simulated"),))
    simulation.tester = replace(simulation.tester, validator=validator)
    assert simulation.start(sized(100)).consider(50, 10, 9) == [True, True, False]
    assert simulation.folder.events == [10]


def test_the_search_pins_the_first_failure_of_a_second_kind():
    def behave(request):
        code = "SIGBUS" if size_of(request) == 18 else "SIGSEGV"
        return Observation(Ending.DIED, Phase.RUNNING, code) if size_of(request) > 16 else "hangs"

    simulation = Simulation(behave, kinds={Kind.HANG, Kind.CRASH}).start(sized(20))
    assert simulation.consider(19, 18, 17, 16) == [True, False, True, True]
    assert list(map(size_of, simulation.best.others.values())) == [18]


def shrunk_before(end_check):
    simulation = started(end_check=lambda tester, case, failure: end_check(size_of(case)))
    assert all(simulation.consider(18, 15, 12, 9, 6))
    assert simulation.best.confirm(LONG)
    return simulation


def test_a_case_that_does_not_fail_alone_is_rolled_back_and_so_are_later_ones():
    simulation = shrunk_before(lambda size: size >= 10)
    best = simulation.best
    assert not best.pass_end_checks()
    assert size_of(best.case) == simulation.folder.events[-1] == 12
    assert simulation.consider(8, 10, 7) == [False, True, False]
    assert best.confirm(LONG) and best.pass_end_checks()
    assert simulation.folder.events[-1] == 10


@pytest.mark.parametrize("answer", [True, False, None])
def test_an_end_check_that_says_the_same_of_the_original_changes_nothing(answer):
    simulation = shrunk_before(lambda size: answer)
    assert simulation.best.pass_end_checks()
    assert simulation.folder.events[-1] == 6


def test_the_budget_keeps_its_reserve():
    simulation = Simulation(lambda request: "hangs", budget=10).start(sized(20))
    simulation.clock.sleep(6)
    with simulation.budget.reserving(4), pytest.raises(OutOfTimeError):
        simulation.consider(19)
    assert not simulation.runner.launched


@pytest.mark.parametrize(("untested", "saved"), [(8, [8]), (2, [])])
def test_the_case_at_which_a_search_was_cut_short_gets_one_run(untested, saved):
    simulation = started(lambda size: FOREVER if size > 5 else 2)
    assert simulation.best.confirm_untested(sized(untested), CHECKPOINT) == bool(saved)
    assert simulation.folder.events == saved
    assert size_of(simulation.best.case) == (untested if saved else 20)
    assert simulation.best.confirm()
    assert simulation.sizes_run == [untested]


def test_a_case_from_an_earlier_command_does_not_inherit_the_original_s_long_wait():
    assert started().best.confirmed_seconds == 20
    assert started(earlier=sized(3)).best.confirmed_seconds == 0


@pytest.fixture
def journal(tmp_path):
    """Returns the path of a journal in which the sizes 19 and 18 have failed."""
    with boot(tmp_path / "journal", "a", lambda request: "hangs") as simulation:
        simulation.start(sized(20)).consider(19, 18)
    return tmp_path / "journal"


def test_a_replay_jumps_to_the_saved_case_where_the_journal_ends(journal):
    with boot(journal, "a", lambda request: "hangs") as simulation:
        simulation.start(sized(20), earlier=sized(5))
        assert simulation.consider(19, 18, 17, 4) == [True, True, False, True]
    assert (simulation.sizes_run, simulation.folder.events) == ([5, 4], [5])
    assert max(tokens for _, tokens in simulation.progress.sizes) == sized(5).tokens


def test_a_replay_that_has_passed_the_saved_case_does_not_go_back(journal):
    with boot(journal, "a", lambda request: "hangs") as simulation:
        assert all(simulation.start(sized(20), earlier=sized(19)).consider(19, 18, 17))
    assert simulation.sizes_run == [17]


def test_a_replay_is_cut_short_when_it_takes_much_of_the_budget(journal):
    with boot(journal, "a", lambda request: "hangs", budget=100) as simulation:
        simulation.start(sized(20), earlier=sized(5)).clock.sleep(30)
        assert simulation.consider(19) == [False]
    assert size_of(simulation.best.case) == 5


def test_verdicts_from_the_cache_do_not_lower_the_estimate_of_a_test():
    simulation = Simulation(lambda request: 0.25).start(sized(20))
    simulation.consider(*[3] * 20)
    assert (simulation.sizes_run, simulation.budget.test_seconds) == ([3], 0.25)


def test_a_result_that_shows_another_bug_is_kept_as_a_neighbour():
    simulation = started(end_check=lambda tester, case, failure: size_of(case) >= 10)
    best = simulation.best
    best._end_checks = [each._replace(is_another_bug=True) for each in best._end_checks]
    assert all(simulation.consider(15, 6)) and best.confirm(LONG)
    assert not best.pass_end_checks()
    assert (size_of(best.case), [size_of(each) for each in best.others.values()]) == (15, [6])
