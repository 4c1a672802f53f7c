"""Lists the operations of a case that may be undefined."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import takewhile

from kreduce.case.case import Case
from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.validity.sites import must_be_constant
from kreduce.validity.undefined import accesses, arithmetic
from kreduce.validity.undefined.operation import Operation

_SEQUENCING = (",", "&&", "||", "?:")


def operations_in(case: Case) -> list[Operation]:
    """Of two operations on one node, the first must be rewritten around the second."""
    finders: list[Callable[[n.Expression], Operation | None]] = [
        accesses.fourth_lane,
        accesses.field_overrun,
        partial(accesses.image_overrun, case),
        accesses.pointer_order,
        arithmetic.division,
        arithmetic.conversion,
        arithmetic.overflow,
        arithmetic.domain,
    ]
    if not arithmetic.FINITE_OPTIONS.isdisjoint(case.options):
        finders.insert(0, arithmetic.infinity)
    leaves = n.Constant | n.Parenthesized | n.InitializerList | n.Index
    nodes = (node for node in case.program.all(n.Expression) if not isinstance(node, leaves))
    found = (finder(node) for node in nodes for finder in finders)
    return rewritable(case.program, filter(None, found))


def rewritable(program: Program, operations: Iterable[Operation]) -> list[Operation]:
    """Leaves out constant expressions, and those in which a rewrite would hide a warning."""
    unsequenced = set(unsequenced_expressions(program))
    return [
        each
        for each in operations
        if not must_be_constant(program, each.node)
        and not (unsequenced and _enclosing(each.node)[-1] in unsequenced)
    ]


def unsequenced_expressions(program: Program) -> Iterator[n.Expression]:
    """Yields the full expressions that change a variable and use it, in no certain order."""
    for change in (*program.all(n.Assignment), *program.all(n.Unary)):
        target = n.changed_by(change) if isinstance(change.parent, n.Expression) else None
        if target and isinstance(name := n.bare(target), n.Identifier) and name.symbol:
            outer = _enclosing(change)
            whole = outer[-1]
            uses = (use for use in name.symbol.uses if whole.start <= use.start < whole.end)
            for use in uses:
                shared = next((node for node in _enclosing(use) if node in outer), change)
                if shared is not change and not _is_sequencing(shared):
                    yield whole


def _enclosing(node: n.Node) -> list[n.Expression]:
    """Lists a node and the expressions around it, up to the full expression."""
    chain = takewhile(lambda each: isinstance(each, n.Expression), (node, *node.ancestors()))
    return [each for each in chain if isinstance(each, n.Expression)]


def _is_sequencing(node: n.Expression) -> bool:
    is_operator = isinstance(node, n.Binary) and node.operator in _SEQUENCING
    return is_operator or isinstance(node, n.Conditional)
