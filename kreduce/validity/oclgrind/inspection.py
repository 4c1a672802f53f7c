"""Instruments a case for Oclgrind, and reads the faults out of what Oclgrind prints."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

from kreduce.case.case import Case
from kreduce.case.facts import Visits, branches_of
from kreduce.execution.protocol import FINDINGS_FILE, Ending, Observation, Phase
from kreduce.execution.requests import Request
from kreduce.syntax import nodes as n
from kreduce.syntax.source import Place, Source, Splice
from kreduce.validity.chains import unnested
from kreduce.validity.checks import TOO_BIG, UNSUPPORTED, Fault
from kreduce.validity.oclgrind.dialect import oclgrind_options
from kreduce.validity.oclgrind.instrument import control, lifetimes, repairs, traps, visits
from kreduce.validity.oclgrind.instrument.memory import watch_memory
from kreduce.validity.oclgrind.instrument.watch import Watch
from kreduce.validity.undefined.finding import operations_in
from kreduce.validity.undefined.ranges import Ranges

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
    "format",
)
# Oclgrind's log does not name a warning's flag, so all others are turned off.
_WARNING_PRAGMAS = "".join(
    f'#pragma clang diagnostic {action} "-W{flag}"\n'
    for action, flag in (
        ("ignored", "everything"),
        *(("warning", flag) for flag in _FORBIDDEN_WARNINGS),
        ("ignored", "sometimes-uninitialized"),  # misfires on local memory that one work-item sets
        *(("ignored", f"format-{valid}") for valid in ("extra-args", "zero-length", "security")),
    )
)
# The added code nests far deeper than the source, as each arm of an `else if` gets braces.
_USUAL_NESTING = 200  # clang's limit is 256
_DEEP_BRACKETS = ("-fbracket-depth", "4096")
_BRACKET_STEPS = bytes.maketrans(b"([{)]}", b"\1\1\1\xff\xff\xff")  # 1 and -1
_NO_BRACKETS = bytes(set(range(128)).difference(b"([{)]}"))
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
TRAPPED = {
    "termination": "this loop does not end on the reference",
    "division": "an integer is divided by zero, or the least value by -1",
    "float-to-int": "a float is converted to an integer type that cannot hold it",
    "signed-overflow": "signed arithmetic overflows",
    "builtin-domain": "a builtin gets arguments for which its result is left open",
    "field-bounds": "a vload or vstore runs past the end of a field",
    "image-bounds": "a coordinate is outside the image",
    "finite-math": "a float is infinite or NaN, which the build options rule out",
    "pointer-order": "pointers to different objects are ordered or subtracted",
    "fourth-lane": "the fourth lane of a vector of three is read",
    "assumed-alignment": "a variable is accessed as a type that needs more alignment than it has",
    "alignment": "a vload or vstore gets an address that is not aligned as it needs",
    "index": "an index is outside its vector or array",
    "aliasing": "an object is accessed through an incompatible type",
    "restrict": "memory that is written is reached through a restrict pointer and through another",
    "dangling": "a variable is accessed after its block has ended",
    "bool-value": "a bool is neither 0 nor 1",
    "const-write": "a const object is written",
}
_FINDING = re.compile(r"^(\S.*)\n\tKernel: (?:.*\n)*?(?:\n|\Z)", re.MULTILINE)
# A fault is the same at any address, but the mark of a dangling pointer must stay.
_ADDRESS = re.compile(r" (address )?0x(?!dead)\w+|(?<=0xdead)\w+")
_MOST_FINDINGS = 50_000  # about 20 MB of text
_FINDINGS_ARE_FULL = "suppressing further errors"  # Oclgrind ends its log so, but runs on.
# One unset value makes thousands of findings, and printing them takes seconds.
_LAST_USEFUL_FINDING = rf"{_FINDINGS_ARE_FULL}|^\S.*ninitialized.*\n\tKernel: (?:.+\n)+\n"
_POSITION = re.compile(r"At line (\d+) \(column (\d+)\) of input\.cl")
_DIAGNOSTIC = re.compile(r"^input\.cl:(\d+):(\d+): (warning|error): (.*)", re.MULTILINE)


def traps_in(case: Case) -> list[tuple[str, Splice]]:
    """Returns the traps on values, with their checks. Of two on one span, the first is outside."""
    ranges = Ranges()
    return [
        (each.check, each.rewritten(traps.trap_if(each.is_undefined, each.check)))
        for each in operations_in(case)
        if not (each.check == "signed-overflow" and ranges.cannot_overflow(each.node, each.type))
    ]


@dataclass(frozen=True)
class Checklist:
    """What a run on Oclgrind looks for."""

    checks: frozenset[str]
    trip_limit: int
    finds_all: bool = False  # or only the first finding
    is_sampled: bool = False  # only the first and the last work-group run
    exempt: frozenset[tuple[str, Place | None]] = frozenset()  # arithmetic that gets no trap
    most_findings: int = 0  # after which the run is ended, in the place of `finds_all`

    def without(self, *checks: str) -> "Checklist":
        return replace(self, checks=self.checks.difference(checks))

    @property
    def environment(self) -> dict[str, str]:
        return {name: str(int(check in self.checks)) for check, name in _SWITCHES.items()} | {
            "OCLGRIND_INST_COUNTS": "1",
            "OCLGRIND_NUM_THREADS": "1",
            "OCLGRIND_QUICK": str(int(self.is_sampled)),
            "OCLGRIND_LOG": FINDINGS_FILE,
            "OCLGRIND_MAX_ERRORS": str(
                self.most_findings or (_MOST_FINDINGS if self.finds_all else 1)
            ),
        }


@dataclass(frozen=True)
class Inspection:
    """The instrumented copy of a case, and the way back from its lines to the user's."""

    source: Source
    request: Request

    @classmethod
    def of(cls, case: Case, checklist: Checklist, variation: Sequence[Splice] = ()) -> "Inspection":
        checks = checklist.checks
        prelude = _WARNING_PRAGMAS
        options = [*oclgrind_options(case), "-cl-opt-disable"]
        # Of two splices on one span, the earlier goes around the later.
        splices = repairs.repair_builtins(case)
        extended: set[n.Symbol] = set()
        if {"termination", "barrier-path"} <= checks:
            splices += control.tag_barriers(case.program)
            extended = control.functions_that_reach_barriers(case.program)
        watch = Watch(case, checks, checklist.exempt)
        watch_memory(watch, extended)
        prelude = "".join(watch.definitions) + prelude
        splices += watch.outer
        if "termination" in checks:
            splices += visits.count_visits(case.program)
            splices += control.count_trips(case.program, checklist.trip_limit)
        splices += variation
        splices += [
            splice
            for check, splice in (traps_in(case) if checks - {"termination"} else ())
            if check in checks and (check, case.source.place(splice.start)) not in checklist.exempt
        ]
        splices += watch.inner
        if "float-to-int" in checks and ("float-to-int", None) not in checklist.exempt:
            prelude += traps.SANITIZER_HANDLER
            options += traps.SANITIZER_OPTIONS
        source = case.source.spliced([Splice(0, 0, (prelude,)), *unnested(case.program, splices)])
        if _nesting_of(source.text) > _USUAL_NESTING:
            options += _DEEP_BRACKETS
        request = Request(
            source.text, case.kernel, case.launch, tuple(options), checklist.environment
        )
        return cls(source, replace(request, stops_at=_LAST_USEFUL_FINDING))

    def faults(self, seen: Observation) -> list[Fault]:
        """Returns what went wrong in a run, each thing once and in order, without warnings."""
        reports = list(_FINDING.finditer(seen.stderr))
        distinct = {
            (_ADDRESS.sub("", found[1]), tuple(_POSITION.findall(found[0]))): found
            for found in reports
        }
        faults = [
            self._finding(
                *key, is_fatal="FATAL" in seen.stderr[max(found.start() - 200, 0) : found.end()]
            )
            for key, found in distinct.items()
        ]
        if len(reports) >= _MOST_FINDINGS:
            faults.append(Fault(TOO_BIG, f"it has over {_MOST_FINDINGS:,} findings"))
        if faults and _FINDINGS_ARE_FULL in seen.stderr:  # the worker has ended the run there
            return faults
        if (ending := self._bad_ending(seen)) and (seen.ending != Ending.DONE or not faults):
            faults.append(ending)
        return faults

    def _bad_ending(self, seen: Observation) -> Fault | None:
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
            Fault(check, text, self._place(line, column))
            for line, column, kind, text in _DIAGNOSTIC.findall(seen.build_log)
            if kind == severity
        ]

    def _finding(
        self, headline: str, positions: tuple[tuple[str, str], ...], is_fatal: bool
    ) -> Fault:
        places = [self._place(*position) for position in positions[:2]]
        line = self._lines[int(positions[0][0]) - 1] if positions else ""
        if (check := traps.check_trapped_at(line)) == "implicit":
            return Fault("float-to-int", TRAPPED["float-to-int"])
        if lifetimes.is_dangling(headline):
            check = "dangling"
        if check:
            return Fault(check, TRAPPED[check], places[0])
        known = (check for words, check in _CHECKS_BY_WORDS.items() if words in headline)
        return Fault(UNSUPPORTED if is_fatal else next(known, "bounds"), headline, *places)

    def _place(self, line: str, column: str) -> Place:
        start = self._line_starts[min(int(line) - 1, len(self._lines))]
        return self.source.place(start + max(int(column) - 1, 0))

    @cached_property
    def _lines(self) -> list[str]:
        return self.source.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self._lines)]


def _nesting_of(text: str) -> int:
    steps = text.encode("ascii", "ignore").translate(_BRACKET_STEPS, _NO_BRACKETS)
    return max(accumulate(array("b", steps)), default=0)


def _instruction_counts(seen: Observation) -> Counter[str]:
    """Counts each kernel's busiest launch only, since the middle of a long output is not kept."""
    busiest: dict[str, Counter[str]] = defaultdict(Counter)
    for section in seen.stdout.split("Instructions executed for kernel")[1:]:
        lines = re.findall(r"^ +([\d,.]+) - (.*)", section, re.MULTILINE)
        counts = Counter({name: int(re.sub(r"\D", "", number)) for number, name in lines})
        kernel = section.partition("\n")[0]
        busiest[kernel] = max(counts, busiest[kernel], key=Counter.total)
    return sum(busiest.values(), Counter())


def instructions_run(seen: Observation) -> int:
    return _instruction_counts(seen).total()


def visits_in(seen: Observation, case: Case) -> Visits:
    counts = _instruction_counts(seen)
    names = (name for name, _ in branches_of(case.program))
    return {name: counts.get(f"call {visits.PREFIX}{name}()", 0) for name in names if counts}
