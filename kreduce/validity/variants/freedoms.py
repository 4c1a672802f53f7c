"""Runs a case on the reference under each of the choices that OpenCL leaves to a device."""

from collections.abc import Iterator

from kreduce.case.case import Case
from kreduce.validity.alternatives import Alternative
from kreduce.validity.checks import UNSUPPORTED, Fault
from kreduce.validity.reference import RunVariant
from kreduce.validity.variants.rounding import DIRECTIONS, nudge_results


def alternatives(run: RunVariant, case: Case) -> Iterator[Alternative]:
    for directions in DIRECTIONS:
        if splices := list(nudge_results(case.program, case.options, directions)):
            outcome = run(case, splices)
            if not isinstance(outcome, Fault):
                yield Alternative("with other rounding", outcome.expected or {})
            elif outcome.check not in ("build", UNSUPPORTED):
                yield Alternative("with other rounding", fault=outcome)
