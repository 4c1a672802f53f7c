"""Saves the other bugs that a search has met, each ready to reduce."""

import hashlib
from collections.abc import Mapping

from kreduce.case.case import Case
from kreduce.errors import OutOfTimeError
from kreduce.examination.blame import Blame, weigh
from kreduce.execution.failures import Failure
from kreduce.execution.requests import Policy
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.saved_report import OtherFailure, SavedReport
from kreduce.storage.folder import OutputFolder, case_files
from kreduce.validity.checks import Fault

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
    for family, found in seen.items():
        if (old := known.get(family)) and old["confirmed"] and old["tokens"] <= found.tokens:
            continue
        case = found.formatted()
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


def _confirmed(experimenter: Experimenter, case: Case) -> Failure | None:
    """Validates and runs a case anew, and returns its failure if the driver is to blame."""
    experimenter.progress.begin("confirming another failure")
    # The search's validator may since have become stricter than this larger case can meet.
    validator, approval = experimenter.calibrated(case)
    if isinstance(approval, Fault):
        return None
    tester = experimenter.tester
    policy = Policy(tester.timeouts.checkpoint, experimenter.retries, purpose="other")
    failure = tester.run(case, approval, policy).failure
    if not failure:
        return None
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
