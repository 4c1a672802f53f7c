"""Decides how much of a launch gets Oclgrind's checks, by what a sample of it costs."""

from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from kreduce.case.case import Case
from kreduce.validity.checks import TOO_BIG, Fault
from kreduce.validity.oclgrind import sizes
from kreduce.validity.reference import Approval
from kreduce.validity.validator import Validator

if TYPE_CHECKING:
    from kreduce.validity.oclgrind.validator import OclgrindValidator

V = TypeVar("V", bound="OclgrindValidator")


def fitted(validator: V, original: Case) -> tuple[V, Approval | Fault]:
    """Calibrates a validator, and gives each check as much of the launch as it can afford."""
    thorough = replace(validator, most_quick_work=None, most_sample_seconds=None)
    start = replace(validator, uncalibrated=thorough)
    if sizes.has_much_data(original):
        start = start.without("it has too much data for Oclgrind", *sizes.PER_BYTE_CHECKS)
    if quick := _beside_a_driver(start, original):
        return quick
    if not sizes.is_worth_sampling(original):
        whole, outcome = start.calibrated(original)
        if not (_is_too_big(outcome) and sizes.can_be_sampled(original)):
            return whole, outcome
    sample, outcome = start.sampling(Validator()).calibrated(original)
    if isinstance(outcome, Fault):
        return sample, outcome
    if not sizes.is_worth_sampling(original):  # All of it has just been too much.
        return sample.with_stand_in(original, *start.spares)
    work = sizes.whole_work(original, sample.most_instructions // 2)
    if start.most_quick_work and work > start.most_quick_work:
        return replace(sample, whole_work=work).with_stand_in(original, *start.spares)
    if work <= sizes.MOST_WORK_WITH_RECORDS:
        whole, outcome = start.calibrated(original)
        if not _is_too_big(outcome):
            return whole, outcome
    plain = replace(
        start.without("the launch is too big for Oclgrind", *sizes.PER_BYTE_CHECKS),
        reference=start.reference.waiting(3 * start.reference.limits.running),
    )
    return sample.with_stand_in(original, *[plain] * (work <= sizes.MOST_WORK), *start.spares)


def _beside_a_driver(start: V, original: Case) -> tuple[V, Approval] | None:
    """Gives Oclgrind only seconds. Returns None if the launch needs or can afford more."""
    seconds = start.most_sample_seconds
    if not (seconds and start.most_quick_work and sizes.has_many_work_items(original)):
        return None
    hurried = replace(start, reference=start.reference.waiting(seconds))
    sample, outcome = hurried.sampling(Validator()).calibrated(original)
    work = sizes.whole_work(original, sample.most_instructions // 2)
    if isinstance(outcome, Fault) and outcome.check in (TOO_BIG, "termination"):
        builder = replace(start, only_builds=True)
        sample, outcome = builder.sampling(Validator()).calibrated(original)
        work = sizes.MOST_WORK
    if isinstance(outcome, Fault) or work <= start.most_quick_work:
        return None
    validator, outcome = replace(sample, whole_work=work).with_stand_in(original, start.spares[0])
    return (validator, outcome) if isinstance(outcome, Approval) and outcome.is_from_a_run else None


def _is_too_big(outcome: Approval | Fault) -> bool:
    return isinstance(outcome, Fault) and outcome.check == TOO_BIG
