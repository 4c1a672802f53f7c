"""Tests whether a case still has the kernel's own fault. Only the reference runs it."""

from collections import Counter
from dataclasses import dataclass, replace

from kreduce.case.case import Case
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Phase
from kreduce.execution.requests import Policy, Request
from kreduce.execution.runs import Run
from kreduce.oracle.signature import Signature
from kreduce.oracle.tester import Tester
from kreduce.syntax import nodes as n
from kreduce.syntax.dependencies import stored_variable
from kreduce.validity.checks import Fault
from kreduce.validity.reference import Approval
from kreduce.validity.validator import Validator


@dataclass(frozen=True)
class FaultTester(Tester):
    """A case fails if the validator that refused the original finds the same fault in it."""

    finder: Validator
    fault: Fault
    known_warnings: set[object]  # the origins of the original's; a candidate may have no others
    kept_tokens: Counter[tuple[int, str]]  # for an endless loop, those that control it
    is_quick: bool  # the search stops loops early, and only confirmations wait as for the original

    @classmethod
    def of(cls, tester: Tester, original: Case, fault: Fault) -> "FaultTester":
        """`tester` has the validator that has found the fault."""
        finder = tester.validator.looking_for(fault)
        is_endless = fault.check == "termination"
        loops = (node for node in original.program.nodes if isinstance(node, n.Loop | n.Jump))
        here = (loop for loop in loops if original.source.place(loop.start) == fault.place)
        own = cls(
            tester.executor,
            Signature(),
            tester.timeouts,
            finder,
            fault,
            {each.origin for each in finder.faults(original) if each.check == "warnings"},
            _marked_tokens(original, [p for loop in here if is_endless for p in _control_of(loop)]),
            is_endless,
        )
        return replace(own, is_quick=is_endless and own.test(original).is_same_failure)

    @property
    def failure(self) -> Failure:
        return Failure(Kind.FAULT, Phase.RUNNING, self.fault.check, detail=str(self.fault))

    def run(
        self, case: Case, approval: Approval, policy: Policy, as_written: Request | None = None
    ) -> Run:
        if self.kept_tokens and not self.kept_tokens <= case.marked_tokens:
            return Run(None)
        faults = self.finder.faults(case, self.is_quick and not policy.is_fresh)
        warnings = {fault.origin for fault in faults if fault.check == "warnings"}
        has_it = _nature(self.fault) in map(_nature, faults)
        return Run(self.failure if has_it and warnings <= self.known_warnings else None)


def _nature(fault: Fault) -> object:
    """Returns the fault's origin, and whether it is a read or a write."""
    return fault.origin, fault.text.split()[:2] if fault.check == "bounds" else None


def _control_of(loop: n.Loop | n.Jump) -> list[n.Node]:
    """Returns what decides whether a loop ends. Without it, it is endless for a new reason."""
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
