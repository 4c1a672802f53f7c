"""Runs an examined case on each driver that --also names, for `check` and for a batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kreduce.errors import DeviceLostError, DriverError, OutOfTimeError
from kreduce.examination.blame import Blame
from kreduce.examination.results import Behaviour, Examination
from kreduce.execution.failures import Kind
from kreduce.execution.other_devices import target_beside
from kreduce.execution.protocol import Device
from kreduce.execution.requests import Policy, RetryLimit
from kreduce.inputs.launch_errors import launch_error
from kreduce.oracle.device_tester import DeviceTester
from kreduce.oracle.tester import VerdictKind
from kreduce.report.versions import DriverEntry, Outcome, driver_entry

# Another driver gets this many times as long as the tested one took, before it counts as hung.
_SLACK = 3
# How often a failure comes is not known here, so one pass on another driver would prove nothing.
_AFTER_A_FAILURE = RetryLimit(launches=100, seconds=3)


class DriverRow(NamedTuple):
    """What a case does on one driver's device."""

    entry: DriverEntry
    detail: str  # the failure, or why there was no run


def driver_rows(found: Examination, others: Sequence[Device]) -> list[DriverRow]:
    """Returns a row for the tested device, and then one for each other.

    There is none for an invalid kernel, since any driver may do with it what it likes.
    """
    tester = found.as_given.tester
    is_valid = found.behaviour not in (Behaviour.INVALID, Behaviour.UNTRIED)
    if not (others and is_valid and isinstance(tester, DeviceTester)):
        return []
    tested = tester.device
    failure = found.failure and found.as_given.failure
    outcome: Outcome = "other" if found.behaviour == Behaviour.FAILS_OTHERWISE else "fails"
    if not failure:
        outcome = "not-run" if found.behaviour == Behaviour.UNDECIDED else "passes"
    rows = [DriverRow(driver_entry(tested, outcome), str(failure or ""))]
    for device in others:
        outcome, detail = _outcome_on(device, found, tester)
        entry = driver_entry(device, outcome, device.is_a_release_of(tested))
        rows.append(DriverRow(entry, detail))
    return rows


def _outcome_on(device: Device, found: Examination, tested: DeviceTester) -> tuple[Outcome, str]:
    whole = found.as_given
    is_launched = whole.case.launch and not tested.signature.only_builds
    if is_launched and not device.isolates_failures:
        if not whole.approval.is_from_a_run or found.faults:
            return "not-run", "no reference has seen it end cleanly, so it could reset that GPU"
        tested.executor.release(tested.target)  # It may be the same GPU, under another release.
    tester = replace(tested, target=target_beside(tested.target, device), fatal_signatures=set())
    tester.executor.show(f"running the kernel on {device.title}")
    try:
        return _run(tester, found)
    except (DriverError, DeviceLostError) as error:
        return "not-run", str(error)
    except OutOfTimeError as limit:
        return "not-run", f"{limit} ran out"
    finally:
        tester.executor.release(tester.target)


def _run(tester: DeviceTester, found: Examination) -> tuple[Outcome, str]:
    whole = found.as_given
    case = whole.case.expanded
    approval = whole.approval
    if found.evidence and found.evidence.blame == Blame.REFERENCE and whole.observation:
        approval = replace(approval, expected=whole.observation.buffers)  # The witnesses agree.
    limits = tester.timeouts.long
    if found.failure and found.failure.kind == Kind.HANG:
        limits = tester.timeouts.waiting_at_least(_SLACK * (approval.seconds or 0)).checkpoint
    retries = RetryLimit(tester.flakiness.given_tries or 1)
    if found.failure:
        seen_after = max(retries.launches, whole.launches)
        retries = _AFTER_A_FAILURE._replace(seconds=_AFTER_A_FAILURE.seconds * seen_after)
        retries = retries._replace(launches=max(retries.launches, _SLACK * seen_after))
    policy = Policy(limits, retries, purpose=f"on {tester.device} of {tester.device.icd}")
    verdict = tester.judge(case, approval, tester.run(case, approval, policy))
    failure = verdict.failure
    if not failure:
        is_uncompared = tester.signature.wants(Kind.WRONG) and not tester.expected(case, approval)
        notes = [f"{verdict.launches:,} launches"] * (verdict.launches > 1)
        notes += ["its output was not compared"] * bool(is_uncompared and case.launch)
        return "passes", "; ".join(notes)
    if refusal := launch_error(failure.code, case):
        return "not-run", refusal
    if verdict.kind == VerdictKind.INVALID:
        return "other", f"{failure}, which OpenCL may allow"
    if not (found.failure or failure.is_in_the_compiler) and tester.validator.gaps(case):
        return "other", f"{failure}, but the kernel is not known to be valid"
    return "fails" if verdict.is_same_failure else "other", str(failure)
