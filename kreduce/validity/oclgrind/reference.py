"""Runs cases on Oclgrind: with checks, with optimisation, or to record their values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from kreduce.case.case import Case, Form
from kreduce.case.facts import Facts, Values, Visits
from kreduce.case.launch import KernelCall
from kreduce.case.sequences import up_to
from kreduce.execution.protocol import Observation, Phase
from kreduce.execution.requests import Request
from kreduce.syntax.source import Splice
from kreduce.validity.checks import Fault
from kreduce.validity.oclgrind.dialect import (
    met_generic_pointer,
    oclgrind_options,
    translations,
    was_refused,
    with_lines_before_translation,
)
from kreduce.validity.oclgrind.inspection import Checklist, Inspection, visits_in
from kreduce.validity.oclgrind.instrument.literals import split_literals
from kreduce.validity.oclgrind.instrument.recording import BUFFER, ValueRecording
from kreduce.validity.oclgrind.instrument.repairs import repair_builtins
from kreduce.validity.oclgrind.sizes import as_sampled
from kreduce.validity.oclgrind.synchronization import unless_synchronized
from kreduce.validity.reference import Approval, Reference

_MOST_RECORDED_TOKENS = 5000  # recording makes a run about five times as slow


@dataclass(frozen=True)
class Findings:
    """What one run of an instrumented case has found."""

    seen: Observation
    faults: list[Fault]
    warnings: list[Fault]  # the compiler's
    visits: Visits

    @property
    def seconds(self) -> float:
        return self.seen.seconds.get(Phase.RUNNING, 0)

    @property
    def approval(self) -> Approval:
        return Approval(self.seen.buffers, self.seconds, self.visits)


class OclgrindReference(Reference):
    """Oclgrind, which also finds undefined behaviour and can say what each expression held."""

    def run(self, request: Request) -> Observation:
        """Runs the request in the first form that Oclgrind can run, with its builtins repaired."""
        first, *others = translations(request)
        seen = self._run_translated(first)
        if met_generic_pointer(seen):
            for other in others:
                if not was_refused(again := self._run_translated(other)):
                    return again
        return seen

    def _run_translated(self, request: Request) -> Observation:
        return with_lines_before_translation(super().run(request), request)

    def inspect(
        self, case: Case, checklist: Checklist, variation: Sequence[Splice] = ()
    ) -> Findings:
        case = as_sampled(case) if checklist.is_sampled else case
        if "uninitialized" in checklist.checks and not variation:
            variation = list(split_literals(case.program))
        inspection = Inspection.of(case, checklist, variation)
        seen = self.run(inspection.request)
        visits = visits_in(seen, case) if "termination" in checklist.checks else {}
        faults = [unless_synchronized(case.program, each) for each in inspection.faults(seen)]
        return Findings(seen, faults, inspection.warnings(seen), visits)

    def run_unchecked(self, case: Case, is_optimized: bool, threads: int) -> Findings:
        """Runs a case to its end as fast as it can. Stray accesses and barriers are still seen."""
        inspection = Inspection.of(case, Checklist(frozenset(), 0))
        request = inspection.request
        options = (o for o in request.options if not is_optimized or o != "-cl-opt-disable")
        # Oclgrind uses only one thread while it counts instructions.
        changed = {"OCLGRIND_INST_COUNTS": "0", "OCLGRIND_NUM_THREADS": str(threads)}
        environment = {**request.environment, **changed}
        seen = self.run(replace(request, options=(*options,), environment=environment, stops_at=""))
        return Findings(seen, inspection.faults(seen), [], {})

    def build_error(self, case: Case) -> Fault | None:
        """Builds a case without any check, since a check's rewrite can hide an error of type."""
        faults = self.inspect(replace(case, launch=None), Checklist(frozenset(), 0)).faults
        return next((each for each in faults if each.check == "build"), None)

    def run_optimized(self, case: Case) -> Observation:
        repaired = replace(case, source=case.source.spliced(repair_builtins(case)))
        return self.run(Request.of(repaired, oclgrind_options(case), OCLGRIND_NUM_THREADS="1"))

    def profile(self, case: Case) -> Facts:
        return Facts(
            partial(self._recorded_values, case),
            buffers_after=cache(partial(self._buffers_after, case)),
        )

    def _recorded_values(self, case: Case) -> Values:
        if case.launch and case.form == Form.PREPROCESSED and case.tokens <= _MOST_RECORDED_TOKENS:
            recording = ValueRecording.of(case)
            seen = self._run_plain(recording.case)
            if seen.buffers and "FATAL" not in seen.stderr:
                return recording.values_in(seen.buffers[BUFFER])
        return {}

    def _buffers_after(self, case: Case, call: KernelCall) -> dict[str, bytes]:
        assert case.launch
        shorter = replace(case.expanded, kernel=call.kernel, launch=up_to(case.launch, call))
        return self._run_plain(shorter).buffers

    def _run_plain(self, case: Case) -> Observation:
        options = (*oclgrind_options(case), "-cl-opt-disable")
        return self.run(Request.of(case, options, **Checklist(frozenset(), 0).environment))
