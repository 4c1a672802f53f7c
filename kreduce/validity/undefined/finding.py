"""Lists the operations of a case that may be undefined."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from kreduce.case.case import Case
from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.validity.sites import must_be_constant
from kreduce.validity.undefined import accesses, arithmetic
from kreduce.validity.undefined.operation import Operation

_SEQUENCING = (",", "&&", "||", "?:")


def operations_in(case: Case) -> list[Operation]:
    """Of two operations on one node, the first must be rewritten around the second."""
    finders: dict[type[n.Expression], list[Callable[[n.Expression], Operation | None]]] = {
        n.Member: [accesses.fourth_lane],
        n.Call: [
            accesses.fourth_lane,
            accesses.field_overrun,
            partial(accesses.image_overrun, case),
            arithmetic.conversion,
            arithmetic.domain,
        ],
        n.Binary: [accesses.pointer_order, arithmetic.division, arithmetic.overflow],
        n.Assignment: [arithmetic.division, arithmetic.overflow],
        n.Unary: [arithmetic.overflow],
        n.Cast: [arithmetic.conversion],
    }
    if not arithmetic.FINITE_OPTIONS.isdisjoint(case.options):
        for kind in (n.Binary, n.Assignment, n.Call, n.Identifier):
            finders.setdefault(kind, []).insert(0, arithmetic.infinity)
    nodes = case.program.tree.all(*finders)
    found = (finder(node) for node in nodes for finder in finders[type(node)])
    return rewritable(case.program, filter(None, found))


def rewritable(program: Program, operations: Iterable[Operation]) -> list[Operation]:
    """Leaves out constant expressions, and those in which a rewrite would hide a warning."""
    unsequenced = {part for whole in unsequenced_expressions(program) for part in _parts_of(whole)}
    return [
        each
        for each in operations
        if not must_be_constant(program, each.node) and each.node not in unsequenced
    ]


def unsequenced_expressions(program: Program) -> Iterator[n.Expression]:
    """Yields the full expressions that change a variable and use it, in no certain order."""
    seen: set[n.Node] = set()
    for node in program.tree.all(n.Assignment, n.Unary):
        if _variable_changed_within(node) and node not in seen:
            whole = node
            while isinstance(whole.parent, n.Expression):
                whole = whole.parent
            parts = _parts_of(whole)
            seen.update(parts)
            if _has_unsequenced_change(parts):
                yield whole


def _variable_changed_within(node: n.Expression) -> n.Symbol | None:
    """Returns the variable that a node changes, if the node is part of a larger expression."""
    target = n.changed_by(node) if isinstance(node.parent, n.Expression) else None
    return name.symbol if target and isinstance(name := n.bare(target), n.Identifier) else None


def _parts_of(whole: n.Expression) -> list[n.Expression]:
    """Lists an expression and those in it, apart from any in a block or a type."""
    parts: dict[n.Expression, None] = {whole: None}
    for node in whole.walk():
        if node.parent in parts and isinstance(node, n.Expression):
            parts[node] = None
    return list(parts)


def _has_unsequenced_change(parts: list[n.Expression]) -> bool:
    """Goes outward from each change, to an operator that brings in another use of its variable."""
    uses: dict[n.Symbol | None, list[int]] = defaultdict(list)
    for part in parts:
        if isinstance(part, n.Identifier):
            uses[part.symbol].append(part.start)

    def count(variable: n.Symbol, node: n.Node) -> int:
        return bisect_left(uses[variable], node.end) - bisect_left(uses[variable], node.start)

    passed: set[tuple[n.Symbol, n.Node]] = set()
    for inner in parts:
        variable = _variable_changed_within(inner)
        while variable and isinstance(outer := inner.parent, n.Expression):
            if (variable, inner) in passed or count(variable, inner) == len(uses[variable]):
                break
            if not _is_sequencing(outer) and count(variable, outer) > count(variable, inner):
                return True
            passed.add((variable, inner))
            inner = outer
    return False


def _is_sequencing(node: n.Expression) -> bool:
    is_operator = isinstance(node, n.Binary) and node.operator in _SEQUENCING
    return is_operator or isinstance(node, n.Conditional)
