"""These functions find the variables and results that a program may read before it sets them.

They may name one that is always set, which only costs runs, but they miss none.
"""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_value
from kreduce.syntax.program import Program
from kreduce.syntax.source import Span
from kreduce.syntax.types import UNKNOWN, VOID

# Each way to a label: the label, and the `goto` or `switch` that leads there.
Jumps = list[tuple[n.Label, n.Statement]]


def jumps_in(program: Program, function: n.Function) -> Jumps:
    labels = [label for label in program.all(n.Label) if _holds(function.span, label)]
    nodes = function.body.walk() if labels else ()
    gotos = [node for node in nodes if isinstance(node, n.Jump) and node.keyword == "goto"]
    jumps: Jumps = []
    for label in labels:
        name = program.words_in(label.span)[-2]
        if label.value or name == "default":
            switches = [outer for outer in label.ancestors() if isinstance(outer, n.Switch)]
            jumps += [(label, switch) for switch in switches[:1]]
        else:
            jumps += [(label, goto) for goto in gotos if program.words_in(goto.span)[-2] == name]
    return jumps


def may_be_read_unset(symbol: n.Symbol, jumps: Jumps) -> bool:
    """Tells whether some use of a variable can be reached without an assignment to all of it."""
    stores = [use.parent for use in symbol.uses if _is_assigned(use) and use.parent]
    settled = [_code_after(store, jumps) for store in stores]
    reads = (use for use in symbol.uses if not _is_assigned(use))
    return not all(any(_holds(span, use) for span in settled) for use in reads)


def _is_assigned(use: n.Node) -> bool:
    parent = use.parent
    return isinstance(parent, n.Assignment) and parent.operator == "=" and parent.target is use


def _code_after(store: n.Node, jumps: Jumps) -> Span:
    """Returns code that can run only after a store."""
    while isinstance(statement := store.parent, n.Assignment | n.Parenthesized) or (
        isinstance(statement, n.Binary) and statement.operator == ","
    ):
        store = statement
    is_setup = isinstance(statement, n.Loop) and statement.setup is store
    ends: Iterable[int] = ()
    if statement and (is_setup or isinstance(statement, n.ExpressionStatement)):
        items = statement.parent.items if isinstance(statement.parent, n.Block) else [statement]
        ends = takewhile(lambda end: end > store.end, (item.end for item in reversed(items)))
    spans = (Span(store.end, end) for end in ends)
    return next((span for span in spans if not any(_entries(span, jumps))), Span(0, 0))


def _holds(span: Span, node: n.Node) -> bool:
    return span.start <= node.start < span.end


def _entries(span: Span, jumps: Jumps) -> Iterator[tuple[n.Label, n.Statement]]:
    return (jump for jump in jumps if _holds(span, jump[0]) and not _holds(span, jump[1]))


def jumps_past(declarator: n.Declarator, jumps: Jumps) -> Jumps:
    """Returns the jumps that enter a variable's scope while it has no value."""
    block = next(outer for outer in declarator.ancestors() if isinstance(outer, n.Block | n.Loop))
    before = Span(block.start, declarator.start)
    scope = Span(declarator.end, block.end)
    # After a jump back within its block, a variable keeps the value that it had.
    may_have_value = any(_holds(before, label) and _holds(scope, jump) for label, jump in jumps)
    entries = _entries(scope, jumps)
    return [each for each in entries if not (may_have_value and _holds(before, each[1]))]


def is_read_by_own_initializer(declarator: n.Declarator) -> bool:
    value = declarator.initializer
    return value is not None and any(_holds(value.span, use) for use in declarator.symbol.uses)


def may_return_nothing(program: Program, function: n.Function) -> bool:
    """Tells whether a function that has a result may run to its end."""
    result = function.symbol.type
    if result == UNKNOWN:
        header = program.words_in(Span(function.start, function.body.start))
        words = header[: header.index(function.name)]
        result = VOID if "void" in words and "*" not in words else result
    return result != VOID and not _ends_in_a_jump(function.body)


def _ends_in_a_jump(statement: n.Statement | None) -> bool:
    match statement:
        case n.Block(items=[*_, last]):
            return _ends_in_a_jump(last)
        case n.If():
            return _ends_in_a_jump(statement.then) and _ends_in_a_jump(statement.otherwise)
    return isinstance(statement, n.Jump)


def numbers_compared_with(symbol: n.Symbol) -> Iterator[int]:
    """Yields the constants for which an expression with this variable in it is tested."""
    seen: set[n.Node] = set()
    for use in symbol.uses:
        for outer in takewhile(lambda each: each not in seen, use.ancestors()):
            if isinstance(outer, n.Expression):
                seen.add(outer)
            values: list[n.Expression | None] = []
            if isinstance(outer, n.Binary) and outer.operator in ("==", "!="):
                values = [outer.left, outer.right]
            elif isinstance(outer, n.Switch) and _holds(outer.condition.span, use):
                values = [node.value for node in outer.body.walk() if isinstance(node, n.Label)]
            yield from filter(None, map(integer_value, filter(None, values)))
