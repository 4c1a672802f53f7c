"""Tests a case with the user's own script."""

from dataclasses import dataclass
from pathlib import PurePath

from kreduce.case.writer import write_launch
from kreduce.errors import InputError, last_line
from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.execution.runs import Run
from kreduce.execution.script import ScriptRunner
from kreduce.execution.failures import Failure, Kind
from kreduce.oracle.tester import Bench, Order
from kreduce.syntax.files import encoded


@dataclass
class ScriptBench(Bench):
    runner: ScriptRunner
    file_name: str  # the original's, under which the script finds each candidate
    last_seen: Observation | None = None

    def _launch(self, order: Order, number: int) -> Run:
        case = order.case
        files = {self.file_name: encoded(order.request.source)}
        if case.launch:
            launch = write_launch(case, {})
            name = PurePath(self.file_name).with_suffix(".toml")
            files |= {str(name): launch.text.encode(), **launch.data_files}
        is_original = self.last_seen is None
        seen = self.runner.run(files, order.limits)
        self.last_seen = seen
        if is_original and seen.code in ("exit status 126", "exit status 127"):
            cause = last_line(seen.stderr)
            raise InputError(f"--script: {cause}; it runs in another folder, so use absolute paths")
        failure = Failure(Kind.SCRIPT, Phase.RUNNING, evidence=f"{seen.stdout}\n{seen.stderr}")
        return Run(
            failure if seen.ending == Ending.DONE else None, seen.seconds.get(Phase.RUNNING, 0)
        )
