"""Takes a confirmed case to its conclusion and its report, for both `reduce` and `report`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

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
from kreduce.report.experiments.threads import Memo
from kreduce.report.options import ReportOptions
from kreduce.report.reporter import Reporter
from kreduce.report.result import CommandResult, ResultStatus
from kreduce.report.verification import Verifier
from kreduce.storage.folder import OutputFolder
from kreduce.validity.checks import Fault
from kreduce.validity.validator import Validator

# A result that is in doubt gets this long for its checks, even once the budget is spent.
_SECONDS_FOR_A_VERDICT = 20
_NOT_WEIGHED = (
    "There was no time to find out whose fault the reduced kernel's failure is. "
    "Run kreduce report on the output folder."
)


@contextmanager
def noting_a_stop(result: CommandResult, goal: str) -> Iterator[None]:
    """Turns the end of the budget, or Ctrl-C, into a result. `goal` is what was not reached."""
    try:
        yield
    except OutOfTimeError as limit:
        result.status = ResultStatus.STOPPED if result.report else result.status
        result.summary = result.summary or _stopped_by(str(limit), result, goal)
    except KeyboardInterrupt:
        result.summary = result.summary or "Interrupted."
        result.interrupted = True


def _stopped_by(limit: str, result: CommandResult, goal: str) -> str:
    """Says what the command was doing, which is true of any stage and any kind of failure."""
    activity = result.progress.activity.partition(";")[0]
    # During the search, the activity is the name of a pass.
    doing = activity if activity.partition(" ")[0].endswith("ing") else "reducing"
    missed = "" if result.failure else f", before {goal}"
    flag = limit if limit.startswith("--") else "--budget"
    return f"{limit.capitalize()} ran out while {doing}{missed}. Run it again with a higher {flag}."


class _Weighed(NamedTuple):
    """The evidence on a case, with what the experiments on it can use again."""

    given: Validator  # the search's
    validator: Validator  # makes every check that the case allows
    evidence: Evidence
    memo: Memo


@dataclass(frozen=True)
class Concluder:
    """Fills in a command's result, and writes the report into its output folder."""

    session: Session
    folder: OutputFolder
    result: CommandResult
    options: ReportOptions
    verifier: Verifier
    # The end checks and the conclusion all ask about one case, so the last one is kept.
    _last: dict[object, _Weighed] = field(default_factory=dict, kw_only=True)
    # For each check, a fault that the search has gone back from, and that the original may have.
    _revealed: dict[str, Fault] = field(default_factory=dict, kw_only=True)

    def end_checks(self, found: Examination, original: Original) -> list[EndCheck]:
        """Returns what a result must hold to besides its symptom, if the original does."""
        return [
            EndCheck(
                partial(self._is_as_clear, found, original),
                "the smallest case is not shown to be the driver's bug; going back to a larger one",
            ),
            EndCheck(
                partial(self._is_the_same_bug, found, original),
                "the smallest case shows another bug than the original; going back to a larger one",
                is_another_bug=True,
            ),
            EndCheck(
                partial(self._fails_on_its_own, found),
                "the smallest case fails only in kreduce's own process; "
                "going back to one that also fails as repro.c",
            ),
        ]

    def _is_as_clear(
        self, found: Examination, original: Original, tester: Tester, case: Case, failure: Failure
    ) -> bool:
        """Whether the case has no new fault, and blames the driver if the original does.

        A check that was off during the search may find a fault only now.
        """
        if case.digest == original.case.digest:
            return True
        _, validator, evidence, _ = self._weighed(found, tester, case, failure)
        allowed = self.session.settings.allowed_checks
        faults = conclusions.faults_at_the_minimum(evidence, failure, validator.inherited, allowed)
        known = {each.origin for each in found.faults}
        new = {each.check: each for each in faults if each.origin not in known}
        self._revealed.update(new)
        return not new and (evidence.blame == Blame.DRIVER or found.behaviour != Behaviour.FAILS)

    def _is_the_same_bug(
        self, found: Examination, original: Original, tester: Tester, case: Case, failure: Failure
    ) -> bool | None:
        if case.digest == original.case.digest:
            return True
        experimenter = self._for_an_end_check(found, tester, case, failure)
        if not experimenter or tester.flakiness.current.is_flaky:
            return None
        same_bug = SameBug(experimenter, original, self.verifier.scratch)
        return not same_bug.with_a_cure(same_bug.contrasted()).is_another_bug

    def _fails_on_its_own(
        self, found: Examination, tester: Tester, case: Case, failure: Failure
    ) -> bool | None:
        """Whether the case fails as repro.c. It is None if that cannot be tried."""
        experimenter = self._for_an_end_check(found, tester, case, failure)
        return self.verifier.reproduces(experimenter) if experimenter else None

    def _for_an_end_check(
        self, found: Examination, tester: Tester, case: Case, failure: Failure
    ) -> Experimenter | None:
        if not self.options.experiments:
            return None
        weighed = self._weighed(found, tester, case, failure)
        tester = tester.with_validator(weighed.validator)
        return self._experimenter(tester, case, failure, weighed.memo)

    def _experimenter(
        self, tester: Tester, case: Case, failure: Failure, memo: Memo
    ) -> Experimenter | None:
        experimenter = self.session.experimenter(tester, case, failure)
        return experimenter and replace(experimenter, memo=memo)

    def _weighed(
        self, found: Examination, tester: Tester, case: Case, failure: Failure
    ) -> _Weighed:
        """Weighs the evidence on a case, unless that is known. `found` is about the original."""
        given = tester.validator
        key = case.digest, failure, failure.values
        if (last := self._last.get(key)) and last.given is given:
            return last
        memo = Memo()
        if found.evidence and (found.case.digest, found.failure) == (case.digest, failure):
            evidence = found.evidence
        else:
            tester = tester.tightened(case, failure)
            evidence = self._evidence(tester, case, failure, memo)
        self._last.clear()
        self._last[key] = _Weighed(given, tester.validator, evidence, memo)
        return self._last[key]

    def _evidence(self, tester: Tester, case: Case, failure: Failure, memo: Memo) -> Evidence:
        references = self.session.references
        prober = self.session.prober
        if not (references and prober) or failure.kind == Kind.FAULT:
            return Evidence(Blame.DRIVER)
        self.session.progress.begin("weighing the evidence")
        experimenter = self._experimenter(tester, case, failure, memo)
        if isinstance(approval := (experimenter or tester).validate(case), Fault):
            reasons = (
                f"The reduced kernel fails a last check on the reference: {approval}.",
                "Correct that if the original has it too, and run again with --fresh.",
            )
            return Evidence(Blame.UNDECIDED, reasons)
        validator = tester.validator
        own = validator.own_faults(case.expanded, approval)
        return weigh(references, prober, validator, case.expanded, approval, failure, own)

    def _unless_it_may_hide_a_fault(
        self, evidence: Evidence, validator: Validator, case: Case
    ) -> Evidence:
        """Going back may have ended at a case in which the check is off, and the fault unseen."""
        made = {*validator.promises(case), *(each.check for each in validator.inherited)}
        unseen = [fault for check, fault in self._revealed.items() if check not in made]
        if not unseen or evidence.blame == Blame.KERNEL:
            return evidence
        reasons = (
            *(f"A smaller kernel with the same failure has a fault: {each}." for each in unseen),
            "Neither this kernel nor the original could be checked for that. "
            "Correct it if they have it, and run again.",
        )
        return Evidence(Blame.UNDECIDED, reasons)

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
        case = result.case
        failure = result.failure
        assert case and failure
        # Each candidate was held to all that the original had passed, except for the witnesses.
        is_new = case.digest != found.case.digest
        has_witnesses = session.references and session.references.witnesses
        is_owed = found.behaviour != Behaviour.FAILS or bool(
            is_new and has_witnesses and failure.kind == Kind.WRONG
        )
        evidence = Evidence(Blame.UNDECIDED, (_NOT_WEIGHED,)) if is_owed else Evidence(Blame.DRIVER)
        memo = Memo()
        seconds = max(session.budget.remaining, _SECONDS_FOR_A_VERDICT if is_owed else 0)
        if not result.interrupted:
            with (
                suppress(OutOfTimeError),
                session.budget.limited_to(seconds, counts_failures=False),
            ):
                _, validator, evidence, memo = self._weighed(found, tester, case, failure)
                tester = tester.with_validator(validator)
        evidence = self._unless_it_may_hide_a_fault(evidence, tester.validator, case)
        conclusions.note_checks(result, tester, session.references is not None, waited)
        label = conclusions.summarize(result, tester, session.settings, found, evidence)
        if not label and (experimenter := self._experimenter(tester, case, failure, memo)):
            reporter = Reporter(experimenter, self.folder, result, original, self.verifier)
            reporter.report(self.options, others)
        return label
