"""These functions say where and how code can be added to the reference's copy of the source."""

from collections.abc import Callable, Collection, Iterator

from kreduce.syntax import nodes as n
from kreduce.syntax.caching import once_per_program
from kreduce.syntax.dependencies import has_effects
from kreduce.syntax.lexer import Token
from kreduce.syntax.program import Program
from kreduce.syntax.source import Pieces, Span, Splice
from kreduce.syntax.types import Other


def must_be_constant(program: Program, node: n.Node) -> bool:
    """Tells whether a node may have to be constant: outside functions, in a label or a type."""
    return node not in _nodes_at_run_time(program)


@once_per_program
def _nodes_at_run_time(program: Program) -> set[n.Node]:
    """Outer nodes come first, so the innermost block, label, type or declarator decides."""
    nodes: set[n.Node] = set()
    for outer in program.tree.all(n.Block, n.Label, n.TypeName, n.Declarator):
        if outer not in nodes:
            nodes.update(outer.walk() if isinstance(outer, n.Block) else ())
        elif isinstance(outer, n.Declarator):
            for part in outer.children():
                if not (part is outer.initializer and _is_set_at_run_time(outer.symbol)):
                    nodes.difference_update(part.walk())
        elif not isinstance(outer, n.Block):
            nodes.difference_update(outer.walk())
    return nodes


def _is_set_at_run_time(symbol: n.Symbol) -> bool:
    is_constant = symbol.space == "constant" or symbol.type == Other("sampler_t")
    return symbol.kind == "variable" and not is_constant


def can_be_repeated(*nodes: n.Node) -> bool:
    """Tells whether expressions may be evaluated twice. A function may print, so no call may."""
    inside = (each for node in nodes for each in node.walk())
    calls = (each for each in inside if isinstance(each, n.Call) and each.callee.symbol)
    return not (has_effects(*nodes) or any(calls))


def around(node: n.Node, inner: n.Node, pieces: Pieces) -> Pieces:
    """Copies a node, with other pieces in the place of a node inside it."""
    return Span(node.start, inner.start), *pieces, Span(inner.end, node.end)


def at_start_of(function: n.Function, statements: str) -> Splice:
    return Splice(function.body.start + 1, function.body.start + 1, (statements,))


def after_declaration(symbol: n.Symbol, statements: str) -> Splice:
    """Adds statements where a parameter, or a variable in a block, has just come into scope."""
    declarator = symbol.declarators[0]
    function = n.function_of(declarator)
    if function and symbol.kind == "parameter":
        return at_start_of(function, statements)
    assert declarator.parent
    return declarator.parent.replaced_by(declarator.parent.span, statements)


def add_parameter(
    program: Program,
    functions: Collection[n.Symbol],
    declaration: str,
    argument_for: Callable[[n.Call], str],
    extended: Collection[n.Symbol] = (),
) -> Iterator[Splice]:
    """Gives functions a last parameter, and their calls an argument for it.

    `extended` are the functions that splices earlier in the list have given one in this way.
    """

    def appended(closing: Token, is_first: bool, text: str) -> Splice:
        bracket = Span(closing.start, closing.end)
        return Splice(*bracket, (text if is_first else f", {text}", bracket))

    for symbol in functions:
        for declarator in symbol.declarators:
            closing = program.token_before(declarator.end)
            if declarator.parameters:
                following = program.tokens[program.index_at(declarator.parameters[-1].end)]
                closing = following if following.text == ")" else closing
            elif (void := program.token_before(closing.start)).text == "void":
                yield Splice(void.start, void.end)
            yield appended(closing, not (declarator.parameters or symbol in extended), declaration)
        for call in symbol.calls:
            is_first = not (call.arguments or symbol in extended)
            yield appended(program.token_before(call.end), is_first, argument_for(call))
