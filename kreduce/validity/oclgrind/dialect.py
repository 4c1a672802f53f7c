"""Turns a request into ones that mean the same and that Oclgrind builds and runs correctly."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kreduce.case.case import Case
from kreduce.case.launch import Argument, KernelCall, Launch, Sampler
from kreduce.case.work_groups import STANDARD, standard_in
from kreduce.execution.protocol import Ending, Observation
from kreduce.execution.requests import Request
from kreduce.syntax.lexer import code_tokens
from kreduce.validity.oclgrind.instrument.generic_pointers import space_macros
from kreduce.validity.oclgrind.prelude import prelude_for
from kreduce.validity.reference import portable_options

# Oclgrind drops this option without a word.
_SINGLE_PRECISION = "-cl-single-precision-constant"
_DOUBLE_LITERAL = re.compile(r"(?:\d*\.\d*|\d+(?=e))(?:e[-+]?\d+)?|0x[\da-f.]+p[-+]?\d+", re.I)
_DOUBLE_MACRO = re.compile(
    r"M_(?:E|LOG2E|LOG10E|LN2|LN10|PI|PI_[24]|[12]_PI|2_SQRTPI|SQRT(?:1_)?2)"
)
# These only allow a compiler more, and Oclgrind refuses some of them or flushes constants.
_PERMISSIONS = ("-cl-denorms-are-zero", "-cl-no-subgroup-ifp", "-cl-strict-aliasing")
_WITH_GENERIC_POINTERS = ("2.0", "3.0")
_GENERIC_POINTER = re.compile(r"FATAL.*\s+Unsupported.*(?:addrspacecast|address ?space)")
# These are all the optional features of OpenCL C 3.0 that Oclgrind can run.
_FEATURES = (
    "fp64",
    "int64",
    "images",
    "3d_image_writes",
    "read_write_images",
    "program_scope_global_variables",
    "atomic_order_acq_rel",
    "atomic_order_seq_cst",
    "atomic_scope_device",
    "atomic_scope_all_devices",
    "work_group_collective_functions",
)
_FEATURE_OPTION = "-cl-ext=" + ",".join(f"+__opencl_c_{name}" for name in _FEATURES)
_LOGGED_LINE = re.compile(r"(?<=^input\.cl:)\d+", re.MULTILINE)
# This is searched for in the reversed text, since a search for a fixed first character is quick.
_CALLED_NAME = re.compile(r"\( ?(\w+)")
_MOST_OVERLOADS = 256  # that a source is taken to call, beyond one for each name


def oclgrind_options(case: Case) -> tuple[str, ...]:
    return portable_options(case, newest="CL3.0")


def may_have_generic_pointers(case: Case) -> bool:
    return _version_in(oclgrind_options(case)) in _WITH_GENERIC_POINTERS


def _version_in(options: Sequence[str]) -> str:
    return (standard_in(options) or "1.2").upper().removeprefix(f"{STANDARD}CL".upper())


def translations(request: Request) -> Iterator[Request]:
    """Yields the request for Oclgrind, and then those to try if generic pointers stop that.

    OpenCL C 3.0 is built as 2.0, which has every optional feature. Oclgrind cannot run the generic
    pointers of 2.0, so 1.2 comes next. Last comes 3.0 without them, which is slow to build.
    """
    standard = standard_in(request.options) or f"{STANDARD}CL1.2"
    version = _version_in(request.options)
    source = request.source
    if _SINGLE_PRECISION in request.options:
        source = _with_float_constants(source)
    prelude = prelude_for(source, version, "-cl-opt-disable" not in request.options)
    options = [o for o in request.options if not o.startswith((STANDARD, *_PERMISSIONS))]
    launch = request.launch and _with_addressing(request.launch)
    if launch and request.environment.get("OCLGRIND_INST_COUNTS") == "1":
        source, launch = _with_room_for_counts(source, launch, prelude)

    def built_with(*chosen: str, macros: str) -> Request:
        text = f"{prelude}{macros}#line 1\n{source}"
        return replace(request, source=text, options=(*options, *chosen), launch=launch)

    if version not in _WITH_GENERIC_POINTERS:
        yield built_with(standard, macros=space_macros(is_active=False))
        return
    macros = f"#undef __OPENCL_C_VERSION__\n#define __OPENCL_C_VERSION__ {version[0]}00\n"
    yield built_with(f"{STANDARD}CL2.0", macros=macros + space_macros(is_active=False))
    macros += space_macros(is_active=True)
    yield built_with(f"{STANDARD}CL1.2", macros=macros)
    yield built_with(f"{STANDARD}CL3.0", _FEATURE_OPTION, macros=macros)


def met_generic_pointer(seen: Observation) -> bool:
    return bool(_GENERIC_POINTER.search(seen.stderr))


def with_lines_before_translation(seen: Observation, translated: Request) -> Observation:
    """Renumbers the build log, in which Oclgrind takes no notice of `#line`."""
    if not _LOGGED_LINE.search(seen.build_log):
        return seen
    lines = enumerate(translated.source.split("\n"), 1)
    starts = [(at, int(line.split()[1])) for at, line in lines if line.startswith("#line ")]

    def renumbered(found: re.Match[str]) -> str:
        physical = int(found[0])
        if not (before := bisect_left(starts, (physical, 0))):
            return "1"  # it is in the prelude
        directive, number = starts[before - 1]
        return str(number + physical - directive - 1)

    return replace(seen, build_log=_LOGGED_LINE.sub(renumbered, seen.build_log))


def was_refused(seen: Observation) -> bool:
    """Tells whether a translation did not build or launch."""
    return seen.ending == Ending.ERROR


def _with_float_constants(source: str) -> str:
    """Makes each double constant a float. All tokens keep their lines and columns."""
    parts = []
    position = 0
    line = 1
    for token in code_tokens(source):
        is_literal = token.kind == "number" and _DOUBLE_LITERAL.fullmatch(token.text)
        if is_literal or _DOUBLE_MACRO.fullmatch(token.text):
            line += source.count("\n", position, token.end)
            column = token.end - source.rfind("\n", 0, token.end) - 1
            suffix = "f" if is_literal else "_F"
            parts.append(f"{source[position : token.end]}{suffix}\n#line {line}\n{' ' * column}")
            position = token.end
    return "".join(parts) + source[position:]


def _with_room_for_counts(source: str, launch: Launch, prelude: str) -> tuple[str, Launch]:
    """Adds a first launch that calls as many functions as the source can.

    Oclgrind's table of counts has room for the functions that one work-group calls, but it takes
    those of all groups, which corrupts its heap. The table keeps the room of an earlier launch.
    """
    if all(
        each.work_items == 1 or (each.local_size and each.groups == 1) for each in launch.sequence
    ):
        return source, launch
    called = _CALLED_NAME.findall((prelude + source)[::-1])
    # Oclgrind takes any function whose name begins with as_ for a builtin.
    names = [f"as_kreduce{i}" for i in range(min(len(called), len(set(called)) + _MOST_OVERLOADS))]
    declarations = "".join(f"int {name}(int);" for name in names)
    calls = "".join(f"{name}(0);" for name in names)
    source += f"\n{declarations}\nkernel void kreduce_room(void) {{ {calls} }}\n"
    first = KernelCall(0, "kreduce_room", Launch((1,), (1,), ()))
    return source, replace(launch, steps=(first, *launch.steps))


def _with_addressing(launch: Launch) -> Launch:
    """Makes linear samplers without an addressing mode clamp; see `repair_builtins`."""

    def repaired(argument: Argument) -> Argument:
        match argument.detail:
            case Sampler(addressing="NONE", filter="LINEAR") as sampler:
                return replace(argument, detail=replace(sampler, addressing="CLAMP_TO_EDGE"))
        return argument

    if not any(repaired(each) is not each for each in launch.all_data):
        return launch
    launch = replace(launch, arguments=tuple(map(repaired, launch.arguments)))
    return launch.with_each_call(lambda call: replace(call, launch=_with_addressing(call.launch)))
