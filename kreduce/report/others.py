"""Saves the other bugs that a search has met, each ready to reduce."""

import hashlib
from collections.abc import Mapping
from functools import partial

from kreduce.case.case import Case
from kreduce.errors import OutOfTimeError
from kreduce.examination.blame import Blame, weigh
from kreduce.execution.background import Task
from kreduce.execution.failures import Failure
from kreduce.execution.requests import Policy
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.saved_report import OtherFailure, SavedReport
from kreduce.storage.folder import OutputFolder, case_files
from kreduce.validity.checks import Fault
from kreduce.validity.reference import Approval
from kreduce.validity.validator import Validator

FOLDER = "others"


def save_other_bugs(
    experimenter: Experimenter,
    seen: Mapping[str, Case],
    output: OutputFolder,
    saved: SavedReport,
    confirms: bool,
) -> None:
    """Saves the case that `seen` has for each family of failure, and lists it in the report.

    A confirmed case in the folder gives way only to a smaller one. With `confirms`, each case is
    run again, and dropped unless it fails in the same way.
    """
    known = {each["signature"]: each for each in saved.others}
    for family, case in _new(seen, saved).items():
        failure = None
        try:
            if confirms and not (
                (failure := _confirmed(experimenter, case))
                and family in (failure.family, failure.generalized.family)
            ):
                continue
        except OutOfTimeError:
            confirms = False
        kind = family.partition(":")[0]
        folder = f"{FOLDER}/{kind}-{hashlib.sha256(family.encode()).hexdigest()[:6]}"
        text = f"{failure or f'{family} (seen once, and not confirmed)'}; {case.tokens:,} tokens"
        table = experimenter.failure_table(kind)
        table.pop("match", None)  # It is about the main bug.
        output.attach({f"{folder}/{name}": data for name, data in case_files(case, table).items()})
        known[family] = OtherFailure(
            folder=folder, signature=family, tokens=case.tokens, confirmed=bool(failure), text=text
        )
        saved.others = list(known.values())


def confirming_runs(
    experimenter: Experimenter, seen: Mapping[str, Case], saved: SavedReport
) -> list[Task]:
    """Returns the runs that `save_other_bugs` will need, for making them ahead."""
    return [partial(_run_anew, experimenter, case) for case in _new(seen, saved).values()]


def _new(seen: Mapping[str, Case], saved: SavedReport) -> dict[str, Case]:
    sizes = {each["signature"]: each["tokens"] for each in saved.others if each["confirmed"]}
    return {
        family: case.formatted()
        for family, case in seen.items()
        if family not in sizes or case.tokens < sizes[family]
    }


def _run_anew(experimenter: Experimenter, case: Case) -> tuple[Validator, Approval, Failure] | None:
    """Validates and runs a case, and returns what came of both if it is valid and fails."""

    def run() -> tuple[Validator, Approval, Failure] | None:
        experimenter.progress.begin("confirming another failure")
        # The search's validator may since have become stricter than this larger case can meet.
        validator, approval = experimenter.calibrated(case)
        if isinstance(approval, Fault):
            return None
        tester = experimenter.tester
        policy = Policy(tester.timeouts.checkpoint, experimenter.retries, purpose="other")
        failure = tester.run(case, approval, policy).failure
        return (validator, approval, failure) if failure else None

    return experimenter.memo.get(("other", case.digest), run)


def _confirmed(experimenter: Experimenter, case: Case) -> Failure | None:
    """Returns a case's failure if it comes again, and the driver is to blame."""
    if not (ran := _run_anew(experimenter, case)):
        return None
    validator, approval, failure = ran
    validator = validator.after_failure(failure, case.expanded, approval)
    own = validator.own_faults(case.expanded, approval)
    evidence = weigh(
        experimenter.references,
        experimenter.prober,
        validator,
        case.expanded,
        approval,
        failure,
        own,
    )
    return failure if evidence.blame == Blame.DRIVER else None
