"""Some build options allow a non-uniform launch, whose last work-groups are smaller."""

from collections.abc import Sequence

from kreduce.case.case import Case

STANDARD = "-cl-std="
UNIFORM_ONLY = "-cl-uniform-work-group-size"
_ARM_EXTENSION = "-cl-arm-non-uniform-work-group-size"  # allows them in OpenCL C 1.x


def standard_in(options: Sequence[str]) -> str | None:
    """Returns the option that chooses the OpenCL C version. The default is 1.2 at most."""
    return next((each for each in reversed(options) if each.startswith(STANDARD)), None)


def remedy_for_non_uniform(options: Sequence[str]) -> str | None:
    """Says how options must change to allow a non-uniform launch, or None if they allow it."""
    standard = standard_in(options)
    is_old = standard is None or standard.upper().startswith(f"{STANDARD}CL1.".upper())
    if is_old and _ARM_EXTENSION not in options:
        return f"build with {STANDARD}CL2.0 or {STANDARD}CL3.0 in options"
    return f"remove {UNIFORM_ONLY} from options" if UNIFORM_ONLY in options else None


def has_non_uniform_launch(case: Case) -> bool:
    return not all(launch.is_uniform for _, launch in case.launches)


def options_allow_launches(case: Case) -> bool:
    """Tells whether each non-uniform launch is of a program whose options allow that."""
    if case.launch is None:
        return True
    launches = [(case.launch, case.options)]
    for call in case.launch.calls:
        launches.append((call.launch, call.program.options if call.program else case.options))
    return all(each.is_uniform or not remedy_for_non_uniform(options) for each, options in launches)
