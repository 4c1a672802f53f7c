"""Tests whether a case still has the kernel's own fault. Only the reference runs it."""

from collections import Counter
from dataclasses import replace

from kreduce.case.case import Case
from kreduce.execution.protocol import Phase
from kreduce.execution.runs import Run
from kreduce.execution.failures import Failure, Kind, Oracle
from kreduce.oracle.tester import Bench, Order, Outcome, Verdict
from kreduce.syntax import nodes as n
from kreduce.syntax.dependencies import stored_variable
from kreduce.validity.checks import Fault
from kreduce.validity.oclgrind.validator import TRIP_LIMITS, OclgrindGuard


class FaultBench(Bench):
    def __init__(
        self, bench: Bench, reference: OclgrindGuard, original: Case, fault: Fault
    ) -> None:
        super().__init__(Oracle(frozenset({Kind.FAULT}), None), bench.patience, bench.progress)
        self.failure = Failure(Kind.FAULT, Phase.RUNNING, fault.check, detail=str(fault))
        self._reference = reference
        self._fault = fault
        self._warnings = {w.origin for w in reference.run(original, reference.probing).warnings}
        self._kept: Counter[tuple[int, str]] = Counter()
        self._quick = reference.probing
        if fault.check == "termination":
            repeaters = (
                node for node in original.program.nodes if isinstance(node, n.Loop | n.Jump)
            )
            here = (node for node in repeaters if original.source.place(node.start) == fault.place)
            self._kept = _marked_tokens(
                original, [part for node in here for part in _control_of(node)]
            )
            # The search stops loops early; confirmations wait as long as for the original.
            self._quick = replace(
                self._quick, trip_limit=min(TRIP_LIMITS[1], self._quick.trip_limit)
            )
            if self.test(original).verdict != Verdict.SAME_FAILURE:
                self._quick = reference.probing

    def observe(self, order: Order) -> Run:
        case = order.case
        reference = self._reference
        if self._kept and not self._kept <= case.marked_tokens:
            return Run(None)
        report = reference.run(case, reference.probing if order.fresh else self._quick)
        is_clean = all(warning.origin in self._warnings for warning in report.warnings)
        has_it = any(_nature(fault) == _nature(self._fault) for fault in report.faults)
        return Run(self.failure if is_clean and has_it else None)

    def judge(self, order: Order, run: Run) -> Outcome:
        return Outcome(Verdict.SAME_FAILURE if run.failure else Verdict.PASSES, run.failure)


def _nature(fault: Fault) -> object:
    """Its origin, and whether it is a read or a write."""
    return fault.origin, fault.text.split()[:2] if fault.check == "bounds" else None


def _control_of(loop: n.Loop | n.Jump) -> list[n.Node]:
    """What decides whether a loop ends: without any of it, it would be endless for a new reason."""
    if isinstance(loop, n.Jump):
        return [outer.condition for outer in loop.ancestors() if isinstance(outer, n.If)]
    tests: list[n.Node] = list(filter(None, [loop.condition]))
    exits = [
        node for node in loop.body.walk() if isinstance(node, n.Jump) and node.keyword != "continue"
    ]
    for exit_ in exits:
        inside = (outer for outer in exit_.ancestors() if outer.start >= loop.body.start)
        tests += [outer.condition for outer in inside if isinstance(outer, n.If)]
    read = {node.symbol for test in tests for node in test.walk() if isinstance(node, n.Name)} - {
        None
    }
    statements = (node for node in loop.body.walk() if isinstance(node, n.ExpressionStatement))
    updates = [s.expression for s in statements if s.expression and stored_variable(s) in read]
    return [*tests, *exits, *updates, *filter(None, [loop.step])]


def _marked_tokens(case: Case, nodes: list[n.Node]) -> Counter[tuple[int, str]]:
    tokens = {token for node in nodes for token in case.program.tokens_in(node.span)}
    return Counter((case.source.mark(t.start), t.text) for t in tokens if t.text not in "()")
