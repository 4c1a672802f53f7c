"""Times the compiler, and tells a slow compile from a hang.

A slow compile is a failure of the kind `hang`, in the phase in which the driver compiles.
"""

from dataclasses import replace

from kreduce.execution.executor import Classifier
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.process import BLOCKED, COMPILING
from kreduce.execution.protocol import Device, Ending, Observation, Phase
from kreduce.execution.requests import Policy
from kreduce.oracle.timeouts import Timeouts

_MOST_BUDGET_SHARE = 1 / 3  # of what is left, for the wait for a compile's end


def timing_the_compiler(
    policy: Policy,
    classify: Classifier,
    timeouts: Timeouts,
    device: Device,
    tokens: int,
    seconds_left: float,
) -> tuple[Policy, Classifier]:
    """Returns the policy with the compiler's limits, and a classifier that knows slow compiles."""
    pinned = timeouts.slow_compile
    is_a_candidate = not (policy.is_fresh or policy.purpose)
    limit = timeouts.compile_limit(tokens)
    threshold = timeouts.candidates_compile_limit(tokens) if is_a_candidate else limit
    wait = threshold
    if policy.is_fresh and policy.limits.running >= timeouts.long.running and not policy.purpose:
        wait = max(limit, min(timeouts.compile_wait, _MOST_BUDGET_SHARE * seconds_left))
    phases = [pinned.phase] if pinned else COMPILING
    thresholds = dict.fromkeys(COMPILING, policy.limits.other) | dict.fromkeys(phases, threshold)

    def classified(seen: Observation) -> Failure | None:
        failure = classify(seen)
        if failure and failure.phase == Phase.RUNNING and not device.isolates_failures:
            return failure  # It may have reset the device, which must be known.
        slow = (_slow_compile(seen, phase, thresholds[phase]) for phase in COMPILING)
        found = next(filter(None, slow), None)
        return replace(found, compile_limit=limit) if found else failure

    limits = replace(policy.limits, compiling=dict.fromkeys(phases, wait))
    return replace(policy, limits=limits), classified


def _slow_compile(seen: Observation, phase: Phase, threshold: float) -> Failure | None:
    seconds = seen.seconds.get(phase, 0)
    # A driver that does nothing after the build is stuck, and is not compiling.
    is_stuck = seen.phase == phase == Phase.QUEUED and seen.code == BLOCKED
    if seconds < threshold or is_stuck:
        return None
    shown = f"{seconds:.{int(seconds < 10)}f} s"
    has_ended = seen.phase != phase or seen.ending == Ending.DONE
    detail = f"takes {shown} to compile" if has_ended else f"did not finish compiling in {shown}"
    evidence = f"{seen.code}\n{seen.build_log}\n{seen.stdout}\n{seen.stderr}"
    return Failure(
        Kind.HANG, phase, detail=f"it {detail}", evidence=evidence, compile_seconds=seconds
    )
