"""How a case is put to Oclgrind, and how what it prints is read."""

import re
from dataclasses import dataclass, replace

from kreduce.case.case import Case
from kreduce.device.protocol import Ending, Observation, Phase
from kreduce.device.runner import Request
from kreduce.instrument import arithmetic, control
from kreduce.instrument.traps import check_trapped_at
from kreduce.oracle.checks import TOO_BIG, UNSUPPORTED, Fault
from kreduce.syntax.source import Place, Source, Splice

# Undefined behaviour that clang can see and a run cannot.
_FORBIDDEN_WARNINGS = (
    "return-type",
    "uninitialized",
    "implicit-int",
    "implicit-function-declaration",
    "int-conversion",
    "incompatible-pointer-types",
    "division-by-zero",
    "array-bounds",
    "unsequenced",
)
# Oclgrind's log does not name a warning's flag, so all others are turned off.
_WARNING_PRAGMAS = "".join(
    f'#pragma clang diagnostic {action} "-W{flag}"\n'
    for action, flag in (
        ("ignored", "everything"),
        *(("warning", flag) for flag in _FORBIDDEN_WARNINGS),
        ("ignored", "sometimes-uninitialized"),  # misfires on local memory that one work-item sets
    )
)
_SWITCHES = {
    "race": "OCLGRIND_DATA_RACES",
    "uniform-write": "OCLGRIND_UNIFORM_WRITES",
    "uninitialized": "OCLGRIND_UNINITIALIZED",
}
_CHECKS_BY_WORDS = {
    "data race": "race",
    "ninitialized": "uninitialized",
    "divergence": "barrier",
    "Work-item finished without": "barrier",
}
_TRAPPED = {
    "termination": "this loop does not end on the reference",
    "division": "an integer is divided by zero",
    "float-to-int": "a float is converted to an integer type that cannot hold it",
    "signed-overflow": "int arithmetic overflows",
}
_FINDING = re.compile(r"^(\S.*)\n\tKernel: (?:.*\n)*?(?:\n|\Z)", re.MULTILINE)
_POSITION = re.compile(r"At line (\d+) \(column (\d+)\) of input\.cl")
_DIAGNOSTIC = re.compile(r"^input\.cl:(\d+):(\d+): (warning|error): (.*)", re.MULTILINE)


def portable_options(options: tuple[str, ...]) -> tuple[str, ...]:
    """The build options that a reference takes: none of a vendor's, and none about warnings."""
    standard = re.compile(r"-cl-(?!nv-|intel-|std=CL3|opt-disable)[\w=.-]+")
    return tuple(option for option in options if standard.fullmatch(option))


@dataclass(frozen=True)
class Inspection:
    """The instrumented copy of a case."""

    source: Source
    request: Request

    @classmethod
    def of(cls, case: Case, checks: frozenset[str], trip_limit: int) -> "Inspection":
        prelude, options = _WARNING_PRAGMAS, [*portable_options(case.options), "-cl-opt-disable"]
        splices: list[Splice] = []
        if "termination" in checks:
            splices += control.count_trips(case.program, trip_limit)
        if {"termination", "barrier-path"} <= checks:
            splices += control.tag_barriers(case.program)
        if "signed-overflow" in checks:
            prelude += arithmetic.NARROWING_HELPER
            splices += arithmetic.widen_signed_arithmetic(case.program)
        for check in sorted(arithmetic.SANITIZER_CHECKS & checks):
            prelude += arithmetic.sanitizer_handler(check)
            options += arithmetic.sanitizer_options(check)
        source = case.source.spliced([Splice(0, 0, (prelude,)), *splices])
        environment = {name: str(int(check in checks)) for check, name in _SWITCHES.items()}
        environment |= {f"OCLGRIND_{n}": "1" for n in ("INST_COUNTS", "MAX_ERRORS", "NUM_THREADS")}
        request = Request(source.text, case.kernel, case.launch, tuple(options), environment)
        return cls(source, request)

    def fault(self, seen: Observation) -> Fault | None:
        """The first thing that went wrong, leaving warnings aside."""
        if finding := _FINDING.search(seen.stderr):
            return self._finding(finding[1], seen.stderr[: finding.end()])
        if seen.ending in (Ending.TIMEOUT, Ending.MEMORY):
            lacking = "time" if seen.ending == Ending.TIMEOUT else "memory"
            return Fault(TOO_BIG, f"it ran out of {lacking} in phase {seen.phase}")
        if seen.ending == Ending.ERROR and seen.phase == Phase.BUILD and "FATAL" not in seen.stderr:
            errors = self._diagnostics(seen, "error", "build")
            return errors[0] if errors else Fault("build", seen.code)
        if seen.ending != Ending.DONE or "FATAL" in seen.stderr:
            return Fault(UNSUPPORTED, " ".join([seen.code, *seen.stderr.split("\n")[2:3]]).strip())
        return None

    def warnings(self, seen: Observation) -> list[Fault]:
        return self._diagnostics(seen, "warning", "warnings")

    def _diagnostics(self, seen: Observation, severity: str, check: str) -> list[Fault]:
        return [
            Fault(check, found[4], self._place(found))
            for found in _DIAGNOSTIC.finditer(seen.build_log)
            if found[3] == severity
        ]

    def _finding(self, headline: str, report: str) -> Fault:
        position = _POSITION.search(report)
        fault = Fault("bounds", re.sub(r" (address )?0x\w+", "", headline))
        if position:
            fault = replace(fault, place=self._place(position))
            line = self.source.text.split("\n")[int(position[1]) - 1]
            if check := check_trapped_at(line):
                # The other traps are in helpers, which stand for none of the user's lines.
                return Fault(
                    check, _TRAPPED[check], fault.place if check == "termination" else None
                )
        if "FATAL" in report:
            return replace(fault, check=UNSUPPORTED)
        known = (check for words, check in _CHECKS_BY_WORDS.items() if words in headline)
        return replace(fault, check=next(known, fault.check))

    def _place(self, position: re.Match[str]) -> Place:
        return self.source.place(self.source.offset_of(int(position[1]), int(position[2])))


def instructions_run(seen: Observation) -> int:
    _, _, counts = seen.stdout.rpartition("Instructions executed for kernel")
    return sum(int(re.sub(r"\D", "", n)) for n in re.findall(r"^ +([\d,.]+) - ", counts, re.M))
