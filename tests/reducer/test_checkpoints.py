"""When a checkpoint is due, on a simulated clock."""

from simulation import Clock, sized
from support import case_of

from kreduce.reducer.checkpoints import CheckpointSchedule


def test_the_interval_counts_from_the_last_checkpoint():
    clock = Clock()
    clock.now = 1000
    schedule = CheckpointSchedule(sized(20), clock)
    due_at = []
    for second in range(1, 200):
        clock.sleep(1)
        if schedule.is_due_by_time():
            due_at.append(second)
            schedule.note_checkpoint()
    assert due_at == [61, 122, 183]


def test_only_a_win_counts_until_there_have_been_two_rollbacks():
    schedule = CheckpointSchedule(sized(20), Clock())
    for _ in range(2):
        assert [count for count in range(1, 25) if schedule.is_due_by_count(True, count)] == [
            10,
            20,
        ]
        assert not schedule.is_due_by_count(False, 10)
        schedule.note_backtrack()
    assert schedule.is_due_by_count(False, 3)


def test_a_review_is_due_each_time_that_the_source_or_the_launch_has_shrunk_enough():
    def launched(work_items):
        return case_of("kernel void k() {}", f"global = [{work_items}]")

    schedule = CheckpointSchedule(launched(64), Clock())
    assert [schedule.is_review_due(launched(count)) for count in (17, 16)] == [False, True]
    schedule.note_review(launched(16))
    assert [schedule.is_review_due(launched(count)) for count in (5, 4)] == [False, True]
    schedule.note_review(sized(100))
    assert [schedule.is_review_due(sized(size)) for size in (50, 10)] == [False, True]
