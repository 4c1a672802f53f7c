"""This rewrite names the address space of each generic pointer that only ever points into one.

Oclgrind cannot run generic pointers. The names are macros, which stay empty in a build that checks
the source as it is.
"""

from collections.abc import Iterator

import networkx as nx

from kreduce.syntax import nodes as n
from kreduce.syntax.inference import decayed
from kreduce.syntax.program import Program
from kreduce.syntax.source import Span, Splice
from kreduce.syntax.types import Pointer, Type

_SPACES = ("global", "local")

# A pointer comes from a named address space, or from something whose type names none.
_Origin = str | n.Symbol | n.Cast


def space_macros(is_active: bool) -> str:
    """Defines the macros. They are active in a build that has no generic address space."""
    macros = {f"kreduce_in_{space}": f"__{space}" * is_active for space in _SPACES}
    if is_active:
        macros |= {"generic": "", "__generic": ""}
    return "".join(f"#define {name} {value}\n" for name, value in macros.items())


def name_spaces(program: Program) -> Iterator[Splice]:
    flows: nx.Graph[_Origin] = nx.Graph()
    for receiver, value in _flows(program):
        if _is_unnamed(receiver.type) and (origin := _origin(value)):
            flows.add_edge(receiver, origin)
    named = {space: set(flows[space]) for space in _SPACES if space in flows}
    flows.remove_nodes_from([each for each in flows if isinstance(each, str)])
    # Where pointers into two spaces meet, the source does not build with the macros active.
    for space, receivers in named.items():
        reached = set().union(
            *(each for each in nx.connected_components(flows) if each & receivers)
        )
        places = {place for each in reached for place in _places(program, each)}
        yield from (Splice(at, at, (f"kreduce_in_{space} ",)) for at in sorted(places))


def _is_unnamed(type_: Type) -> bool:
    if not isinstance(type_, Pointer) or isinstance(type_.target, Pointer):
        return False
    return type_.space in ("private", "generic")


def _flows(program: Program) -> Iterator[tuple[n.Symbol | n.Cast, n.Expression]]:
    """Yields each variable, parameter, function and cast with each value that it is given."""
    for node in program.nodes:
        match node:
            case n.Declarator(initializer=n.Expression() as value):
                yield node.symbol, value
            case n.Assignment(operator="=", target=n.Identifier(symbol=n.Symbol() as symbol)):
                yield symbol, node.value
            case n.Cast():
                yield node, node.operand
            case n.Jump(value=n.Expression() as value) if function := n.function_of(node):
                yield function.symbol, value
            case n.Call(callee=n.Identifier(symbol=n.Symbol() as callee)):
                for declarator in callee.declarators:
                    symbols = (each.symbol for each in declarator.parameters)
                    yield from zip(symbols, node.arguments, strict=False)


def _origin(value: n.Expression) -> _Origin | None:
    """Returns what decides the address space of a pointer."""
    value = n.bare(value)
    type_ = decayed(value)
    if not isinstance(type_, Pointer):
        return None
    if not _is_unnamed(type_):
        return type_.space
    match value:
        case n.Cast():
            return value
        case n.Identifier(symbol=symbol) | n.Call(callee=n.Identifier(symbol=symbol)):
            return symbol if symbol and _is_unnamed(symbol.type) else None
    # Arithmetic, `&` and an array inside an object all keep the space of the pointer within.
    inner = value
    while parts := [each for each in inner.children() if isinstance(each, n.Expression)]:
        if pointers := [each for each in parts if isinstance(each.type, Pointer)]:
            return _origin(pointers[-1])
        inner = parts[0]
    return None


def _places(program: Program, receiver: _Origin) -> Iterator[int]:
    """Yields the offsets at which a qualifier of the pointer's target can go."""
    spans = [receiver.type_name.span] if isinstance(receiver, n.Cast) else []
    for declarator in receiver.declarators if isinstance(receiver, n.Symbol) else ():
        # The specifiers of a variable or a function lie before its declarator.
        outer = declarator.parent
        first = outer if isinstance(outer, n.Declaration | n.Function) else declarator
        spans.append(Span(first.start, declarator.end))
    for span in spans:
        tokens = program.tokens_in(span)
        yield next((token.start for token in tokens if token.text == "*"), span.start)
