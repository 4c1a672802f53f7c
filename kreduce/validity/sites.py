"""These functions say where and how code can be added to the reference's copy of the source."""

from collections.abc import Callable, Collection, Iterator

from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.source import Pieces, Span, Splice
from kreduce.syntax.types import Other


def must_be_constant(program: Program, node: n.Node) -> bool:
    """Tells whether a node may have to be constant: outside functions, in a label or a type."""
    for outer in (node, *node.ancestors()):
        if isinstance(outer, n.Block):
            return False
        if isinstance(outer, n.Label | n.TypeName):
            return True
        if isinstance(declarator := outer.parent, n.Declarator) and not (
            outer is declarator.initializer and _is_set_at_run_time(program, declarator)
        ):
            return True
    return True


def _is_set_at_run_time(program: Program, declarator: n.Declarator) -> bool:
    symbol = declarator.symbol
    declaration = declarator.parent
    if symbol.kind != "variable" or symbol.type == Other("sampler_t") or not declaration:
        return False
    words = program.words_in(Span(declaration.start, declarator.start + 1))
    return "*" in words or "constant" not in map(grammar.ADDRESS_SPACES.get, words)


def around(node: n.Node, inner: n.Node, pieces: Pieces) -> Pieces:
    """Copies a node, with other pieces in the place of a node inside it."""
    return Span(node.start, inner.start), *pieces, Span(inner.end, node.end)


def add_parameter(
    program: Program,
    functions: Collection[n.Symbol],
    declaration: str,
    argument_for: Callable[[n.Call], str],
) -> Iterator[Splice]:
    """Gives functions a last parameter, and their calls an argument for it."""
    for declarator in (each for symbol in functions for each in symbol.declarators):
        if declarator.parameters:
            last = declarator.parameters[-1].span
            yield Splice(*last, (last, f", {declaration}"))
        else:
            opening = next(t for t in reversed(program.tokens_in(declarator.span)) if t.text == "(")
            yield Splice(opening.start, declarator.end, (f"({declaration})",))
    for call in program.all(n.Call):
        if call.callee.symbol in functions:
            comma = "," if call.arguments else ""
            yield Splice(call.end - 1, call.end, (f"{comma}{argument_for(call)})",))
