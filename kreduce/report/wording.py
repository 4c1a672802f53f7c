"""What was found, in sentences."""

from collections.abc import Iterable

from kreduce.device.protocol import Device
from kreduce.oracle.checks import PROMISES, Fault
from kreduce.oracle.guard import Guard
from kreduce.prepare.original import Examination, State


def describe(found: Examination, device: Device) -> str:
    match found.state:
        case State.FAILS:
            return f"The kernel fails on {device} with {found.failure}"
        case State.FAILS_OTHERWISE:
            return (
                f"The kernel fails on {device}, but not as --oracle and --match ask: "
                f"it shows {found.failure}"
            )
        case State.SLOW:
            return f"The kernel is slow, not hung: it ends after {found.seconds:.1f} s on {device}."
        case State.PASSES:
            how = ", and its output agrees with the reference's" if found.compared else ""
            return f"The kernel passes on {device}{how}."
    return own_fault(found.faults)


def own_fault(faults: Iterable[Fault]) -> str:
    listed = "".join(f"\n  {fault}" for fault in faults)
    return f"This is the kernel's own fault, not the driver's. The reference says:{listed}"


def unchecked(guard: Guard, held: list[str], offered: Iterable[str]) -> list[str]:
    reasons = guard.dropped | {f.check: f"the original has it too: {f}" for f in guard.inherited}
    missing = [check for check in offered if check not in held]
    lines = [f"{PROMISES[check]} ({reasons[check]})" for check in missing if check in reasons]
    if rest := [check for check in missing if check not in reasons]:
        lines.append(f"{', '.join(rest)} (these need Oclgrind as the reference)")
    return lines


def label(found: Examination) -> str:
    """One word for a table."""
    is_failure = found.failure and found.state != State.INVALID
    return str(found.failure.kind) if found.failure and is_failure else found.state.name.lower()
