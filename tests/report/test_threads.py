"""Experiments side by side."""

import threading

import pytest
from support import wait_until

from kreduce.errors import DeviceLostError
from kreduce.execution.background import side_by_side
from kreduce.execution.budget import Budget
from kreduce.progress import ProgressTracker
from kreduce.report.experiments.threads import Gathering, Memo


def test_the_order_is_that_of_the_searches_whichever_ends_first():
    has_ended = threading.Event()

    def first():
        assert has_ended.wait(60)
        yield from "ab"

    def second():
        yield "c"
        has_ended.set()

    gathering = Gathering([first(), second()])
    side_by_side(gathering.tasks, 2, Budget(ProgressTracker()))
    assert gathering.found == list("abc")


def test_an_error_abandons_the_other_runs_and_keeps_what_was_found():
    budget = Budget(ProgressTracker())

    def long_run():
        yield "kept"
        wait_until(budget.heartbeat)

    def loss():
        wait_until(lambda: gathering.found)
        raise DeviceLostError("simulated")

    gathering = Gathering([long_run()])
    with pytest.raises(DeviceLostError):
        side_by_side([*gathering.tasks, loss], 2, budget)
    assert (gathering.found, budget.remaining > 0) == (["kept"], True)


def test_two_threads_that_need_one_run_share_it():
    memo = Memo()
    both = threading.Barrier(2, timeout=60)
    asked = []
    runs = []

    def run():
        runs.append(None)
        wait_until(lambda: len(asked) == 2)

    def ask():
        both.wait()
        asked.append(None)
        memo.get("key", run)

    side_by_side([ask, ask], 2, Budget(ProgressTracker()))
    assert len(runs) == 1
