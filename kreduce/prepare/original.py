"""Finds out what the user's own case does, on the reference and on the device."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

from kreduce.case.case import Case
from kreduce.device.catalog import INSTALL_OCLGRIND
from kreduce.device.protocol import Phase
from kreduce.errors import InputError
from kreduce.oracle.checks import TOO_BIG, UNSUPPORTED, Fault
from kreduce.oracle.failures import Failure, Kind
from kreduce.oracle.guard import Approval, StandInGuard
from kreduce.prepare.inputs import Inputs
from kreduce.prepare.probes import chosen_local_size
from kreduce.prepare.rig import no_launch_message
from kreduce.trials.bench import Bench
from kreduce.trials.patience import CHECKPOINT_SECONDS

# Errors that say that the launch does not suit the kernel or the device.
_LAUNCH_ERRORS = {
    "INVALID_WORK_GROUP_SIZE": "local does not suit this kernel and device; choose another",
    "INVALID_WORK_ITEM_SIZE": "local is too large for this device; lower it",
    "INVALID_GLOBAL_WORK_SIZE": "global is too large for this device; lower it",
    "INVALID_GLOBAL_OFFSET": "offset is too large for this device; lower it",
    "INVALID_ARG_SIZE": "an argument's size is not its parameter's; correct its type or hex",
    "INVALID_BUFFER_SIZE": "a buffer is too large for this device; lower its count",
    "INVALID_BUILD_OPTIONS": "the compiler does not know one of the options; remove it",
}


class State(Enum):
    FAILS = auto()
    FAILS_OTHERWISE = auto()  # than the oracle or --match asks
    PASSES = auto()
    SLOW = auto()
    INVALID = auto()


@dataclass(frozen=True)
class Examination:
    state: State
    case: Case
    compared: bool = False  # whether its output was held against the reference's
    failure: Failure | None = None
    seconds: float = 0  # that it ran on the device
    faults: tuple[Fault, ...] = ()


OnValid = Callable[[Case, Approval], None] | None


def examine(bench: Bench, inputs: Inputs, case: Case, on_valid: OnValid = None) -> Examination:
    """`on_valid` is called between the reference's approval and the long run on the device."""
    if case.launch and case.launch.local_size is None:
        # Drivers choose differently, so the device's choice is spelt out if the failure allows.
        pinned = replace(case.launch, local_size=chosen_local_size(bench.runner, case.launch))
        try:
            found = _examine(bench, inputs, replace(case, launch=pinned), on_valid)
        except _LaunchError:  # this kernel allows less than the probe did
            found = None
        if found and found.state not in (State.PASSES, State.FAILS_OTHERWISE):
            return found
    return _examine(bench, inputs, case, on_valid)


class _LaunchError(InputError):
    pass


def _examine(bench: Bench, inputs: Inputs, case: Case, on_valid: OnValid) -> Examination:
    bench.progress.begin("checking the original on the reference")
    approval = bench.guard.calibrate(case)
    if isinstance(approval, Fault):
        return _examine_fault(bench, inputs, case, approval)
    if on_valid:
        on_valid(case, approval)
    found = _run(bench, inputs, case, approval)
    if case.launch is None and found.state == State.PASSES and bench.oracle.kinds is None:
        raise InputError(f"{no_launch_message(inputs)} (the kernel does build)")
    return replace(found, faults=tuple(bench.guard.inherited))


def _run(bench: Bench, inputs: Inputs, case: Case, approval: Approval) -> Examination:
    patience = bench.patience
    bench.progress.begin(f"running the original, for up to {patience.long.running:.0f} s")
    failure, seconds = bench.observe(case, approval, patience.long, True, inputs.as_written(case))
    if failure:
        _refuse_bad_launch(inputs, failure.code)
        state = State.FAILS if bench.oracle.accepts(failure) else State.FAILS_OTHERWISE
    else:
        state = State.SLOW if seconds > (patience.timeout or CHECKPOINT_SECONDS) else State.PASSES
    compared = bool(bench.expected(case, approval))
    return Examination(state, case, compared, failure, seconds)


def _refuse_bad_launch(inputs: Inputs, text: str) -> None:
    for code, advice in _LAUNCH_ERRORS.items():
        if code in text:
            raise _LaunchError(f"{inputs.paths[-1]}: CL_{code}: {advice}")


def _examine_fault(bench: Bench, inputs: Inputs, case: Case, fault: Fault) -> Examination:
    source = inputs.settings.source
    _refuse_bad_launch(inputs, fault.text)
    if isinstance(bench.guard, StandInGuard):
        raise InputError(
            f"{source}: it fails on the stand-in reference too ({fault}), so the cause is unknown; "
            f"install Oclgrind ({INSTALL_OCLGRIND}), or go on unguarded with --reference none"
        )
    if fault.check == "build":
        built = _run(bench, inputs, replace(case, launch=None), Approval())
        place = fault.place or source
        if built.failure and built.failure.phase == Phase.BUILD:
            raise InputError(f"{place}: {fault.text}; both compilers reject it, so correct it")
        fault = replace(fault, check=UNSUPPORTED)
    if fault.check in (UNSUPPORTED, TOO_BIG):
        smaller = "make the launch smaller, raise --timeout, " if fault.check == TOO_BIG else ""
        raise InputError(
            f"{fault.place or source}: Oclgrind cannot run this kernel ({fault.text}); {smaller}"
            "name another device with --reference, or go on unguarded with --reference none"
        )
    if fault.check != "termination":
        return Examination(State.INVALID, case, faults=(fault,))
    return _examine_long_loop(bench, inputs, case, fault)


def _examine_long_loop(bench: Bench, inputs: Inputs, case: Case, loop: Fault) -> Examination:
    """The reference is too slow to tell a long loop from an endless one; the device is not."""
    found = _run(bench, inputs, case, Approval())
    if found.failure:
        return replace(found, state=State.INVALID, faults=(loop,))
    if bench.oracle.kinds and Kind.WRONG in bench.oracle.kinds:
        raise InputError(
            f"{loop.place}: this loop is too long for Oclgrind, so the output cannot be compared; "
            "shorten it, or name another device with --reference"
        )
    bench.progress.listener.warn(f"{loop}, so the output was not compared")
    return found
