"""Takes a confirmed case to its conclusion and its report, for both `reduce` and `report`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from kreduce.api.session import Session
from kreduce.case.case import Case
from kreduce.errors import OutOfTimeError
from kreduce.execution.failures import Failure, Kind
from kreduce.oracle.tester import Tester
from kreduce.report import conclusions
from kreduce.report.options import ReportOptions
from kreduce.report.reporter import Original, Reporter
from kreduce.report.result import CommandResult, ResultStatus
from kreduce.report.verification import Verifier
from kreduce.storage.folder import OutputFolder
from kreduce.validity.checks import Fault


@contextmanager
def noting_a_stop(result: CommandResult, goal: str) -> Iterator[None]:
    """Turns the end of the budget, or Ctrl-C, into a result. `goal` is what was not reached."""
    try:
        yield
    except OutOfTimeError:
        result.status = ResultStatus.STOPPED if result.report else result.status
        what = goal
        if result.failure:
            is_hang = result.failure.kind == Kind.HANG
            what = "the hang was waited out" if is_hang else "the search began"
        result.summary = result.summary or f"The budget ran out before {what}."
    except KeyboardInterrupt:
        result.summary = result.summary or "Interrupted."
        result.interrupted = True


@dataclass(frozen=True)
class Concluder:
    """Fills in a command's result, and writes the report into its output folder."""

    session: Session
    folder: OutputFolder
    result: CommandResult
    options: ReportOptions
    verifier: Verifier

    def standalone_check(self, tester: Tester, case: Case, failure: Failure) -> bool | None:
        """Whether the case fails as repro.c. It is None if that cannot be tried."""
        experimenter = self.session.experimenter(tester, case, failure)
        if not (experimenter and self.options.experiments):
            return None
        return self.verifier.reproduces(experimenter)

    def conclude(
        self,
        tester: Tester,
        first: Failure,
        waited: float,
        original: Original | None,
        others: Mapping[str, Case],
    ) -> Fault | None:
        """Reports on the result's case, unless a fault of its own is the cause, which it returns.

        `first` is the original's failure, and `waited` the time limit of the confirmation.
        """
        result = self.result
        session = self.session
        assert result.case and result.failure
        if not result.interrupted:
            with suppress(OutOfTimeError):
                tester = tester.tightened(result.case, result.failure)
        conclusions.note_checks(result, tester, session.references is not None, waited)
        cause = conclusions.summarize(result, tester, session.settings, first)
        if not cause and (
            experimenter := session.experimenter(tester, result.case, result.failure)
        ):
            reporter = Reporter(experimenter, self.folder, result, original, self.verifier)
            reporter.report(self.options, others)
        return cause
