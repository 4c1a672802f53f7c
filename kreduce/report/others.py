"""Saves the other bugs that a search has met, each ready to reduce."""

import hashlib
from collections.abc import Iterator, Mapping

from kreduce.case.case import Case
from kreduce.errors import OutOfTimeError
from kreduce.execution.failures import Failure
from kreduce.execution.requests import Policy
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.saved_report import OtherFailure
from kreduce.storage.folder import case_files
from kreduce.validity.checks import Fault

FOLDER = "others"


def other_bugs(
    experimenter: Experimenter, seen: Mapping[str, Case], confirms: bool
) -> Iterator[tuple[OtherFailure, dict[str, bytes]]]:
    """`seen` has a case for each family of failure. One that does not fail so again is dropped."""
    for family, found in seen.items():
        case = found.formatted()
        failure = None
        try:
            if confirms and not (
                (failure := _confirmed(experimenter, case)) and failure.family == family
            ):
                continue
        except OutOfTimeError:
            confirms = False
        kind = family.partition(":")[0]
        folder = f"{FOLDER}/{kind}-{hashlib.sha256(family.encode()).hexdigest()[:6]}"
        text = f"{failure or f'{family} (seen once, and not confirmed)'}; {case.tokens:,} tokens"
        table = experimenter.inputs.settings.as_failure_table(kind)
        table.pop("match", None)  # which is about the main bug
        files = {f"{folder}/{name}": data for name, data in case_files(case, table).items()}
        entry = OtherFailure(
            folder=folder, signature=family, tokens=case.tokens, confirmed=bool(failure), text=text
        )
        yield entry, files


def _confirmed(experimenter: Experimenter, case: Case) -> Failure | None:
    experimenter.progress.begin("confirming another failure")
    # The search's validator may since have become stricter than this larger case can meet.
    validator, approval = experimenter.calibrated(case)
    if isinstance(approval, Fault):
        return None
    tester = experimenter.tester
    policy = Policy(tester.timeouts.checkpoint, experimenter.retries, purpose="other")
    failure = tester.run(case, approval, policy).failure
    if not failure or validator.second_opinion(case.expanded, approval, failure):
        return None
    return failure
