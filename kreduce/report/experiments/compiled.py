"""Gets what the driver has made of the failing and the passing kernel, and their difference."""

import difflib
import re
from dataclasses import replace
from functools import partial

from kreduce.case.case import Case
from kreduce.execution.failures import Kind
from kreduce.execution.protocol import Observation
from kreduce.execution.requests import Request
from kreduce.execution.switches import Dump, switches_of
from kreduce.report.experiments.experimenter import Experimenter, NotRun
from kreduce.report.redaction import Redactor

FAILING = "kernel"
PASSING = "passing"
_MOST_CHARACTERS = 1 << 20  # of each file; a reduced kernel's code has a hundredth of that
_CUT = "\n[The rest is cut off.]\n"
# Addresses all move with one more instruction, and files' names are random. Both would fill a diff.
_NOISE = re.compile(
    r"(?m)^[ \t]+[\da-f]+:[ \t]|\b[\da-f]+ (?=<[\w.]+[+>])|^(source_filename|; ModuleID) = .*\n"
)


def compiled_code(experimenter: Experimenter, passing: Case | None) -> dict[str, str]:
    """Returns the text of each file of compiled/, by its name there."""
    if not (dump := switches_of(experimenter.device).dump):
        return {}
    experimenter.progress.begin("collecting the compiled code")
    # A program that does not build has no code, so another failure would be for nothing.
    failing = None if experimenter.failure.kind == Kind.COMPILE else experimenter.case
    cases = {name: case for name, case in ((FAILING, failing), (PASSING, passing)) if case}
    found = experimenter.under(dump, partial(_dumps, dump, cases))
    if isinstance(found, NotRun):
        return {}
    files = {f"{name}.{kind}": text for name in cases for kind, text in found[name].items()}
    for kind in (each for each in found.get(FAILING, ()) if each in found.get(PASSING, ())):
        names = [f"{name}.{kind}" for name in cases]
        failed, passed = (_NOISE.sub("", files[name]).splitlines(True) for name in names)
        if diff := "".join(difflib.unified_diff(failed, passed, names[0], names[1])):
            files[f"{kind}.diff"] = diff
    return files


def _dumps(dump: Dump, cases: dict[str, Case], there: Experimenter) -> dict[str, dict[str, str]]:
    redactor = Redactor(there.device)
    found = {}
    for name, case in cases.items():
        request = Request.of(case, (*case.options, *dump.options))
        request = replace(request, wants_binary=bool(dump.binary), dump_files=dump.files)
        seen = there.observe(case if dump.needs_a_launch else replace(case, launch=None), request)
        # A compiler numbers its names on from one build to the next, which would fill the diff.
        there.executor.release(there.tester.target)
        texts = _texts_in(seen, dump) if seen else {}
        found[name] = {
            kind: _cut(redactor.in_code(text)) for kind, text in texts.items() if text.strip()
        }
    return found


def _texts_in(seen: Observation, dump: Dump) -> dict[str, str]:
    binary = seen.binary.rstrip(b"\0").decode(errors="replace")
    others = {dump.binary: binary, dump.stderr: seen.stderr}
    return seen.dumps | {kind: text for kind, text in others.items() if kind}


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + _CUT
