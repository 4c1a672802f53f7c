"""Says what kind of failure one launch shows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from kreduce.case.case import Case
from kreduce.case.launch import Launch
from kreduce.errors import InputError
from kreduce.execution import driver_messages
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Device, Ending, Observation, Phase
from kreduce.oracle.gists import gist_of
from kreduce.oracle.watchdogs import sign_of_a_watchdog
from kreduce.validity.alternatives import Alternative
from kreduce.validity.outputs import unexcused_differences, wrong_values


def failure_in(
    seen: Observation,
    device: Device,
    launch: Launch | None,
    expected: Mapping[str, bytes] | None,
    tolerance: float,
    alternatives: Callable[[], Sequence[Alternative]] = tuple,
) -> Failure | None:
    """Returns None if the launch passed. Without `expected`, any output passes."""
    evidence = f"{seen.code}\n{seen.build_log}\n{seen.stdout}\n{seen.stderr}"
    if seen.ending == Ending.DONE:
        if not (launch and expected):
            return None
        wrong = unexcused_differences(launch, seen.buffers, expected, tolerance, alternatives)
        if not wrong:
            return None
        return Failure(
            Kind.WRONG,
            seen.phase,
            buffers=frozenset(each.buffer for each in wrong),
            detail=str(wrong[0]),
            evidence=evidence + "\n".join(map(str, wrong)),
            output=seen.buffers,
            values=wrong_values(launch, seen.buffers, expected, tolerance, alternatives()),
        )
    if sign := sign_of_a_watchdog(seen, device):
        detail = f"a watchdog ended it after {seen.last_launch_seconds:.1f} s ({sign})"
        return Failure(
            Kind.HANG, Phase.RUNNING, detail=detail, evidence=evidence, is_by_a_watchdog=True
        )
    if seen.ending == Ending.TIMEOUT:
        seconds = seen.seconds[seen.phase]
        detail = f"no end after {seconds:.{int(seconds < 2)}f} s"
        return Failure(Kind.HANG, seen.phase, detail=detail, evidence=evidence)
    if seen.ending == Ending.ERROR and seen.phase == Phase.BUILD:
        kind = Kind.COMPILE
        reason = driver_messages.build_error(seen)
    else:
        kind = Kind.CRASH
        reason = driver_messages.crash_reason(seen)
    code = "over the memory limit" if seen.ending == Ending.MEMORY else seen.code
    # A kernel's damage may end the process at once or only while its output is read.
    is_delayed = seen.ending == Ending.DIED and seen.phase == Phase.READ
    phase = Phase.RUNNING if is_delayed else seen.phase
    return Failure(kind, phase, code, reason.key, detail=reason.line, evidence=evidence)


def with_its_gist(failure: Failure, case: Case) -> Failure:
    """Returns the failure with the part of its message that does not depend on the case."""
    # Some messages are known by a key of their own.
    if not failure.message or failure.message != driver_messages.without_numbers(failure.detail):
        return failure
    try:
        names = {symbol.name for symbol in case.expanded.program.symbols}
    except InputError:
        return failure
    return replace(failure, gist=gist_of(failure.detail, names))
