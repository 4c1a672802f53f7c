"""Finds out what the user's own case does, on the reference and on the device."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

from kreduce.api.session import Rig
from kreduce.case.case import Case
from kreduce.errors import InputError
from kreduce.examination.launch_search import Tried, failing_launches, with_any_valid_launch
from kreduce.execution.protocol import Phase
from kreduce.execution.simulator import INSTALL_OCLGRIND
from kreduce.inputs.launch_errors import launch_error
from kreduce.oracle.failures import Failure, Kind
from kreduce.oracle.tester import Order
from kreduce.oracle.timeouts import CHECKPOINT_SECONDS
from kreduce.validity.checks import TOO_BIG, UNSUPPORTED, Fault
from kreduce.validity.validator import Approval, StandInGuard


class Behaviour(Enum):
    FAILS = auto()
    FAILS_OTHERWISE = auto()  # than the oracle or --match asks
    PASSES = auto()
    SLOW = auto()
    INVALID = auto()
    UNTRIED = auto()  # no guessed launch was valid


@dataclass(frozen=True)
class Examination:
    state: Behaviour
    case: Case
    compared: bool = False  # whether its output was held against the reference's
    failure: Failure | None = None
    seconds: float = 0  # that it ran on the device
    faults: tuple[Fault, ...] = ()
    tried: Tried | None = None  # if a search for a launch found none
    launches: int = 1  # of which only the last can have failed


# Called between the reference's approval and the long run on the device.
OnValid = Callable[[Case, Approval], None] | None


class _LaunchError(InputError):
    pass


def examine(rig: Rig, on_valid: OnValid = None) -> Examination:
    case = rig.cases[0]
    if case.launch is None and rig.bench.oracle.needs_a_launch and not case.queries_binary:
        if not (rig.inputs.launch_file and _build_hangs_or_crashes(rig, case)):
            return _examine_guesses(rig, on_valid)
        if rig.references and len(case.program.kernels) == 1:  # else another may be the cause
            case = with_any_valid_launch(rig.references, case)
    if case.launch is None and rig.references and rig.bench.oracle.only_builds:
        case = with_any_valid_launch(rig.references, case)
    if rig.prober and case.launch and not all(each.local_size for each in case.launch.sequence):
        # Drivers choose differently, so the device's choice is spelt out if the failure allows.
        pinned = rig.prober.with_local_sizes(case.launch)
        try:
            found = _examine(rig, replace(case, launch=pinned), on_valid)
        except _LaunchError:  # this kernel allows less than the probe did
            return _examine(rig, case, on_valid)
        if found.state in (Behaviour.PASSES, Behaviour.FAILS_OTHERWISE):
            left_open = _examine(rig, case, on_valid)
            return left_open if left_open.state in (Behaviour.FAILS, Behaviour.SLOW) else found
        return found
    return _examine(rig, case, on_valid)


def _build_hangs_or_crashes(rig: Rig, case: Case) -> bool:
    """As a build that was captured does. That needs no launch, and none may be easy to guess."""
    bench = rig.bench
    as_written = rig.inputs.as_written(case, rig.prober)
    order = Order(case, Approval(), bench.patience.checkpoint, False, as_written)
    failure = bench.observe(order).failure
    return failure is not None and failure.kind in (Kind.HANG, Kind.CRASH)


def _examine_guesses(rig: Rig, on_valid: OnValid) -> Examination:
    tried = Tried([case.kernel for case in rig.cases])
    for guessed in failing_launches(rig, tried):
        found = _examine(rig, guessed, on_valid)
        if guessed.launch is None and found.state == Behaviour.PASSES:
            raise InputError(
                f"{rig.inputs.settings.source}: Oclgrind cannot build it, so no launch can be "
                "guessed; write a launch file with kreduce init"
            )
        does_not_build = found.failure and found.failure.kind == Kind.COMPILE
        if found.state == Behaviour.FAILS or does_not_build:
            return found
    if not tried.valid:
        faults = tuple(fault for fault, _ in tried.faults.most_common(1))
        return Examination(Behaviour.UNTRIED, rig.cases[0], faults=faults, tried=tried)
    other = next(iter(tried.other_failures.values()), None)
    state = Behaviour.FAILS_OTHERWISE if other else Behaviour.PASSES
    return Examination(state, rig.cases[0], failure=other, tried=tried)


def _examine(rig: Rig, case: Case, on_valid: OnValid) -> Examination:
    bench = rig.bench
    approval: Approval | Fault = Approval()
    if rig.references:
        bench.progress.begin("checking the original on the reference")
        needs_output = bench.oracle.wants(Kind.WRONG)
        is_quick = rig.is_a_screening
        bench.guard, approval = rig.references.calibrated(case, needs_output, is_quick)
        if isinstance(approval, Fault) and approval.check in ("build", UNSUPPORTED, TOO_BIG):
            approval = _after_refusal(rig, case, approval)
    if isinstance(approval, Fault):
        if approval.check == "termination":
            return _examine_long_loop(rig, case, approval)
        return Examination(Behaviour.INVALID, case, faults=(approval,))
    if approval.expected is None and bench.oracle.kinds == frozenset({Kind.WRONG}):
        raise InputError(
            f"{rig.inputs.paths[-1]}: no reference gives an output for a launch this big; "
            "make it smaller, or name another device with --reference"
        )
    bench.approved = case, approval
    if on_valid:
        on_valid(case, approval)
    return replace(_run(rig, case, approval), faults=tuple(bench.guard.inherited))


def _run(rig: Rig, case: Case, approval: Approval) -> Examination:
    bench = rig.bench
    patience = rig.bench.patience
    limits = patience.checkpoint if rig.is_a_screening or rig.is_waited_out else patience.long
    bench.progress.begin(f"running the original, for up to {limits.running:.0f} s")
    as_written = rig.inputs.as_written(case, rig.prober)
    run = bench.observe(
        Order(case, approval, limits, not rig.is_a_screening, as_written, rig.effort)
    )
    failure = run.failure
    seconds = run.seconds
    if failure:
        _refuse_bad_launch(rig, case, failure.code)
        if failure.kind == Kind.COMPILE and rig.prober:
            rig.prober.require_the_standard(rig.inputs.paths[-1])
        state = Behaviour.FAILS if bench.oracle.accepts(failure) else Behaviour.FAILS_OTHERWISE
        bench.guard.calibrate_on(case, approval, failure)
    else:
        is_slow = seconds > (patience.timeout or CHECKPOINT_SECONDS)
        state = Behaviour.SLOW if is_slow and bench.oracle.wants(Kind.HANG) else Behaviour.PASSES
    return Examination(
        state, case, bool(bench.expected(case, approval)), failure, seconds, launches=run.launches
    )


def _refuse_bad_launch(rig: Rig, case: Case, text: str) -> None:
    if error := launch_error(text, case):
        raise _LaunchError(f"{rig.inputs.paths[-1]}: {error}")


def _after_refusal(rig: Rig, case: Case, fault: Fault) -> Approval:
    """The reference could not run the original: that is the user's error, or the reference's."""
    assert rig.references
    bench = rig.bench
    place = fault.place or rig.inputs.settings.source
    _refuse_bad_launch(rig, case, fault.text)
    if fault.check == "build":
        built = _run(rig, replace(case, launch=None), Approval())
        if built.failure and built.failure.phase == Phase.BUILD:
            raise InputError(f"{place}: {fault.text}; both compilers reject it, so correct it")
        fault = replace(fault, check=UNSUPPORTED)
    remedy = f"install Oclgrind ({INSTALL_OCLGRIND})"
    if not isinstance(bench.guard, StandInGuard):
        remedy = "name another device with --reference"
        if (second := rig.references.fall_back(case, fault)) is None:
            raise InputError(f"{place}: Oclgrind cannot run this kernel ({fault.text}); {remedy}")
        bench.guard, outcome = second
        if isinstance(outcome, Approval):
            return outcome
        fault = outcome
    raise InputError(
        f"{rig.inputs.settings.source}: it fails on the stand-in reference too ({fault}), so the "
        f"cause is unknown; {remedy}, or go on unguarded with --reference none"
    )


def _examine_long_loop(rig: Rig, case: Case, loop: Fault) -> Examination:
    """The reference is too slow to tell a long loop from an endless one; the device is not."""
    assert rig.references
    found = _run(rig, case, Approval())
    endless = replace(found, state=Behaviour.INVALID, faults=(loop,))
    if found.failure and found.failure.kind == Kind.HANG:
        return endless
    if found.state == Behaviour.SLOW:
        return found
    # Either the loop is only long, or the device's optimiser has removed an endless one.
    if (second := rig.references.fall_back(case, replace(loop, check=TOO_BIG))) is None:
        raise InputError(f"{loop}, though it does on the device; name another --reference")
    guard, approval = second
    if isinstance(approval, Fault):
        return endless
    rig.bench.guard = guard
    return _run(rig, case, approval)
