"""Whole commands that work during a long wait. What a case does on the device is simulated."""

import json
import threading

import pytest
from simulation import HANG
from support import write_case

from kreduce.cli.main import run
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Phase
from kreduce.execution.runs import Run
from kreduce.oracle.device_tester import DeviceTester
from kreduce.oracle.timeouts import LONG_SECONDS

SOURCE = "kernel void k() { sin(0.f); cos(0.f); }"
CRASH = Failure(Kind.CRASH, Phase.RUNNING, "SIGSEGV")


class Command:
    """A case with `sin` hangs under a short limit. The original's wait outlasts the search."""

    def __init__(self, folder, monkeypatch):
        self.kernel = write_case(folder, SOURCE, "global = [1]\nlocal = [1]\n")
        self.output = folder / "kernel.reduced"
        self.in_the_long_run = Run(HANG)
        self.is_interrupted = False
        self.saved_during_the_wait = None
        self._has_searched = threading.Event()
        monkeypatch.setattr(DeviceTester, "run", lambda *terms: self._run(*terms))

    def _run(self, tester, case, approval, policy, as_written=None):
        is_the_original = "cos" in case.code and "sin" in case.code
        if policy.limits.gives_way:
            while not self._has_searched.wait(0.01):
                tester.executor._budget.heartbeat()
            self.saved_during_the_wait = self.saved
        if Kind.CRASH in tester.signature.pinned:
            return Run(CRASH if "cos" in case.code else None)
        if policy.limits.running < LONG_SECONDS:
            return Run(HANG if "sin" in case.code else None)
        if is_the_original:
            return self.in_the_long_run
        if self.is_interrupted:
            raise KeyboardInterrupt
        self._has_searched.set()
        return Run(HANG)

    def __call__(self, jobs=2):
        flags = "--device", "pocl", "--no-experiments", f"-j{jobs}"
        return run([str(self.kernel), *flags])

    @property
    def saved(self):
        return (self.output / "kernel.cl").read_text()

    @property
    def result(self):
        return json.loads((self.output / "result.json").read_text())


@pytest.fixture
def command(tmp_path, monkeypatch):
    return Command(tmp_path, monkeypatch)


def test_the_search_s_result_is_saved_once_the_original_s_wait_has_held(command):
    assert command() == 0
    assert ("cos" in command.saved_during_the_wait, "cos" in command.saved) == (True, False)
    assert "long-wait" in command.result["checks"]


def test_an_original_that_is_only_slow_leaves_no_case(command, capsys):
    command.in_the_long_run = Run(None, seconds=9)
    assert command() == 4
    assert command.saved_during_the_wait
    assert "slow, not hung: it ends after 9.0 s" in capsys.readouterr().out
    assert [each.name for each in command.output.glob("[!.]*")] == ["result.json"]


def test_an_interrupt_keeps_the_original_and_its_verdicts_never_serve_another_failure(command):
    command.is_interrupted = True
    assert command() == 130
    assert "cos" in command.saved and "sin" in command.saved
    command.is_interrupted = False
    command.in_the_long_run = Run(CRASH)
    assert command(jobs=1) == 0
    assert ("cos" in command.saved, "sin" in command.saved) == (True, False)
