"""Takes a confirmed case to its conclusion and its report, for both `reduce` and `report`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from kreduce.api.session import Session
from kreduce.case.case import Case
from kreduce.errors import OutOfTimeError
from kreduce.examination.blame import Blame, Evidence, weigh
from kreduce.examination.results import Behaviour, Examination
from kreduce.execution.failures import Failure, Kind
from kreduce.oracle.tester import Tester
from kreduce.reducer.best_case import EndCheck
from kreduce.report import conclusions
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.original import Original
from kreduce.report.experiments.same_bug import SameBug
from kreduce.report.experiments.workarounds import NoBaselineError, WorkaroundSearch
from kreduce.report.options import ReportOptions
from kreduce.report.reporter import Reporter
from kreduce.report.result import CommandResult, ResultStatus
from kreduce.report.verification import Verifier
from kreduce.storage.folder import OutputFolder
from kreduce.validity.checks import Fault

# A result that is in doubt gets this long for its checks, even once the budget is spent.
_SECONDS_FOR_A_VERDICT = 20


@contextmanager
def noting_a_stop(result: CommandResult, goal: str) -> Iterator[None]:
    """Turns the end of the budget, or Ctrl-C, into a result. `goal` is what was not reached."""
    try:
        yield
    except OutOfTimeError:
        result.status = ResultStatus.STOPPED if result.report else result.status
        what = goal
        if result.failure:
            is_hang = result.failure.kind == Kind.HANG and not result.failure.is_a_slow_compile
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

    def end_checks(self, original: Original) -> list[EndCheck]:
        """Returns what a result must hold to besides its symptom, if the original does."""
        return [
            EndCheck(
                self._blames_the_driver,
                "witnesses do not blame the driver for the smallest case; going back",
            ),
            EndCheck(
                partial(self._is_the_same_bug, original),
                "the smallest case shows another bug than the original; going back to the first",
                is_another_bug=True,
            ),
            EndCheck(
                self._fails_on_its_own,
                "the smallest case fails only in kreduce's own process; "
                "going back to one that also fails as repro.c",
            ),
        ]

    def _blames_the_driver(self, tester: Tester, case: Case, failure: Failure) -> bool | None:
        if failure.kind != Kind.WRONG:  # only the witnesses can say more than the validator has
            return None
        return self._evidence(tester, case, failure).blame == Blame.DRIVER

    def _is_the_same_bug(
        self, original: Original, tester: Tester, case: Case, failure: Failure
    ) -> bool | None:
        experimenter = self._experimenter(tester, case, failure)
        if not experimenter or tester.flakiness.current.is_flaky:
            return None
        if case.code == original.case.code:
            return True
        comparison = SameBug(experimenter, original)
        if not any(each.differs for each in comparison.contrasts()):
            return True
        # A contrast may be incidental: a small kernel can show a bug without the optimiser's help.
        with suppress(NoBaselineError):
            search = WorkaroundSearch(experimenter, original, self.verifier.scratch)
            return comparison.common_cure(search.patches()) is not None
        return False

    def _fails_on_its_own(self, tester: Tester, case: Case, failure: Failure) -> bool | None:
        """Whether the case fails as repro.c. It is None if that cannot be tried."""
        experimenter = self._experimenter(tester, case, failure)
        return self.verifier.reproduces(experimenter) if experimenter else None

    def _experimenter(self, tester: Tester, case: Case, failure: Failure) -> Experimenter | None:
        return (
            self.session.experimenter(tester, case, failure) if self.options.experiments else None
        )

    def _evidence(self, tester: Tester, case: Case, failure: Failure) -> Evidence:
        references = self.session.references
        prober = self.session.prober
        if not (references and prober) or failure.kind == Kind.FAULT:
            return Evidence(Blame.DRIVER)
        self.session.progress.begin("weighing the evidence")
        if isinstance(approval := tester.validate(case), Fault):
            return Evidence(Blame.UNDECIDED, (f"The reference no longer takes it: {approval}.",))
        validator = tester.validator
        own = validator.own_faults(case.expanded, approval)
        return weigh(references, prober, validator, case.expanded, approval, failure, own)

    def conclude(
        self,
        tester: Tester,
        found: Examination,
        waited: float,
        original: Original | None,
        others: Mapping[str, Case],
    ) -> str | None:
        """Reports on the result's case if the driver is to blame. If not, returns a label for it.

        `found` is about the original, and `waited` is the time limit of the confirmation.
        """
        result = self.result
        session = self.session
        assert result.case and result.failure
        # Each candidate was held to all that the original had passed.
        is_clear = found.behaviour == Behaviour.FAILS
        evidence = Evidence(Blame.DRIVER if is_clear else Blame.UNDECIDED)
        has_witnesses = session.references and session.references.witnesses
        is_owed = not is_clear or (has_witnesses and result.failure.kind == Kind.WRONG)
        seconds = max(session.budget.remaining, _SECONDS_FOR_A_VERDICT if is_owed else 0)
        if not result.interrupted:
            with (
                suppress(OutOfTimeError),
                session.budget.limited_to(seconds, counts_failures=False),
            ):
                tester = tester.tightened(result.case, result.failure)
                evidence = self._evidence(tester, result.case, result.failure)
        conclusions.note_checks(result, tester, session.references is not None, waited)
        label = conclusions.summarize(result, tester, session.settings, found, evidence)
        if not label and (
            experimenter := session.experimenter(tester, result.case, result.failure)
        ):
            reporter = Reporter(experimenter, self.folder, result, original, self.verifier)
            reporter.report(self.options, others)
        return label
