"""Saves the other bugs that a search has met, each ready to reduce."""

import hashlib
from collections.abc import Iterator, Mapping

from kreduce.case.case import Case
from kreduce.errors import OutOfTimeError
from kreduce.experiments.lab import Lab
from kreduce.oracle.checks import Fault
from kreduce.oracle.failures import Failure
from kreduce.report.answer import Other
from kreduce.trials.bench import Order
from kreduce.trials.folder import case_files

FOLDER = "others"


def other_bugs(
    lab: Lab, seen: Mapping[str, Case], confirms: bool
) -> Iterator[tuple[Other, dict[str, bytes]]]:
    """`seen` has a case for each family of failure. One that does not fail so again is dropped."""
    for family, found in seen.items():
        case = found.formatted()
        failure = None
        try:
            if confirms and not ((failure := _confirmed(lab, case)) and failure.family == family):
                continue
        except OutOfTimeError:
            confirms = False
        kind = family.partition(":")[0]
        folder = f"{FOLDER}/{kind}-{hashlib.sha256(family.encode()).hexdigest()[:6]}"
        text = f"{failure or f'{family} (seen once, and not confirmed)'}; {case.tokens:,} tokens"
        table = lab.rig.inputs.settings.as_failure_table(kind)
        table.pop("match", None)  # which is about the main bug
        files = {f"{folder}/{name}": data for name, data in case_files(case, table).items()}
        entry = Other(
            folder=folder, signature=family, tokens=case.tokens, confirmed=bool(failure), text=text
        )
        yield entry, files


def _confirmed(lab: Lab, case: Case) -> Failure | None:
    lab.bench.progress.begin("confirming another failure")
    # The guard may since have become stricter than this larger case can meet.
    guard, approval = lab.guard_for(case)
    if isinstance(approval, Fault):
        return None
    order = Order(case, approval, lab.bench.patience.checkpoint, effort=lab.effort, purpose="other")
    failure = lab.bench.observe(order).failure
    return (
        None if not failure or guard.second_opinion(case.expanded, approval, failure) else failure
    )
