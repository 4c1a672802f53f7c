"""Tests cases with the user's own script."""

from dataclasses import dataclass
from pathlib import PurePath

from kreduce.case.case import Case
from kreduce.case.writer import write_launch
from kreduce.errors import InputError, last_line
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.execution.requests import Policy, Request
from kreduce.execution.runs import Run
from kreduce.oracle.tester import Tester
from kreduce.syntax.files import encoded
from kreduce.validity.reference import Approval

_CANNOT_BE_RUN = (126, 127)  # a shell's exit status for such a command


@dataclass(frozen=True)
class ScriptTester(Tester):
    """A case fails if the script exits with 0 on it, as in C-Reduce."""

    command: str
    file_name: str  # the original's, under which the script finds each candidate

    def __str__(self) -> str:
        return "the script"

    def run(
        self, case: Case, approval: Approval, policy: Policy, as_written: Request | None = None
    ) -> Run:
        files = {self.file_name: encoded(case.source.text)}
        if case.launch:
            launch = write_launch(case, {})
            name = PurePath(self.file_name).with_suffix(".toml")
            files |= {str(name): launch.text.encode(), **launch.data_files}
        return self.executor.run_script(self.command, files, policy, self._failure_in)

    def _failure_in(self, seen: Observation) -> Failure | None:
        if seen.status in _CANNOT_BE_RUN and not self.signature.pinned:
            cause = last_line(seen.stderr)
            raise InputError(f"--script: {cause}; it runs in another folder, so use absolute paths")
        failure = Failure(Kind.SCRIPT, Phase.RUNNING, evidence=f"{seen.stdout}\n{seen.stderr}")
        return failure if seen.ending == Ending.DONE else None
